//! What a monitor asks of a volume. None of it waits for a commit.

use crate::error::unless_damaged;
use crate::schema::Scrubbed;
use crate::steps::room;
use crate::{Report, Result, Volume};

impl Volume {
    /// The id that [`info`](Volume::info) gives.
    #[doc(hidden)]
    pub fn id(&self) -> u128 {
        self.files().store.id()
    }

    /// Whether it takes changes: it was opened for writing, has not failed, and does not wait to be migrated.
    #[doc(hidden)]
    pub fn is_writable(&self) -> bool {
        self.files().store.is_writable() && !self.files().has_overlay()
    }

    /// Whether a failure has turned it read-only.
    #[doc(hidden)]
    pub fn has_failed(&self) -> bool {
        self.files().store.has_failed()
    }

    /// Remembers what a scrub or check has just found. A volume that cannot be written forgets it on closing.
    #[doc(hidden)]
    pub fn note_scrub(&self, report: &Report) {
        let (mendable, problems) = (report.mendable, report.problems.len() as u64);
        let scrubbed = Scrubbed { ended: self.clock().now(), mendable, problems };
        *self.known_scrub().lock() = Some(scrubbed);
        let stored = self.change(None, |plan| {
            room::allow_metadata(plan);
            plan.batch.put(Scrubbed::KEY, scrubbed.encode());
            Ok(())
        });
        if let Err(error) = stored {
            tracing::debug!(%error, "the time of the scrub is not stored");
        }
    }

    /// What was last [noted](Volume::note_scrub), unless that is lost.
    #[doc(hidden)]
    pub fn last_scrub(&self) -> Result<Option<Scrubbed>> {
        let mut known = self.known_scrub().lock();
        if known.is_none() {
            *known = unless_damaged(Scrubbed::load(&self.files().view()))?.flatten();
        }
        Ok(*known)
    }
}
