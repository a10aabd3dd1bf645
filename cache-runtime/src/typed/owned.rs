//! The copies of its arguments that a `logical` refresh takes into the background.

use std::borrow::Borrow;

use crate::context::Context;

/// An argument passed by value.
#[diagnostic::on_unimplemented(
    message = "`guard = \"logical\"` reloads in the background, and cannot take `{Self}` there",
    label = "this must be `Clone + Send + 'static`",
    note = "`guard = \"early\"` reloads inline and needs no copies"
)]
pub trait Own: Sized + Send + 'static {
    fn own(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + 'static> Own for T {
    fn own(&self) -> Self {
        self.clone()
    }
}

/// What an argument passed by reference points to.
#[diagnostic::on_unimplemented(
    message = "`guard = \"logical\"` reloads in the background, and cannot take a copy of `{Self}` there",
    label = "this must be `Clone` or `ToOwned`, and `Send + Sync + 'static`",
    note = "`guard = \"early\"` reloads inline and needs no copies"
)]
pub trait Lend {
    type Owned: Send + 'static;
    fn own(&self) -> Self::Owned;
    fn lend(owned: &Self::Owned) -> &Self;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + 'static> + Sync + ?Sized> Lend for T {
    type Owned = T::Owned;

    fn own(&self) -> T::Owned {
        self.to_owned()
    }

    fn lend(owned: &T::Owned) -> &T {
        owned.borrow()
    }
}

/// A copy of a `&T`.
pub struct Lent<T: Lend + ?Sized>(T::Owned);

impl<T: Lend + ?Sized> Lent<T> {
    pub fn of(original: &T) -> Self {
        Self(original.own())
    }

    pub fn lend(&self) -> &T {
        T::lend(&self.0)
    }
}

/// Runs a refresh on the caller's runtime, under the caller's `with_cache` and nothing else of its.
pub fn spawn(refresh: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        let context =
            Context { cache: Context::with(|context| context.cache.clone()), ..Context::default() };
        runtime.spawn(context.scope(refresh));
    }
}
