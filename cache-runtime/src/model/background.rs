//! One thread for the upkeep that must outlive the application's runtimes: probing failed nodes,
//! following failovers and delivering queued invalidations. No user code runs on it.

use once_cell::sync::OnceCell;
use tokio::runtime::{Builder, Handle, Id};

static RUNTIME: OnceCell<Handle> = OnceCell::new();

/// Starts the thread if it is not running yet.
pub(crate) fn start() -> std::io::Result<&'static Handle> {
    RUNTIME.get_or_try_init(|| {
        let (started, handle) = std::sync::mpsc::channel();
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(std::future::pending())
            }
            Err(error) => drop(started.send(Err(error))),
        };
        std::thread::Builder::new().name("cache-upkeep".into()).spawn(run)?;
        handle.recv().map_err(std::io::Error::other)?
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
