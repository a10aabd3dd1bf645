//! Finding out what a type is and what it implements, where the macro sees only its name.
//!
//! Method lookup takes the first inherent method that applies along a chain of `Deref`s, so each
//! question has a specific answer on one link and a general one on the next.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Serialize;

use super::returns::{ReturnKind, Returns};
use crate::model::codec;

pub struct Detect<T>(Second<T>);
pub struct Second<T>(Last<T>);
pub struct Last<T>(PhantomData<fn() -> T>);

impl<T> Deref for Detect<T> {
    type Target = Second<T>;

    fn deref(&self) -> &Second<T> {
        &self.0
    }
}

impl<T> Deref for Second<T> {
    type Target = Last<T>;

    fn deref(&self) -> &Last<T> {
        &self.0
    }
}

impl<T> Detect<T> {
    pub const NEW: Self = Self(Second(Last(PhantomData)));

    pub fn name(&self) -> &'static str {
        std::any::type_name::<T>()
    }

    pub fn value_of<K: Returns<Value = T>>(_: &K) -> Self {
        Self::NEW
    }
}

impl<T, E> Detect<Result<Option<T>, E>> {
    pub fn returns(&self) -> ReturnKind<Result<Option<T>, E>, true, true> {
        ReturnKind(PhantomData)
    }
}

impl<T, E> Second<Result<T, E>> {
    pub fn returns(&self) -> ReturnKind<Result<T, E>, false, true> {
        ReturnKind(PhantomData)
    }
}

impl<T> Second<Option<T>> {
    pub fn returns(&self) -> ReturnKind<Option<T>, true, false> {
        ReturnKind(PhantomData)
    }
}

impl<T: PartialEq> Detect<T> {
    pub fn equality(&self) -> Option<fn(&T, &T) -> bool> {
        Some(T::eq)
    }
}

impl<T: Serialize> Detect<T> {
    pub fn heap_size(&self) -> fn(&T) -> usize {
        codec::heap_size
    }
}

impl<T: Send> Detect<T> {
    pub fn hold(&self) -> Sendable {
        Sendable
    }
}

impl<T> Last<T> {
    pub fn returns(&self) -> ReturnKind<T, false, false> {
        ReturnKind(PhantomData)
    }

    pub fn equality(&self) -> Option<fn(&T, &T) -> bool> {
        None
    }

    pub fn heap_size(&self) -> fn(&T) -> usize {
        |_| 0
    }

    pub fn hold(&self) -> Unsendable {
        Unsendable
    }
}

/// Whether a failed result may be kept across an await. One that is not `Send`, such as a
/// `Box<dyn Error>`, would make the function's future lose `Send` too, so it is returned at once
/// and what remains to be done is not waited for.
pub trait Hold<R>: Copy {
    type Held;
    fn hold(output: R) -> Result<Self::Held, R>;
    fn release(held: Self::Held) -> R;
}

#[derive(Clone, Copy)]
pub struct Sendable;

#[derive(Clone, Copy)]
pub struct Unsendable;

impl<R> Hold<R> for Sendable {
    type Held = R;

    fn hold(output: R) -> Result<R, R> {
        Ok(output)
    }

    fn release(held: R) -> R {
        held
    }
}

impl<R> Hold<R> for Unsendable {
    type Held = Infallible;

    fn hold(output: R) -> Result<Infallible, R> {
        Err(output)
    }

    fn release(held: Infallible) -> R {
        match held {}
    }
}
