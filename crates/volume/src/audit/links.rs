//! Checking that names, bodies, back-references and parent pointers agree.

use std::collections::HashMap;

use pandofs_store::View;

use super::Audit;
use crate::error::unless_damaged;
use crate::links::{Ancestors, Graph};
use crate::schema::{BackReference, Body, Family, Inode, Number, Origin, Place, Pointer, Record, Scope, ScopeKey};
use crate::{Error, Kind, Result, Timestamp};

#[derive(Default)]
pub(super) struct LinkCheck {
    ancestors: Ancestors,
    lost: LostDirectories,
}

/// A link record means nothing without the number of its directory. If the record of that is lost, its pointer tells.
#[derive(Default)]
struct LostDirectories(Option<HashMap<Pointer, Number>>);

impl LostDirectories {
    fn number(&mut self, view: &View, place: &Place, base: Number) -> Result<Option<Number>> {
        let numbers = match &mut self.0 {
            Some(numbers) => numbers,
            None => self.0.insert(LostDirectories::read(view)?),
        };
        Ok(numbers.get(&Pointer::to(place, base)).copied())
    }

    fn read(view: &View) -> Result<HashMap<Pointer, Number>> {
        let (mut numbers, mut scopes) = (HashMap::new(), Scope::all(view)?);
        // The scope of a clone has a dead copy of the root's pointer, which must not win.
        scopes.sort_by_cached_key(|scope| !matches!(Origin::load(view, *scope), Ok(Some(_))));
        for pair in scopes.into_iter().flat_map(|scope| view.range(scope.pointers())) {
            let decoded = pair.map_err(Error::from).and_then(|(key, value)| match ScopeKey::decode(&key)? {
                ScopeKey::Pointer(number) => Ok(Some((Pointer::decode(&value, number)?, number))),
                _ => Ok(None),
            });
            numbers.extend(unless_damaged(decoded)?.flatten());
        }
        Ok(numbers)
    }

    fn stand_in(&mut self, view: &View, place: &Place, base: Number) -> Result<Inode> {
        let mut inode = Inode::blank(Kind::Directory, 0, Timestamp::default());
        inode.number = self.number(view, place, base)?.unwrap_or(base);
        Ok(inode)
    }
}

impl LinkCheck {
    /// The number that a lost directory had, less that of its parent, if that can be told.
    pub(super) fn relative_number(&mut self, view: &View, place: &Place) -> Result<Option<Number>> {
        let (mut ancestors, parent) = (Ancestors::default(), place.parent());
        let stand_in = |place: &Place, base, _| self.lost.stand_in(view, place, base);
        let base = if parent.is_empty() { Number::ZERO } else { ancestors.go_to(view, &parent, stand_in)?.number };
        Ok(self.lost.number(view, place, base)?.map(|number| number.minus(base)))
    }

    /// Checks the record of a name, in key order, and returns what it leads to unless that is lost.
    pub(super) fn check_name(
        &mut self,
        audit: &mut Audit,
        name: &Place,
        record: &[u8],
    ) -> Result<Option<(Body, Inode)>> {
        let (view, mut is_complete) = (audit.view.clone(), true);
        let stand_in = |place: &Place, base, _| {
            is_complete = false;
            self.lost.stand_in(&view, place, base)
        };
        let directory = self.ancestors.go_to(&view, &name.parent(), stand_in)?.number;
        let Record::Link(body) = Record::decode(record, directory)? else { return Ok(None) };
        let Some(inode) = unless_damaged(Inode::load_body(&view, body))? else { return Ok(None) };

        let reference = (BackReference { body, directory, name: name.name() }.key(), Vec::new());
        let pointers = self.ancestors.track(vec![body.scope]).into_iter().filter(|_| is_complete);
        for (key, value) in pointers.map(|(of, pointer)| (Pointer::key(of), pointer.encode(of))).chain([reference]) {
            if unless_damaged(view.get(&key))?.flatten().is_none_or(|stored| stored != value) {
                audit.note(name, "the way back from the hard-linked file to this name is lost");
                audit.repairs.put(key, value);
            }
        }
        Ok(Some((body, inode)))
    }

    /// Checks the directories above the names, and then the way from each body to its names.
    pub(super) fn finish(self, audit: &mut Audit) -> Result<()> {
        for (place, record) in self.ancestors.finish().0 {
            audit.note(&place, "it does not list all the hard links below it");
            audit.repairs.put(place.record_key(), record);
        }
        let graph = Graph::default();
        audit.scan(audit.view.prefix(Place::all_scopes().prefix(Family::Metadata)).whole(), |audit, key, value| {
            match ScopeKey::decode(key)? {
                ScopeKey::Record(body) => match Record::decode(value, body.base())? {
                    Record::Inode(inode) if !inode.is_directory() => Ok(()),
                    _ => Err(Error::Corrupt("a hard link leads to a directory or another link")),
                },
                ScopeKey::Pointer(directory) => Pointer::decode(value, directory).map(drop),
                ScopeKey::BackReference(reference) => check_reference(audit, &graph, reference),
            }
        })
    }
}

fn check_reference(audit: &mut Audit, graph: &Graph, reference: BackReference) -> Result<()> {
    let site = unless_damaged(graph.site(&audit.view, reference.directory))?.flatten();
    let Some(name) = site.map(|site| site.place.child(reference.name)).filter(Place::is_visible) else { return Ok(()) };
    let record = unless_damaged(Record::load(&audit.view, &name, reference.directory))?;
    if record.is_some_and(|record| record != Some(Record::Link(reference.body))) {
        audit.note(&name, "a hard-linked file counts this name, which does not lead to it");
        audit.repairs.delete(reference.key());
    }
    Ok(())
}
