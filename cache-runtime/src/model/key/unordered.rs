//! Recognises collections whose iteration order means nothing.
//!
//! Serde writes a `HashSet` like a `Vec`, so the type's name is the only evidence. A collection
//! that is not recognised keeps its order: two keys for one argument cost a load, while one key
//! for two arguments serves the wrong value.

use std::any::type_name;

/// Whether `C`, as given to `collect_seq` or `collect_map`, yields its items in arbitrary order.
#[inline]
pub(super) fn is_unordered<C>() -> bool {
    let name = referent::<C>();
    // The common cases, in a form that the optimiser settles at compile time.
    if name.starts_with('[') || name.starts_with("alloc::vec::") {
        return false;
    }
    names_unordered(name)
}

/// The name of `T` without the references around it.
#[inline]
pub(super) fn referent<T: ?Sized>() -> &'static str {
    let mut name = type_name::<T>();
    while let Some(rest) = name.strip_prefix('&') {
        name = rest.strip_prefix("mut ").unwrap_or(rest);
    }
    name
}

fn names_unordered(name: &str) -> bool {
    // Only the outermost type counts: a `VecDeque<HashSet<_>>` has an order.
    let path = name.split('<').next().unwrap_or(name);
    let last = path.rsplit(':').next().unwrap_or(path);
    // The modules cover their iterators too. Whole names leave out `LinkedHashMap`.
    path.starts_with("std::collections::hash")
        || path.starts_with("hashbrown::")
        || matches!(last, "HashMap" | "HashSet" | "AHashMap" | "AHashSet" | "BinaryHeap")
}
