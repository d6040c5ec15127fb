//! Pruning the snapshots in a bucket.

use pandofs_bucket::{Bucket, Location, Stored, Summary};

use super::rules::Rules;
use super::verdict::{Candidate, Pruned, judge};
use crate::commands::backups::store::StoreArguments;
use crate::failure::{About, Failure, Result};
use crate::output::note;
use crate::progress::Meter;

pub(super) fn prune(store: &StoreArguments, location: &Location, rules: &Rules, dry_run: bool) -> Result<Pruned> {
    let (bucket, meter) = (store.open(location)?, Meter::waiting("Pruning"));
    let verdicts = judge(candidates(&bucket, &location.name).about(location)?, rules);
    let doomed = verdicts.iter().filter(|verdict| !verdict.keeps());
    let doomed = Vec::from_iter(doomed.filter_map(|verdict| Some((verdict.name.to_str()?, verdict.identity))));
    if dry_run {
        let freed_bytes = bucket.exclusive_bytes(&doomed.iter().map(|(name, _)| *name).collect()).about(location)?;
        return Ok(Pruned { verdicts, freed_bytes: Some(freed_bytes), failure: None });
    }
    bucket.remove_unchanged(&doomed).about(location)?;
    // This also finishes an earlier prune that was killed, or that met a push.
    let swept = bucket.sweep();
    drop(meter);
    if let Ok(None) = swept {
        note(format!("{location}: a push is running, so the next prune or `pandofs bucket sweep` will free the space"));
    }
    let failure =
        swept.err().map(|error| Failure::new(format!("pruned, but no space is freed: {error}")).about(location));
    Ok(Pruned { verdicts, freed_bytes: None, failure })
}

/// Those at any depth below a folder. The folder `web1` does not hold `web10/monday`.
fn candidates(bucket: &Bucket, folder: &str) -> Result<Vec<Candidate>> {
    let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let mut candidates = Vec::new();
    for Stored { name, summary, .. } in bucket.list(&start)? {
        // A bucket that has lost one snapshot is no place to give up others.
        let Summary { identity, provenance, .. } =
            summary.map_err(|error| Failure::new(format!("nothing is removed, since {error}")))?;
        let pushed_to = Default::default();
        candidates.extend(provenance.map(|provenance| Candidate {
            name: name.into(),
            identity,
            provenance,
            pushed_to,
        }));
    }
    Ok(candidates)
}
