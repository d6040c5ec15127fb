//! Bulk loading: sorted input becomes runs at once, and passes through neither a table nor the log.

use std::sync::atomic::Ordering::Relaxed;

use super::{Effort, Engine};
use crate::batch::{MAX_KEY_BYTES, MAX_VALUE_BYTES};
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::run::Builder;
use crate::space::Need;
use crate::tree::Layer;

/// Reshaping a node takes time that grows faster than its layers, so the root gets a few at a time.
const LAYERS_AT_ONCE: usize = 32;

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

impl Engine {
    pub(crate) fn load<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        entries: impl IntoIterator<Item = Result<(K, V)>>,
    ) -> Result<u64> {
        self.ensure_writable()?;
        let mut builder = Builder::new(self.disk(), self.shape, self.compression, self.shape.leaf_bytes);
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
                layers.extend(self.finish_loaded_run(&mut builder)?);
            }
        }
        layers.extend(self.finish_loaded_run(&mut builder)?);
        self.adopt_loaded(&layers)?;
        self.accepted_bytes.fetch_add(bytes, Relaxed);
        Ok(count)
    }

    /// Nothing durable names the run yet, so dropping the layer or crashing frees it.
    fn finish_loaded_run(&self, builder: &mut Builder) -> Result<Option<Layer>> {
        let Some(built) = builder.finish() else { return Ok(None) };
        let promise = || self.allocator.promise(built.device_bytes(), Need::Ordinary);
        let _promise = promise().or_else(|_| {
            self.seal_all()?;
            self.reclaim(Effort::Desperate, || promise().is_ok())?;
            promise()
        })?;
        self.guarded(|| self.write_run(built, None, None)).map(|slice| Some(Layer::Slice(slice)))
    }

    /// The log knows nothing of a load. So no batch may follow it before its checkpoint is durable, or a crash could
    /// keep that batch and lose the load.
    fn adopt_loaded(&self, layers: &[Layer]) -> Result<()> {
        let _gate = self.gate.lock();
        self.seal_all()?;
        let maintainer = self.maintainer.lock();
        self.guarded(|| {
            self.take_inbox();
            let reshaper = self.reshaper();
            let cover = |root, layers: &[Layer]| reshaper.do_chores(reshaper.cover(layers.to_vec(), root));
            self.replace_root(layers.chunks(LAYERS_AT_ONCE).fold(self.tree().root.clone(), cover), 0);
            Ok(())
        })?;
        drop(maintainer);
        self.checkpoint()?;
        self.bells.maintain.ring();
        Ok(())
    }
}
