//! Seeing a store as it would be after batches that are not written.

use std::sync::Arc;

use super::apply::{Encoded, apply};
use crate::batch::Batch;
use crate::error::Result;
use crate::memtable::Memtable;
use crate::read::{Frozen, LazyMemtable, View};

/// Changes that were never written, to be seen over any later view of the same store.
#[derive(Clone, Default)]
pub struct Overlay(Memtable);

impl View {
    /// What this view would be after a batch. The store stays as it is, and may be read-only.
    #[doc(hidden)]
    pub fn with(mut self, batch: Batch) -> Result<View> {
        batch.check_limits()?;
        let encoded = Encoded { bytes: batch.encoded.into(), restored: batch.restored };
        apply(&encoded, &mut self.active, &self.version)?;
        Ok(self)
    }

    /// This view with an overlay on top, to which [`with`](Self::with) then adds.
    #[doc(hidden)]
    pub fn under(self, overlay: &Overlay) -> View {
        let Self { active, mut version } = self;
        let memtable = Arc::new(LazyMemtable::new(Box::new(|| active)));
        let beneath = Frozen { memtable, sequence: u64::MAX, charged_bytes: 0, promised_bytes: 0 };
        Arc::make_mut(&mut version).frozen.insert(0, beneath);
        View { active: overlay.0.clone(), version }
    }

    /// The overlay of a view that [`under`](Self::under) made.
    #[doc(hidden)]
    pub fn into_overlay(self) -> Overlay {
        Overlay(self.active)
    }
}
