//! Pages that the volume refused when the kernel wrote them back.
//!
//! The program that stored to them may never hear of it, so the next command that reads their files fails once.

use std::collections::HashMap;
use std::io;

use pandofs_volume::{NodeId, Volume};
use parking_lot::Mutex;

use crate::doors::Doors;
use crate::handover::Refusal;

/// Files are remembered up to this many. The rest count as the root of their tree.
const FILES_MAX: usize = 1024;

pub(crate) struct Refusals {
    volume: Volume,
    /// Those that no command has been told of.
    files: Mutex<HashMap<NodeId, Refusal>>,
}

impl Refusals {
    pub(super) fn new(volume: Volume) -> Self {
        Self { volume, files: Mutex::default() }
    }

    pub(super) fn note(&self, file: NodeId, errno: i32, doors: &Doors) {
        let top = self.volume.path_from_top(file).0;
        let copy = doors.of(top).map(|door| door.tree);
        // A file that has no name in memory may yet have one in any copy.
        if top != NodeId::ROOT {
            doors.spoil(copy);
        }
        let mut files = self.files.lock();
        let node = if files.len() < FILES_MAX { file } else { copy.unwrap_or(NodeId::ROOT) };
        files.insert(node, Refusal { errno, copy: copy.map(|copy| copy.0) });
    }

    /// Call it when a job's copy goes. What was refused there concerns nobody else.
    pub(crate) fn forget_those_in(&self, copy: NodeId) {
        self.files.lock().retain(|_, refusal| refusal.copy != Some(copy.0));
    }

    /// Fails if any may lie in `trees`, and forgets all of those.
    pub(super) fn report(&self, trees: &[NodeId]) -> io::Result<()> {
        let is_near = |copy| trees.iter().any(|tree| self.volume.path_from_top(*tree).0 == NodeId(copy));
        let concerns = |&file: &NodeId, refusal: &mut Refusal| {
            refusal.copy.is_none_or(is_near) && super::may_lie_in(&self.volume, file, trees)
        };
        let Some((node, Refusal { errno, .. })) = self.files.lock().extract_if(concerns).last() else { return Ok(()) };
        let path = self.volume.path_of(node).ok().filter(|_| node != NodeId::ROOT);
        let file = path.map_or_else(|| "a file".into(), |path| format!("{path:?}"));
        let cause = io::Error::from_raw_os_error(errno);
        let message = format!("what a program stored through its mapping of {file} did not reach the volume: {cause}");
        Err(io::Error::new(cause.kind(), message))
    }

    pub(crate) fn save(&self) -> Vec<(u64, Refusal)> {
        self.files.lock().iter().map(|(file, refusal)| (file.0, *refusal)).collect()
    }

    pub(crate) fn restore(&self, saved: &[(u64, Refusal)]) {
        self.files.lock().extend(saved.iter().map(|&(file, refusal)| (NodeId(file), refusal)));
    }
}
