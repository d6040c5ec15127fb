//! The AWS `config` and `credentials` files.
//!
//! INI libraries know nothing of their nested settings, and the AWS SDK's parser brings an async runtime and providers
//! that ask a metadata address.

use std::collections::HashMap;

/// The settings of one section. One that is indented below `s3 =` has the name `s3.NAME`.
pub(super) type Section = HashMap<String, String>;

/// Returns the section whose heading is `heading`, if `text` has one.
pub(super) fn section(text: &str, heading: &str) -> Option<Section> {
    let mut found: Option<Section> = None;
    let mut inside = false;
    // The setting with no value that indented lines belong to, and how far it is indented itself.
    let mut parent: Option<(String, usize)> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let line = without_comment(line).trim();
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            inside = name.split_whitespace().eq(heading.split_whitespace());
            parent = None;
            if inside {
                found.get_or_insert_default();
            }
        } else if let (true, Some(section), Some((name, value))) = (inside, &mut found, line.split_once('=')) {
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim().to_owned());
            parent.take_if(|(_, parent_indent)| indent <= *parent_indent);
            match &parent {
                Some((parent, _)) => drop(section.insert(format!("{parent}.{name}"), value)),
                None if value.is_empty() => parent = Some((name, indent)),
                None => drop(section.insert(name, value)),
            }
        }
    }
    found
}

/// A comment starts a line or follows white space, so a secret may hold `#` and `;`.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices(['#', ';']).map(|(at, _)| at);
    starts.find(|&at| at == 0 || line[..at].ends_with(char::is_whitespace)).map_or(line, |at| &line[..at])
}
