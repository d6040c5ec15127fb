//! `s3://BUCKET/NAME`.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// S3 allows keys of 1,024 bytes, and the layout adds to a name.
const NAME_BYTES_MAX: usize = 700;

/// A bucket and a name in it, as in `s3://BUCKET/NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The name of the bucket.
    pub bucket: String,
    /// The name of a snapshot, or the start of several. It may be empty.
    pub name: String,
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Location> {
        let rest = text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3")).map(|(_, rest)| rest);
        let (bucket, name) = rest.map(|rest| rest.split_once('/').unwrap_or((rest, ""))).unwrap_or_default();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.bytes().all(allowed) {
            return Err(Error::Invalid("write it as s3://BUCKET/NAME".into()));
        }
        Ok(Location { bucket: bucket.into(), name: name.trim_end_matches('/').into() })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, self.name)
    }
}

/// Refuses names that some store, or an HTTP proxy, would change or could not list.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let problem = if name.is_empty() {
        "the snapshot needs a name, as in s3://BUCKET/NAME".into()
    } else if name.len() > NAME_BYTES_MAX {
        format!("a name in a bucket has at most {NAME_BYTES_MAX} bytes")
    } else if name.split('/').any(|part| matches!(part, "" | "." | "..")) || name.contains(char::is_control) {
        "a name in a bucket cannot hold `//`, a part that is `.` or `..`, or a control character".into()
    } else {
        return Ok(());
    };
    Err(Error::Invalid(problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_read_as_people_type_them() {
        for (text, name) in [("s3://b", ""), ("s3://b/", ""), ("S3://b/a b/c/", "a b/c")] {
            assert_eq!(text.parse::<Location>().unwrap(), Location { bucket: "b".into(), name: name.into() });
        }
        for text in ["b/name", "s3://", "s3:///name", "s3://../name", "http://b/name", "s3://b@c/name"] {
            assert!(text.parse::<Location>().is_err(), "{text}");
        }
    }

    #[test]
    fn names_cannot_leave_the_layout() {
        for name in ["", "../x", "a//b", "a/./b", "a\nb", &"n".repeat(701)] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
