//! The inode numbers that programs see.
//!
//! A node's own number has 64 bits. Many programs keep inode numbers in floating point, which holds 53, and old ones
//! have room for 32.

use std::collections::HashMap;

use pandofs_volume::{Attributes, NodeId, Volume};
use parking_lot::Mutex;

use crate::protocol::Status;

/// With 32 bits, the numbers below this stand for themselves, and the rest are given out.
const FIRST_GIVEN: u32 = 1 << 31;

pub(crate) struct InodeNumbers {
    volume: Volume,
    /// If numbers must fit 32 bits, the node of each that has been given out. Programs compare numbers long after the
    /// kernel has forgotten their files, so none is taken back.
    given: Option<Mutex<HashMap<u32, NodeId>>>,
}

impl InodeNumbers {
    pub(crate) fn new(volume: Volume, fit_32_bits: bool) -> Self {
        Self { volume, given: fit_32_bits.then(Mutex::default) }
    }

    pub(crate) fn of(&self, node: NodeId) -> u64 {
        match &self.given {
            None => self.volume.short_number(node),
            Some(_) if node.0 < FIRST_GIVEN.into() => node.0,
            Some(given) => give(&mut given.lock(), node).map_or(node.0, u64::from),
        }
    }

    pub(crate) fn save(&self) -> Vec<(u32, u64)> {
        let given = self.given.as_ref().map(Mutex::lock);
        given.iter().flat_map(|given| given.iter()).map(|(number, node)| (*number, node.0)).collect()
    }

    pub(crate) fn restore(&self, saved: &[(u32, u64)]) {
        if let Some(given) = &self.given {
            given.lock().extend(saved.iter().map(|&(number, node)| (number, NodeId(node))));
        }
    }

    pub(crate) fn status(&self, attributes: Attributes) -> Status {
        Status { number: self.of(attributes.node()), attributes }
    }
}

/// The search starts at a hash of the node, so that a later mount gives the same number unless two nodes collide.
fn give(given: &mut HashMap<u32, NodeId>, node: NodeId) -> Option<u32> {
    let start = (node.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
    let mut candidates = (0..FIRST_GIVEN).map(|step| start.wrapping_add(step) | FIRST_GIVEN);
    candidates.find(|number| *given.entry(*number).or_insert(node) == node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_keeps_its_number_and_never_takes_that_of_another() {
        let (mut given, node) = (HashMap::new(), NodeId(7 << 32 | 5));
        let preferred = give(&mut given, node).unwrap();
        given.insert(preferred, NodeId(8 << 32));
        assert_eq!([give(&mut given, node), give(&mut given, node)], [Some(preferred + 1); 2]);
    }
}
