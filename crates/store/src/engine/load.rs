//! Bulk loading: sorted input becomes runs at once, and passes through neither a memtable nor the log.

use super::Engine;
use crate::batch::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::run::Builder;
use crate::space::Need;
use crate::tree::Layer;

fn check_entry(key: &[u8], value: &[u8], last_key: Option<&[u8]>) -> std::result::Result<(), &'static str> {
    if key.len() > MAX_KEY_BYTES {
        Err("has a key longer than 1 MiB")
    } else if value.len() > MAX_VALUE_BYTES {
        Err("has a value longer than 16 MiB")
    } else if last_key.is_some_and(|last_key| key <= last_key) {
        Err("does not sort after the one before it")
    } else {
        Ok(())
    }
}

pub(crate) fn load<K: AsRef<[u8]>, V: AsRef<[u8]>>(
    engine: &Engine,
    entries: impl IntoIterator<Item = Result<(K, V)>>,
) -> Result<u64> {
    engine.health.ensure_writable()?;
    let mut builder = engine.runs.builder(engine.settings.shape.leaf_bytes);
    let (mut layers, mut last_key, mut count, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
    for entry in entries {
        let (key, value) = entry?;
        let (key, value) = (key.as_ref(), value.as_ref());
        check_entry(key, value, (count > 0).then_some(&last_key))
            .map_err(|fault| Error::Invalid(format!("entry {} of the load {fault}", count + 1)))?;
        key.clone_into(&mut last_key);
        (count, bytes) = (count + 1, bytes + (key.len() + value.len()) as u64);
        builder.add(key, Kind::Put, value);
        if builder.is_full() {
            layers.extend(finish_run(engine, &mut builder)?);
        }
    }
    layers.extend(finish_run(engine, &mut builder)?);

    // The log knows nothing of a load. So no batch may follow it before its checkpoint is durable, or a crash could
    // keep that batch and lose the load.
    let _alone = engine.writer.exclude();
    engine.sealer.seal_all()?;
    engine.maintainer.adopt(&layers)?;
    engine.committer.checkpoint()?;
    engine.scheduler.reconsider();
    engine.pacer.note_accepted(bytes);
    Ok(count)
}

/// Nothing durable names the run yet, so dropping the layer or crashing frees it.
fn finish_run(engine: &Engine, builder: &mut Builder) -> Result<Option<Layer>> {
    let Some(built) = builder.finish() else { return Ok(None) };
    let _promise = engine.admission.make_room(built.device_bytes(), Need::Ordinary)?;
    engine.health.guard(|| engine.runs.write(built, None, None)).map(|slice| Some(Layer::Slice(slice)))
}
