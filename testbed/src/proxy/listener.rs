//! Accepts the proxy's clients.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::link;
use super::state::Shared;
use crate::port::HOST;
use crate::wait::block_until;

/// Listens until dropped.
#[derive(Debug)]
pub(super) struct Listener {
    port: u16,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(super) fn start(port: u16, upstream: u16, shared: Arc<Shared>) -> Self {
        // A child that another thread is spawning can briefly hold the port's previous socket.
        let mut socket = None;
        block_until("the proxy's port to be free", || {
            socket = TcpListener::bind((HOST, port)).ok();
            socket.is_some()
        });
        let socket = socket.expect("just bound");

        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            let clients = socket.incoming().take_while(|_| !stopped.load(Ordering::SeqCst));
            for client in clients.flatten() {
                // With the server down, the client sees its connection close.
                let _ = link::open(client, upstream, &shared);
            }
        });
        Self { port, stop, thread: Some(thread) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread that is blocked in `accept`.
        let _ = TcpStream::connect((HOST, self.port));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
