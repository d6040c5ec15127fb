//! The commands that look for damage, and the verification that they share with `fsck.pandofs`.

pub(super) mod check;
pub(super) mod salvage;
pub(super) mod scrub;

use std::path::Path;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{Failure, Result};
use crate::output::{SpelledPath, counted, print, print_json};
use crate::place::Place;
use crate::progress::Meter;
use crate::size::Size;

pub(crate) fn verify(place: &Place, mend: bool) -> Result<Findings> {
    let connection = place.connect(if mend { Access::Write } else { Access::Read })?;
    let findings = connection.watch(&Verify { mend }, &Meter::bytes(if mend { "Scrubbing" } else { "Checking" }))?;
    if mend {
        connection.close()?;
    }
    Ok(findings)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Findings {
    clean: bool,
    checked_bytes: u64,
    files: u64,
    directories: u64,
    /// Faults that parity or a second copy covers, and that are still there.
    mendable: u64,
    pub(crate) mended: u64,
    problems: Vec<Problem>,
}

/// Damage that cannot be mended.
#[derive(Serialize, Deserialize)]
struct Problem {
    /// From the volume's root. Absent if the damage belongs to no path.
    path: Option<SpelledPath>,
    what: String,
}

impl From<pandofs_volume::Problem> for Problem {
    fn from(problem: pandofs_volume::Problem) -> Self {
        Self { path: problem.path.map(|path| SpelledPath::new(Path::new("/").join(path))), what: problem.what }
    }
}

impl Problem {
    fn print(&self) -> Result<()> {
        match &self.path {
            Some(path) => print(format!("{path}: {}", self.what)),
            None => print(&self.what),
        }
    }
}

impl Findings {
    pub(crate) fn print(&self, json: bool) -> Result<()> {
        if json {
            return print_json(self);
        }
        let Self { clean, checked_bytes, files, directories, mended, .. } = *self;
        self.problems.iter().try_for_each(Problem::print)?;
        let mut summary = format!(
            "Checked {}: {}, {}",
            Size(checked_bytes),
            counted(files, "file", "files"),
            counted(directories, "directory", "directories")
        );
        if mended != 0 {
            summary += &format!(", {} mended", counted(mended, "fault", "faults"));
        }
        print(summary + if clean { ", clean" } else { ", damaged" })
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        if !self.problems.is_empty() {
            let places = counted(self.problems.len() as u64, "place", "places");
            return Err(Failure::new(format!("is damaged in {places}")).advice(
                "remove and restore the paths named, or copy the rest to a new volume with `pandofs salvage`",
            ));
        }
        if self.mendable != 0 {
            return Err(Failure::new(format!(
                "has {}, but no data is lost",
                counted(self.mendable, "fault", "faults")
            ))
            .advice("mend it with `pandofs scrub`"));
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Verify {
    mend: bool,
}

impl Operation for Verify {
    const NAME: &str = "check";
    type Report = Findings;

    fn run(self, context: &mut Context) -> Result<Findings> {
        let volume = context.volume;
        let start_bytes = volume.stats().read_bytes;
        let read_bytes = || volume.stats().read_bytes - start_bytes;
        context.progress.set_total(volume.space().used_bytes);
        let report = context.progress.follow(read_bytes, || if self.mend { volume.scrub() } else { volume.check() })?;
        // A scrub of a read-only mount is a check.
        if self.mend || context.server.is_some() {
            volume.note_scrub(&report);
        }
        let (mendable, mended) = if self.mend { (0, report.mendable) } else { (report.mendable, 0) };
        let (checked_bytes, files, directories) = (report.checked_bytes, report.files, report.directories);
        let clean = report.problems.is_empty() && mendable == 0;
        let problems = report.problems.into_iter().map(Problem::from).collect();
        Ok(Findings { clean, checked_bytes, files, directories, mendable, mended, problems })
    }
}
