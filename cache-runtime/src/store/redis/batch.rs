//! Merges the ops of many callers into a few commands, and deals the answers back.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use redis::{Pipeline, Value};

use super::command::{Dialect, Verb};
use super::trip::{Detour, Outcome, Request};
use super::verdict::Verdict;
use crate::store::{Action, Change, Op, Reading, Reply, Watch};

/// With these two limits no command keeps Redis busy for more than a millisecond or so.
const MAX_KEYS: usize = 256;
const MAX_BYTES: usize = 256 << 10;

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

impl Batch {
    pub(super) fn new(requests: Vec<Request>, dialect: &mut Dialect) -> (Self, Pipeline) {
        let ops: usize = requests.iter().map(|request| request.ops.len()).sum();
        let mut all = requests.iter().flat_map(|request| &request.ops);
        dialect.has_watched = dialect.has_watched
            || (dialect.pushes_into_arrays && all.any(|op| Verb::of(op, dialect).watches()));
        let mut lanes: [Vec<_>; Verb::LANES] = Default::default();
        for (at, request) in requests.iter().enumerate() {
            for (index, op) in request.ops.iter().enumerate() {
                let lane = &mut lanes[Verb::of(op, dialect).lane()];
                lane.reserve(ops - lane.len());
                lane.push((at, index));
            }
        }
        let mut batch = Self { requests, order: lanes.concat(), commands: Vec::new() };

        let mut pipeline = Pipeline::new();
        let mut start = 0;
        while start < ops {
            let first = batch.op(start);
            let verb = Verb::of(first, dialect);
            let end = batch.end_of_run(start, verb, dialect);
            let prefaced = first.trip.asking || verb.watches();
            if first.trip.asking {
                pipeline.cmd("ASKING");
            } else if prefaced {
                pipeline.cmd("CLIENT").arg("CACHING").arg("YES");
            }
            let is_read = matches!(verb, Verb::Get { .. });
            let sent = (start..end)
                .filter(|&position| !(is_read && batch.repeats(position, &(start..end))));
            pipeline.add_command(verb.command(
                sent.map(|position| batch.op(position)),
                end - start,
                dialect,
            ));
            batch.commands.push(Command { verb, ops: start..end, prefaced });
            start = end;
        }
        (batch, pipeline)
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
        if !dialect.merges || !kind.merges() {
            return start + 1;
        }
        let (mut end, mut bytes) = (start, 0);
        while end < self.order.len().min(start + MAX_KEYS) && bytes < MAX_BYTES {
            let op = self.op(end);
            if Verb::of(op, dialect) != kind {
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
            let watch = (accepted && verb.watches()).then_some(watch);
            let read =
                |bytes| Ok(Reply::Read(Reading { bytes, watch: watch.cloned(), ..blank.clone() }));
            match (verb, answers.next().unwrap_or_default()) {
                (_, Value::ServerError(error))
                    if error.code() == "WRONGTYPE" && verb.is_range() =>
                {
                    self.settle(ops.start, read(Bytes::new()));
                }
                (_, Value::ServerError(error)) => {
                    let outcome = verdict.judge(error.code(), error.details().unwrap_or_default());
                    ops.for_each(|position| self.settle(position, outcome.clone()));
                }
                (Verb::Get { .. }, Value::Array(values))
                    if !values.iter().any(|value| matches!(value, Value::Push { .. })) =>
                {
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
                (Verb::Replace | Verb::Amend, Value::Array(failures)) => {
                    self.answer_swaps(ops, &failures, &mut verdict)
                }
                (_, Value::BulkString(bytes)) if verb.is_range() => {
                    self.settle(ops.start, read(bytes.into()))
                }
                (Verb::Create, Value::Okay) => self.settle(ops.start, Ok(Reply::Wrote(true))),
                (Verb::Create, Value::Nil) => self.settle(ops.start, Err(Box::new(Detour::Again))),
                (Verb::Bits | Verb::Delete, Value::Int(count)) => {
                    let wrote = Reply::Wrote(verb == Verb::Delete || count > 0);
                    ops.for_each(|position| self.settle(position, Ok(wrote.clone())));
                }
                _ => {
                    // The later answers may be other commands'.
                    verdict.unfit = Some("the server's answer does not fit the command".into());
                    break;
                }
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
