//! The way from a command to the server.
//!
//! The command sends an ioctl on any directory of the mount. The answer is a *ticket*: the name of a fresh abstract
//! Unix socket, and a secret to say on it. From there on the two share an ordinary socket, which is fast, closes when
//! either side dies, and tells the server who is asking.
//!
//! An abstract socket belongs to one network namespace. A command in another offers one end of a pair of its own, and
//! the server takes that from its process.

mod command;
mod server;

use std::io;
use std::os::fd::RawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

use rustix::io::Errno;
use rustix::ioctl::Opcode;

pub use self::command::connect;
pub(crate) use self::server::Control;
pub use self::server::Session;

/// Random bytes: the socket's name, then the secret. Anyone can list the names of sockets.
type Ticket = [[u8; 16]; 2];

pub(crate) const TICKET_IOCTL: Opcode = rustix::ioctl::opcode::read::<Ticket>(0xbe, 0x70);

pub(crate) const OFFER_IOCTL: Opcode = rustix::ioctl::opcode::write::<RawFd>(0xbe, 0x71);

/// What the ioctls answer while the mount is being handed to another process. The command then asks again.
const HELD: Errno = Errno::RESTART;

fn address(name: [u8; 16]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("pandofs/{:032x}", u128::from_le_bytes(name)))
}
