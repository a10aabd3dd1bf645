//! Writes a server's configuration file.

use std::fs;
use std::path::Path;

use super::process::{CONFIG_FILE, MAJOR_VERSION};
use super::{SOCKET_FILE, Server};
use crate::port::HOST;

/// Replication goes without files, so that only an explicit `SAVE` survives a restart.
const DATA_NODE: &str = r#"save ""
appendonly no
slowlog-log-slower-than 1000
slowlog-max-len 10000
repl-diskless-sync yes
repl-diskless-sync-delay 0
repl-diskless-load swapdb"#;

/// Redis 6.2 cannot deny one subcommand, only allow the others.
const ALL_BUT_TRACKING: &str = "~* &* +@all -client +client|id +client|info +client|kill \
    +client|list +client|getname +client|setname +client|pause +client|unpause";

pub(super) fn write(server: &Server) {
    let (dir, options) = (server.dir(), &server.options);
    let mut lines = vec![
        format!("bind {HOST}"),
        format!("port {}", server.port()),
        format!("dir {}", quote_path(dir)),
        format!("unixsocket {}", quote_path(&dir.join(SOCKET_FILE))),
    ];
    if !options.sentinel {
        lines.push(DATA_NODE.into());
        if *MAJOR_VERSION >= 7 {
            lines.push("enable-debug-command yes".into());
        }
    }
    lines.extend(access(server));
    lines.extend(tls(server));
    lines.extend(options.lines.iter().cloned());
    fs::write(dir.join(CONFIG_FILE), lines.join("\n") + "\n").expect("write the configuration");
}

fn access(server: &Server) -> Vec<String> {
    let mut lines = Vec::new();
    let mut login = "nopass".to_owned();
    if let Some(password) = &server.options.password {
        lines.push(format!("requirepass {}", quote(password)));
        lines.push(format!("masterauth {}", quote(password)));
        login = quote(&format!(">{password}"));
    }
    if server.options.refuse_tracking {
        lines.push(format!("user default on {login} {ALL_BUT_TRACKING}"));
    }
    lines
}

fn tls(server: &Server) -> Vec<String> {
    let Some(certificates) = &server.options.certificates else {
        return Vec::new();
    };
    let file = |name, pem| {
        let path = server.dir().join(name);
        fs::write(&path, pem).expect("write a PEM file");
        quote_path(&path)
    };
    let auth_clients = if server.options.client_certificate { "yes" } else { "no" };
    vec![
        format!("tls-port {}", server.client_port()),
        format!("tls-ca-cert-file {}", file("ca.pem", &certificates.ca)),
        format!("tls-cert-file {}", file("server.pem", &certificates.server_cert)),
        format!("tls-key-file {}", file("server.key", &certificates.server_key)),
        format!("tls-auth-clients {auth_clients}"),
        "tls-replication yes".into(),
        "tls-cluster yes".into(),
    ]
}

/// Makes `text` one word of a configuration line.
pub(crate) fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}
