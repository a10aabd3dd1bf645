//! The handle through which the layers above use a store.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Capabilities, NodeReport, Op, Ops, Pending, Reply, Store, StoreError};
use crate::model::{Family, Millis};

/// Adds what is the same for every store: simulated outages, and refusing what the store lacks.
pub(crate) struct Client {
    /// The kind of store, as its URL's scheme names it.
    pub(crate) name: &'static str,
    store: Box<dyn Store>,
    pub(crate) capabilities: Capabilities,
    /// How many are under way.
    pub(crate) simulated_outages: AtomicUsize,
}

impl Client {
    pub(super) fn new(name: &'static str, store: impl Store + 'static) -> Self {
        let capabilities = store.capabilities();
        Self { name, store: Box::new(store), capabilities, simulated_outages: 0.into() }
    }

    /// See [`Store::send`].
    pub(crate) fn send(&self, ops: Ops) -> Pending {
        let lacks_bits = !self.capabilities.bits && ops.iter().any(|op| op.action.needs_bits());
        match self.usable(lacks_bits.then_some("bit operations")) {
            Ok(store) => store.send(ops),
            Err(error) => ops.iter().map(|_| Reply::Failed(error.clone())).collect(),
        }
    }

    pub(crate) async fn run(&self, op: Op) -> Reply {
        self.send(Ops::from([op])).await.next().unwrap_or(Reply::UNREACHABLE)
    }

    pub(crate) async fn delete_family(&self, family: &Family) -> Result<(), StoreError> {
        self.usable((!self.capabilities.scan).then_some("scanning"))?.delete_family(family).await
    }

    pub(crate) fn is_reachable(&self, key: &[u8]) -> bool {
        self.usable(None).is_ok_and(|store| store.is_reachable(key))
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.usable(None).is_ok_and(Store::is_healthy)
    }

    pub(crate) async fn report(&self, unexpiring: &[&str]) -> Vec<NodeReport> {
        let Ok(store) = self.usable(None) else { return Vec::new() };
        store.report(unexpiring).await
    }

    #[inline]
    pub(crate) fn now(&self) -> Millis {
        self.store.now()
    }

    fn usable(&self, lacking: Option<&str>) -> Result<&dyn Store, StoreError> {
        match lacking {
            Some(what) => Err(StoreError::Refused(format!("it has no {what}").into())),
            None if self.simulated_outages.load(Ordering::Acquire) > 0 => {
                Err(StoreError::Unreachable)
            }
            None => Ok(&*self.store),
        }
    }
}
