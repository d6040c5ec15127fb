//! The open files that go with a [saved mount](super::SavedMount).

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

/// A descriptor that is shared and never duplicated. So a server that has paused a mount can always resume it, however
/// few it has left.
pub(crate) type Shared = Arc<dyn AsFd + Send + Sync>;

#[derive(Default)]
pub(crate) struct Descriptors(Vec<Shared>);

impl Descriptors {
    /// Returns its place.
    pub(crate) fn add(&mut self, descriptor: Shared) -> usize {
        self.0.push(descriptor);
        self.0.len() - 1
    }

    pub(crate) fn get(&self, place: usize) -> io::Result<Shared> {
        self.0.get(place).cloned().ok_or_else(|| io::Error::other("a descriptor is missing"))
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(AsFd::as_fd)
    }
}
