//! A TCP proxy that injects network faults.

mod link;
mod listener;
mod state;
mod trap;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::listener::Listener;
use self::state::Shared;
pub use self::trap::{Trap, Trigger};
use crate::Server;
use crate::port::{HOST, Port};

/// Stands between clients and a server's plain port, on threads of its own.
#[derive(Debug)]
pub struct Proxy {
    shared: Arc<Shared>,
    listener: Mutex<Option<Listener>>,
    port: Port,
    upstream: u16,
    user_info: String,
}

impl Proxy {
    /// Starts a proxy that forwards everything to `server`.
    pub fn start(server: &Server) -> Self {
        let proxy = Self {
            shared: Arc::default(),
            listener: Mutex::default(),
            port: Port::reserve(),
            upstream: server.port(),
            user_info: server.user_info(),
        };
        proxy.resume();
        proxy
    }

    /// The URL that reaches the server through this proxy.
    pub fn url(&self) -> String {
        format!("redis://{}{HOST}:{}", self.user_info, self.port())
    }

    /// The port that the proxy listens on.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Forwards nothing in either direction, on old and new connections, and loses nothing.
    pub fn silence(&self) {
        self.shared.update(|state| state.silent = true);
    }

    /// Silences only the connections that are open now, like a firewall that has forgotten them.
    pub fn silence_open_connections(&self) {
        self.shared.update(|state| state.links.values_mut().for_each(|link| link.silent = true));
    }

    /// Closes the open connections, and loses what they had in transit.
    pub fn cut_connections(&self) {
        self.shared.update(|state| state.links.clear());
    }

    /// Stops listening, so that new connections are refused. Open ones carry on.
    pub fn refuse_connections(&self) {
        *self.listener.lock() = None;
    }

    /// Ends silence and refusal, and delivers what was kept back.
    pub fn resume(&self) {
        let listen = || Listener::start(self.port(), self.upstream, self.shared.clone());
        self.listener.lock().get_or_insert_with(listen);
        self.shared.update(|state| {
            state.silent = false;
            state.links.values_mut().for_each(|link| link.silent = false);
        });
    }

    /// Makes everything from the server arrive this much later. Zero ends the delay.
    pub fn delay(&self, delay: Duration) {
        self.shared.update(|state| state.delay = delay);
    }

    /// How often a client began to send: on a new connection, or after hearing from the server.
    /// A pipeline counts once, unless replies come back while it is still being sent.
    pub fn round_trips(&self) -> u64 {
        self.shared.lock().round_trips
    }

    /// Zeroes [`round_trips`](Self::round_trips).
    pub fn reset_round_trips(&self) {
        self.shared.lock().round_trips = 0;
    }

    /// How many connections have been accepted in all.
    pub fn connections_accepted(&self) -> u64 {
        self.shared.lock().accepted
    }

    /// Prepares a fault for the moment that a client next sends `bytes`.
    pub fn when_sent(&self, bytes: impl AsRef<[u8]>) -> Trigger<'_> {
        Trigger::new(&self.shared, bytes.as_ref())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse_connections();
        self.cut_connections();
    }
}
