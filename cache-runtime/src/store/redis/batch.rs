//! Merges the ops of many callers into a few commands, and deals the answers back.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use redis::Value;

use super::command::{Dialect, MAX_BYTES, Verb};
use super::frame::Frame;
use super::groups::Group;
use super::sheet::Reads;
use super::trip::{Detour, Outcome, Request};
use super::verdict::Verdict;
use super::wire::Outbox;
use crate::store::{Action, Change, Op, Reading, Reply, Watch};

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
    /// Their commands go last.
    reads: Option<Reads>,
}

impl Batch {
    pub(super) fn new(group: Group, dialect: &mut Dialect, outbox: &mut Outbox) -> Self {
        let Group { requests, sheets, .. } = group;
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
        if dialect.heft.is_large() {
            // Brings the readers of one key together, whatever else they read.
            for watch in [false, true] {
                let lane = &mut lanes[Verb::Get { watch, alone: false }.lane()];
                lane.sort_by_key(|&(at, index)| &requests[at].ops[index].key);
            }
        }
        let mut batch = Self { requests, order: lanes.concat(), commands: Vec::new(), reads: None };

        let mut start = 0;
        while start < ops {
            let first = batch.op(start);
            let verb = Verb::of(first, dialect);
            let end = batch.end_of_run(start, verb, dialect);
            let prefaced = first.trip.asking || verb.watches();
            if first.trip.asking {
                outbox.compose(|command| command.arg("ASKING"));
            } else if prefaced {
                outbox.compose(|command| command.arg(&["CLIENT", "CACHING", "YES"]));
            }
            let is_read = matches!(verb, Verb::Get { .. });
            let sent = (start..end)
                .filter(|&position| !(is_read && batch.repeats(position, &(start..end))));
            let sent = sent.map(|position| batch.op(position)).map(|op| (&*op.key, &op.action));
            outbox.compose(|command| verb.spell(command, sent, end - start, dialect));
            batch.commands.push(Command { verb, ops: start..end, prefaced });
            start = end;
        }
        batch.reads = (!sheets.is_empty()).then(|| Reads::ask(sheets, outbox, dialect));
        batch
    }

    /// How many keys it reads whole.
    pub(super) fn reads(&self) -> usize {
        let gets = self.commands.iter().filter(|command| matches!(command.verb, Verb::Get { .. }));
        gets.map(|command| command.ops.len()).sum::<usize>()
            + self.reads.as_ref().map_or(0, Reads::len)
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
        let (mut end, mut keys, mut bytes) = (start, 0, 0);
        let shares = dialect.merges && matches!(kind, Verb::Get { .. });
        while end < self.order.len() && bytes < MAX_BYTES {
            let op = self.op(end);
            keys += usize::from(!(shares && self.repeats(end, &(start..end))));
            if keys > kind.most_keys(dialect) || Verb::of(op, dialect) != kind {
                break;
            }
            bytes += match &op.action {
                Action::Swap { change: Change::Set { bytes, .. }, .. } => bytes.len(),
                Action::Swap { change: Change::Overwrite(bytes), .. } => bytes.len(),
                _ => 0,
            };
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
        mut answers: impl Iterator<Item = Frame>,
        blank: &Reading,
        watch: &Arc<Watch>,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        for Command { verb, ops, prefaced } in std::mem::take(&mut self.commands) {
            let accepted =
                prefaced && answers.next().is_some_and(|frame| frame.value() == Value::Okay);
            let watch = (accepted && verb.watches()).then_some(watch);
            let read =
                |bytes| Ok(Reply::Read(Reading { bytes, watch: watch.cloned(), ..blank.clone() }));
            let frame = answers.next().unwrap_or_default();
            if matches!(verb, Verb::Get { .. } | Verb::Slice)
                && self.answer_reads(&ops, &frame, read)
            {
                continue;
            }
            match (verb, frame.value()) {
                (_, Value::ServerError(error))
                    if error.code() == "WRONGTYPE" && verb.is_range() =>
                {
                    ops.for_each(|position| self.settle(position, read(Bytes::new())));
                }
                (_, Value::ServerError(error)) => {
                    let outcome = verdict.judge(error.code(), error.details().unwrap_or_default());
                    ops.for_each(|position| self.settle(position, outcome.clone()));
                }
                (Verb::Swap(_), Value::Array(failures)) => {
                    self.answer_swaps(ops, &failures, &mut verdict)
                }
                (Verb::Create, Value::Okay) => self.settle(ops.start, Ok(Reply::Wrote(true))),
                (Verb::Create, Value::Nil) => self.settle(ops.start, Err(Box::new(Detour::Again))),
                (Verb::Bits | Verb::Delete, Value::Int(count)) => {
                    let wrote = Reply::Wrote(verb == Verb::Delete || count > 0);
                    ops.for_each(|position| self.settle(position, Ok(wrote.clone())));
                }
                _ => {
                    // The later answers may be other commands'.
                    verdict.note_misfit();
                    return verdict;
                }
            }
        }
        if let Some(reads) = self.reads {
            reads.answer(answers, blank, &mut verdict);
        }
        verdict
    }

    /// Returns false, and settles nothing, unless the frame has a string for each key that was sent.
    fn answer_reads(
        &mut self,
        ops: &Range<usize>,
        frame: &Frame,
        read: impl Fn(Bytes) -> Outcome,
    ) -> bool {
        let firsts: Vec<_> = ops.clone().filter(|position| !self.repeats(*position, ops)).collect();
        let mut spans = Vec::with_capacity(firsts.len());
        if !frame.strings(firsts.len(), |span| spans.push(span)) {
            return false;
        }
        let ends = firsts.iter().skip(1).chain([&ops.end]);
        for ((&first, &end), span) in firsts.iter().zip(ends).zip(spans) {
            // A copy, since a call may keep it for long and the frame may be large.
            let bytes = Bytes::copy_from_slice(frame.get(span));
            (first + 1..end).for_each(|position| self.settle(position, read(bytes.clone())));
            self.settle(first, read(bytes));
        }
        true
    }

    fn answer_swaps(&mut self, ops: Range<usize>, failures: &[Value], verdict: &mut Verdict) {
        ops.clone().for_each(|position| self.settle(position, Ok(Reply::Wrote(true))));
        for failure in failures.as_chunks::<2>().0 {
            let [Value::Int(number), Value::BulkString(error)] = failure else { continue };
            let Some(position) = ops.clone().nth((*number as usize).wrapping_sub(1)) else {
                continue;
            };
            let error = String::from_utf8_lossy(error);
            let outcome = match error.trim_start_matches('-').split_once(' ') {
                Some(("WRONGTYPE", _)) | None => Ok(Reply::Wrote(false)),
                Some((code, details)) => verdict.judge(code, details),
            };
            self.settle(position, outcome);
        }
    }
}
