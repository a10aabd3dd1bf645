//! Other operating-system processes that run a part of the current test.

mod builder;
mod parent;

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::mpsc::sync_channel;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub use self::builder::WorkerBuilder;
pub use self::parent::Parent;
use crate::wait::{DEADLINE, eventually};

const ROLE_VARIABLE: &str = "TESTBED_WORKER_ROLE";
const URL_VARIABLE: &str = "TESTBED_WORKER_URL";

/// Tells a worker's messages from whatever else it prints. The first message is its process id.
const MARK: &str = "\u{1}testbed:";

/// A child process that runs the test, or the program, that spawned it.
///
/// That test starts by asking which side it is on, so no test exists only to be a child:
///
/// ```text
/// if let Some(mut parent) = Worker::parent() {
///     let name = parent.recv().await;
///     return parent.send(format!("hello, {name}"));
/// }
/// let mut worker = Worker::spawn("greeter", &server.url());
/// worker.send("world");
/// assert_eq!(worker.recv().await, "hello, world");
/// ```
///
/// A worker is killed when dropped, and exits when this process dies.
#[derive(Debug)]
pub struct Worker {
    role: String,
    child: Child,
    /// Not `child`'s when that is `faketime`, which must end by itself to remove its shared memory.
    pid: Pid,
    input: ChildStdin,
    messages: UnboundedReceiver<String>,
}

impl Worker {
    /// In a worker, the link to its parent; elsewhere `None`. Call it once.
    pub fn parent() -> Option<Parent> {
        Parent::attach()
    }

    /// Starts a worker. See [`WorkerBuilder::spawn`].
    pub fn spawn(role: &str, url: &str) -> Self {
        Self::builder(role, url).spawn()
    }

    /// Chooses options first.
    pub fn builder(role: &str, url: &str) -> WorkerBuilder {
        WorkerBuilder::new(role, url)
    }

    fn adopt(role: String, mut child: Child) -> Self {
        let (sender, messages) = unbounded_channel();
        let (greeting, greeted) = sync_channel(1);
        let mut greeting = Some(greeting);
        let name = role.clone();
        read_lines(child.stdout.take().expect("piped"), move |line| match line.split_once(MARK) {
            Some((_, message)) => match greeting.take() {
                Some(greeting) => drop(greeting.send(message.to_owned())),
                None => drop(sender.send(message.to_owned())),
            },
            None => eprintln!("[{name}] {line}"),
        });
        let name = role.clone();
        read_lines(child.stderr.take().expect("piped"), move |line| eprintln!("[{name}] {line}"));

        let pid =
            greeted.recv_timeout(DEADLINE).ok().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        let Some(pid) = pid else {
            let _ = child.kill();
            let _ = child.wait();
            panic!(
                "worker {role} never called Worker::parent(); was it spawned from the test's own thread?"
            );
        };
        Self { role, input: child.stdin.take().expect("piped"), child, pid, messages }
    }

    /// Sends the worker one line.
    pub fn send(&mut self, message: impl Display) {
        let sent = self.input.write_all(line_of(message).as_bytes());
        assert!(sent.is_ok(), "worker {} has ended", self.role);
    }

    /// The worker's next line. Panics if the worker ends first, or sends none for 45 seconds.
    pub async fn recv(&mut self) -> String {
        match tokio::time::timeout(DEADLINE, self.messages.recv()).await {
            Ok(Some(message)) => message,
            Ok(None) => panic!("worker {} ended without another message", self.role),
            Err(_) => panic!("worker {} sent nothing for {DEADLINE:?}", self.role),
        }
    }

    /// The worker's next line if one has arrived, also after the worker has ended.
    pub fn try_recv(&mut self) -> Option<String> {
        self.messages.try_recv().ok()
    }

    /// Waits for the worker to end, and panics if it failed, as it does when an assertion fails.
    pub async fn join(mut self) {
        eventually(&format!("worker {} to end", self.role), async || self.has_ended()).await;
        let status = self.child.wait().expect("wait for the worker");
        assert!(status.success(), "worker {} failed: {status}", self.role);
    }

    /// Ends the worker with SIGKILL, and returns once it is gone.
    pub fn kill(&mut self) {
        if !self.has_ended() {
            let _ = kill_process(self.pid, Signal::KILL);
            let _ = self.child.wait();
        }
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_lines(pipe: impl Read + Send + 'static, mut each: impl FnMut(&str) + Send + 'static) {
    thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            each(&String::from_utf8_lossy(&line));
        }
    });
}

fn line_of(message: impl Display) -> String {
    let message = message.to_string();
    assert!(!message.contains('\n'), "a message is one line: {message:?}");
    message + "\n"
}
