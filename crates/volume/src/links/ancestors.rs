//! The inodes on the way to a place, for work that goes through stored keys depth first.

use pandofs_store::View;

use crate::schema::{Inode, Number, Place, Pointer, Scope};
use crate::{Error, Result};

/// For [`Ancestors::go_to`], where an inode that cannot be read ends the work.
pub(crate) fn refuse(_: &Place, _: Number, damage: Error) -> Result<Inode> {
    Err(damage)
}

/// A place that has been left must not be entered again before its edit is in the view.
#[derive(Default)]
pub(crate) struct Ancestors {
    place: Place,
    levels: Vec<Level>,
    /// How many levels were given, and are never left.
    given: usize,
    edits: Vec<(Place, Vec<u8>)>,
}

struct Level {
    inode: Inode,
    /// `None` for one that was given, or that stands in for a lost one.
    stored: Option<Inode>,
    has_told_pointer: bool,
}

impl Ancestors {
    /// For places at and below one whose inode is known.
    pub(crate) fn below(place: &Place, inode: &Inode) -> Ancestors {
        let levels = vec![Level { inode: inode.clone(), stored: None, has_told_pointer: false }];
        Ancestors { place: place.clone(), levels, given: 1, edits: Vec::new() }
    }

    fn base_of(&self, level: usize) -> Number {
        level.checked_sub(1).map_or(Number::ZERO, |parent| self.levels[parent].inode.number)
    }

    /// The inode at a place. For one that cannot be read, `stand_in` gets its place and its directory's number.
    pub(crate) fn go_to(
        &mut self,
        view: &View,
        place: &Place,
        mut stand_in: impl FnMut(&Place, Number, Error) -> Result<Inode>,
    ) -> Result<&mut Inode> {
        while !self.place.contains(place) && self.levels.len() > self.given {
            self.leave();
        }
        let outside = Error::Corrupt("a key lies outside its tree");
        for name in place.relative_to(&self.place).ok_or(outside.clone())?.names() {
            let (next, base) = (self.place.child(name), self.base_of(self.levels.len()));
            let (inode, stored) = match Inode::load(view, &next, base) {
                Ok(inode) => (inode.clone(), Some(inode)),
                Err(damage) if damage.is_damage() => (stand_in(&next, base, damage)?, None),
                Err(error) => return Err(error),
            };
            self.levels.push(Level { inode, stored, has_told_pointer: false });
            self.place = next;
        }
        self.levels.last_mut().map(|level| &mut level.inode).ok_or(outside)
    }

    fn leave(&mut self) {
        let Some(Level { inode, stored, .. }) = self.levels.pop() else { return };
        if stored.is_some_and(|stored| stored != inode) {
            self.edits.push((self.place.clone(), inode.encode(self.base_of(self.levels.len()))));
        }
        self.place.pop();
    }

    /// Makes the directories down to the current place track some scopes. Returns the parent pointers that they need,
    /// each only once.
    pub(crate) fn track(&mut self, mut needed: Vec<Scope>) -> Vec<(Number, Pointer)> {
        self.levels.iter_mut().rev().for_each(|level| level.inode.track(&mut needed));
        let (mut pointers, mut place) = (Vec::new(), self.place.clone());
        for at in (self.given..self.levels.len()).rev() {
            if std::mem::replace(&mut self.levels[at].has_told_pointer, true) {
                break;
            }
            pointers.push((self.levels[at].inode.number, Pointer::to(&place, self.base_of(at))));
            place.pop();
        }
        pointers
    }

    /// The records that have changed, and the inode that was given as it now is.
    pub(crate) fn finish(mut self) -> (Vec<(Place, Vec<u8>)>, Option<Inode>) {
        while self.levels.len() > self.given {
            self.leave();
        }
        (self.edits, self.levels.pop().map(|level| level.inode))
    }
}
