//! How ops are spelled as Redis commands.

use once_cell::sync::Lazy;
use redis::{Cmd, Script};

use crate::store::{Action, Change, Op};

/// For [`Verb::Replace`] and [`Verb::Amend`].
const SCRIPTS: [&str; 2] = [include_str!("replace.lua"), include_str!("amend.lua")];
static HASHES: Lazy<[String; 2]> =
    Lazy::new(|| SCRIPTS.map(|script| Script::new(script).get_hash().to_owned()));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Get {
        watch: bool,
        /// Whether it is one key's `GETRANGE`, whose answer is no array, and not an `MGET`.
        alone: bool,
    },
    Slice,
    /// A swap that expects nothing at the key. `SET NX` is a third cheaper than the script, which
    /// gets the op only if that finds something.
    Create,
    /// A swap for a whole string.
    Replace,
    /// Any other swap.
    Amend,
    Delete,
    /// One of the Bloom filter's scripts.
    Bits,
}

/// What shapes the commands on one connection.
pub(super) struct Dialect {
    /// A cluster takes only one slot's keys in a command, and neighbours seldom share a slot.
    pub(super) merges: bool,
    pub(super) tracking: bool,
    /// See [`Connection`](super::dial::Connection).
    pub(super) pushes_into_arrays: bool,
    pub(super) has_watched: bool,
    pub(super) known_scripts: [bool; 2],
}

impl Verb {
    pub(super) const LANES: usize = 6;

    pub(super) fn of(op: &Op, dialect: &Dialect) -> Self {
        match &op.action {
            Action::Get { watch } => {
                let watch = *watch && dialect.tracking && !op.trip.asking;
                Self::Get { watch, alone: dialect.pushes_into_arrays && dialect.has_watched }
            }
            Action::Slice { .. } => Self::Slice,
            Action::Swap { expect, change: Change::Set { ttl: Some(_), .. } }
                if expect.is_empty() && !op.trip.repeated =>
            {
                Self::Create
            }
            Action::Swap { change: Change::Set { .. }, .. } => Self::Replace,
            Action::Swap { .. } => Self::Amend,
            Action::Delete => Self::Delete,
            Action::SetBits { .. } | Action::Publish(_) => Self::Bits,
        }
    }

    /// A batch sends its lanes in turn, each in its own order, so that like ops can share a command.
    /// That only ever delays a read or a conditional write, which is safe.
    pub(super) fn lane(self) -> usize {
        match self {
            Self::Create | Self::Delete | Self::Bits => 0,
            Self::Replace => 1,
            Self::Amend => 2,
            Self::Get { watch, .. } => 3 + usize::from(watch),
            Self::Slice => 5,
        }
    }

    pub(super) fn watches(self) -> bool {
        matches!(self, Self::Get { watch: true, .. })
    }

    pub(super) fn is_range(self) -> bool {
        matches!(self, Self::Slice | Self::Get { alone: true, .. })
    }

    pub(super) fn merges(self) -> bool {
        matches!(self, Self::Get { alone: false, .. } | Self::Replace | Self::Amend | Self::Delete)
    }

    /// The command for `count` ops of this verb.
    pub(super) fn command<'a>(
        self,
        ops: impl Iterator<Item = &'a Op> + Clone,
        count: usize,
        dialect: &mut Dialect,
    ) -> Cmd {
        let (args, bytes) = match self {
            Self::Replace | Self::Amend => (4, 192),
            _ => (1, 48),
        };
        let mut command = Cmd::with_capacity(5 + args * count, 64 + bytes * count);
        match self {
            Self::Get { alone: false, .. } => command.arg("MGET"),
            Self::Get { .. } | Self::Slice => command.arg("GETRANGE"),
            Self::Create => command.arg("SET"),
            Self::Delete => command.arg("UNLINK"),
            // `EVAL` also loads the script, on this node alone.
            Self::Replace | Self::Amend => {
                let script = usize::from(self == Self::Amend);
                match std::mem::replace(&mut dialect.known_scripts[script], true) {
                    true => command.arg("EVALSHA").arg(&HASHES[script]).arg(count),
                    false => command.arg("EVAL").arg(SCRIPTS[script]).arg(count),
                }
            }
            Self::Bits => match ops.clone().next().map(|op| &op.action) {
                Some(Action::Publish(_)) => {
                    command.arg("EVAL").arg(include_str!("publish.lua")).arg(2)
                }
                _ => command.arg("EVAL").arg(include_str!("set_bits.lua")).arg(1),
            },
        };
        ops.clone().fold(&mut command, |command, op| command.arg(&*op.key));
        ops.fold(&mut command, |command, op| self.arguments(command, &op.action));
        command
    }

    /// What follows the keys, for one op.
    fn arguments<'a>(self, command: &'a mut Cmd, action: &Action) -> &'a mut Cmd {
        match action {
            Action::Get { .. } if self.is_range() => command.arg(0).arg(-1),
            Action::Get { .. } | Action::Delete => command,
            Action::Slice { start, len } => command.arg(start).arg(start + len - 1),
            Action::Swap { expect, change } => {
                let (bytes, millis): (&[u8], _) = match change {
                    Change::Set { bytes, ttl } => (bytes, *ttl),
                    Change::Patch { head, keep_for } => (head, Some(*keep_for)),
                    Change::Delete => (&[], None),
                };
                match self {
                    Self::Create => command.arg(bytes).arg("NX").arg("PX"),
                    _ => command.arg(&expect[..]).arg(bytes),
                };
                match millis {
                    Some(millis) => command.arg(millis),
                    None => command.arg(""),
                }
            }
            Action::SetBits { expect, bits } => command.arg(&expect[..]).arg(bits),
            Action::Publish(publish) => command
                .arg(&*publish.scratch)
                .arg(&publish.expect[..])
                .arg(&publish.bits[..])
                .arg(publish.ttl),
        }
    }
}
