//! The open files that go with a [saved mount](super::SavedMount).

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// They are shared and not duplicated, so that pausing a mount cannot fail for want of descriptors.
#[derive(Default)]
pub(crate) struct Descriptors(Vec<Arc<dyn AsFd + Send + Sync>>);

impl Descriptors {
    /// Returns its place.
    pub(crate) fn add(&mut self, descriptor: Arc<dyn AsFd + Send + Sync>) -> usize {
        self.0.push(descriptor);
        self.0.len() - 1
    }

    pub(crate) fn duplicate(&self, place: usize) -> io::Result<OwnedFd> {
        self.0.get(place).ok_or_else(|| io::Error::other("a descriptor is missing"))?.as_fd().try_clone_to_owned()
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(AsFd::as_fd)
    }
}
