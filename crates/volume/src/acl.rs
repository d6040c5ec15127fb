//! POSIX ACLs, in the form in which Linux passes them as extended attributes.
//!
//! The kernel enforces an ACL. The file system's part is to keep it in step with the mode and to hand it down.

use crate::schema::Inode;
use crate::{Error, Kind, Result};

pub(crate) const ACCESS: &[u8] = b"system.posix_acl_access";
pub(crate) const DEFAULT: &[u8] = b"system.posix_acl_default";

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const OWNER: u16 = 0x01;
const USER: u16 = 0x02;
const OWNING_GROUP: u16 = 0x04;
const GROUP: u16 = 0x08;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;

const SEARCH: u16 = 1;

struct Rule {
    tag: u16,
    permissions: u16,
    id: [u8; 4],
}

/// A well-formed ACL.
pub(crate) struct Acl(Vec<Rule>);

impl Acl {
    /// Returns `None` for an ACL without rules, which is how a caller asks to remove one.
    pub(crate) fn decode(value: &[u8]) -> Result<Option<Acl>> {
        let malformed = Error::Invalid("the ACL is malformed");
        if value.is_empty() || value == VERSION {
            return Ok(None);
        }
        let Some((rules, [])) = value.strip_prefix(&VERSION).map(<[u8]>::as_chunks::<8>) else { return Err(malformed) };
        let rule = |&[a, b, c, d, id @ ..]: &[u8; 8]| Rule {
            tag: u16::from_le_bytes([a, b]),
            permissions: u16::from_le_bytes([c, d]),
            id,
        };
        let rules: Vec<Rule> = rules.iter().map(rule).collect();
        let count = |tag| rules.iter().filter(|rule| rule.tag == tag).count();
        let named = count(USER) + count(GROUP);
        let well_formed = rules.is_sorted_by_key(|rule| rule.tag)
            && rules.iter().all(|rule| rule.permissions <= 7)
            && [OWNER, OWNING_GROUP, OTHERS].map(count) == [1; 3]
            && (usize::from(named > 0)..=1).contains(&count(MASK))
            && rules.len() == 3 + named + count(MASK);
        if well_formed { Ok(Some(Acl(rules))) } else { Err(malformed) }
    }

    fn encode(&self) -> Vec<u8> {
        let mut value = VERSION.to_vec();
        for rule in &self.0 {
            value.extend(rule.tag.to_le_bytes().into_iter().chain(rule.permissions.to_le_bytes()).chain(rule.id));
        }
        value
    }

    fn of(inode: &Inode, name: &[u8]) -> Option<Acl> {
        Acl::decode(inode.xattr(name)?).ok()?
    }

    /// Whether it says more than a mode can.
    fn is_extended(&self) -> bool {
        self.0.len() > 3
    }

    /// The three rules that the mode mirrors, each with the position of its bits.
    fn mirrored(&mut self) -> impl Iterator<Item = (&mut u16, u32)> {
        let group = if self.is_extended() { MASK } else { OWNING_GROUP };
        self.0.iter_mut().filter_map(move |rule| match rule.tag {
            OWNER => Some((&mut rule.permissions, 6)),
            OTHERS => Some((&mut rule.permissions, 0)),
            tag => (tag == group).then_some((&mut rule.permissions, 3)),
        })
    }

    /// Makes this the inode's access ACL, and sets the mode to match.
    pub(crate) fn grant(mut self, inode: &mut Inode) {
        inode.mode =
            self.mirrored().fold(inode.mode & !0o777, |mode, (permissions, shift)| mode | *permissions << shift);
        inode.set_xattr(ACCESS, self.is_extended().then(|| self.encode()).as_deref());
    }
}

/// Whether an inode is a directory that a user without privileges may pass through.
pub(crate) fn may_search(inode: &Inode, user: u32, groups: &[u32]) -> Result<bool> {
    let rules = match Acl::decode(inode.xattr(ACCESS).unwrap_or_default())? {
        Some(Acl(rules)) => rules,
        None => vec![Rule { tag: OWNING_GROUP, permissions: inode.mode >> 3, id: [0; 4] }],
    };
    let named = rules.iter().find(|rule| rule.tag == USER && u32::from_le_bytes(rule.id) == user);
    let is_member = |rule: &&Rule| match rule.tag {
        OWNING_GROUP => groups.contains(&inode.gid),
        GROUP => groups.contains(&u32::from_le_bytes(rule.id)),
        _ => false,
    };
    let by_group = rules.iter().filter(is_member).map(|rule| rule.permissions).reduce(|all, more| all | more);
    let permissions = match named.map(|rule| rule.permissions).or(by_group) {
        _ if inode.uid == user => inode.mode >> 6,
        // With an ACL, the mode's group bits are its mask.
        Some(permissions) => permissions & inode.mode >> 3,
        None => inode.mode,
    };
    Ok(inode.is_directory() && permissions & SEARCH != 0)
}

/// Brings the access ACL, if there is one, in line with a new mode.
pub(crate) fn follow_mode(inode: &mut Inode) {
    let Some(mut acl) = Acl::of(inode, ACCESS) else { return };
    for (permissions, shift) in acl.mirrored() {
        *permissions = inode.mode >> shift & 7;
    }
    acl.grant(inode);
}

/// Limits a new inode's permissions by its directory's default ACL, or by the umask where there is none.
pub(crate) fn inherit(inode: &mut Inode, directory: &Inode, umask: u16) {
    if inode.kind == Kind::Symlink {
        return;
    }
    let Some(mut acl) = Acl::of(directory, DEFAULT) else {
        inode.mode &= !(umask & 0o777);
        return;
    };
    if inode.kind == Kind::Directory {
        inode.set_xattr(DEFAULT, directory.xattr(DEFAULT));
    }
    for (permissions, shift) in acl.mirrored() {
        *permissions &= inode.mode >> shift & 7;
    }
    acl.grant(inode);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timestamp;

    #[test]
    fn the_closest_rule_says_who_may_search() {
        let mut directory = Inode::blank(Kind::Directory, 0o101, Timestamp::default());
        (directory.uid, directory.gid) = (1, 10);
        let callers: [(u32, &[u32]); 6] = [(1, &[10]), (2, &[]), (3, &[11]), (4, &[10]), (4, &[10, 11]), (4, &[])];
        let verdicts = |inode: &Inode| callers.map(|(user, groups)| may_search(inode, user, groups).unwrap());
        assert_eq!(verdicts(&directory), [true, true, true, false, false, true]);

        let rules = [
            (OWNER, 6, 0),
            (USER, 1, 2),
            (USER, 6, 3),
            (OWNING_GROUP, 0, 0),
            (GROUP, 1, 11),
            (MASK, 7, 0),
            (OTHERS, 0, 0),
        ];
        Acl(rules.map(|(tag, permissions, id)| Rule { tag, permissions, id: u32::to_le_bytes(id) }).into())
            .grant(&mut directory);
        assert_eq!(verdicts(&directory), [false, true, false, false, true, false]);

        directory.mode = 0o761;
        follow_mode(&mut directory);
        assert_eq!(verdicts(&directory), [true, false, false, false, false, true]);
    }
}
