//! What `#[invalidates]` may name.

#[diagnostic::on_unimplemented(
    message = "`#[invalidates]` takes a call to a `#[cached]` function, and this is a `{Self}`",
    label = "write the cached call, like `self.find(id)`, or a tag, like `tag(\"users\")`"
)]
pub trait CachedCall<F> {
    fn future(self) -> F;
}

#[diagnostic::do_not_recommend]
impl<F: Future> CachedCall<F> for F {
    fn future(self) -> F {
        self
    }
}

pub fn cached_call<F>(call: impl CachedCall<F>) -> F {
    call.future()
}
