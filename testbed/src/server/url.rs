//! Where clients find a server.

use super::{SOCKET_FILE, Server};
use crate::port::HOST;

impl Server {
    /// `redis://127.0.0.1:port`, with the password if there is one; `rediss://` under TLS.
    pub fn url(&self) -> String {
        self.url_of("", &self.address())
    }

    /// `redis+unix:///path`, with the password if there is one.
    pub fn unix_url(&self) -> String {
        let query = self.password().map(|password| format!("?pass={}", escape(password)));
        let path = self.dir().join(SOCKET_FILE);
        format!("redis+unix://{}{}", path.display(), query.unwrap_or_default())
    }

    /// The `host:port` of [`url`](Self::url).
    pub fn address(&self) -> String {
        format!("{HOST}:{}", self.client_port())
    }

    /// The plain TCP port, which is open under TLS too.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The port by which clients and other nodes know this one: the TLS port, if there is one.
    pub(crate) fn client_port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number
    }

    /// A URL for `location` with this server's scheme and password.
    pub(crate) fn url_of(&self, topology: &str, location: &str) -> String {
        let scheme = if self.tls_port.is_some() { "rediss" } else { "redis" };
        format!("{scheme}{topology}://{}{location}", self.user_info())
    }

    pub(crate) fn user_info(&self) -> String {
        self.password().map(|password| format!(":{}@", escape(password))).unwrap_or_default()
    }
}

fn escape(text: &str) -> String {
    text.bytes()
        .map(|byte| match byte {
            b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'-' | b'.' | b'_' => {
                char::from(byte).to_string()
            }
            _ => format!("%{byte:02X}"),
        })
        .collect()
}
