//! Whether whoever walks a tree wants its files' attributes.
//!
//! Attributes in a listing save `du` a lookup for each file. But the kernel makes an inode of each, which doubles the
//! time of a walk that wants only names. What the kernel has cached is used unseen, so the server now and then
//! withholds one file's attributes as a test. If several tests bring no lookup, it withholds all until one comes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use pandofs_volume::Kind;

/// How many directories are listed in full after a lookup, and how many then have a test.
const TRUSTED_LISTINGS: u32 = 16;
const TESTS: u32 = 12;

#[derive(Default)]
pub(crate) struct Interest {
    /// The thread that listed last. Another starts afresh.
    lister: AtomicU32,
    /// The trusted listings and the tests since a file was last looked up.
    doubt: AtomicU32,
}

/// What one reply gives.
pub(crate) enum Offer<'a> {
    All,
    AllButOne(&'a Interest),
    Directories,
}

impl Interest {
    pub(crate) fn note_lookup(&self, kind: Kind) {
        if kind != Kind::Directory {
            self.doubt.store(0, Relaxed);
        }
    }

    pub(crate) fn offer(&self, lister: u32, is_first_reply: bool) -> Offer<'_> {
        if self.lister.swap(lister, Relaxed) != lister {
            self.doubt.store(0, Relaxed);
        }
        match self.doubt.load(Relaxed) {
            doubt if doubt >= TRUSTED_LISTINGS + TESTS => Offer::Directories,
            _ if !is_first_reply => Offer::All,
            TRUSTED_LISTINGS.. => Offer::AllButOne(self),
            _ => {
                self.doubt.fetch_add(1, Relaxed);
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
            Self::AllButOne(interest) => {
                interest.doubt.fetch_add(1, Relaxed);
                *self = Self::All;
                true
            }
            Self::Directories => true,
        }
    }
}
