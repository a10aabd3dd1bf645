//! One redis-server and its life cycle.

mod admin;
mod builder;
mod config;
mod process;
mod stats;
mod url;

use std::path::Path;

use parking_lot::Mutex;
use tempfile::TempDir;

pub use self::builder::ServerBuilder;
pub(crate) use self::config::quote;
use self::process::{LOG_FILE, Process};
pub use self::stats::SlowCommand;
use crate::Certificates;
use crate::port::Port;
use crate::wait::block_until;

const SOCKET_FILE: &str = "redis.sock";

/// A redis-server of our own, without persistence, on a free loopback port.
///
/// It is killed when dropped, even if frozen, and when this process dies.
#[derive(Debug)]
pub struct Server {
    // Declared first, so that the process is gone before its ports and directory are.
    state: Mutex<State>,
    port: Port,
    tls_port: Option<Port>,
    dir: TempDir,
    options: ServerBuilder,
}

#[derive(Debug, Default)]
struct State {
    process: Option<Process>,
    frozen: bool,
}

impl Server {
    /// Starts a server with the default options.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Chooses options first.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    fn launch(options: ServerBuilder) -> Self {
        loop {
            let server = Self {
                state: Mutex::default(),
                port: Port::reserve(),
                tls_port: options.certificates.as_ref().map(|_| Port::reserve()),
                dir: TempDir::with_prefix("testbed-").expect("create a temporary directory"),
                options: options.clone(),
            };
            config::write(&server);
            if server.try_run() {
                return server;
            }
        }
    }

    /// Runs the process, and returns false if something else has one of its ports.
    ///
    /// We ask over the socket in its own directory, which it serves only once it has bound all its
    /// ports. So an answer is our child's, and proves that the ports are too.
    fn try_run(&self) -> bool {
        let process = Process::spawn(self.dir(), self.options.sentinel);
        block_until("redis-server to start", || process.has_exited() || self.answers());
        if process.has_exited() {
            let log = self.log();
            assert!(log.contains("already in use"), "redis-server did not start:\n{log}");
            return false;
        }
        self.state.lock().process = Some(process);
        true
    }

    /// Ends the process with SIGKILL. The port stays reserved for [`restart`](Self::restart).
    pub fn kill(&self) {
        *self.state.lock() = State::default();
    }

    /// Kills the server if it runs and starts it on the same port: empty, unless it ran `SAVE`.
    pub fn restart(&self) {
        self.kill();
        block_until("the server's port to be free", || self.try_run());
    }

    /// Stops the process with SIGSTOP and returns once it has stopped. Connections stay open, and
    /// new ones are accepted, but nothing is answered.
    pub fn freeze(&self) {
        let mut state = self.state.lock();
        state.process.as_ref().expect("a running server").freeze();
        state.frozen = true;
    }

    /// Lets a frozen server carry on, with the commands that it was sent meanwhile.
    pub fn thaw(&self) {
        let mut state = self.state.lock();
        state.process.as_ref().expect("a running server").thaw();
        state.frozen = false;
    }

    /// Whether the server is neither killed nor frozen.
    pub fn is_up(&self) -> bool {
        let state = self.state.lock();
        !state.frozen && state.process.as_ref().is_some_and(|process| !process.has_exited())
    }

    /// The PEMs that a TLS client needs. Panics without TLS.
    pub fn certificates(&self) -> &Certificates {
        self.options.certificates.as_ref().expect("a server with TLS")
    }

    /// The server's own directory. With TLS, the authority's certificate is in it as `ca.pem`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        let bytes = std::fs::read(self.dir().join(LOG_FILE)).expect("read the server's log");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.options.password.as_deref()
    }
}
