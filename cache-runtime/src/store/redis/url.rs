//! Connection URLs. No error made here repeats any part of a URL that could be a password.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

use crate::model::Error;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Deployment {
    Standalone,
    Cluster,
    Sentinel { service: String, login: RedisConnectionInfo },
}

#[derive(Debug)]
pub(crate) struct Url {
    pub(super) deployment: Deployment,
    /// Never empty.
    pub(super) addresses: Vec<Address>,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: bool,
    /// Whether the URL asks for RESP2.
    pub(super) resp2: bool,
}

const SCHEMES: &str = "the URL must start with redis://, rediss://, redis+cluster://, \
                       redis+sentinel://, redis+unix:// or memory://";

pub(crate) fn parse(text: &str) -> Result<Url, Error> {
    let (scheme, rest) = text.trim().split_once(':').ok_or_else(|| Error::config(SCHEMES))?;
    let scheme = scheme.to_ascii_lowercase();
    let (base, variant) = scheme.split_once('+').unwrap_or((&scheme, ""));
    let tls = matches!(base, "rediss" | "valkeys");
    match (tls || matches!(base, "redis" | "valkey"), variant, rest.strip_prefix("//")) {
        (true, "" | "cluster" | "sentinel", Some(rest)) => parse_tcp(rest, variant, tls),
        (true, "unix", _) if !tls => parse_unix(rest),
        _ if scheme == "unix" => parse_unix(rest),
        _ => Err(Error::config(SCHEMES)),
    }
}

fn parse_unix(rest: &str) -> Result<Url, Error> {
    let url = parse_one(&format!("unix:{rest}"))?;
    let resp2 = asks_for_resp2(&url);
    let (address, login) = read(url)?;
    let (deployment, addresses) = (Deployment::Standalone, vec![address]);
    Ok(Url { deployment, addresses, login, tls: false, resp2 })
}

/// Splits the list of hosts, and reads each as the plain URL that it stands for.
fn parse_tcp(rest: &str, variant: &str, tls: bool) -> Result<Url, Error> {
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (path, query) = tail.split_at(tail.find('?').unwrap_or(tail.len()));
    if tail.contains(['#', '@']) {
        return Err(Error::config(
            "the URL has a stray `#` or `@`: percent-encode `#`, `@`, `/` and `?` in a password \
             (`#insecure` is not supported; give the builder your CA instead)",
        ));
    }
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let path = path.trim_matches('/');
    let (service, database) = match variant {
        "sentinel" => path.split_once('/').unwrap_or((path, "")),
        _ => ("", path),
    };

    let mut nodes = Vec::new();
    for host in hosts.split(',') {
        let mut url = parse_one(&format!("redis://{user}{}/{database}{query}", host.trim()))?;
        if variant == "sentinel" && url.port().is_none() {
            let _ = url.set_port(Some(26379));
        }
        nodes.push(url);
    }
    let first = nodes.first().cloned().ok_or_else(|| Error::config("the URL names no host"))?;
    let login = read(first.clone())?.1;
    let addresses =
        nodes.into_iter().map(|url| Ok(read(url)?.0)).collect::<Result<Vec<_>, Error>>()?;

    let deployment = match variant {
        "sentinel" => sentinel(service, &first)?,
        "cluster" if login.db() != 0 => return Err(Error::config("a cluster has only database 0")),
        "cluster" => Deployment::Cluster,
        _ if addresses.len() > 1 => {
            return Err(Error::config("several hosts need redis+cluster:// or redis+sentinel://"));
        }
        _ => Deployment::Standalone,
    };
    Ok(Url { deployment, addresses, login, tls, resp2: asks_for_resp2(&first) })
}

fn sentinel(service: &str, url: &url::Url) -> Result<Deployment, Error> {
    if service.is_empty() {
        return Err(Error::config(
            "a Sentinel URL ends with the name of the service, as in redis+sentinel://host:26379/mymaster",
        ));
    }
    let find = |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
    let login = login(find("sentinel_username").as_deref(), find("sentinel_password").as_deref());
    let service = percent_decode_str(service).decode_utf8_lossy().into_owned();
    Ok(Deployment::Sentinel { service, login })
}

fn parse_one(text: &str) -> Result<url::Url, Error> {
    url::Url::parse(text).map_err(|cause| Error::config(format!("the URL does not parse: {cause}")))
}

fn asks_for_resp2(url: &url::Url) -> bool {
    url.query_pairs().any(|(name, value)| name == "protocol" && value.ends_with('2'))
}

fn read(url: url::Url) -> Result<(Address, RedisConnectionInfo), Error> {
    let info = url.into_connection_info().map_err(|error| {
        // The detail can quote the URL.
        let text = error.to_string();
        let cause = text.split([':', '-']).next().unwrap_or_default().trim().to_lowercase();
        Error::config(format!("the URL does not parse: {cause}"))
    })?;
    let address = match info.addr() {
        ConnectionAddr::Tcp(host, port) => Address::Tcp(host.clone(), *port),
        ConnectionAddr::Unix(path) => Address::Unix(path.clone()),
        _ => return Err(Error::config(SCHEMES)),
    };
    let given = info.redis_settings();
    Ok((address, login(given.username(), given.password()).set_db(given.db())))
}

/// An empty user or password, as a template with an unset variable leaves, counts as none. A user
/// with no password logs in with an empty one.
fn login(user: Option<&str>, password: Option<&str>) -> RedisConnectionInfo {
    let login = RedisConnectionInfo::default();
    match [user, password].map(Option::unwrap_or_default) {
        ["", ""] => login,
        ["", password] => login.set_password(password),
        [user, password] => login.set_username(user).set_password(password),
    }
}
