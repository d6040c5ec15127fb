//! Running unattended: `snapshot`, `prune`, `list --space` and `stats --prometheus`. Buckets are in `backups`.

mod metrics;
mod retention;
mod space;

use std::path::Path;

use crate::common::*;

/// The path of one of the scripts that the timers run.
pub(crate) fn timer_script(name: &str) -> String {
    format!("{}/../../packaging/timers/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The names in a directory, in order.
fn names_in(directory: impl AsRef<Path>) -> Vec<String> {
    shell(directory, "LC_ALL=C ls -A").lines().map(String::from).collect()
}
