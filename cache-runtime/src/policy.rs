//! What an attribute says, as the macro hands it over.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use once_cell::sync::{Lazy, OnceCell};
use xxhash_rust::xxh3::xxh3_64;

use crate::Bloom;
use crate::key::{self, Identity};
use crate::protect::Callees;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    None,
    Local,
    Mutex,
    Early,
    Logical,
}

/// The arguments that are fixed at compile time. The manual's page on arguments explains each.
#[derive(Debug)]
pub struct Policy {
    pub name: Option<&'static str>,
    pub version: u32,
    pub guard: Guard,
    pub jitter: Option<(Duration, Duration)>,
    pub null_ttl: Option<Duration>,
    pub stale: Option<Duration>,
    pub settle: Option<Duration>,
    pub tagged: bool,
    /// Which segments of the key are digests. Bit 0 is the last.
    pub secrets: u64,
    pub bloom: Option<&'static Bloom>,
    pub max_loads: Option<u32>,
    /// So many loads in so much time.
    pub rate: Option<(u32, Duration)>,
    pub max_wait: Duration,
    pub load_timeout: Option<Duration>,
    pub breaker: bool,
    pub error_ttl: Option<Duration>,
    pub shed_on_outage: bool,
    pub has_fallback: bool,
}

impl Policy {
    pub const DEFAULT: Self = Self {
        name: None,
        version: 0,
        guard: Guard::Mutex,
        jitter: None,
        null_ttl: None,
        stale: None,
        settle: None,
        tagged: false,
        secrets: 0,
        bloom: None,
        max_loads: None,
        rate: None,
        max_wait: Duration::from_secs(10),
        load_timeout: None,
        breaker: false,
        error_ttl: None,
        shed_on_outage: false,
        has_fallback: false,
    };

    /// How long a value may be served past its freshness; `None` is for ever.
    pub(crate) fn grace(&self) -> Option<Duration> {
        self.stale.or((self.guard != Guard::Logical).then_some(Duration::ZERO))
    }

    pub(crate) fn quota(&self) -> Option<governor::Quota> {
        let (loads, period) = self.rate?;
        let loads = NonZeroU32::new(loads)?;
        let interval = (period / loads.get()).max(Duration::from_nanos(1));
        Some(governor::Quota::with_period(interval)?.allow_burst(loads))
    }
}

/// One annotated function: a `static` in its body.
pub struct Site {
    policy: Policy,
    /// Numbers the sites of the process densely, from zero.
    id: OnceCell<usize>,
    /// The first instance. Only a generic function has others.
    first: OnceCell<Instance>,
    callees: Callees,
}

/// The compiler's names for a function and its types.
pub struct Names<'a> {
    pub item: &'static str,
    /// Spells out every type parameter, and so tells the instances of a site apart.
    pub closure: &'static str,
    pub type_args: &'a [&'static str],
    pub output: &'static str,
}

/// A site with its type parameters filled in.
pub(crate) struct Instance {
    pub(crate) policy: &'static Policy,
    pub(crate) site: usize,
    pub(crate) callees: &'static Callees,
    pub(crate) identity: Identity,
    pub(crate) stem_digest: u64,
    pub(crate) output: &'static str,
    pub(crate) value_type: &'static str,
    /// Stored with each value, which is a miss under any other.
    pub(crate) shape: u64,
    closure: &'static str,
}

/// Leaked on purpose: there is one for each instantiation in the program.
static GENERIC: Lazy<
    papaya::HashMap<(usize, usize, usize), &'static Instance, foldhash::fast::RandomState>,
> = Lazy::new(Default::default);

impl Site {
    pub const fn new(policy: Policy) -> Self {
        Self { policy, id: OnceCell::new(), first: OnceCell::new(), callees: Callees::new() }
    }

    #[inline]
    pub(crate) fn instance(
        &'static self,
        names: &Names<'_>,
        value_type: &'static str,
    ) -> &'static Instance {
        match self.first.get() {
            // Inlining can give one name several addresses.
            Some(first)
                if std::ptr::eq(first.closure, names.closure) || first.closure == names.closure =>
            {
                first
            }
            _ => self.other_instance(names, value_type),
        }
    }

    fn other_instance(
        &'static self,
        names: &Names<'_>,
        value_type: &'static str,
    ) -> &'static Instance {
        let first = self.first.get_or_init(|| self.instantiate(names, value_type));
        if first.closure == names.closure {
            return first;
        }
        let which = (first.site, names.closure.as_ptr().addr(), names.closure.len());
        GENERIC
            .pin()
            .get_or_insert_with(which, || Box::leak(Box::new(self.instantiate(names, value_type))))
    }

    fn instantiate(&'static self, names: &Names<'_>, value_type: &'static str) -> Instance {
        static SITES: AtomicUsize = AtomicUsize::new(0);
        let fingerprint =
            u128::from(key::type_fingerprint(value_type)) << 32 | u128::from(self.policy.version);
        let identity = key::identity(self.policy.name, names.item, names.closure, names.type_args);
        Instance {
            policy: &self.policy,
            site: *self.id.get_or_init(|| SITES.fetch_add(1, Ordering::Relaxed)),
            callees: &self.callees,
            stem_digest: crate::near::stem_digest(identity.stem.as_bytes()),
            identity,
            output: names.output,
            value_type,
            shape: xxh3_64(&fingerprint.to_be_bytes()),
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
    pub(crate) fn kin(&self) -> u64 {
        // Only Redis knows whether two functions' tags agree.
        if self.policy.tagged { self.shape ^ (self.site as u64 + 1) } else { self.shape }
    }
}
