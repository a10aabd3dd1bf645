//! How ops are spelled as Redis commands.

use once_cell::sync::Lazy;
use redis::{Cmd, Script};

use super::groups::Heft;
use crate::store::{Action, Change, Op};

/// These keep a command to a millisecond or so of Redis's time, unless one value is larger or the
/// values that it reads are far larger than those before.
const MAX_KEYS: usize = 256;
pub(super) const MAX_BYTES: usize = 256 << 10;

/// In the order of [`Swap`].
const SCRIPTS: [&str; 3] =
    [include_str!("replace.lua"), include_str!("overwrite.lua"), include_str!("amend.lua")];
static HASHES: Lazy<[String; 3]> =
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
    Swap(Swap),
    Delete,
    /// One of the Bloom filter's scripts.
    Bits,
}

/// The scripts that swap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Swap {
    Replace,
    Overwrite,
    /// For patches and deletions.
    Amend,
}

/// What shapes the commands on one connection.
pub(super) struct Dialect {
    /// A cluster takes only one slot's keys in a command, and neighbours seldom share a slot.
    pub(super) merges: bool,
    pub(super) tracking: bool,
    /// See [`Connection`](super::dial::Connection).
    pub(super) pushes_into_arrays: bool,
    pub(super) has_watched: bool,
    pub(super) heft: Heft,
    pub(super) known_scripts: [bool; SCRIPTS.len()],
}

impl Verb {
    pub(super) const LANES: usize = 7;

    pub(super) fn of(op: &Op, dialect: &Dialect) -> Self {
        match &op.action {
            Action::Get { watch } => Self::read(*watch && !op.trip.asking, dialect),
            Action::Slice { .. } => Self::Slice,
            Action::Swap { expect, change: Change::Set { ttl: Some(_), .. } }
                if expect.is_empty() && !op.trip.repeated =>
            {
                Self::Create
            }
            Action::Swap { change: Change::Set { .. }, .. } => Self::Swap(Swap::Replace),
            Action::Swap { change: Change::Overwrite(_), .. } => Self::Swap(Swap::Overwrite),
            Action::Swap { .. } => Self::Swap(Swap::Amend),
            Action::Delete => Self::Delete,
            Action::SetBits { .. } | Action::Publish(_) => Self::Bits,
        }
    }

    pub(super) fn read(watch: bool, dialect: &Dialect) -> Self {
        let alone = dialect.pushes_into_arrays && dialect.has_watched;
        Self::Get { watch: watch && dialect.tracking, alone }
    }

    /// A batch sends its lanes in turn, each in its own order, so that like ops can share a command.
    /// That only ever delays a read or a conditional write, which is safe.
    pub(super) fn lane(self) -> usize {
        match self {
            Self::Create | Self::Delete | Self::Bits => 0,
            Self::Swap(script) => 1 + script as usize,
            Self::Get { watch, .. } => 4 + usize::from(watch),
            Self::Slice => 6,
        }
    }

    pub(super) fn watches(self) -> bool {
        matches!(self, Self::Get { watch: true, .. })
    }

    pub(super) fn is_range(self) -> bool {
        matches!(self, Self::Slice | Self::Get { alone: true, .. })
    }

    /// How many keys one command may have.
    pub(super) fn most_keys(self, dialect: &Dialect) -> usize {
        match self {
            _ if !dialect.merges => 1,
            Self::Get { alone: false, .. } => dialect.heft.values_in(MAX_BYTES).min(MAX_KEYS),
            Self::Swap(_) | Self::Delete => MAX_KEYS,
            _ => 1,
        }
    }

    /// The command for `count` ops of this verb.
    pub(super) fn spell<'a, 'c>(
        self,
        command: &'c mut Cmd,
        ops: impl Iterator<Item = (&'a [u8], &'a Action)> + Clone,
        count: usize,
        dialect: &mut Dialect,
    ) -> &'c mut Cmd {
        match self {
            Self::Get { alone: false, .. } => command.arg("MGET"),
            Self::Get { .. } | Self::Slice => command.arg("GETRANGE"),
            Self::Create => command.arg("SET"),
            Self::Delete => command.arg("UNLINK"),
            // `EVAL` also loads the script, on this node alone.
            Self::Swap(script) => {
                let script = script as usize;
                match std::mem::replace(&mut dialect.known_scripts[script], true) {
                    true => command.arg("EVALSHA").arg(&HASHES[script]).arg(count),
                    false => command.arg("EVAL").arg(SCRIPTS[script]).arg(count),
                }
            }
            Self::Bits => match ops.clone().next().map(|(_, action)| action) {
                Some(Action::Publish(_)) => {
                    command.arg("EVAL").arg(include_str!("publish.lua")).arg(2)
                }
                _ => command.arg("EVAL").arg(include_str!("set_bits.lua")).arg(1),
            },
        };
        let command = ops.clone().fold(command, |command, (key, _)| command.arg(key));
        ops.fold(command, |command, (_, action)| self.arguments(command, action))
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
                    Change::Overwrite(bytes) => return command.arg(&expect[..]).arg(bytes),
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
