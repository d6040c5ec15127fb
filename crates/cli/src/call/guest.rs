//! What a guest may do: only what `pandofs allow` has granted.
//!
//! Every user but root and the mount's owner is a guest. So are those two from inside a container.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use pandofs_fuse::Session;
use pandofs_volume::{NodePath, Volume};

use super::containment::is_contained;
use crate::failure::{Failure, Result};
use crate::place::Address;

/// What an operation does to a tree.
pub(crate) enum Claim<'a> {
    /// It copies it, with its owners and modes.
    Copy(&'a Address),
    /// It makes, replaces or removes it.
    Change(&'a Address),
    /// It makes or removes entries of it.
    ChangeEntries(&'a Address),
}

pub(crate) struct Guest {
    user: u32,
    groups: Vec<u32>,
}

impl Guest {
    /// `None` for those who could read the image anyway.
    pub(crate) fn of(session: &Session) -> io::Result<Option<Self>> {
        let is_owner = session.uid == 0 || session.uid == rustix::process::geteuid().as_raw();
        // A caller that the server cannot see is outside the server's own container.
        if is_owner && (session.process == 0 || !is_contained(session.process)) {
            return Ok(None);
        }
        Ok(Some(Self { user: session.uid, groups: [vec![session.gid], other_groups(&session.stream)?].concat() }))
    }

    pub(crate) fn refusal() -> Failure {
        Failure::new("not permitted")
            .advice("only root and the mount's owner may run this command on it, and not from a container")
    }

    /// A guest's addresses are numbers of their own choosing, so nothing about them is taken on trust.
    pub(super) fn authorize(&self, volume: &Volume, claims: Option<Vec<Claim>>) -> Result<()> {
        for claim in claims.ok_or_else(Self::refusal)? {
            let (Claim::Copy(address) | Claim::Change(address) | Claim::ChangeEntries(address)) = claim;
            let mut path = address.path();
            path.below.extend(matches!(claim, Claim::ChangeEntries(_)).then_some("any"));
            if !self.is_granted(volume, &path, matches!(claim, Claim::Copy(_))).unwrap_or(false) {
                let advice = "root or the mount's owner can grant it with `pandofs allow`";
                return Err(Failure::new("not permitted").advice(advice).about(address));
            }
        }
        Ok(())
    }

    fn is_granted(&self, volume: &Volume, path: &NodePath, is_copy: bool) -> pandofs_volume::Result<bool> {
        let is_itself = path.below.as_os_str().is_empty();
        if path.below.components().count() > 1 || (!is_itself && path.below.file_name().is_none()) {
            return Ok(false);
        }
        let directory = if is_itself { volume.parent(path.node)? } else { path.node };
        let Some(granted) = volume.granted_directory(if is_copy { path.node } else { directory }, self.user)? else {
            return Ok(false);
        };
        if is_itself && granted == path.node {
            return Ok(is_copy);
        }
        // A copy would lie outside the directories that keep the user from the original.
        for above in volume.ancestry(directory) {
            if !volume.may_search(above, self.user, &self.groups)? {
                break;
            }
            if above == granted {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn other_groups(stream: &UnixStream) -> io::Result<Vec<u32>> {
    /// The most that Linux lets a process have.
    const GROUPS_MAX: usize = 65_536;
    let mut groups = vec![0u32; GROUPS_MAX];
    let (socket, mut length) = (stream.as_raw_fd(), size_of_val(&groups[..]) as libc::socklen_t);
    // SAFETY: the buffer has as many bytes as the length says.
    if unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERGROUPS, groups.as_mut_ptr().cast(), &raw mut length)
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok(groups[..length as usize / size_of::<u32>()].into())
}
