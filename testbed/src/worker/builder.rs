//! The command line that runs the current test or program again.

use std::env;
use std::process::{Command, Stdio};

use super::{ROLE_VARIABLE, URL_VARIABLE, Worker};

/// Options for a [`Worker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkerBuilder {
    role: String,
    url: String,
    variables: Vec<(String, String)>,
    clock_shift: Option<i32>,
}

impl WorkerBuilder {
    pub(super) fn new(role: &str, url: &str) -> Self {
        Self { role: role.into(), url: url.into(), variables: Vec::new(), clock_shift: None }
    }

    /// Sets an environment variable in the worker.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    /// Puts the worker's wall clock ahead, or behind if negative, through `faketime`. Its monotonic
    /// clock stays true.
    pub fn shift_clock_minutes(mut self, minutes: i32) -> Self {
        self.clock_shift = Some(minutes);
        self
    }

    /// Starts the worker, and returns once it has called [`Worker::parent`].
    ///
    /// Call this on the test's own thread or on a program's main thread, and not in a spawned task:
    /// the thread's name says which test to run.
    pub fn spawn(self) -> Worker {
        assert!(
            env::var_os(ROLE_VARIABLE).is_none(),
            "a worker cannot spawn workers: start the test with `if let Some(parent) = Worker::parent()`"
        );
        let mut command = self.program();
        match std::thread::current().name().expect("a test's thread or the main one") {
            "main" => command.args(env::args_os().skip(1)),
            test => command.args([test, "--exact", "--nocapture", "--include-ignored"]),
        };
        let child = command
            .env(ROLE_VARIABLE, &self.role)
            .env(URL_VARIABLE, &self.url)
            .envs(self.variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Worker::adopt(self.role, child)
    }

    fn program(&self) -> Command {
        let program = env::current_exe().expect("the path of this program");
        let Some(minutes) = self.clock_shift else {
            return Command::new(program);
        };
        let mut faketime = Command::new("faketime");
        faketime.args(["-m", "--exclude-monotonic", "-f", &format!("{minutes:+}m")]).arg(program);
        faketime
    }
}
