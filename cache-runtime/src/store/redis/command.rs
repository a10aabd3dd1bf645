//! How ops are written as Redis commands.

use once_cell::sync::Lazy;
use redis::Cmd;

use super::connection::Features;
use super::request::Request;
use crate::store::{Action, Change};

/// In the order of [`Script`].
const SOURCES: [&str; 2] = [include_str!("replace.lua"), include_str!("amend.lua")];
static HASHES: Lazy<[String; 2]> =
    Lazy::new(|| SOURCES.map(|source| redis::Script::new(source).get_hash().to_owned()));

/// Requests of one kind can share a command, or at least look alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandKind {
    /// `MGET`.
    Get {
        watch: bool,
    },
    /// `GETRANGE`, of a part of one string or of all of it.
    Range {
        watch: bool,
    },
    /// A swap that expects nothing at the key. `SET NX` is a third cheaper than the script, which
    /// gets the op only if that finds something.
    Create,
    Swap(Script),
    Delete,
    /// One of the Bloom filter's scripts.
    Bits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Script {
    Replace,
    /// For patches and deletions.
    Amend,
}

impl CommandKind {
    /// A round trip sends its requests in this order, so that like ones share a command. That only
    /// ever delays a read or a conditional write, which is safe.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::Create | Self::Delete | Self::Bits => 0,
            Self::Swap(script) => 1 + script as u8,
            Self::Get { watch } => 3 + u8::from(watch),
            Self::Range { .. } => 5,
        }
    }

    pub(super) fn watches(self) -> bool {
        matches!(self, Self::Get { watch: true } | Self::Range { watch: true })
    }

    pub(super) fn takes_many_keys(self) -> bool {
        matches!(self, Self::Get { .. } | Self::Swap(_) | Self::Delete)
    }
}

/// Writes the commands of one connection.
pub(super) struct Encoder {
    pub(super) features: Features,
    /// Whether this connection has asked to watch a key.
    pub(super) has_watched: bool,
    /// Which scripts the node is taken to know by their hashes.
    pub(super) loaded: [bool; SOURCES.len()],
}

impl Encoder {
    pub(super) fn kind(&self, request: &Request) -> CommandKind {
        match &request.op.action {
            Action::Get { watch } => {
                let watch = *watch && self.features.tracking && !request.asking;
                if self.features.pushes_into_arrays && self.has_watched {
                    CommandKind::Range { watch }
                } else {
                    CommandKind::Get { watch }
                }
            }
            Action::Slice { .. } => CommandKind::Range { watch: false },
            Action::Swap(swap) => match swap.change {
                Change::Set { ttl: Some(_), .. }
                    if swap.expect.is_empty() && !request.is_retry() =>
                {
                    CommandKind::Create
                }
                Change::Set { .. } => CommandKind::Swap(Script::Replace),
                _ => CommandKind::Swap(Script::Amend),
            },
            Action::Delete => CommandKind::Delete,
            Action::SetBits { .. } | Action::Publish(_) => CommandKind::Bits,
        }
    }

    /// The one command for some requests of this kind.
    pub(super) fn encode(&mut self, kind: CommandKind, requests: &[Request]) -> Cmd {
        let mut command = Cmd::with_capacity(requests.len() + 5, 64 * requests.len());
        match (kind, &requests[0].op.action) {
            (CommandKind::Get { .. }, _) => command.arg("MGET"),
            (CommandKind::Range { .. }, _) => command.arg("GETRANGE"),
            (CommandKind::Create, _) => command.arg("SET"),
            (CommandKind::Delete, _) => command.arg("UNLINK"),
            (CommandKind::Swap(script), _) => {
                let script = script as usize;
                // `EVAL` also loads the script, on this node alone.
                match std::mem::replace(&mut self.loaded[script], true) {
                    true => command.arg("EVALSHA").arg(&HASHES[script]).arg(requests.len()),
                    false => command.arg("EVAL").arg(SOURCES[script]).arg(requests.len()),
                }
            }
            (CommandKind::Bits, Action::Publish(_)) => {
                command.arg("EVAL").arg(include_str!("publish.lua")).arg(2)
            }
            (CommandKind::Bits, _) => command.arg("EVAL").arg(include_str!("set_bits.lua")).arg(1),
        };
        for request in requests {
            command.arg(&*request.op.key);
        }
        for request in requests {
            arguments(&mut command, kind, &request.op.action);
        }
        command
    }
}

/// Adds what follows the keys, for one op.
fn arguments<'a>(command: &'a mut Cmd, kind: CommandKind, action: &Action) -> &'a mut Cmd {
    match action {
        Action::Get { .. } if matches!(kind, CommandKind::Range { .. }) => command.arg(0).arg(-1),
        Action::Get { .. } | Action::Delete => command,
        Action::Slice { start, len } => command.arg(start).arg(start + len - 1),
        Action::Swap(swap) => {
            let (bytes, millis): (&[u8], _) = match &swap.change {
                Change::Set { bytes, ttl } => (bytes, *ttl),
                Change::Patch { start, keep_for } => (start, Some(*keep_for)),
                Change::Delete => (&[], None),
            };
            match kind {
                CommandKind::Create => command.arg(bytes).arg("NX").arg("PX"),
                _ => command.arg(&swap.expect[..]).arg(bytes),
            };
            match millis {
                Some(millis) => command.arg(millis),
                None => command.arg(""),
            }
        }
        Action::SetBits { expect, bits } => command.arg(&expect[..]).arg(&bits[..]),
        Action::Publish(publish) => command
            .arg(&*publish.scratch)
            .arg(&publish.expect[..])
            .arg(&publish.bits[..])
            .arg(publish.ttl),
    }
}
