//! The open `/dev/fuse`: requests come in, and replies and notifications go out.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use pandofs_volume::NodeId;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use crate::handover::Shared;
use crate::protocol::Reply;

const NOTIFY_NODE: i32 = 2;
const NOTIFY_ENTRY: i32 = 3;
const NOTIFY_STORE: i32 = 4;
const NOTIFY_PRUNE: i32 = 9;

const EXPIRE_ONLY: u32 = 1 << 0;

pub(crate) enum Received {
    /// A request of this many bytes.
    Request(usize),
    Nothing,
    /// The kernel has let go of the mount.
    Ended,
}

pub(crate) struct Channel(pub(crate) Shared);

impl Channel {
    pub(crate) fn new(device: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&device, true)?;
        Ok(Self(Arc::new(device)))
    }

    /// Takes the next request, without waiting for one.
    pub(crate) fn receive(&self, buffer: &mut [u8]) -> io::Result<Received> {
        match rustix::io::read(&self.0, buffer) {
            Ok(length_bytes) => Ok(Received::Request(length_bytes)),
            Err(Errno::AGAIN | Errno::INTR | Errno::NOENT) => Ok(Received::Nothing),
            Err(Errno::NODEV | Errno::CONNABORTED) => Ok(Received::Ended),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Whether a request is waiting to be taken, or begins to within `timeout`.
    pub(crate) fn has_request(&self, timeout: Timespec) -> bool {
        let mut device = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut device, Some(&timeout))).is_ok()
            && device[0].revents() == PollFlags::IN
    }

    /// Sends a message. It is no failure if the kernel has already dropped what the message is about.
    pub(crate) fn send(&self, message: &[u8]) -> io::Result<()> {
        match rustix::io::write(&self.0, message) {
            Ok(_) | Err(Errno::NOENT | Errno::NODEV) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Drops a node's cached attributes and ACLs. It waits for no request, so a serving thread may call it.
    pub(crate) fn drop_attributes(&self, node: NodeId) -> io::Result<()> {
        self.send(Reply::with_capacity(24).u64(node.0).u64(u64::MAX).u64(0).finish_notification(NOTIFY_NODE))
    }

    /// Drops a node's attributes and the pages that hold `bytes`, writing dirty ones back first.
    /// It waits for reads and writes, which other threads must be free to serve.
    pub(crate) fn drop_pages(&self, node: NodeId, bytes: Range<u64>) -> io::Result<()> {
        // A length of 0 stands for all the rest.
        let length_bytes = if bytes.end > i64::MAX as u64 { 0 } else { bytes.end - bytes.start };
        let mut message = Reply::with_capacity(24);
        self.send(message.u64(node.0).u64(bytes.start).u64(length_bytes).finish_notification(NOTIFY_NODE))
    }

    /// Drops a cached name, present or absent, and everything below it.
    /// It waits for the parent's lock, which the caller of any request may hold: no serving thread may call it.
    pub(crate) fn drop_entry(&self, parent: NodeId, name: &OsStr) -> io::Result<()> {
        self.notify_of_entry(parent, name, 0)
    }

    /// Makes the kernel ask about a name at its next use. It may wait as [`drop_entry`](Self::drop_entry) does.
    pub(crate) fn expire_entry(&self, parent: NodeId, name: &OsStr) -> io::Result<()> {
        self.notify_of_entry(parent, name, EXPIRE_ONLY)
    }

    fn notify_of_entry(&self, parent: NodeId, name: &OsStr, flags: u32) -> io::Result<()> {
        let mut message = Reply::with_capacity(17 + name.len());
        message.u64(parent.0).u32(name.len() as u32).u32(flags).bytes(name.as_bytes()).zeros(1);
        self.send(message.finish_notification(NOTIFY_ENTRY))
    }

    /// Caches the first bytes of a file, if `fill` can give them. It waits for reads of those pages.
    pub(crate) fn store_pages(
        &self,
        node: NodeId,
        length_bytes: usize,
        message: &mut Reply,
        fill: impl FnOnce(&mut [u8]) -> bool,
    ) -> io::Result<()> {
        message.u64(node.0).u64(0).u32(length_bytes as u32).u32(0);
        message.fill(length_bytes, |bytes| fill(bytes).then_some(length_bytes).ok_or(Errno::IO))?;
        self.send(message.finish_notification(NOTIFY_STORE))
    }

    /// Drops those of the nodes that nothing is using. Kernels before 6.18 refuse it.
    pub(crate) fn drop_unused(&self, nodes: &[NodeId]) -> io::Result<()> {
        let mut message = Reply::with_capacity(16 + 8 * nodes.len());
        message.u32(nodes.len() as u32).zeros(12);
        for node in nodes {
            message.u64(node.0);
        }
        self.send(message.finish_notification(NOTIFY_PRUNE))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
