//! The TCP port on which a gdb that the user starts finds the server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use nix::unistd::Uid;

pub struct Listener {
    socket: TcpListener,
    /// No host was given, so other users of this machine are turned away.
    is_private: bool,
}

impl Listener {
    /// `address` is `HOST:PORT`, or a port alone for only this user on this machine.
    pub fn bind(address: &str) -> io::Result<Self> {
        let port = address.trim_start_matches(':').parse::<u16>();
        let socket = match port {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        Ok(Self { socket: socket?, is_private: port.is_ok() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Waits for a connection. `None` if it was another user's, and has been turned away.
    pub fn accept(&self) -> io::Result<Option<TcpStream>> {
        let (stream, _) = self.socket.accept()?;
        let is_trusted = |user: Uid| user == Uid::effective() || user.is_root();
        if self.is_private && !peer_user(&stream).is_some_and(is_trusted) {
            return Ok(None);
        }
        stream.set_nodelay(true).map(|()| Some(stream))
    }
}

/// The user who has the other end of a connection to 127.0.0.1, by the kernel's tables of sockets.
fn peer_user(stream: &TcpStream) -> Option<Uid> {
    let ends = [stream.peer_addr().ok()?, stream.local_addr().ok()?].map(|end| match end {
        SocketAddr::V4(end) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
        }
        SocketAddr::V6(end) => end.to_string(),
    });
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().flat_map(|table| table.lines()).find_map(|row| {
        let [_, from, to, _, _, _, _, user, _, inode, ..] =
            row.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        // A socket that has been closed has no inode, and is listed as root's.
        let is_peer = from.ends_with(&ends[0]) && to.ends_with(&ends[1]) && inode != "0";
        user.parse().ok().filter(|_| is_peer).map(Uid::from_raw)
    })
}
