//! Renames that were served while a command ran.
//!
//! One of them may have come between a command's change to a name and its invalidation. The server then moved what
//! the name leads to now, while the kernel moved its entry for what it led to before. So that entry must be dropped
//! under its new name.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};

use pandofs_volume::NodeId;
use parking_lot::Mutex;

use crate::traffic::{Counted, Counter};

/// Far more than can be served between a change and its invalidation.
const REMEMBERED_MAX: usize = 16_384;

type Entry = (NodeId, OsString);

#[derive(Default)]
pub(crate) struct Renames {
    running_commands: Counter,
    /// From and to, oldest first.
    recent: Mutex<VecDeque<(Entry, Entry)>>,
}

impl Renames {
    pub(crate) fn note(&self, from: (NodeId, &OsStr), to: (NodeId, &OsStr)) {
        if self.running_commands.count() > 0 {
            let mut recent = self.recent.lock();
            if recent.len() == REMEMBERED_MAX {
                recent.pop_front();
            }
            recent.push_back(((from.0, from.1.to_owned()), (to.0, to.1.to_owned())));
        }
    }

    /// Renames are noted for as long as the result is kept.
    pub(crate) fn begin_command(&self) -> Counted<'_> {
        let mut recent = self.recent.lock();
        if self.running_commands.count() == 0 {
            recent.clear();
        }
        self.running_commands.enter()
    }

    /// Where the kernel's entry may have gone. Each rename is reported once, so following them ends.
    pub(crate) fn take_destinations(&self, entry: &Entry) -> Vec<Entry> {
        let mut destinations = Vec::new();
        self.recent.lock().retain(|(from, to)| {
            destinations.extend((from == entry).then(|| to.clone()));
            from != entry
        });
        destinations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_renames_during_a_command_are_followed_and_each_once() {
        let renames = Renames::default();
        let named = |name| (NodeId::ROOT, OsStr::new(name));
        renames.note(named("a"), named("early"));
        let _running = renames.begin_command();
        renames.note(named("a"), named("b"));
        assert_eq!(renames.take_destinations(&(NodeId::ROOT, "a".into())), [(NodeId::ROOT, "b".into())]);
        assert_eq!(renames.take_destinations(&(NodeId::ROOT, "a".into())), []);
    }
}
