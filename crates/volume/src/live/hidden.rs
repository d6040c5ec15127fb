//! Erasing hidden places: each when its last use ends, and all of them when the volume is opened or closed.

use super::{InnerLinks, Transaction, erase};
use crate::error::unless_damaged;
use crate::schema::{Family, Place};
use crate::{Error, Result, StoreError, Volume};

impl Volume {
    /// Erases the hidden files and trees whose last use has ended.
    pub(super) fn erase_abandoned(&self) {
        loop {
            let Some((hidden, inode)) = self.shared.table.lock().abandoned.pop() else { return };
            let place = Place::hidden(hidden);
            self.erase_hidden(|transaction| {
                if inode.is_directory() {
                    transaction.cut_links_in_steps(&place, InnerLinks::Erase, &mut Vec::new())?;
                }
                if inode.is_directory() || inode.clone_root {
                    transaction.batch.delete_prefix(place.prefix(Family::Index));
                }
                transaction.batch.delete(place.record_key());
                erase(&mut transaction.batch, &place, &inode);
                Ok(())
            });
        }
    }

    /// Erases what an earlier process left hidden.
    pub(crate) fn erase_hidden_on_open(&self) {
        self.erase_hidden(erase_all);
    }

    /// Erases all that is hidden, though it may be in use. Another thread must then neither read zeros from it nor
    /// bring it into sight in the moment before the store closes, so its nodes lose their places under the same lock.
    pub(crate) fn erase_hidden_on_close(&self) {
        self.erase_hidden(|transaction| {
            let erased = erase_all(transaction);
            transaction.table.is_closed = true;
            erased
        });
    }

    /// No caller is waiting for this, and what fails now is done again when the volume is next opened.
    fn erase_hidden(&self, erase: impl FnOnce(&mut Transaction) -> Result<()>) {
        let erased = Transaction::run(&self.shared, None, |transaction| {
            erase(transaction)?;
            transaction.write_removal()
        });
        match erased {
            Ok(()) | Err(Error::Closed | Error::Store(StoreError::ReadOnly(_))) => {}
            Err(error) => tracing::warn!(%error, "removed files keep their space until the volume is next opened"),
        }
    }
}

fn erase_all(transaction: &mut Transaction) -> Result<()> {
    if let Some(None) = unless_damaged(transaction.store().view().prefix(Place::HIDDEN_RECORDS).next_entry())? {
        return Ok(());
    }
    let all = Place::all_hidden();
    transaction.cut_links_in_steps(&all, InnerLinks::Erase, &mut Vec::new())?;
    transaction.batch.delete_prefix(Place::HIDDEN_RECORDS);
    for family in [Family::Data, Family::Index, Family::Metadata] {
        transaction.batch.delete_prefix(all.prefix(family));
    }
    Ok(())
}
