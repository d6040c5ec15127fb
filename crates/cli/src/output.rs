//! How commands write reports, and how they read and write sizes.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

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
pub(crate) fn print_table<const N: usize>(heading: [&str; N], numeric: &[usize], rows: &[[String; N]]) -> Result<()> {
    let heading = heading.map(String::from);
    let lines = || std::iter::once(&heading).chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|column| lines().map(|row| row[column].chars().count()).max().unwrap_or(0));
    lines().try_for_each(|row| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if numeric.contains(&column) { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        print(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

/// A path as JSON holds it: unchanged, except that each byte that is not UTF-8 becomes `\xNN`.
pub(crate) fn json_path(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// A path that stays on one line and cannot steer a terminal.
pub(crate) fn shown(path: impl AsRef<Path>) -> String {
    let mut text = String::new();
    for character in json_path(path.as_ref()).chars() {
        if character.is_control() { text.extend(character.escape_default()) } else { text.push(character) }
    }
    text
}

/// "1 file", "2 files".
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A length of time in its largest whole unit.
pub(crate) fn rough_time(time: Duration) -> String {
    const UNITS: [(u128, &str); 5] =
        [(86_400_000_000, "d"), (3_600_000_000, "h"), (60_000_000, "min"), (1_000_000, "s"), (1_000, "ms")];
    let microseconds = time.as_micros();
    let (scale, unit) = UNITS.into_iter().find(|&(scale, _)| microseconds >= 2 * scale).unwrap_or((1, "µs"));
    format!("{} {unit}", microseconds / scale)
}

/// A number of bytes, as people write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

const PREFIXES: &str = "KMGTPE";

impl Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let power = self.0.checked_ilog(1024).unwrap_or(0) as usize;
        match power.checked_sub(1).map(|index| &PREFIXES[index..=index]) {
            None => write!(formatter, "{} B", self.0),
            Some(prefix) => write!(formatter, "{:.1} {prefix}iB", self.0 as f64 / (1u64 << (10 * power)) as f64),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    /// Units are those of `truncate` and `dd`, in any letter case: `G` and `GiB` are binary, `GB` is decimal.
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let malformed = || "write a size such as 512M, 1.5GiB or 10g".to_owned();
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let unit_bytes = unit_bytes(&unit.trim_start().to_ascii_uppercase()).ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| malformed())?;
        if unit_bytes == 1 && !fraction.is_empty() {
            return Err("a size with a fraction needs a unit, as in 1.5G".to_owned());
        }
        let scale = 10u128.checked_pow(fraction.len() as u32).ok_or_else(malformed)?;
        let bytes = digits.checked_mul(unit_bytes).and_then(|scaled| u64::try_from(scaled / scale).ok());
        bytes.map(Size).ok_or_else(|| "a size must be less than 16 EiB".to_owned())
    }
}

fn unit_bytes(unit: &str) -> Option<u128> {
    if matches!(unit, "" | "B") {
        return Some(1);
    }
    let (prefix, rest) = unit.split_at_checked(1)?;
    let power = PREFIXES.find(prefix)? as u32 + 1;
    match rest {
        "" | "I" | "IB" => Some(1024u128.pow(power)),
        "B" => Some(1000u128.pow(power)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        let cases = [
            ("4096", 4096),
            ("7b", 7),
            ("512M", 512 << 20),
            ("1.5GiB", 3 << 29),
            ("1.5 gib", 3 << 29),
            (".5k", 512),
            ("10g", 10 << 30),
            ("2Ti", 2 << 40),
            ("10gb", 10_000_000_000),
        ];
        for (text, bytes) in cases {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["", "G", "-1G", "1,5G", "1.2.3G", "1.5", "10X", "1GG", "16E", "1é", "."] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_and_times_are_written_in_a_fitting_unit() {
        let sizes = [0, 1023, 1024, 3 << 29, u64::MAX].map(|bytes| Size(bytes).to_string());
        assert_eq!(sizes, ["0 B", "1023 B", "1.0 KiB", "1.5 GiB", "16.0 EiB"]);
        let times = [7, 1_999, 90_000_000, 200_000_000_000].map(|count| rough_time(Duration::from_micros(count)));
        assert_eq!(times, ["7 µs", "1999 µs", "90 s", "2 d"]);
    }

    #[test]
    fn odd_names_are_escaped() {
        let path = Path::new(OsStr::from_bytes(b"caf\xc3\xa9\n\xff"));
        assert_eq!(json_path(path), "café\n\\xff");
        assert_eq!(shown(path), "café\\n\\xff");
    }
}
