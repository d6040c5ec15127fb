//! `pandofs bucket verify`.

use std::path::Path;

use pandofs_bucket::{Bucket, Location};
use pandofs_volume::{Access, Options};

use super::receive::ReceiveSnapshot;
use crate::failure::{About, Failure, Result};
use crate::image;
use crate::output::{counted, note, print, shown};
use crate::place::Place;
use crate::progress::{Meter, Progress};

/// Restores each snapshot into a volume below `scratch`, which holds one at a time.
pub(super) fn run(bucket: &Bucket, location: &Location, scratch: &Path) -> Result<()> {
    let image = tempfile::Builder::new().prefix("pandofs-verify-").tempfile_in(scratch).about(shown(scratch))?;
    image::create(image.path(), None, Options::default())?.close().about(shown(scratch))?;
    let tree = Place::in_image_at(image.path(), "snapshot", "the restored copy");
    let connection = tree.connect(Access::Write)?;
    // Without a name, it goes however this process ends.
    drop(image);

    let meter = Meter::bytes("Verifying");
    let verdicts = bucket.verify(&location.name, |download| {
        let receive = ReceiveSnapshot { tree: tree.address(), replace: true, identity: Some(download.identity()) };
        let restored = connection.stream(&receive, &Progress::default(), |input, _| {
            download.write_to(input, |bytes| meter.add(bytes)).about(location)
        });
        restored.map(drop)
    });
    drop(meter);

    let verdicts = verdicts.about(location)?;
    for (name, verdict) in &verdicts {
        match verdict {
            Ok(()) => print(format!("{}: ok", shown(name)))?,
            Err(failure) => note(format!("{}: not restored: {failure}", shown(name))),
        }
    }
    match verdicts.iter().filter(|(_, verdict)| verdict.is_err()).count() as u64 {
        0 => Ok(()),
        failed => Err(Failure::new(format!("{} failed", counted(failed, "snapshot", "snapshots"))).about(location)),
    }
}
