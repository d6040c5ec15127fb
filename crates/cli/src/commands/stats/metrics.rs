//! `pandofs stats --prometheus`. It walks no tree and waits for no commit, so it answers when a volume is in trouble.

use std::path::Path;
use std::time::SystemTime;

use pandofs_volume::{Access, Scrubbed, Timestamp, Volume};
use serde::{Deserialize, Serialize};

use super::exposition::Exposition;
use super::{memory_bytes, not_mounted};
use crate::call::{Context, Operation};
use crate::commands::label::uuid;
use crate::failure::Result;
use crate::output::{SpelledPath, print};
use crate::place::{self, Place};

pub(super) fn run(directory: &Path) -> Result<()> {
    let place = Place::volume(directory)?;
    let refusal = || if place.image().is_some() { not_mounted() } else { place::not_mounted() };
    let mount = place.mount().ok_or_else(|| refusal().about(&place))?;
    let [mountpoint, image] = [mount.directory, mount.source].map(|path| SpelledPath::new(path).into());
    let text =
        place.connect(Access::Read)?.call(&Expose { mountpoint, image, is_mounted_read_only: mount.read_only })?;
    print(text.trim_end())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Expose {
    mountpoint: String,
    image: String,
    is_mounted_read_only: bool,
}

impl Operation for Expose {
    const NAME: &str = "metrics";
    const IS_BRIEF: bool = true;
    type Report = String;

    fn run(self, context: &mut Context) -> Result<String> {
        let (volume, mut out) = (context.volume, Exposition::new(self.mountpoint));
        let about = [("image", &*self.image), ("uuid", &uuid(volume.id())), ("version", env!("CARGO_PKG_VERSION"))];
        out.gauge("volume_info", "The volume's image and UUID, and the server's release.", &about, 1.0);
        let is_read_only = self.is_mounted_read_only || !volume.is_writable();
        out.gauge("read_only", "Whether the mount refuses changes, for any reason.", &[], is_read_only.into());
        out.gauge("failed", "Whether a failure has turned the volume read-only.", &[], volume.has_failed().into());
        add_store(&mut out, volume);
        volume.last_scrub()?.inspect(|scrubbed| add_scrub(&mut out, scrubbed));
        for requests in context.server.ok_or_else(not_mounted)?.statistics() {
            let kind = [("kind", requests.kind)];
            out.counter("requests_total", "FUSE requests that were served.", &kind, requests.count);
            out.counter(
                "request_errors_total",
                "Requests that gave an error, ENOENT included.",
                &kind,
                requests.errors,
            );
            out.latencies("request_duration_seconds", "The server's time for a request.", &kind, &requests);
        }
        let now = Timestamp::now().seconds as f64;
        out.gauge("sample_timestamp_seconds", "When these metrics were taken.", &[], now);
        out.text()
    }
}

fn add_store(out: &mut Exposition, volume: &Volume) {
    let (space, stats, [memory_bytes, _]) = (volume.space(), volume.stats(), memory_bytes());
    for (name, help, value) in [
        ("size_bytes", "Used and free space together.", space.total_bytes),
        ("used_bytes", "Space in use.", space.used_bytes),
        ("free_bytes", "Space that writes can still take.", space.free_bytes),
        ("cache_bytes", "What the server's cache holds.", stats.cache_bytes),
        ("memory_bytes", "The server's resident memory.", memory_bytes),
        ("backlog_bytes", "What waits to be sealed or merged.", stats.backlog_bytes),
        ("uncommitted_changes", "Changes that are not durable yet.", stats.uncommitted_batches),
    ] {
        out.gauge(name, help, &[], value as f64);
    }
    let help = "The time since changes last became durable, or else since mounting.";
    out.gauge("last_commit_age_seconds", help, &[], stats.commit_age.as_secs_f64());
    for (name, help, count) in [
        ("cache_hits_total", "Blocks that were found in the cache.", stats.cache_hits),
        ("cache_misses_total", "Blocks that were not found in the cache.", stats.cache_misses),
        ("device_reads_total", "Read requests to the device.", stats.reads),
        ("device_read_bytes_total", "Bytes read from the device.", stats.read_bytes),
        ("device_writes_total", "Write requests to the device.", stats.writes),
        ("device_written_bytes_total", "Bytes written to the device.", stats.written_bytes),
        ("device_flushes_total", "Flushes of the device.", stats.flushes),
        ("accepted_bytes_total", "Bytes that the tree was given to store.", stats.accepted_bytes),
        ("merges_total", "Background merges.", stats.merges),
        ("damaged_reads_total", "Reads that met damage, whether or not parity made up for it.", stats.damaged_reads),
    ] {
        out.counter(name, help, &[], count);
    }
}

fn add_scrub(out: &mut Exposition, scrubbed: &Scrubbed) {
    let age_seconds = SystemTime::from(scrubbed.ended).elapsed().unwrap_or_default().as_secs();
    for (name, help, value) in [
        ("last_scrub_age_seconds", "The time since the last scrub ended.", age_seconds),
        ("last_scrub_mendable_faults", "Faults that the last scrub found and that lost no data.", scrubbed.mendable),
        ("last_scrub_damaged_places", "Places that the last scrub found damaged beyond mending.", scrubbed.problems),
    ] {
        out.gauge(name, help, &[], value as f64);
    }
}
