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
