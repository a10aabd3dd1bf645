//! One thread for the upkeep that must outlive the application's runtimes: probing failed nodes,
//! following failovers and delivering queued invalidations. No user code runs on it.

use once_cell::sync::OnceCell;
use tokio::runtime::{Builder, Handle, Id};

static RUNTIME: OnceCell<Handle> = OnceCell::new();

/// Starts the thread if it is not running yet.
pub(crate) fn start() -> std::io::Result<&'static Handle> {
    RUNTIME.get_or_try_init(|| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        // Never dropped, which would panic here if the thread did not start.
        let runtime = &*Box::leak(Box::new(runtime));
        let thread = std::thread::Builder::new().name("cache-upkeep".into());
        thread.spawn(|| runtime.block_on(std::future::pending::<()>())).map(|_| handle)
    })
}

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    match start() {
        Ok(runtime) => drop(runtime.spawn(task)),
        Err(error) => tracing::error!(%error, "cannot start the cache's upkeep thread"),
    }
}

pub(crate) fn is(runtime: Id) -> bool {
    RUNTIME.get().is_some_and(|handle| handle.id() == runtime)
}
