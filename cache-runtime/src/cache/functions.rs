//! What a cache keeps for each function that has used it.

use std::sync::atomic::AtomicBool;

use once_cell::sync::OnceCell;

use super::Cache;
use crate::policy::Instance;
use crate::protect::Protection;
use crate::stats::Counters;
use crate::time::Throttle;

pub(crate) struct Function {
    /// The first instance seen. The others differ only in their type parameters.
    pub(crate) instance: &'static Instance,
    pub(crate) counters: Counters,
    pub(crate) protection: Protection,
    /// Whether the Bloom filter refused the latest call.
    pub(crate) flooded: AtomicBool,
    /// For the warning that a result cannot be stored.
    pub(crate) unfit: Throttle,
}

type Segment = Box<[OnceCell<Box<Function>>]>;

/// Indexed by site, in segments that double in size and never move, so that a hit finds its
/// function with no lock and no reference count.
#[derive(Default)]
pub(crate) struct Functions([OnceCell<Segment>; 32]);

impl Functions {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Function> {
        self.0
            .iter()
            .filter_map(OnceCell::get)
            .flatten()
            .filter_map(|function| function.get().map(Box::as_ref))
    }
}

impl Cache {
    #[inline]
    pub(crate) fn function(&self, instance: &'static Instance) -> &Function {
        let position = instance.site + 1;
        let order = position.ilog2();
        let segment = self.0.functions.0[order as usize]
            .get_or_init(|| (0..1usize << order).map(|_| OnceCell::new()).collect());
        segment[position - (1 << order)].get_or_init(|| {
            Box::new(Function {
                instance,
                counters: Counters::default(),
                protection: Protection::new(instance.policy, self.0.settings.outage_max_loads),
                flooded: AtomicBool::new(false),
                unfit: Throttle::default(),
            })
        })
    }
}
