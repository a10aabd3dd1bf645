//! The worker's side of the conversation.

use std::fmt::Display;
use std::io::{self, Write};
use std::{env, process, thread};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{MARK, ROLE_VARIABLE, URL_VARIABLE, line_of};

/// A worker's link to the process that spawned it.
#[derive(Debug)]
pub struct Parent {
    role: String,
    url: String,
    messages: UnboundedReceiver<String>,
}

impl Parent {
    pub(super) fn attach() -> Option<Self> {
        let role = env::var(ROLE_VARIABLE).ok()?;
        let url = env::var(URL_VARIABLE).ok()?;
        let (sender, messages) = unbounded_channel();
        thread::spawn(move || {
            for line in io::stdin().lines().map_while(Result::ok) {
                let _ = sender.send(line);
            }
            // The parent has died, and nobody else would stop us.
            process::exit(1);
        });
        let parent = Self { role, url, messages };
        parent.send(process::id());
        Some(parent)
    }

    /// The role that this worker was given.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// The URL that this worker was given.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sends the parent one line.
    pub fn send(&self, message: impl Display) {
        let line = format!("{MARK}{}", line_of(message));
        io::stdout().write_all(line.as_bytes()).expect("write to the parent");
    }

    /// The parent's next line, however long it takes: the parent keeps the deadlines.
    pub async fn recv(&mut self) -> String {
        self.messages.recv().await.expect("the reader lasts as long as the process")
    }
}
