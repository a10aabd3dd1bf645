//! A server's options.

use super::Server;
use crate::Certificates;

/// Options for a [`Server`], or for every node of a [`Sentinel`](crate::Sentinel) group or a
/// [`Cluster`](crate::Cluster). Clones share one certificate authority.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    pub(crate) lines: Vec<String>,
    pub(crate) password: Option<String>,
    pub(crate) certificates: Option<Certificates>,
    pub(crate) client_certificate: bool,
    pub(crate) refuse_tracking: bool,
    pub(crate) sentinel: bool,
}

impl ServerBuilder {
    /// Adds a line to the configuration file, such as `"maxmemory 2mb"`. It overrides our defaults.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.lines.push(line.into());
        self
    }

    /// Gives the default user a password, which the URLs then carry.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Also listens for TLS, with a certificate from a private authority.
    pub fn tls(mut self) -> Self {
        self.certificates.get_or_insert_with(Certificates::generate);
        self
    }

    /// As [`tls`](Self::tls), and refuses TLS clients that present no certificate.
    pub fn mutual_tls(mut self) -> Self {
        self.client_certificate = true;
        self.tls()
    }

    /// Removes `HELLO`, so that no client can switch to RESP3.
    pub fn resp2_only(self) -> Self {
        self.config(r#"rename-command HELLO """#)
    }

    /// Answers `CLIENT TRACKING` with an error.
    pub fn refuse_tracking(mut self) -> Self {
        self.refuse_tracking = true;
        self
    }

    /// Starts as a replica of `primary`, also after a restart.
    pub(crate) fn following(self, primary: &Server) -> Self {
        self.config(format!("replicaof {} {}", crate::port::HOST, primary.client_port()))
    }

    /// Starts the server and returns once it answers.
    pub fn start(self) -> Server {
        Server::launch(self)
    }
}
