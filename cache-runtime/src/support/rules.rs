//! What a function wants done with its values.

use std::any::Any;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Detect;
use crate::engine::Loaded;
use crate::model::{Body, Limits, Same, Unstorable, codec};
use crate::services::AnyValue;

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

/// The serde impls are held as pointers, so that a type without them is one error and not several.
pub struct Rules<T> {
    encode: Encode<T>,
    decode: fn(&Body, Limits) -> Option<T>,
    same: Option<Same<T>>,
    store_if: Option<fn(&T) -> bool>,
    ttl_from: Option<fn(&T) -> Duration>,
    near: Option<Copier<T>>,
}

type Encode<T> = fn(&T, Option<Same<T>>, Limits) -> Result<Body, Unstorable>;
/// How to clone a value into the near tier, how to clone it out, and how to weigh it.
type Copier<T> = (fn(&T) -> AnyValue, fn(&dyn Any, &mut Option<T>) -> bool, fn(&T) -> usize);

impl<T> Rules<T> {
    #[inline]
    pub fn new(_: &Detect<T>, same: Option<Same<T>>) -> Self
    where
        T: Storable,
    {
        let (encode, decode) = (codec::encode, codec::decode);
        Self { encode, decode, same, store_if: None, ttl_from: None, near: None }
    }

    pub fn store_if(self, store_if: fn(&T) -> bool) -> Self {
        Self { store_if: Some(store_if), ..self }
    }

    pub fn ttl_from(self, ttl_from: fn(&T) -> Duration) -> Self {
        Self { ttl_from: Some(ttl_from), ..self }
    }

    /// `heap_size` is from [`Detect::heap_size`], which leaves a missing `Serialize` to `new`.
    #[inline]
    pub fn near(self, heap_size: fn(&T) -> usize) -> Self
    where
        T: NearValue,
    {
        let copy = |value: &T| Some(Box::new(value.clone()) as _);
        Self { near: Some((copy, clone_into, heap_size)), ..self }
    }

    pub(super) fn has_near(&self) -> bool {
        self.near.is_some()
    }

    /// Returns false, and leaves `value` alone, if the body will not do.
    pub(super) fn decode_into(
        &self,
        body: Option<&Body>,
        limits: Limits,
        value: &mut Option<T>,
    ) -> bool {
        *value = match body {
            Some(body) if let decoded @ Some(_) = (self.decode)(body, limits) => decoded,
            Some(_) => return false,
            None => None,
        };
        true
    }

    pub(super) fn encode(&self, value: &Option<T>, limits: Limits) -> Loaded {
        let Some(value) = value else { return Loaded::Absent };
        let ttl = match (self.store_if, self.ttl_from) {
            (Some(store_if), _) if !store_if(value) => Some(Duration::ZERO),
            (_, Some(ttl_from)) => Some(ttl_from(value)),
            _ => None,
        };
        Loaded::new((self.encode)(value, self.same, limits), ttl)
    }

    pub(super) fn copy(&self, value: &Option<T>) -> (AnyValue, usize) {
        let (Some(value), Some((copy, _, heap_size))) = (value, self.near) else {
            return (None, 0);
        };
        let size = size_of::<T>() + heap_size(value);
        (copy(value), size)
    }

    /// Returns whether the near copy will do.
    #[inline]
    pub(super) fn clone_into(
        &self,
        copy: &AnyValue,
        takes_absent: bool,
        value: &mut Option<T>,
    ) -> bool {
        match (copy, &self.near) {
            (Some(copy), Some((_, clone_into, _))) => clone_into(&**copy, value),
            _ => takes_absent,
        }
    }
}

/// Clones straight into place, since moving a value that was just written stalls the CPU.
#[inline]
fn clone_into<T: Clone + 'static>(copy: &dyn Any, value: &mut Option<T>) -> bool {
    copy.downcast_ref::<T>().map(|copy| *value = Some(copy.clone())).is_some()
}

impl<T> Clone for Rules<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Rules<T> {}
