//! Merges the ops of many callers into a few commands, and deals the answers back.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use once_cell::sync::Lazy;
use redis::{Cmd, Pipeline, Script, Value};

use super::trip::{Detour, Outcome, Request};
use crate::store::{Action, Change, Fault, Op, Reading, Reply, Watch};

const SWAP: &str = include_str!("swap.lua");
static SWAP_HASH: Lazy<String> = Lazy::new(|| Script::new(SWAP).get_hash().to_owned());

/// With these two limits no command keeps Redis busy for more than a millisecond or so.
const MAX_KEYS: usize = 256;
const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Get {
        watch: bool,
    },
    Swap,
    Delete,
    /// Never merged.
    Other,
}

/// What shapes the commands on one connection.
pub(super) struct Dialect {
    /// A cluster takes only one slot's keys in a command, and neighbours seldom share a slot.
    pub(super) merges: bool,
    pub(super) tracking: bool,
    pub(super) knows_script: bool,
}

struct Command {
    verb: Verb,
    /// A range of `Batch::order`.
    ops: Range<usize>,
    /// Whether `ASKING` or `CLIENT CACHING` goes before it.
    prefaced: bool,
}

pub(super) struct Batch {
    requests: Vec<Request>,
    /// Request and op indices, in the order sent.
    order: Vec<(usize, usize)>,
    commands: Vec<Command>,
}

/// What the answers to a batch say of the connection.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) lost_script: bool,
    pub(super) refusal: Option<Arc<str>>,
    pub(super) unfit: Option<String>,
}

impl Batch {
    pub(super) fn new(requests: Vec<Request>, dialect: &mut Dialect) -> (Self, Pipeline) {
        let ops = requests.iter().map(|request| request.ops.len()).sum();
        let mut batch = Self { requests, order: Vec::with_capacity(ops), commands: Vec::new() };

        // Writes keep their order and go first. Delaying a read is always safe, and lets all the
        // reads of a kind share one command.
        let mut reads: [Vec<_>; 3] = Default::default();
        for (at, request) in batch.requests.iter().enumerate() {
            for (index, op) in request.ops.iter().enumerate() {
                let lane = match (&op.action, verb(op, dialect)) {
                    (_, Verb::Get { watch }) => &mut reads[usize::from(watch)],
                    (Action::Slice { .. }, _) => &mut reads[2],
                    _ => &mut batch.order,
                };
                lane.push((at, index));
            }
        }
        reads.iter().for_each(|lane| batch.order.extend_from_slice(lane));

        let mut pipeline = Pipeline::new();
        let mut start = 0;
        while start < ops {
            let first = batch.op(start);
            let verb = verb(first, dialect);
            let end = batch.end_of_run(start, verb, dialect);
            let prefaced = first.trip.asking || verb == Verb::Get { watch: true };
            if first.trip.asking {
                pipeline.cmd("ASKING");
            } else if prefaced {
                pipeline.cmd("CLIENT").arg("CACHING").arg("YES");
            }
            pipeline.add_command(batch.command(verb, start..end, dialect));
            batch.commands.push(Command { verb, ops: start..end, prefaced });
            start = end;
        }
        (batch, pipeline)
    }

    pub(super) fn callers(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn wants_tracking(&self) -> bool {
        (0..self.order.len())
            .any(|position| matches!(self.op(position).action, Action::Get { watch: true }))
    }

    fn op(&self, position: usize) -> &Op {
        let (request, op) = self.order[position];
        &self.requests[request].ops[op]
    }

    fn settle(&mut self, position: usize, outcome: Outcome) {
        let (request, op) = self.order[position];
        let op = &mut self.requests[request].ops[op];
        match outcome {
            Ok(reply) => op.reply = reply,
            Err(detour) => op.trip.detour = Some(detour),
        }
    }

    fn end_of_run(&self, start: usize, kind: Verb, dialect: &Dialect) -> usize {
        if !dialect.merges || kind == Verb::Other {
            return start + 1;
        }
        let (mut end, mut bytes) = (start, 0);
        while end < self.order.len().min(start + MAX_KEYS) && bytes < MAX_BYTES {
            let op = self.op(end);
            if verb(op, dialect) != kind {
                break;
            }
            if let Action::Swap { change: Change::Set { bytes: value, .. }, .. } = &op.action {
                bytes += value.len();
            }
            end += 1;
        }
        end
    }

    /// A stampede on one key is read once.
    fn repeats(&self, position: usize, ops: &Range<usize>) -> bool {
        position > ops.start && self.op(position).key == self.op(position - 1).key
    }

    fn command(&self, verb: Verb, ops: Range<usize>, dialect: &mut Dialect) -> Cmd {
        let count = ops.len();
        let run = || ops.clone().map(|position| self.op(position));
        let (args, bytes) = if verb == Verb::Swap { (5, 192) } else { (1, 48) };
        let mut command = Cmd::with_capacity(3 + args * count, 48 + bytes * count);
        match verb {
            Verb::Get { .. } => {
                command.arg("MGET");
                for position in ops.clone().filter(|&position| !self.repeats(position, &ops)) {
                    command.arg(&*self.op(position).key);
                }
            }
            Verb::Delete => {
                run().fold(command.arg("UNLINK"), |command, op| command.arg(&*op.key));
            }
            Verb::Swap => {
                // `EVAL` also loads the script, on this node alone.
                match std::mem::replace(&mut dialect.knows_script, true) {
                    true => command.arg("EVALSHA").arg(&*SWAP_HASH),
                    false => command.arg("EVAL").arg(SWAP),
                };
                run().fold(command.arg(count), |command, op| command.arg(&*op.key));
                run().for_each(|op| write_arguments(&mut command, &op.key, &op.action));
            }
            Verb::Other => run().for_each(|op| write_arguments(&mut command, &op.key, &op.action)),
        }
        command
    }

    /// `blank` carries the node's clock and history for every reading.
    pub(super) fn answer(
        mut self,
        answers: Vec<Value>,
        blank: &Reading,
        watch: &Arc<Watch>,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        let mut answers = answers.into_iter();
        for Command { verb, ops, prefaced } in std::mem::take(&mut self.commands) {
            let accepted = prefaced && matches!(answers.next(), Some(Value::Okay));
            let watch = (accepted && verb == Verb::Get { watch: true }).then_some(watch);
            let read =
                |bytes| Ok(Reply::Read(Reading { bytes, watch: watch.cloned(), ..blank.clone() }));
            match (verb, answers.next().unwrap_or_default()) {
                (_, Value::ServerError(error))
                    if error.code() == "WRONGTYPE" && verb == Verb::Other =>
                {
                    self.settle(ops.start, read(Bytes::new()));
                }
                (_, Value::ServerError(error)) => {
                    let outcome = verdict.judge(error.code(), error.details().unwrap_or_default());
                    ops.for_each(|position| self.settle(position, outcome.clone()));
                }
                (Verb::Get { .. }, Value::Array(values)) => {
                    let mut values = values.into_iter();
                    let mut position = ops.start;
                    while position < ops.end {
                        let bytes = match values.next() {
                            Some(Value::BulkString(bytes)) => Bytes::from(bytes),
                            _ => Bytes::new(),
                        };
                        while position + 1 < ops.end && self.repeats(position + 1, &ops) {
                            self.settle(position, read(bytes.clone()));
                            position += 1;
                        }
                        self.settle(position, read(bytes));
                        position += 1;
                    }
                }
                (Verb::Swap, Value::Array(failures)) => {
                    self.answer_swaps(ops, &failures, &mut verdict)
                }
                (Verb::Other, Value::BulkString(bytes)) => {
                    self.settle(ops.start, read(bytes.into()))
                }
                (Verb::Other | Verb::Delete, Value::Int(count)) => {
                    let wrote = Reply::Wrote(verb == Verb::Delete || count > 0);
                    ops.for_each(|position| self.settle(position, Ok(wrote.clone())));
                }
                _ => verdict.unfit = Some("the server's answer does not fit the command".into()),
            }
        }
        verdict
    }

    fn answer_swaps(&mut self, ops: Range<usize>, failures: &[Value], verdict: &mut Verdict) {
        ops.clone().for_each(|position| self.settle(position, Ok(Reply::Wrote(true))));
        for failure in failures.chunks_exact(2) {
            let [Value::Int(number), Value::BulkString(error)] = failure else { continue };
            let Some(position) = ops.clone().nth((*number as usize).wrapping_sub(1)) else {
                continue;
            };
            let error = String::from_utf8_lossy(error);
            let outcome = match error.split_once(' ') {
                Some((code, details)) => verdict.judge(code.trim_start_matches('-'), details),
                None => Ok(Reply::Wrote(false)),
            };
            self.settle(position, outcome);
        }
    }
}

impl Verdict {
    fn judge(&mut self, code: &str, details: &str) -> Outcome {
        match code {
            "NOSCRIPT" => {
                self.lost_script = true;
                Err(Box::new(Detour::Again))
            }
            "MOVED" | "ASK" => {
                Detour::redirect(code == "ASK", details).map_or(Ok(Reply::UNREACHABLE), Err)
            }
            "CLUSTERDOWN" | "TRYAGAIN" => Ok(Reply::UNREACHABLE),
            _ if matches!(code, "READONLY" | "LOADING" | "MASTERDOWN" | "BUSY" | "NOAUTH")
                // Redis 6 wraps a script's errors.
                || details.contains("-READONLY") =>
            {
                self.unfit = Some(format!("{code} {details}"));
                Ok(Reply::UNREACHABLE)
            }
            _ => {
                // An unknown command is quoted with its arguments, which hold keys and values.
                let cause = details.split(", with args").next().unwrap_or_default();
                let refusal = self.refusal.get_or_insert_with(|| format!("{code} {cause}").into());
                Ok(Reply::Failed(Fault::Refused(refusal.clone())))
            }
        }
    }
}

fn verb(op: &Op, dialect: &Dialect) -> Verb {
    match op.action {
        Action::Get { watch } => Verb::Get { watch: watch && dialect.tracking && !op.trip.asking },
        Action::Swap { .. } => Verb::Swap,
        Action::Delete => Verb::Delete,
        Action::Slice { .. } | Action::SetBits { .. } | Action::Publish(_) => Verb::Other,
    }
}

/// Writes a swap's share of the script's arguments, or the whole of a command that is not merged.
fn write_arguments(command: &mut Cmd, key: &[u8], action: &Action) {
    match action {
        Action::Get { .. } | Action::Delete => command,
        Action::Slice { start, len } => {
            command.arg("GETRANGE").arg(key).arg(start).arg(start + len - 1)
        }
        Action::Swap { expect, change } => {
            let (verb, bytes, millis): (_, &[u8], _) = match change {
                Change::Set { bytes, ttl: Some(ttl) } => ("s", bytes, *ttl),
                Change::Set { bytes, ttl: None } => ("f", bytes, 0),
                Change::Patch { head, keep_for } => ("p", head, *keep_for),
                Change::Delete => ("d", &[], 0),
            };
            command.arg(verb).arg(&expect[..]).arg(bytes).arg(millis)
        }
        Action::SetBits { expect, bits } => command
            .arg("EVAL")
            .arg(include_str!("set_bits.lua"))
            .arg(1)
            .arg(key)
            .arg(&expect[..])
            .arg(bits),
        Action::Publish(publish) => {
            command
                .arg("EVAL")
                .arg(include_str!("publish.lua"))
                .arg(2)
                .arg(key)
                .arg(&*publish.scratch);
            command.arg(&publish.expect[..]).arg(&publish.bits[..]).arg(publish.ttl)
        }
    };
}
