//! Reading and writing numbers of bytes.

use std::fmt::{self, Display};
use std::str::FromStr;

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
    fn from_str(text: &str) -> Result<Self, String> {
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
    fn sizes_are_written_in_a_fitting_unit() {
        let sizes = [0, 1023, 1024, 3 << 29, u64::MAX].map(|bytes| Size(bytes).to_string());
        assert_eq!(sizes, ["0 B", "1023 B", "1.0 KiB", "1.5 GiB", "16.0 EiB"]);
    }
}
