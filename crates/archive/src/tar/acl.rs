//! POSIX ACLs: between the text that archives hold and the attribute value that Linux stores.
//!
//! The value is a version, then (tag: u16, permissions: u16, id: u32) for each rule in order, all little-endian.

use std::fmt::Write;

use nix::unistd::{Group, User};

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const RULE_BYTES: usize = 8;
const NO_ID: u32 = u32::MAX;

const OWNER: u16 = 0x01;
const NAMED_USER: u16 = 0x02;
const OWNING_GROUP: u16 = 0x04;
const NAMED_GROUP: u16 = 0x08;
const MASK: u16 = 0x10;
const OTHER: u16 = 0x20;

const PERMISSIONS: [(char, u16); 3] = [('r', 4), ('w', 2), ('x', 1)];

/// Whether an access ACL says no more than the mode does, in which case Linux does not store it.
pub(super) fn is_trivial(value: &[u8]) -> bool {
    value.len() <= VERSION.len() + 3 * RULE_BYTES
}

pub(super) fn to_text(value: &[u8]) -> Option<String> {
    let mut text = String::new();
    for rule in value.strip_prefix(&VERSION)?.as_chunks::<RULE_BYTES>().0 {
        let id = u32::from_le_bytes([rule[4], rule[5], rule[6], rule[7]]);
        match u16::from_le_bytes([rule[0], rule[1]]) {
            OWNER => write!(text, "user::"),
            NAMED_USER => write!(text, "user:{id}:"),
            OWNING_GROUP => write!(text, "group::"),
            NAMED_GROUP => write!(text, "group:{id}:"),
            MASK => write!(text, "mask::"),
            OTHER => write!(text, "other::"),
            _ => return None,
        }
        .ok()?;
        text.extend(PERMISSIONS.map(|(letter, bit)| if u16::from(rule[2]) & bit == 0 { '-' } else { letter }));
        text.push('\n');
    }
    Some(text)
}

/// The error says what is wrong with the text.
pub(super) fn from_text(text: &[u8]) -> Result<Vec<u8>, String> {
    let text = String::from_utf8_lossy(text);
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(rules, _comment)| rules));
    let rules = lines.flat_map(|line| line.split(',')).map(str::trim).filter(|rule| !rule.is_empty());
    let mut rules = rules.map(parse_rule).collect::<Result<Vec<_>, _>>()?;
    rules.sort_unstable();
    let mut value = VERSION.to_vec();
    for (tag, id, permissions) in rules {
        value.extend(tag.to_le_bytes().into_iter().chain(permissions.to_le_bytes()).chain(id.to_le_bytes()));
    }
    Ok(value)
}

/// Parses `TAG:NAME:PERMISSIONS`, to which star and bsdtar add `:ID`.
fn parse_rule(rule: &str) -> Result<(u16, u32, u16), String> {
    let malformed = || format!("the ACL rule `{rule}` is malformed");
    let (tag, name, letters, id) = match rule.split(':').collect::<Vec<_>>()[..] {
        [tag, letters] => (tag, "", letters, ""),
        [tag, name, letters] => (tag, name, letters, name),
        [tag, name, letters, id] => (tag, name, letters, id),
        _ => return Err(malformed()),
    };
    let tag = match (tag, name) {
        ("user" | "u", "") => OWNER,
        ("user" | "u", _) => NAMED_USER,
        ("group" | "g", "") => OWNING_GROUP,
        ("group" | "g", _) => NAMED_GROUP,
        ("mask" | "m", "") => MASK,
        ("other" | "o", "") => OTHER,
        _ => return Err(malformed()),
    };
    let id = match tag {
        NAMED_USER => id.parse().ok().or_else(|| Some(User::from_name(name).ok()??.uid.as_raw())),
        NAMED_GROUP => id.parse().ok().or_else(|| Some(Group::from_name(name).ok()??.gid.as_raw())),
        _ => Some(NO_ID),
    };
    let id = id.ok_or_else(|| format!("its ACL names `{name}`, who has no account on this machine"))?;
    if letters.contains(|letter| !"rwx-".contains(letter)) {
        return Err(malformed());
    }
    Ok((tag, id, PERMISSIONS.iter().filter(|(letter, _)| letters.contains(*letter)).map(|(_, bit)| bit).sum()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dialect_gives_the_same_value() {
        let canonical = "user::rw-\nuser:0:r-x\ngroup::r--\ngroup:77:-w-\nmask::rwx\nother::---\n";
        let value = from_text(canonical.as_bytes()).unwrap();
        assert_eq!(to_text(&value).unwrap(), canonical);
        let other = "o:---,g:gone:-w-:77,u::rw-,group::r--\nuser:root:r-x\t#effective:r--,\nmask::rwx";
        assert_eq!(from_text(other.as_bytes()).unwrap(), value);
    }

    #[test]
    fn a_rule_is_never_dropped_in_silence() {
        assert!(from_text(b"user:no-such-account:---").unwrap_err().contains("no-such-account"));
        assert!(from_text(b"everyone::rwx").is_err());
        assert!(from_text(b"user::rwq").is_err());
    }
}
