//! What a function wants done with its values.

use std::any::Any;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Detect;
use crate::call::{Keep, Loaded};
use crate::codec::{self, Body, Limits, Unstorable};
use crate::near;

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a cache",
    label = "a cached value needs `Serialize` and `DeserializeOwned`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]`, and return owned data"
)]
pub trait Storable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in the near tier",
    label = "`near = true` needs a value that is `Clone + Send + Sync`"
)]
pub trait NearValue: Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> NearValue for T {}

type Same<T> = Option<fn(&T, &T) -> bool>;

/// The serde impls are held as pointers, so that a type without them is one error and not several.
pub struct Values<T> {
    encode: fn(&T, Same<T>, Limits) -> Result<Body, Unstorable>,
    pub(super) decode: fn(Body<&[u8]>, Limits) -> Option<T>,
    heap_size: fn(&T) -> usize,
    same: Same<T>,
    store_if: Option<fn(&T) -> bool>,
    ttl_from: Option<fn(&T) -> Duration>,
    pub(super) near: Option<Copier<T>>,
}

pub(super) struct Copier<T> {
    heap_size: fn(&T) -> usize,
    copy_in: fn(&T) -> Box<dyn Any + Send + Sync>,
    pub(super) unpack: fn(&near::Value, bool, &mut Option<Option<T>>) -> bool,
}

impl<T> Values<T> {
    #[inline]
    pub fn new(_: &Detect<T>, same: Same<T>) -> Self
    where
        T: Storable,
    {
        Self {
            encode: codec::encode,
            decode: codec::decode,
            heap_size: codec::heap_size,
            same,
            store_if: None,
            ttl_from: None,
            near: None,
        }
    }

    pub fn store_if(self, store_if: fn(&T) -> bool) -> Self {
        Self { store_if: Some(store_if), ..self }
    }

    pub fn ttl_from(self, ttl_from: fn(&T) -> Duration) -> Self {
        Self { ttl_from: Some(ttl_from), ..self }
    }

    #[inline]
    pub fn near(self) -> Self
    where
        T: NearValue,
    {
        let copier = Copier {
            heap_size: self.heap_size,
            copy_in: |value: &T| Box::new(value.clone()),
            unpack,
        };
        Self { near: Some(copier), ..self }
    }

    /// `None` if the body will not do. `Some(None)` is an absence.
    #[inline]
    pub(super) fn read(
        &self,
        body: Option<Body<&[u8]>>,
        takes_absent: bool,
        limits: Limits,
    ) -> Option<Option<T>> {
        match body {
            Some(body) => (self.decode)(body, limits).map(Some),
            None => takes_absent.then_some(None),
        }
    }

    pub(super) fn encode(&self, value: Option<&T>, limits: Limits) -> Loaded {
        let Some(value) = value else { return Loaded::Absent };
        let keep = match (self.store_if, self.ttl_from) {
            (Some(store_if), _) if !store_if(value) => Keep::For(Duration::ZERO),
            (_, Some(ttl_from)) => Keep::For(ttl_from(value)),
            _ => Keep::AsUsual,
        };
        (self.encode)(value, self.same, limits)
            .map_or_else(Loaded::Unfit, |body| Loaded::Value(body, keep))
    }
}

impl<T> Copier<T> {
    /// A near copy, and its size.
    pub(super) fn pack(&self, value: Option<&T>) -> (near::Value, usize) {
        (value.map(self.copy_in), value.map_or(0, |value| size_of::<T>() + (self.heap_size)(value)))
    }
}

/// Returns whether the copy will do. It clones straight into place, since moving a value that was
/// just written stalls the CPU.
#[inline]
fn unpack<T: Clone + 'static>(
    copy: &near::Value,
    takes_absent: bool,
    found: &mut Option<Option<T>>,
) -> bool {
    match copy.as_ref().map(|any| any.downcast_ref::<T>()) {
        Some(Some(value)) => *found = Some(Some(value.clone())),
        None if takes_absent => *found = Some(None),
        _ => return false,
    }
    true
}

impl<T> Clone for Copier<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Copier<T> {}

impl<T> Clone for Values<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Values<T> {}
