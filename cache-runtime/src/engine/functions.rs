//! What a cache keeps for each function that has used it.

use std::sync::atomic::AtomicBool;

use once_cell::sync::OnceCell;

use crate::model::{Instance, Throttle};
use crate::services::{Counters, Limiter};

pub(crate) struct Function {
    /// The first instance seen. The others differ only in their type parameters.
    pub(crate) instance: &'static Instance,
    pub(crate) counters: Counters,
    pub(crate) limiter: Limiter,
    /// Whether the Bloom filter refused the latest call.
    pub(super) refusing: AtomicBool,
    /// For the warning that a result cannot be stored.
    pub(super) unstorable: Throttle,
}

/// Indexed by site, in segments that double in size and never move, so that a hit finds its
/// function with no lock and no reference count.
pub(crate) struct Functions {
    segments: [OnceCell<Segment>; 32],
    outage_max_loads: usize,
}

type Segment = Box<[OnceCell<Box<Function>>]>;

impl Functions {
    pub(super) fn new(outage_max_loads: usize) -> Self {
        Self { segments: Default::default(), outage_max_loads }
    }

    #[inline]
    pub(super) fn get(&self, instance: &'static Instance) -> &Function {
        let position = instance.site + 1;
        let order = position.ilog2();
        let segment = self.segments[order as usize]
            .get_or_init(|| (0..1usize << order).map(|_| OnceCell::new()).collect());
        segment[position - (1 << order)].get_or_init(|| {
            Box::new(Function {
                instance,
                counters: Counters::default(),
                limiter: Limiter::new(instance.policy, self.outage_max_loads),
                refusing: AtomicBool::new(false),
                unstorable: Throttle::default(),
            })
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Function> {
        let cells = self.segments.iter().filter_map(OnceCell::get).flatten();
        cells.filter_map(|function| function.get().map(Box::as_ref))
    }

    pub(crate) fn instances(&self) -> impl Iterator<Item = &'static Instance> {
        self.iter().map(|function| function.instance)
    }
}
