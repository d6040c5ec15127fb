//! One page of a listing.

use std::time::SystemTime;

use rusty_s3::actions::ListObjectsV2;

const ROOT: &str = "<ListBucketResult";
const NAMESPACE: &str = "http://s3.amazonaws.com/doc/2006-03-01/";

pub(crate) struct Listed {
    pub(crate) key: String,
    pub(crate) size_bytes: u64,
    /// By the store's clock.
    pub(crate) modified: SystemTime,
}

pub(super) struct Page {
    pub(super) objects: Vec<Listed>,
    /// What to ask the next page with, if there is one.
    pub(super) continuation: Option<String>,
}

impl Page {
    /// Returns `None` for anything but a whole page.
    pub(super) fn parse(text: &str) -> Option<Page> {
        // The parser takes only Amazon's namespace. Google's store has another, and some stores have none.
        let (prologue, rest) = text.split_once(ROOT)?;
        let (_attributes, contents) = rest.split_once('>')?;
        contents.trim_end().strip_suffix("</ListBucketResult>")?;
        let page = ListObjectsV2::parse_response(&format!("{prologue}{ROOT} xmlns='{NAMESPACE}'>{contents}")).ok()?;
        let objects = page.contents.into_iter().map(|object| {
            let modified = object.last_modified?.parse::<jiff::Timestamp>().ok()?;
            Some(Listed { key: object.key, size_bytes: object.size.unwrap_or(0), modified: modified.try_into().ok()? })
        });
        Some(Page { objects: objects.collect::<Option<_>>()?, continuation: page.next_continuation_token })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(attributes: &str, is_cut: bool) -> String {
        format!(
            "<?xml version='1.0' encoding='UTF-8'?>{ROOT}{attributes}><IsTruncated>{is_cut}</IsTruncated><Contents>\
             <Key>a/b</Key><Generation>1</Generation><LastModified>2025-01-01T00:00:00.123Z</LastModified>\
             <Size>36</Size></Contents></ListBucketResult>\n"
        )
    }

    #[test]
    fn a_listing_may_be_in_any_namespace() {
        for attributes in [&format!(" xmlns=\"{NAMESPACE}\""), " xmlns='http://doc.s3.amazonaws.com/2006-03-01'", ""] {
            let objects = Page::parse(&listing(attributes, false)).unwrap().objects;
            assert!(matches!(&objects[..], [Listed { key, size_bytes: 36, .. }] if key == "a/b"), "{attributes}");
        }
    }

    /// A sweep would delete the objects of every manifest that such a listing left out.
    #[test]
    fn no_cut_listing_or_other_page_is_taken_for_a_whole_listing() {
        for page in [&listing("", true), "<html><body>Sign in</body></html>", "<Error><Code>Busy</Code></Error>"] {
            assert!(Page::parse(page).is_none(), "{page}");
        }
        let whole = listing("", false);
        for length_bytes in 0..whole.trim_end().len() {
            assert!(Page::parse(&whole[..length_bytes]).is_none(), "{length_bytes}");
        }
    }
}
