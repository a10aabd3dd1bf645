//! The library's log, as text.

use std::io::Write;
use std::sync::{Arc, Mutex};

use tracing_subscriber::fmt::format::FmtSpan;

/// Every event and span of this process, at every level.
#[derive(Clone, Default)]
pub struct Logs(Arc<Mutex<Vec<u8>>>);

impl Logs {
    /// Becomes the global subscriber, since the library also logs from a thread of its own. So a
    /// test that reads logs runs in a `Worker` process.
    pub fn capture() -> Self {
        let (logs, subscriber) = (Self::default(), tracing_subscriber::fmt());
        let writer = logs.clone();
        let subscriber = subscriber
            .with_max_level(tracing::Level::TRACE)
            .with_span_events(FmtSpan::NEW)
            .without_time();
        subscriber.with_writer(move || writer.clone()).init();
        logs
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().expect("nothing panics under this lock"))
            .into_owned()
    }

    pub fn lines_with(&self, needle: &str) -> Vec<String> {
        self.text().lines().filter(|line| line.contains(needle)).map(String::from).collect()
    }
}

impl Write for Logs {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().expect("nothing panics under this lock").write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
