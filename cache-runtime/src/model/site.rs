//! An annotated function, and its instantiations.

use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::sync::{Lazy, OnceCell};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::key::{self, Identity};
use crate::model::policy::Policy;

/// One annotated function: a `static` in its body.
pub struct Site {
    policy: Policy,
    /// Numbers the sites of the process densely, from zero.
    id: OnceCell<usize>,
    /// The first instance. Only a generic function has others.
    first: OnceCell<Instance>,
}

/// The compiler's names for a function and its types.
pub struct TypeNames<'a> {
    pub item: &'static str,
    /// Spells out every type parameter, and so tells the instances of a site apart.
    pub closure: &'static str,
    pub type_args: &'a [&'static str],
    pub output: &'static str,
    /// What is stored: the output, less its `Result`, `Option` or collection of rows.
    pub value: &'static str,
}

/// A site with its type parameters filled in.
pub(crate) struct Instance {
    pub(crate) policy: &'static Policy,
    pub(crate) site: usize,
    pub(crate) identity: Identity,
    pub(crate) stem_digest: u64,
    pub(crate) output: &'static str,
    pub(crate) value_type: &'static str,
    /// A digest of the value's type and version. An entry with another is a miss.
    pub(crate) fingerprint: u64,
    closure: &'static str,
}

/// Leaked on purpose: there is one for each instantiation in the program.
static GENERIC: Lazy<
    papaya::HashMap<(usize, usize, usize), &'static Instance, foldhash::fast::RandomState>,
> = Lazy::new(Default::default);

impl Site {
    pub const fn new(policy: Policy) -> Self {
        Self { policy, id: OnceCell::new(), first: OnceCell::new() }
    }

    #[inline]
    pub(crate) fn instance(&'static self, names: &TypeNames<'_>) -> &'static Instance {
        match self.first.get() {
            // Inlining can give one name several addresses.
            Some(first)
                if std::ptr::eq(first.closure, names.closure) || first.closure == names.closure =>
            {
                first
            }
            _ => self.other_instance(names),
        }
    }

    fn other_instance(&'static self, names: &TypeNames<'_>) -> &'static Instance {
        let first = self.first.get_or_init(|| self.instantiate(names));
        if first.closure == names.closure {
            return first;
        }
        let which = (first.site, names.closure.as_ptr().addr(), names.closure.len());
        GENERIC.pin().get_or_insert_with(which, || Box::leak(Box::new(self.instantiate(names))))
    }

    fn instantiate(&'static self, names: &TypeNames<'_>) -> Instance {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        let versioned =
            u128::from(key::type_fingerprint(names.value)) << 32 | u128::from(self.policy.version);
        let identity = key::identity(self.policy.name, names.item, names.closure, names.type_args);
        Instance {
            policy: &self.policy,
            site: *self.id.get_or_init(|| SITES.fetch_add(1, Ordering::Relaxed)),
            stem_digest: xxh3_64(identity.stem.as_bytes()),
            identity,
            output: names.output,
            value_type: names.value,
            fingerprint: xxh3_64(&versioned.to_be_bytes()),
            closure: names.closure,
        }
    }
}

impl Instance {
    /// The name as users write it.
    pub(crate) fn label(&self) -> &str {
        self.policy.name.unwrap_or(&self.identity.name)
    }

    /// Equal for instances that may use each other's values in this process, unchecked.
    #[inline]
    pub(crate) fn sharing_class(&self) -> u64 {
        // Only the store knows whether two functions' tags agree.
        if self.policy.tagged {
            self.fingerprint ^ (self.site as u64 + 1)
        } else {
            self.fingerprint
        }
    }
}
