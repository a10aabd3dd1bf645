//! What the proxy's threads share.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::trap::{Armed, Fault};

#[derive(Debug, Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    pub(super) changed: Condvar,
}

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state and wakes the threads that wait to forward.
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) links: HashMap<u64, Link>,
    pub(super) traps: Vec<Armed>,
    pub(super) silent: bool,
    pub(super) delay: Duration,
    pub(super) accepted: u64,
    pub(super) round_trips: u64,
}

/// A client's connection and ours to the server. Dropping it cuts both.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) sockets: [TcpStream; 2],
    pub(super) silent: bool,
    pub(super) awaits_reply: bool,
    /// Faults that wait for the server's next bytes.
    pub(super) on_reply: Vec<Fault>,
}

impl Drop for Link {
    fn drop(&mut self) {
        for socket in &self.sockets {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}
