//! A call: how a command has an operation run where the volume is.
//!
//! A call has two sockets. The *control* socket carries lines: from the command the operation's name, its arguments
//! as JSON and a mark for the end of its input; back come progress and the outcome. The *data* socket, which is handed
//! over with the first byte, carries the operation's input and output with no framing. A socket also ends when its
//! writer is killed, so the end of data counts only once the control socket has confirmed it.
//!
//! Both ends are this program, so none of this is an interface for others. But `restart` must reach an older server.

mod connection;
mod containment;
mod context;
mod data;
mod guest;
mod operation;
pub(crate) mod wire;

pub(crate) use connection::{Connection, Route};
pub(crate) use context::{Context, Site};
pub(crate) use guest::{Claim, Guest};
pub(crate) use operation::{Operation, Registered, register, serve};
