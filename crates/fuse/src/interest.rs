//! Whether whoever walks a tree wants its files' attributes.
//!
//! Attributes in a listing save a lookup for each file that the walker looks at. But the kernel makes an inode of each,
//! which doubles the time of a walk that wants only names. What the kernel has cached is used unseen, so the server now
//! and then withholds one file's attributes as a test. If several tests bring no lookup, it withholds all until one
//! comes. Each listing thread is judged by itself, and is credited with any thread's lookups in what it listed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use pandofs_volume::{Kind, NodeId};

/// A test costs a walker that wants attributes one lookup, so it comes only after this many listings.
const TRUSTED_LISTINGS: u32 = 16;
/// A walker may look at only some files, so one test without a lookup says little.
const TESTS: u32 = 12;
/// Threads and directories that share a slot make a guess worse, and nothing wrong.
const LISTERS: usize = 64;
const DIRECTORIES: usize = 1024;

pub(crate) struct Interest {
    listers: [Lister; LISTERS],
    /// The slot of the thread that listed each directory last.
    directories: [AtomicU8; DIRECTORIES],
}

#[derive(Default)]
pub(crate) struct Lister {
    thread: AtomicU32,
    /// The trusted listings and the tests since one of its files was last looked up.
    doubt: AtomicU32,
}

/// What one reply gives.
pub(crate) enum Offer<'a> {
    All,
    AllButOne(&'a Lister),
    Directories,
}

impl Default for Interest {
    fn default() -> Self {
        Self {
            listers: std::array::from_fn(|_| Lister::default()),
            directories: [const { AtomicU8::new(0) }; DIRECTORIES],
        }
    }
}

impl Interest {
    fn directory(&self, node: NodeId) -> &AtomicU8 {
        &self.directories[(node.0 ^ node.0 >> 32) as usize % DIRECTORIES]
    }

    pub(crate) fn note_lookup(&self, directory: NodeId, found: Kind) {
        if found != Kind::Directory {
            self.listers[usize::from(self.directory(directory).load(Relaxed))].doubt.store(0, Relaxed);
        }
    }

    pub(crate) fn offer(&self, thread: u32, directory: NodeId, is_first_reply: bool) -> Offer<'_> {
        let slot = thread as usize % LISTERS;
        self.directory(directory).store(slot as u8, Relaxed);
        let lister = &self.listers[slot];
        if lister.thread.swap(thread, Relaxed) != thread {
            lister.doubt.store(0, Relaxed);
        }
        match lister.doubt.load(Relaxed) {
            doubt if doubt >= TRUSTED_LISTINGS + TESTS => Offer::Directories,
            _ if !is_first_reply => Offer::All,
            TRUSTED_LISTINGS.. => Offer::AllButOne(lister),
            _ => {
                lister.doubt.fetch_add(1, Relaxed);
                Offer::All
            }
        }
    }
}

impl Offer<'_> {
    /// Whether the next entry that the kernel lacks goes without attributes.
    pub(crate) fn withholds(&mut self, kind: Kind) -> bool {
        match self {
            _ if kind == Kind::Directory => false,
            Self::All => false,
            Self::AllButOne(lister) => {
                lister.doubt.fetch_add(1, Relaxed);
                *self = Self::All;
                true
            }
            Self::Directories => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walkers_that_take_turns_are_judged_apart() {
        let interest = Interest::default();
        for round in 0..100 {
            interest.offer(1, NodeId(2 * round), true).withholds(Kind::File);
            if interest.offer(2, NodeId(2 * round + 1), true).withholds(Kind::File) {
                interest.note_lookup(NodeId(2 * round + 1), Kind::File);
            }
        }
        let wants_only_names = |thread| matches!(interest.offer(thread, NodeId(0), true), Offer::Directories);
        assert_eq!([1, 2].map(wants_only_names), [true, false]);
    }
}
