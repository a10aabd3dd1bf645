//! How a method's receiver counts in its keys.

use std::ops::Deref;

use serde::Serialize;

use super::Cache;

/// Says which data a repository reads, so that two repositories never read each other's entries.
///
/// A `#[cached]` method needs this on its type, or `skip(self)`.
///
/// ```
/// use cache_runtime::CacheScope;
///
/// struct Countries;
/// impl CacheScope for Countries {} // every `Countries` reads the same data
///
/// struct Orders { tenant: u32 }
/// impl CacheScope for Orders {
///     fn scope(&self) -> impl serde::Serialize { self.tenant }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`#[cached]` needs to know how `{Self}` counts in the key",
    label = "`{Self}` does not implement `CacheScope`",
    note = "if every `{Self}` reads the same data, add `impl CacheScope for {Self} {{}}`",
    note = "if they differ, as by tenant, return what differs from `CacheScope::scope`",
    note = "to leave the receiver out of this one function's key, add `skip(self)`"
)]
pub trait CacheScope {
    /// What goes in each key before the arguments. `()` adds nothing.
    fn scope(&self) -> impl Serialize {}

    /// The cache that this value's methods use, in place of the installed one.
    fn cache(&self) -> Option<&Cache> {
        None
    }
}

/// For generated code: a receiver names a cache if it implements [`CacheScope`], and otherwise
/// method lookup goes on to `Unscoped`.
pub struct Receiver<'a, T: ?Sized>(pub &'a T);
pub struct Unscoped;

impl<T: ?Sized> Deref for Receiver<'_, T> {
    type Target = Unscoped;

    fn deref(&self) -> &Unscoped {
        &Unscoped
    }
}

impl<'a, T: CacheScope + ?Sized> Receiver<'a, T> {
    /// See [`CacheScope::cache`].
    pub fn cache(&self) -> Option<&'a Cache> {
        self.0.cache()
    }
}

impl Unscoped {
    pub fn cache(&self) -> Option<&'static Cache> {
        None
    }
}
