//! `pandofs check`, and the verification that it shares with `scrub` and `fsck.pandofs`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::mount_table;
use crate::operation::{Context, Operation};
use crate::output::{Size, counted, json_path, print, print_json, shown};
use crate::place::Place;
use crate::progress::Meter;

const EXAMPLES: &str = "\
Examples:
  pandofs check work.img
  pandofs check --json /dev/sdX";

/// Check every structure and checksum of a volume that is not mounted
///
/// It changes nothing, and names each damaged path. The exit status is 1 if there is damage, even damage that
/// `pandofs scrub` can mend.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The file or block device that holds the volume
    image: PathBuf,
}

pub(crate) fn run(Arguments { json, image }: Arguments) -> Result<()> {
    let place = Place::image_root(&image);
    if image.is_dir() || mount_table::of_image(&image).is_some() {
        let cause = if image.is_dir() { "is a directory, not an image" } else { "is in use: it is mounted" };
        return Err(Failure::new(cause).advice("`pandofs scrub` checks a volume while it is mounted").about(place));
    }
    let findings = verify(&place, false)?;
    findings.print(json)?;
    findings.verdict().map_err(|failure| failure.about(place))
}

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
    checked_bytes: u64,
    files: u64,
    directories: u64,
    /// Faults that parity or a second copy covers, and that are still there.
    mendable: u64,
    pub(crate) mended: u64,
    problems: Vec<Problem<OsString>>,
}

/// Damage that cannot be mended.
#[derive(Serialize, Deserialize)]
pub(super) struct Problem<P> {
    /// From the volume's root. Absent if the damage belongs to no path.
    path: Option<P>,
    what: String,
}

impl From<pandofs_volume::Problem> for Problem<OsString> {
    fn from(problem: pandofs_volume::Problem) -> Self {
        Self { path: problem.path.map(|path| Path::new("/").join(path).into()), what: problem.what }
    }
}

impl Problem<OsString> {
    pub(super) fn for_json(&self) -> Problem<String> {
        Problem { path: self.path.as_ref().map(|path| json_path(path.as_ref())), what: self.what.clone() }
    }

    pub(super) fn print(&self) -> Result<()> {
        match &self.path {
            Some(path) => print(format!("{}: {}", shown(path), self.what)),
            None => print(&self.what),
        }
    }
}

#[derive(Serialize)]
struct Report {
    clean: bool,
    checked_bytes: u64,
    files: u64,
    directories: u64,
    mendable: u64,
    mended: u64,
    problems: Vec<Problem<String>>,
}

impl Findings {
    pub(crate) fn print(&self, json: bool) -> Result<()> {
        let Self { checked_bytes, files, directories, mendable, mended, .. } = *self;
        let clean = self.verdict().is_ok();
        if json {
            let problems = self.problems.iter().map(Problem::for_json).collect();
            return print_json(&Report { clean, checked_bytes, files, directories, mendable, mended, problems });
        }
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
        let (mendable, mended) = if self.mend { (0, report.mendable) } else { (report.mendable, 0) };
        let (checked_bytes, files, directories) = (report.checked_bytes, report.files, report.directories);
        let problems = report.problems.into_iter().map(Problem::from).collect();
        Ok(Findings { checked_bytes, files, directories, mendable, mended, problems })
    }
}
