//! `pandofs push`.

use std::path::PathBuf;

use pandofs_bucket::{Location, Outgoing, PushOptions};
use pandofs_volume::{Access, Provenance};
use serde::{Deserialize, Serialize};

use super::send::{Base, SendSnapshot};
use super::store::StoreArguments;
use super::{open_snapshot, snapshot_and_base, stream_failure};
use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::output::note;
use crate::place::{Address, Place};
use crate::progress::{Meter, Progress};

const EXAMPLES: &str = "\
Examples:
  pandofs push work/monday s3://backups/monday
  pandofs push --replace work/prepared s3://ci/toolchain/latest";

/// Store a snapshot in an S3 bucket, uploading only what the bucket lacks
///
/// The snapshot appears only when all of it is there. Run an interrupted push again to go on with it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Build on this snapshot if the bucket has it [default: the closest relative that it has]
    #[arg(long, value_name = "SNAPSHOT")]
    base: Option<PathBuf>,
    /// Take NAME from another snapshot
    #[arg(long)]
    replace: bool,
    /// Upload everything, building on nothing in the bucket; this mends damaged objects
    #[arg(long, conflicts_with = "base")]
    whole: bool,
    /// A snapshot, as `pandofs clone --read-only` makes
    snapshot: PathBuf,
    /// The bucket, and the snapshot's name in it
    #[arg(value_name = "s3://BUCKET/NAME")]
    location: Location,
    #[command(flatten)]
    store: StoreArguments,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let (place, base) = snapshot_and_base(&arguments.snapshot, arguments.base.as_deref())?;
    let location = &arguments.location;
    let bucket = arguments.store.open(location)?;
    let connection = place.connect(Access::Read)?;
    let survey = Survey { snapshot: place.address(), base: base.as_ref().map(Place::address) };
    let Surveyed { identity, provenance, weight_bytes, bases } = connection.call(&survey)?;
    let provenance = provenance.as_deref().map(Provenance::decode).transpose()?;
    let outgoing = Outgoing { identity, provenance, weight_bytes, bases };

    let meter = Meter::bytes("Pushing");
    let options = PushOptions { replace: arguments.replace, whole: arguments.whole };
    let pushed = bucket.push(&location.name, &outgoing, options, |base, upload| {
        let send = SendSnapshot { snapshot: place.address(), base: base.map(Base::Identity) };
        let (sent, ()) = connection.stream(&send, &Progress::default(), |_, stream| {
            upload.read_from(stream, |bytes| meter.add(bytes)).about(location)
        })?;
        if sent == identity { Ok(()) } else { Err(Failure::new("replaced just now").advice("try again").about(&place)) }
    });
    pushed.about(location)?;
    drop((meter, connection));

    // The backup is whole, so a volume that is read-only or full is no reason to fail.
    if outgoing.provenance.is_some()
        && let Err(failure) = note_push(place, identity, bucket.address())
    {
        note(format!("pushed, but `pandofs prune` will not know to keep it as the next base: {failure}"));
    }
    Ok(())
}

fn note_push(snapshot: Place, identity: u128, bucket: String) -> Result<()> {
    let snapshot = snapshot.writable()?;
    let connection = snapshot.connect(Access::Write)?;
    connection.call(&NotePush { snapshot: snapshot.address(), identity, bucket })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NotePush {
    snapshot: Address,
    identity: u128,
    bucket: String,
}

impl Operation for NotePush {
    const NAME: &str = "note-push";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        context.volume.note_push(&self.snapshot.path(), self.identity, &self.bucket)?;
        Ok(context.volume.sync()?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    snapshot: Address,
    base: Option<Address>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Surveyed {
    identity: u128,
    provenance: Option<Vec<u8>>,
    weight_bytes: u64,
    bases: Vec<u128>,
}

impl Operation for Survey {
    const NAME: &str = "survey";
    type Report = Surveyed;

    fn run(self, context: &mut Context) -> Result<Surveyed> {
        let (view, paths) = context.observe(&Vec::from_iter([&self.snapshot].into_iter().chain(&self.base)))?;
        let snapshot = open_snapshot(&view, &paths[0], &self.snapshot)?;
        let failure = |error| stream_failure(error, &paths[0], &self.snapshot);
        let bases = match &self.base {
            Some(base) => vec![open_snapshot(&view, &paths[1], base)?.identity()],
            None => snapshot.relatives().map_err(failure)?,
        };
        let provenance = snapshot.provenance().map(Provenance::encode);
        Ok(Surveyed {
            identity: snapshot.identity(),
            provenance,
            weight_bytes: snapshot.weight_bytes().map_err(failure)?,
            bases,
        })
    }
}
