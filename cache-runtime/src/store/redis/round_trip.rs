//! Merges the requests of many callers into one pipeline, and gives each its answer.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use redis::{Pipeline, Value};

use super::command::{CommandKind, Encoder};
use super::request::{Request, Retry};
use crate::store::{Action, Change, Reading, Reply, StoreError};

/// The cost of a request counts in bytes moved. Apart from its value, a read costs Redis as much as
/// moving this many, and a write three times that.
const READ_COST: usize = 2048;
/// The usual size of a round trip. In one large trip, Redis and this process would take turns at
/// standing idle. In many small ones, each would spend its time being woken.
pub(super) const USUAL_READS: usize = 86;
/// Bounds what Redis has to buffer for one round trip.
const MAX_COST: usize = 8 << 20;
/// These keep a command to about a millisecond of Redis's time, unless one value is larger.
const COMMAND_KEYS: usize = 256;
const COMMAND_BYTES: usize = 256 << 10;

pub(super) struct RoundTrip {
    /// In the order sent.
    requests: Vec<Request>,
    commands: Vec<Command>,
    pub(super) callers: usize,
}

struct Command {
    kind: CommandKind,
    requests: usize,
    /// Whether `ASKING` or `CLIENT CACHING` goes before it.
    prefaced: bool,
}

/// What the answers to a round trip leave for the worker to do.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) retries: Vec<(Request, Retry)>,
    pub(super) lost_scripts: bool,
    /// The first error with which a healthy node turned a command down.
    pub(super) refusal: Option<Arc<str>>,
    /// Why the node can no longer be used.
    pub(super) failure: Option<String>,
    pub(super) values_read: usize,
    pub(super) bytes_read: usize,
}

/// How many bytes a request moves, if values are `value_size` long.
fn bytes(request: &Request, value_size: usize) -> usize {
    match &request.op.action {
        Action::Get { .. } => value_size,
        Action::Swap(swap) if let Change::Set { bytes, .. } = &swap.change => bytes.len(),
        _ => 0,
    }
}

/// Takes the requests of the next round trip. It is larger than usual where that is needed to send
/// the whole backlog in `trips` of them.
pub(super) fn take(
    backlog: &mut VecDeque<Request>,
    trips: usize,
    value_size: usize,
) -> Vec<Request> {
    let (least, mut cost) = (backlog.len().div_ceil(trips), 0);
    let fits = |(taken, request): &(usize, &Request)| {
        let is_read = matches!(request.op.action, Action::Get { .. } | Action::Slice { .. });
        let has_room = cost < if *taken < least { MAX_COST } else { USUAL_READS * READ_COST };
        cost += if is_read { READ_COST } else { 3 * READ_COST }.max(bytes(request, value_size));
        has_room
    };
    let count = backlog.iter().enumerate().take_while(fits).count();
    backlog.drain(..count).collect()
}

impl RoundTrip {
    pub(super) fn new(
        mut requests: Vec<Request>,
        encoder: &mut Encoder,
        value_size: usize,
    ) -> (Self, Pipeline) {
        encoder.has_watched |= requests.iter().any(|request| encoder.kind(request).watches());
        if !requests.is_sorted_by_key(|request| encoder.kind(request).rank()) {
            requests.sort_by_cached_key(|request| encoder.kind(request).rank());
        }
        let (mut pipeline, mut commands, mut rest) = (Pipeline::new(), Vec::new(), &requests[..]);
        while let [first, others @ ..] = rest {
            let (kind, mut size) = (encoder.kind(first), bytes(first, value_size));
            let merges = encoder.features.many_keys && kind.takes_many_keys();
            let count = 1 + others
                .iter()
                .take(if merges { COMMAND_KEYS - 1 } else { 0 })
                .take_while(|other| {
                    size += bytes(other, value_size);
                    size <= COMMAND_BYTES && encoder.kind(other) == kind
                })
                .count();
            if first.asking {
                pipeline.cmd("ASKING");
            } else if kind.watches() {
                pipeline.cmd("CLIENT").arg(&["CACHING", "YES"]);
            }
            pipeline.add_command(encoder.encode(kind, &rest[..count]));
            let prefaced = first.asking || kind.watches();
            commands.push(Command { kind, requests: count, prefaced });
            rest = &rest[count..];
        }
        let callers = requests.iter().map(|request| request.responders.len()).sum();
        (Self { requests, commands, callers }, pipeline)
    }

    /// `empty` is a watched reading of nothing. It gives every reading the node's clock and epoch.
    pub(super) fn answer(self, answers: Vec<Value>, empty: &Reading) -> Outcome {
        let (mut requests, mut answers) = (self.requests.into_iter(), answers.into_iter());
        let mut outcome = Outcome::default();
        for Command { kind, requests: count, prefaced } in self.commands {
            let accepted = prefaced && answers.next() == Some(Value::Okay);
            let watch = empty.watch.as_ref().filter(|_| accepted && kind.watches());
            let read = |bytes: Vec<u8>| {
                Reply::Read(Reading { bytes: Bytes::from(bytes), watch: watch.cloned(), ..*empty })
            };
            let (requests, answer) =
                (requests.by_ref().take(count), answers.next().unwrap_or_default());
            if outcome.distribute(kind, requests, answer, read).is_none() {
                // The later answers may belong to other commands.
                outcome.failure = Some("the server's answer does not fit the command".into());
                break;
            }
        }
        outcome
    }
}

impl Outcome {
    /// Gives each of a command's requests its result. `None` if the answer does not fit.
    fn distribute(
        &mut self,
        kind: CommandKind,
        requests: impl ExactSizeIterator<Item = Request>,
        answer: Value,
        read: impl Fn(Vec<u8>) -> Reply,
    ) -> Option<()> {
        let for_all = match (kind, answer) {
            (CommandKind::Get { .. }, Value::Array(values)) if values.len() == requests.len() => {
                for (request, value) in requests.zip(values) {
                    request.answer(read(self.string(value)?));
                }
                return Some(());
            }
            (CommandKind::Swap(_), Value::Array(failures)) => {
                let results = self.swaps(requests.len(), &failures)?;
                requests.zip(results).for_each(|(request, result)| self.settle(request, result));
                return Some(());
            }
            (CommandKind::Range { .. }, Value::ServerError(error))
                if error.code() == "WRONGTYPE" =>
            {
                Ok(read(Vec::new()))
            }
            (_, Value::ServerError(error)) => {
                self.error(error.code(), error.details().unwrap_or_default())
            }
            (CommandKind::Range { .. }, value) => Ok(read(self.string(value)?)),
            (CommandKind::Create, Value::Okay) => Ok(Reply::Wrote(true)),
            (CommandKind::Create, Value::Nil) => Err(Retry::SameNode),
            (CommandKind::Delete, Value::Int(_)) => Ok(Reply::Wrote(true)),
            (CommandKind::Bits, Value::Int(applied)) => Ok(Reply::Wrote(applied > 0)),
            _ => return None,
        };
        requests.for_each(|request| self.settle(request, for_all.clone()));
        Some(())
    }

    fn settle(&mut self, request: Request, result: Result<Reply, Retry>) {
        match result {
            Ok(reply) => request.answer(reply),
            Err(retry) => self.retries.push((request, retry)),
        }
    }

    fn string(&mut self, value: Value) -> Option<Vec<u8>> {
        let bytes = match value {
            Value::BulkString(bytes) => bytes,
            Value::Nil => Vec::new(),
            _ => return None,
        };
        self.values_read += 1;
        self.bytes_read += bytes.len();
        Some(bytes)
    }

    /// A script lists what did not succeed, as pairs of a position and an error or nothing.
    fn swaps(&mut self, count: usize, failures: &[Value]) -> Option<Vec<Result<Reply, Retry>>> {
        let mut results = vec![Ok(Reply::Wrote(true)); count];
        for failure in failures.chunks(2) {
            let [Value::Int(position), Value::BulkString(error)] = failure else { return None };
            let error = String::from_utf8_lossy(error);
            *results.get_mut((*position as usize).wrapping_sub(1))? =
                match error.trim_start_matches('-').split_once(' ') {
                    Some(("WRONGTYPE", _)) | None => Ok(Reply::Wrote(false)),
                    Some((code, details)) => self.error(code, details),
                };
        }
        Some(results)
    }

    fn error(&mut self, code: &str, details: &str) -> Result<Reply, Retry> {
        match code {
            "NOSCRIPT" => {
                self.lost_scripts = true;
                Err(Retry::SameNode)
            }
            "MOVED" | "ASK" => {
                Retry::redirect(code == "ASK", details).map_or(Ok(Reply::UNREACHABLE), Err)
            }
            "CLUSTERDOWN" | "TRYAGAIN" => Ok(Reply::UNREACHABLE),
            _ if matches!(code, "READONLY" | "LOADING" | "MASTERDOWN" | "BUSY" | "NOAUTH")
                // Redis 6 wraps a script's errors.
                || details.contains("-READONLY") =>
            {
                self.failure = Some(format!("{code} {details}"));
                Ok(Reply::UNREACHABLE)
            }
            _ => {
                // An unknown command is quoted with its arguments, which hold keys and values.
                let cause = details.split(", with args").next().unwrap_or_default();
                let refusal = self.refusal.get_or_insert_with(|| format!("{code} {cause}").into());
                Ok(Reply::Failed(StoreError::Refused(refusal.clone())))
            }
        }
    }
}
