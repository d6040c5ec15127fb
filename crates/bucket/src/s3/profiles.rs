//! What the sections of the AWS `config` and `credentials` files mean.
//!
//! The AWS command line reads them with Python's `configparser`, so people's files are in that dialect, and this uses a
//! library that follows it. The AWS SDK's own parser refuses `key: value` and indented keys, and skips a profile whose
//! name holds a space.

use std::collections::HashMap;

use configparser::ini::Ini;

/// The settings of one section. One that is indented below `s3 =` has the name `s3.NAME`.
pub(super) type Section = HashMap<String, String>;

/// The sections of one file, by heading.
pub(super) type Sections = HashMap<String, Section>;

/// Where no heading has come yet. No heading can have this name.
const NO_HEADING: &str = "\n";

pub(super) struct Profiles {
    pub(super) config: Sections,
    pub(super) credentials: Sections,
}

impl Profiles {
    /// Joins a profile's sections: the one in `config`, and the one in `credentials`, which wins.
    pub(super) fn get(&self, name: &str) -> Option<Section> {
        let configured = self.configured("profile", name).or_else(|| self.config.get(name));
        let sections = [configured, self.credentials.get(name)];
        let settings = sections.into_iter().flatten().flat_map(Section::clone);
        sections.iter().any(Option::is_some).then(|| settings.collect())
    }

    /// The section `[KIND NAME]` of `config`, where the name may be in quotes.
    pub(super) fn configured(&self, kind: &str, name: &str) -> Option<&Section> {
        let spellings = [name.to_owned(), format!("\"{name}\""), format!("'{name}'"), name.replace(' ', "\\ ")];
        spellings.iter().find_map(|spelling| {
            let mut sections = self.config.iter().filter_map(|(heading, section)| {
                let (first, rest) = heading.split_once(char::is_whitespace)?;
                (first == kind && rest.trim_start() == spelling).then_some(section)
            });
            sections.next()
        })
    }
}

/// An error gives a line's number and none of its text.
pub(super) fn parse(text: &str) -> Result<Sections, String> {
    let mut parser = Ini::new_cs();
    parser.set_multiline(true);
    parser.set_default_section(NO_HEADING);
    // The library would cut a value at any `#` or `;`, and a secret may hold them.
    parser.set_inline_comment_symbols(Some(&[]));
    let mut sections = Sections::new();
    for (heading, settings) in parser.read(text.trim_start_matches('\u{feff}').into())? {
        let section = sections.entry(heading).or_default();
        for (key, value) in settings {
            let (key, value) = (key.to_ascii_lowercase(), value.unwrap_or_default());
            // A shell reads the command, and knows its own comments from what is in quotes.
            let own = if key == "credential_process" { value.trim() } else { without_comment(&value) };
            if !own.is_empty() {
                section.insert(key, own.into());
            } else if let Some((_, indented)) = value.split_once('\n') {
                let nested = parse(indented)?.remove(NO_HEADING).unwrap_or_default();
                section.extend(nested.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
            }
        }
    }
    Ok(sections)
}

/// The first line of a value, up to a `#` or `;` that starts a word.
fn without_comment(value: &str) -> &str {
    let line = value.lines().next().unwrap_or_default();
    let mut starts = line.match_indices(['#', ';']).map(|(at, _)| at);
    starts.find(|&at| at == 0 || line[..at].ends_with(char::is_whitespace)).map_or(line, |at| line[..at].trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(config: &str, profile: &str, key: &str) -> Option<String> {
        Profiles { config: parse(config).unwrap(), credentials: Sections::new() }.get(profile)?.remove(key)
    }

    #[test]
    fn profiles_read_as_people_write_them() {
        for (config, profile, key, value) in [
            ("[profile \"my team\"]\nregion: a", "my team", "region", "a"),
            ("[profile  'My Team'] # ours\r\nREGION=a ; near\r\n", "My Team", "region", "a"),
            ("\u{feff}[default]\n  output = json\n  region = a", "default", "region", "a"),
            ("[default]\nregion = b\n[profile default]\nregion = a", "default", "region", "a"),
            ("[ci]\nrole_arn = arn:aws:iam::1:role/a=b", "ci", "role_arn", "arn:aws:iam::1:role/a=b"),
            ("[ci]\naws_secret_access_key: a#b;c=", "ci", "aws_secret_access_key", "a#b;c="),
            ("[ci]\ncredential_process = a ; b ' #'", "ci", "credential_process", "a ; b ' #'"),
            ("[ci]\ns3 = # ours\n  # note\n  a = 1\n\n  b: 2 # two\nb = 3", "ci", "s3.b", "2"),
        ] {
            assert_eq!(setting(config, profile, key).as_deref(), Some(value), "{config}");
        }
        assert_eq!(setting("[services ci]\nregion = a", "ci", "region"), None);
        assert_eq!(setting("[ci]\ns3 =\n  region = a", "ci", "region"), None);
    }
}
