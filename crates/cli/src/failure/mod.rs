//! Errors as the user sees them: what failed, why, and what to do about it.

mod advice;

use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use self::advice::advice_for;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Why a command did not succeed. It is plain text, so that it can travel from a server to the command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    subject: Option<String>,
    /// Absent when the command has already said all there is to say.
    cause: Option<String>,
    advice: Option<String>,
    status: u8,
}

impl Failure {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { cause: Some(cause.to_string()), ..Self::silent() }
    }

    /// The command line was wrong.
    pub(crate) fn usage(cause: impl Display) -> Self {
        Self::new(cause).status(2)
    }

    /// Ends the command with status 1 and no message.
    pub(crate) fn silent() -> Self {
        Self { subject: None, cause: None, advice: None, status: 1 }
    }

    pub(crate) fn advice(self, advice: impl Display) -> Self {
        Self { advice: Some(advice.to_string()), ..self }
    }

    pub(crate) fn status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// Names what failed, unless code that knew better already has.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        match self.subject {
            Some(_) => self,
            None => Self { subject: Some(subject.to_string()), ..self.without_mention_of(subject) },
        }
    }

    /// Drops a path from the start of the cause, where some libraries put it.
    pub(crate) fn without_mention_of(mut self, path: impl Display) -> Self {
        if let Some(rest) = self.cause().strip_prefix(&format!("{path}: ")) {
            self.cause = Some(rest.to_owned());
        }
        self
    }

    pub(crate) fn cause(&self) -> &str {
        self.cause.as_deref().unwrap_or("failed")
    }

    /// Tells the user, and returns the exit status.
    pub(crate) fn report(&self) -> u8 {
        if self.cause.is_some() {
            // With standard error gone there is nobody left to tell.
            let _ = writeln!(io::stderr(), "pandofs: {self}");
        }
        self.status
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.subject.iter().try_for_each(|subject| write!(formatter, "{subject}: "))?;
        formatter.write_str(self.cause())?;
        self.advice.iter().try_for_each(|advice| write!(formatter, "; {advice}"))
    }
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut cause = String::new();
        let mut advice = None;
        for link in std::iter::successors(Some(&error as &(dyn Error + 'static)), |&link| next_cause(link)) {
            let text = without_error_numbers(&link.to_string());
            if !cause.contains(&text) {
                cause = if cause.is_empty() { text } else { format!("{cause}: {text}") };
            }
            advice = advice.or_else(|| advice_for(link));
        }
        // A message with a semicolon already ends in advice of its own.
        let advice = advice.filter(|_| !cause.contains("; ")).map(String::from);
        Self { advice, ..Self::new(cause) }
    }
}

/// Adds to an error the path that it concerns.
pub(crate) trait About<T> {
    fn about(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<Failure>> About<T> for std::result::Result<T, E> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| error.into().about(subject))
    }
}

/// `source`, except that it does not step over the error that an `io::Error` wraps.
fn next_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn without_error_numbers(text: &str) -> String {
    let split = text.split_once(" (os error ").and_then(|(before, rest)| Some((before, rest.split_once(')')?.1)));
    split.map_or_else(|| text.to_owned(), |(before, after)| format!("{before}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_subject_cause_and_advice() {
        let failure = Failure::from(io::Error::from_raw_os_error(libc::ENOENT)).about("a").about("b");
        assert_eq!(failure.to_string(), "a: No such file or directory; check the path");
    }

    #[test]
    fn advice_is_found_inside_an_io_error() {
        let failure = Failure::from(io::Error::other(pandofs_volume::Error::Snapshot));
        assert!(failure.to_string().ends_with("`pandofs clone`"), "{failure}");
    }

    #[test]
    fn a_subject_is_named_once() {
        assert_eq!(Failure::new("a: gone").about("a").to_string(), "a: gone");
    }
}
