//! Loopback ports that stay ours until a child process binds them, and across its restarts.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

/// Below the range from which the kernel numbers outgoing connections.
const RANGE: Range<u16> = 20_000..32_000;

/// A TCP port with nothing on it yet. Displays as `127.0.0.1:PORT`.
pub struct Port {
    /// The UDP port of the same number is the lock: every test process sees it, and it ends with
    /// its holder.
    claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        let free = |_| {
            let address = (Ipv4Addr::LOCALHOST, fastrand::u16(RANGE));
            let claim = UdpSocket::bind(address).ok()?;
            // Bound but never listening, so a copy that a concurrent fork inherits is in nobody's way.
            let trial = TcpSocket::new_v4().ok()?;
            trial.set_reuseaddr(true).ok()?;
            trial.bind(address.into()).ok()?;
            Some(Self { claim })
        };
        RANGE.into_iter().find_map(free).expect("no free loopback port")
    }

    pub fn address(&self) -> SocketAddr {
        self.claim.local_addr().unwrap()
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}
