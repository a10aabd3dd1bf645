//! A redis-server child that cannot outlive this process.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

pub(super) const CONFIG_FILE: &str = "redis.conf";
pub(super) const LOG_FILE: &str = "redis.log";

/// `read` returns when our end of its pipe closes, however this process ends.
const WATCHDOG: &str = r#"read -r _; kill -KILL "$1"; rm -rf "$2""#;

const HINT: &str = "cannot run redis-server: run scripts/test to install it, or set REDIS_SERVER";

/// The major version of the binary in use.
pub(super) static MAJOR_VERSION: LazyLock<u32> = LazyLock::new(|| {
    let output = Command::new(binary()).arg("--version").output().expect(HINT);
    String::from_utf8_lossy(&output.stdout)
        .split_once("v=")
        .and_then(|(_, version)| version.split('.').next()?.parse().ok())
        .expect("a version from `redis-server --version`")
});

fn binary() -> OsString {
    let chosen = std::env::var_os("REDIS_SERVER").filter(|path| !path.is_empty());
    chosen.unwrap_or_else(|| "redis-server".into())
}

#[derive(Debug)]
pub(super) struct Process {
    server: Child,
    watchdog: Child,
}

impl Process {
    pub(super) fn spawn(dir: &Path, sentinel: bool) -> Self {
        let log = File::create(dir.join(LOG_FILE)).expect("create the server's log");
        let server = Command::new(binary())
            .arg(dir.join(CONFIG_FILE))
            .args(sentinel.then_some("--sentinel"))
            .stdin(Stdio::null())
            .stderr(log.try_clone().expect("share the server's log"))
            .stdout(log)
            .spawn()
            .expect(HINT);
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog", &server.id().to_string()])
            .arg(dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // In a group of its own, it survives the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn()
            .expect("run sh");
        Self { server, watchdog }
    }

    pub(super) fn has_exited(&self) -> bool {
        self.wait_for(WaitIdOptions::EXITED | WaitIdOptions::NOHANG)
    }

    pub(super) fn freeze(&self) {
        kill_process(self.pid(), Signal::STOP).expect("send SIGSTOP");
        self.wait_for(WaitIdOptions::STOPPED | WaitIdOptions::EXITED);
    }

    pub(super) fn thaw(&self) {
        kill_process(self.pid(), Signal::CONT).expect("send SIGCONT");
    }

    /// Never reaps the child, so its id cannot be reused while the watchdog holds it.
    fn wait_for(&self, state: WaitIdOptions) -> bool {
        let wait = || waitid(WaitId::Pid(self.pid()), state | WaitIdOptions::NOWAIT);
        rustix::io::retry_on_intr(wait).expect("wait for the server").is_some()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.server)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
        let _ = self.server.wait();
    }
}
