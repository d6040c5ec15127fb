//! `pandofs label`.

use std::path::PathBuf;

use pandofs_volume::{Access, Identity};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Result};
use crate::output::{print, shown};
use crate::place::Place;

const EXAMPLES: &str = "\
Examples:
  pandofs label /dev/sdX builds
  pandofs label /srv/builds";

/// Show or change the label by which fstab can name a volume
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print the type, UUID and label of an image or device as udev properties, even while it is mounted
    #[arg(long, conflicts_with = "label")]
    udev: bool,
    /// A directory of a mount, or an image
    #[arg(value_name = "DIR|IMAGE")]
    volume: PathBuf,
    /// The new label; an empty one removes it
    label: Option<String>,
}

pub(crate) fn run(Arguments { udev, volume, label }: Arguments) -> Result<()> {
    if udev {
        return print(properties(&Identity::read(&volume).about(shown(&volume))?));
    }
    let is_change = label.is_some();
    let connection = Place::volume(&volume)?.connect(if is_change { Access::Write } else { Access::Read })?;
    let label = connection.call(&Label(label))?;
    if is_change { connection.close() } else { print(shown(label)) }
}

/// A volume's id in the form that fstab takes.
pub(super) fn uuid(id: u128) -> String {
    let digits = format!("{id:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

fn properties(identity: &Identity) -> String {
    let uuid = uuid(identity.id);
    let mut lines = format!("ID_FS_TYPE=pandofs\nID_FS_USAGE=filesystem\nID_FS_UUID={uuid}\nID_FS_UUID_ENC={uuid}");
    if !identity.label.is_empty() {
        // This is how udev, libblkid and systemd spell a label as the name of a link.
        let is_plain =
            |letter: char| !letter.is_ascii() || letter.is_ascii_alphanumeric() || "#+-.:=@_".contains(letter);
        let spell = |letter| if is_plain(letter) { String::from(letter) } else { format!("\\x{:02x}", letter as u8) };
        let safe = identity.label.replace(|letter| !is_plain(letter), "_");
        lines +=
            &format!("\nID_FS_LABEL={safe}\nID_FS_LABEL_ENC={}", String::from_iter(identity.label.chars().map(spell)));
    }
    lines
}

#[derive(Serialize, Deserialize)]
pub(super) struct Label(Option<String>);

impl Operation for Label {
    const NAME: &str = "label";
    type Report = String;

    fn run(self, context: &mut Context) -> Result<String> {
        self.0.iter().try_for_each(|label| context.volume.set_label(label))?;
        Ok(context.volume.info().label)
    }
}
