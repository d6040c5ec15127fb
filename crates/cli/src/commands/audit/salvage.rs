//! `pandofs salvage`.

use std::fs;
use std::path::PathBuf;

use pandofs_volume::Options;
use serde::Serialize;

use super::Problem;
use crate::failure::{About, Failure, Result};
use crate::image;
use crate::output::{counted, print, print_json, shown};
use crate::place::image_path;
use crate::progress::Meter;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs salvage damaged.img rescued.img
  pandofs salvage --json /dev/sdX rescued.img > lost.json";

/// Copy all that is readable into a new volume, and list what is lost
///
/// It reads what it can of an image that is damaged or cut short, and never writes to it. The exit status is 1 if
/// anything is lost; NEW holds the rest all the same. A file that may have lost data or attributes gets .damaged
/// after its name. Its gaps hold what was there earlier, or zeros.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Overwrite whatever NEW holds
    #[arg(short, long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The damaged volume
    #[arg(value_parser = image_path::argument())]
    image: PathBuf,
    /// The file or block device to make the new volume in
    #[arg(value_parser = image_path::argument())]
    new: PathBuf,
}

#[derive(Serialize)]
struct Report<'a> {
    files: u64,
    directories: u64,
    copied_bytes: u64,
    lost: &'a [Problem],
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let new_name = shown(&arguments.new);
    if image::is_same(&arguments.new, &arguments.image) {
        return Err(Failure::new("is the damaged image itself").advice("name a new file").about(new_name));
    }
    let damaged = image::open(&arguments.image, &Options::default().salvage(true))?;
    let existed = arguments.new.exists();
    let new = image::create(&arguments.new, None, Options::default().overwrite(arguments.force))?;
    let salvaged = Meter::bytes("Salvaging")
        .follow(|| new.stats().accepted_bytes, || damaged.salvage_into(&new))
        .and_then(|salvaged| new.close().and(Ok(salvaged)));
    if salvaged.is_err() && !existed {
        // Half a rescue must not pass for a whole one.
        let _ = fs::remove_file(&arguments.new);
    }
    let salvaged = salvaged.about(&new_name)?;

    let (files, directories, copied_bytes) = (salvaged.files, salvaged.directories, salvaged.bytes);
    let lost: Vec<_> = salvaged.lost.into_iter().map(Problem::from).collect();
    if arguments.json {
        print_json(&Report { files, directories, copied_bytes, lost: &lost })?;
    } else {
        lost.iter().try_for_each(Problem::print)?;
        let (files, directories) = (counted(files, "file", "files"), counted(directories, "directory", "directories"));
        print(format!("Copied {} to {new_name}: {files}, {directories}", Size(copied_bytes)))?;
    }
    if lost.is_empty() {
        return Ok(());
    }
    Err(Failure::new(format!("data is lost in {}", counted(lost.len() as u64, "place", "places")))
        .advice(format!("{new_name} holds the rest, so restore only the paths named"))
        .about(shown(&arguments.image)))
}
