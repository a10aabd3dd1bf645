//! Carries one connection's bytes, and applies the faults to them.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use super::state::{Link, Shared, State};
use super::trap::{self, Action, Fault};
use crate::port::HOST;

/// Bytes as one read returned them.
struct Chunk {
    bytes: Vec<u8>,
    due: Instant,
    faults: Vec<Fault>,
}

pub(super) fn open(client: TcpStream, upstream: u16, shared: &Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect((HOST, upstream))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let requests = (client.try_clone()?, server.try_clone()?);
    let replies = (server.try_clone()?, client.try_clone()?);

    let mut state = shared.lock();
    state.accepted += 1;
    let id = state.accepted;
    let link = Link {
        sockets: [client, server],
        silent: false,
        awaits_reply: false,
        on_reply: Vec::new(),
    };
    state.links.insert(id, link);

    let mut recent = Vec::new();
    pump(shared, id, requests, move |state, chunk| on_request(state, id, &mut recent, chunk));
    pump(shared, id, replies, move |state, chunk| on_reply(state, id, chunk));
    Ok(())
}

fn on_request(state: &mut State, id: u64, recent: &mut Vec<u8>, chunk: &mut Chunk) {
    let Some(link) = state.links.get_mut(&id) else {
        return;
    };
    state.round_trips += u64::from(!link.awaits_reply);
    link.awaits_reply = true;
    chunk.faults = trap::take_matches(&mut state.traps, recent, &chunk.bytes);
}

fn on_reply(state: &mut State, id: u64, chunk: &mut Chunk) {
    let Some(link) = state.links.get_mut(&id) else {
        return;
    };
    link.awaits_reply = false;
    chunk.due += state.delay;
    chunk.faults = std::mem::take(&mut link.on_reply);
}

/// Reads and writes on two threads, so that the delays of consecutive chunks do not add up.
fn pump(
    shared: &Arc<Shared>,
    id: u64,
    (mut from, mut to): (TcpStream, TcpStream),
    mut inspect: impl FnMut(&mut State, &mut Chunk) + Send + 'static,
) {
    let (sender, chunks) = mpsc::sync_channel(64);
    let reader = shared.clone();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let mut chunk =
                Chunk { bytes: buffer[..length].to_vec(), due: Instant::now(), faults: Vec::new() };
            inspect(&mut reader.lock(), &mut chunk);
            if sender.send(chunk).is_err() {
                break;
            }
        }
    });

    let shared = shared.clone();
    thread::spawn(move || {
        for chunk in chunks {
            thread::sleep(chunk.due.saturating_duration_since(Instant::now()));
            if !admit(&shared, id, chunk.faults) || to.write_all(&chunk.bytes).is_err() {
                break;
            }
        }
        // A silent network does not report a closed connection either.
        admit(&shared, id, Vec::new());
        shared.update(|state| drop(state.links.remove(&id)));
    });
}

/// Springs `faults`, and waits until the link may forward. Returns false if it has been cut.
fn admit(shared: &Shared, id: u64, faults: Vec<Fault>) -> bool {
    let mut state = shared.lock();
    let mut sprung = Vec::new();
    for mut fault in faults {
        if std::mem::take(&mut fault.at_reply) {
            if let Some(link) = state.links.get_mut(&id) {
                link.on_reply.push(fault);
            }
            continue;
        }
        match fault.action {
            Action::Cut => drop(state.links.remove(&id)),
            Action::Silence => state.silent = true,
            Action::Hold => {}
        }
        fault.report();
        shared.changed.notify_all();
        sprung.push(fault);
    }
    loop {
        let Some(link) = state.links.get(&id) else {
            return false;
        };
        if !state.silent && !link.silent && !sprung.iter().any(Fault::holds) {
            return true;
        }
        shared.changed.wait(&mut state);
    }
}
