//! How commands write reports.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

/// Writes one line to standard output.
pub(crate) fn print(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(output_failure)
}

/// Writes one JSON value, on one line.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string(value)?)
}

/// Tells the user something that is no part of the report.
pub(crate) fn note(message: impl Display) {
    // A note that cannot be shown is no reason to stop.
    let _ = writeln!(io::stderr(), "pandofs: {message}");
}

/// A reader that has seen enough, as `head` does, is not worth a message.
pub(crate) fn output_failure(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::silent(),
        _ => Failure::from(error).about("standard output"),
    }
}

/// Prints aligned columns. Those numbered in `numeric` are aligned to the right.
pub(crate) fn print_table<'a>(
    heading: impl IntoIterator<Item = &'a str>,
    numeric: &[usize],
    rows: &[impl AsRef<[String]>],
) -> Result<()> {
    let heading = Vec::from_iter(heading.into_iter().map(String::from));
    let lines = || std::iter::once(&heading[..]).chain(rows.iter().map(AsRef::as_ref));
    let width = |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..heading.len()).map(width));
    lines().try_for_each(|row| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if numeric.contains(&column) { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        print(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

/// A path as reports hold it. A backslash and each byte that is not UTF-8 become `\xNN`, so no two paths look alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct SpelledPath(String);

impl SpelledPath {
    pub(crate) fn new(path: impl AsRef<Path>) -> Self {
        let mut text = String::new();
        for chunk in path.as_ref().as_os_str().as_bytes().utf8_chunks() {
            text.push_str(&chunk.valid().replace('\\', "\\x5c"));
            text.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        Self(text)
    }
}

impl From<SpelledPath> for String {
    fn from(path: SpelledPath) -> Self {
        path.0
    }
}

/// Outside JSON, a path also stays on one line and cannot steer a terminal.
impl Display for SpelledPath {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_control() {
                write!(formatter, "{}", character.escape_default())
            } else {
                write!(formatter, "{character}")
            }
        })
    }
}

/// A path for a message or a table.
pub(crate) fn shown(path: impl AsRef<Path>) -> String {
    SpelledPath::new(path).to_string()
}

/// "1 file", "2 files".
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// How long ago something was made.
pub(crate) fn age(time: Duration) -> String {
    if time.as_secs() < 2 { "new".into() } else { rough_time(time) }
}

/// A length of time in its largest whole unit.
pub(crate) fn rough_time(time: Duration) -> String {
    const UNITS: [(u128, &str); 5] =
        [(86_400_000_000, "d"), (3_600_000_000, "h"), (60_000_000, "min"), (1_000_000, "s"), (1_000, "ms")];
    let microseconds = time.as_micros();
    let (scale, unit) = UNITS.into_iter().find(|&(scale, _)| microseconds >= 2 * scale).unwrap_or((1, "µs"));
    format!("{} {unit}", microseconds / scale)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    #[test]
    fn times_are_written_in_a_fitting_unit() {
        let times = [7, 1_999, 90_000_000, 200_000_000_000].map(|count| rough_time(Duration::from_micros(count)));
        assert_eq!(times, ["7 µs", "1999 µs", "90 s", "2 d"]);
    }

    #[test]
    fn odd_names_are_escaped() {
        let path = Path::new(OsStr::from_bytes(b"caf\xc3\xa9\n\xff"));
        assert_eq!(SpelledPath::new(path).0, "café\n\\xff");
        assert_eq!(shown(path), "café\\n\\xff");
    }

    #[test]
    fn a_name_that_looks_like_an_escape_is_told_from_one() {
        assert_eq!(SpelledPath::new(r"\xff").0, r"\x5cxff");
        assert_eq!(shown(r"\n"), r"\x5cn");
    }
}
