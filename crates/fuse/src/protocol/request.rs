//! Decoding requests.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Caller, NodeId};

use super::{Errno, Opcode, Outcome};

/// The flag of a write whose pages were dirtied through a mapping.
pub(crate) const WRITE_BACK: u32 = 1 << 0;

/// A request's header, and the fields that follow it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) opcode: Opcode,
    /// Names the request in its reply.
    pub(crate) unique: u64,
    pub(crate) node: NodeId,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// The calling thread.
    pub(crate) pid: u32,
    pub(crate) fields: Fields<'a>,
}

impl<'a> Request<'a> {
    pub(crate) fn decode(message: &'a [u8]) -> Outcome<Self> {
        let mut fields = Fields(message);
        let opcode = Opcode::from_code(fields.skip(4)?.u32()?);
        let (unique, node, uid, gid) = (fields.u64()?, fields.node()?, fields.u32()?, fields.u32()?);
        let pid = fields.u32()?;
        fields.skip(4)?;
        Ok(Self { opcode, unique, node, uid, gid, pid, fields })
    }

    /// Whether the kernel sent it on its own, with no caller that waits for the answer.
    pub(crate) fn is_unawaited(mut self) -> bool {
        let is_write_back = |fields: &mut Fields| Ok(fields.skip(20)?.u32()? & WRITE_BACK != 0);
        !self.opcode.expects_reply()
            || (self.opcode == Opcode::Write && is_write_back(&mut self.fields) == Outcome::Ok(true))
    }

    pub(crate) fn caller(&self, umask: u32) -> Caller {
        Caller { uid: self.uid, gid: self.gid, umask: (umask & 0o777) as u16 }
    }
}

/// The undecoded rest of a message. Each call takes a field from the front.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a [u8]);

const MALFORMED: Errno = Errno(libc::EINVAL);

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, length_bytes: usize) -> Outcome<&'a [u8]> {
        self.0.split_off(..length_bytes).ok_or(MALFORMED)
    }

    pub(crate) fn skip(&mut self, length_bytes: usize) -> Outcome<&mut Self> {
        self.bytes(length_bytes)?;
        Ok(self)
    }

    pub(crate) fn u32(&mut self) -> Outcome<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    pub(crate) fn u64(&mut self) -> Outcome<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    pub(crate) fn node(&mut self) -> Outcome<NodeId> {
        self.u64().map(NodeId)
    }

    /// A string that ends with a NUL.
    pub(crate) fn name(&mut self) -> Outcome<&'a OsStr> {
        let name = self.bytes(self.0.iter().position(|&byte| byte == 0).ok_or(MALFORMED)?)?;
        self.skip(1)?;
        Ok(OsStr::from_bytes(name))
    }

    fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| MALFORMED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cut_anywhere_is_an_error() {
        let words = |words: [u32; 2]| words.map(u32::to_ne_bytes).concat();
        let header =
            [words([45, 1]), 7u64.to_ne_bytes().into(), 9u64.to_ne_bytes().into(), words([3, 4]), words([0, 0])];
        let message = [&header.concat()[..], b"name\0"].concat();
        let mut request = Request::decode(&message).unwrap();
        assert_eq!((request.opcode, request.unique, request.node), (Opcode::Lookup, 7, NodeId(9)));
        assert_eq!((request.uid, request.gid, request.fields.name()), (3, 4, Ok(OsStr::new("name"))));
        for length in 0..message.len() {
            let name = Request::decode(&message[..length]).and_then(|mut request| request.fields.name());
            assert_eq!(name, Err(MALFORMED));
        }
    }
}
