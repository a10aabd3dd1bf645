//! Commands out and replies in, on one socket.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use redis::{Cmd, Pipeline, PushKind, Value};
use tokio::io::AsyncWrite;
use tokio_util::io::poll_read_buf;

use super::frame::{Cut, Cutter, Frame};
use super::socket::Socket;
use super::trouble::Trouble;
use crate::store::Observer;

/// The room that a read has at least, and the room made when it has not.
const ROOM: (usize, usize) = (16 << 10, 64 << 10);
/// The most room made on the server's word, before the bytes have come.
const TRUSTED_LENGTH: usize = 16 << 20;

/// The callers of a reply this long do not wait while the next one is read.
const LONG_REPLY: usize = 64 << 10;

/// Commands that are yet to be written.
#[derive(Default)]
pub(super) struct Outbox {
    scratch: Cmd,
    bytes: Vec<u8>,
    written: usize,
    commands: usize,
}

impl Outbox {
    pub(super) fn add(&mut self, command: &Cmd) {
        command.write_packed_command(&mut self.bytes);
        self.commands += 1;
    }

    pub(super) fn add_all(&mut self, commands: &Pipeline) {
        commands.cmd_iter().for_each(|command| self.add(command));
    }

    /// Adds a command without allocating for it.
    pub(super) fn compose(&mut self, spell: impl FnOnce(&mut Cmd) -> &mut Cmd) {
        self.scratch.clear();
        spell(&mut self.scratch).write_packed_command(&mut self.bytes);
        self.commands += 1;
    }
}

/// Its I/O happens only while it is polled.
pub(super) struct Wire {
    socket: Socket,
    pub(super) outbox: Outbox,
    unflushed: bool,
    input: BytesMut,
    cutter: Cutter,
    /// Replies, oldest first.
    pub(super) inbox: VecDeque<Frame>,
    /// How many replies the server owes.
    due: usize,
    observer: Option<Arc<dyn Observer>>,
}

impl Wire {
    pub(super) fn new(socket: Socket, observer: Option<Arc<dyn Observer>>) -> Self {
        let (outbox, unflushed, input, cutter, inbox, due) = Default::default();
        Self { socket, outbox, unflushed, input, cutter, inbox, due, observer }
    }

    /// Returns how many replies the commands added since the last call will have.
    pub(super) fn post(&mut self) -> usize {
        let commands = std::mem::take(&mut self.outbox.commands);
        self.due += commands;
        commands
    }

    /// Reads what has come. Ready when the connection is lost; the inbox keeps what came first.
    pub(super) fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Trouble> {
        self.read(cx).map(|lost| lost.err().unwrap_or_else(Trouble::closed))
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Trouble>> {
        loop {
            match self.cutter.cut(&mut self.input)? {
                Cut::Whole(push) if push.is_push() => self.report(&push),
                // As when a server says that it is about to hang up.
                Cut::Whole(_) if self.due == 0 => return Poll::Ready(Ok(())),
                Cut::Whole(reply) => {
                    self.due -= 1;
                    let is_long = reply.len() >= LONG_REPLY;
                    self.inbox.push_back(reply);
                    if is_long {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                }
                Cut::Short(missing) => {
                    let missing = missing.min(TRUSTED_LENGTH);
                    if self.input.capacity() - self.input.len() < missing.max(ROOM.0) {
                        self.input.reserve(missing + ROOM.1);
                    }
                    if ready!(poll_read_buf(Pin::new(&mut self.socket), cx, &mut self.input))? == 0
                    {
                        return Poll::Ready(Ok(()));
                    }
                }
            }
        }
    }

    /// Ready when the outbox is empty.
    pub(super) fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Trouble>> {
        let Outbox { bytes, written, .. } = &mut self.outbox;
        // A busy connection may never write its last byte.
        if *written > bytes.len() / 2 {
            bytes.drain(..std::mem::take(written));
        }
        while *written < bytes.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &bytes[*written..]))? {
                0 => return Poll::Ready(Err(Trouble::closed())),
                more => *written += more,
            }
            self.unflushed = true;
        }
        bytes.drain(..std::mem::take(written));
        if self.unflushed {
            ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Frees the buffers that large values have left behind.
    pub(super) fn trim(&mut self) {
        self.outbox.scratch = Cmd::new();
        self.outbox.bytes.shrink_to(ROOM.1);
        self.inbox.shrink_to(1024);
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
    }

    fn report(&self, push: &Frame) {
        let Some(observer) = &self.observer else { return };
        match &push.value() {
            Value::Push { kind, .. } if *kind != PushKind::Invalidate => {}
            Value::Push { data, .. } if let Some(Value::Array(keys)) = data.first() => {
                for key in keys {
                    if let Value::BulkString(key) = key {
                        observer.changed(key);
                    }
                }
            }
            // A flush.
            _ => observer.lost_track(),
        }
    }
}
