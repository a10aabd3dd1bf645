//! The copies of its arguments that a `logical` refresh takes into the background.

use std::borrow::Borrow;

use crate::engine::Context;

/// An argument passed by value.
#[diagnostic::on_unimplemented(
    message = "`guard = \"logical\"` reloads in the background, and cannot take `{Self}` there",
    label = "this must be `Clone + Send + 'static`",
    note = "`guard = \"early\"` reloads inline and needs no copies"
)]
pub trait Own {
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
    fn own(&self) -> Lent<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + 'static> + Sync + ?Sized> Lend for T {
    fn own(&self) -> Lent<T> {
        Lent(Box::new(self.to_owned()))
    }
}

/// A copy of a `&T`.
pub struct Lent<T: ?Sized>(Box<dyn Borrow<T> + Send>);

impl<T: ?Sized> Lent<T> {
    pub fn of(original: &T) -> Self
    where
        T: Lend,
    {
        original.own()
    }

    pub fn lend(&self) -> &T {
        (*self.0).borrow()
    }
}

/// Carries a type that has no name into a closure: the result takes only values of that type.
pub fn type_of<T: ?Sized>(_: &T) -> fn(&T) {
    |_| ()
}

/// Runs a refresh on the caller's runtime, under the caller's `with_cache` and nothing else of its.
pub fn spawn(refresh: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        let context = Context {
            engine: Context::with(|context| context.engine.clone()),
            ..Context::default()
        };
        runtime.spawn(context.scope(refresh));
    }
}
