//! Loopback ports that stay ours while nothing listens on them.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

pub(crate) const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;

// Ports and their cluster bus ports lie below the ephemeral range, where an outgoing connection
// could take one while its server is down.
const FIRST: u16 = 12_000;
const COUNT: u16 = 10_000;
const BUS_OFFSET: u16 = 10_000;

/// A reserved TCP port.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// The UDP port of the same number is a lock among test processes that none can leave behind.
    _lock: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        let random = RandomState::new();
        (0..COUNT)
            .map(|attempt| FIRST + random.hash_one(attempt) as u16 % COUNT)
            .find_map(Self::try_reserve)
            .expect("a free loopback port")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let _lock = UdpSocket::bind((HOST, number)).ok()?;
        TcpListener::bind((HOST, number)).ok()?;
        TcpListener::bind((HOST, number + BUS_OFFSET)).ok()?;
        Some(Self { number, _lock })
    }
}
