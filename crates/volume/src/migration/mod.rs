//! Version 1 of the keys, and the way from it to the current one. Nothing else knows that version.
//!
//! It differs only in hard links. A body lay at `l<id>`, with a count of its names. Each name was a record `7 id`, and
//! had a mark `0 id` in the index.
//!
//! The first step moves all bodies into scope 0, as two ranges, and takes next to no room. Each further one turns some
//! names into what they are now and deletes their marks. So the marks that are left are the work that is left, and a
//! crash loses none of it. Until the last step, readers see the rest of the steps as an overlay. So a volume opens even
//! if it has no room for the first.

#[cfg(test)]
mod tests;

use pandofs_store::{Batch, Need, Overlay, Store, View};

use crate::error::unless_damaged;
use crate::links::Ancestors;
use crate::schema::{
    BackReference, Body, Decoder, Family, HEADER_KEY, Header, Inode, Litter, Number, Place, Pointer, Record, Scope,
};
use crate::{Error, Kind, Result, Timestamp};

const OLD_VERSION: u64 = 1;
const OLD_LINK_RECORD: u8 = 7;
const OLD_LINK_MARK: u8 = 0;
const OLD_BODY_RECORDS: &[u8] = b"M\0l";
const OLD_BODY_DATA: &[u8] = b"Dl";
const SCOPE: Scope = Scope(0);

/// About a megabyte of keys.
const STEP_NAMES: usize = 4096;

/// What is left of a migration.
#[derive(Default)]
pub(crate) struct Remainder {
    names: u64,
    room_bytes: u64,
    /// Some numbers had to be made up, which will do for reading but must not be stored.
    damage: Option<Error>,
}

impl Remainder {
    pub(crate) fn refusal(&self, store: &Store) -> Error {
        // The room may have come a moment ago, and nothing has gone on with the migration yet.
        self.damage.clone().unwrap_or_else(|| Error::NotMigrated(store.shortfall_bytes(self.room_bytes).max(1)))
    }
}

/// Decodes a header of any version. For one that cannot be read, `lost` gives a serial limit.
pub(crate) fn read_header(store: &Store, lost: impl FnOnce() -> u64) -> Result<Header> {
    let Some(value) = unless_damaged(store.get(HEADER_KEY))? else {
        return Ok(Header { serial_limit: lost(), is_migrating: has_old_bodies(&store.view())? });
    };
    let value = value.ok_or(Error::NotAVolume)?;
    let (OLD_VERSION, mut decoder) = Header::version(&value)? else { return Header::decode(&value) };
    Ok(Header { serial_limit: decoder.varint::<i64>()? as u64, is_migrating: true })
}

/// Takes the first step, unless that has been done. No other change may be written before it.
pub(crate) fn begin(store: &Store, header: Header) -> Result<()> {
    let view = store.view();
    let first_step = (!has_begun(&view)?).then(|| first_step(&view, header)).transpose()?;
    // A view would keep the store from finding room.
    drop(view);
    Ok(first_step.map_or(Ok(()), |batch| store.write(batch))?)
}

fn has_begun(view: &View) -> Result<bool> {
    let header = unless_damaged(view.get(HEADER_KEY))?.flatten();
    header.map_or(Ok(false), |value| Ok(Header::version(&value)?.0 != OLD_VERSION))
}

fn has_old_bodies(view: &View) -> Result<bool> {
    Ok(view.prefix(OLD_BODY_RECORDS).filter_map(|pair| unless_damaged(pair).transpose()).next().transpose()?.is_some())
}

fn first_step(view: &View, header: Header) -> Result<Batch> {
    let (mut batch, scope) = (Batch::new(), Place::scope(SCOPE));
    if has_old_bodies(view)? {
        batch.rename_prefix(OLD_BODY_DATA, scope.prefix(Family::Data));
        batch.rename_prefix(OLD_BODY_RECORDS, scope.child_key(b""));
    }
    batch.put(HEADER_KEY, header.encode()).allow(Need::CloneRemoval);
    Ok(batch)
}

/// All that the steps which are left would change in a view of the store.
pub(crate) fn imagine(stored: &View, header: Header) -> Result<(Overlay, Remainder)> {
    let mut view = stored.clone().under(&Overlay::default());
    if !has_begun(&view)? {
        let batch = first_step(&view, header)?;
        view = view.with(batch)?;
    }
    let mut steps = Steps::new(&view)?;
    while let Some(batch) = steps.next(&view)? {
        view = view.with(batch)?;
    }
    Ok((view.into_overlay(), steps.done))
}

/// How far a try to finish has come.
pub(crate) enum Reached {
    Nowhere,
    /// Room ran out, or damage showed, on the way. Less may be left than was due.
    Midway,
    /// The volume has this header now.
    End(Header),
}

/// Takes the steps that are left, if there is room for all of them.
pub(crate) fn finish(store: &Store, due: &Remainder, header: Header, progress: &dyn Fn(u64, u64)) -> Result<Reached> {
    let has_room = || due.names == 0 || store.shortfall_bytes(due.room_bytes) == 0;
    if due.damage.is_some() || !(has_room() || store.reclaim().map(|()| has_room())?) {
        return Ok(Reached::Nowhere);
    }
    let (mut last_step, finished) = (Batch::new(), Header { is_migrating: false, ..header });
    // Bodies that only hidden places named have no names now.
    Litter::In(SCOPE).put(&mut last_step, 0);
    last_step.put(HEADER_KEY, finished.encode()).allow(Need::CloneRemoval);
    let written = begin(store, header).and_then(|()| write_steps(store, &|names| progress(names, due.names)));
    match written.and_then(|()| Ok(store.write_durable(last_step)?)) {
        Err(error) if error.is_full() || error.is_damage() => Ok(Reached::Midway),
        written => written.map(|()| Reached::End(finished)),
    }
}

fn write_steps(store: &Store, progress: &dyn Fn(u64)) -> Result<()> {
    let mut steps = Steps::new(&store.view())?;
    while let Some(batch) = steps.next(&store.view())? {
        steps.done.damage.take().map_or(Ok(()), Err)?;
        store.write(batch)?;
        progress(steps.done.names);
    }
    Ok(())
}

struct Steps {
    /// Where to go on in the index, or, if that is damaged, among the records.
    next_key: Option<Vec<u8>>,
    done: Remainder,
}

impl Steps {
    fn new(view: &View) -> Result<Steps> {
        let has_bodies = unless_damaged(SCOPE.exists(view))? != Some(false);
        Ok(Steps { next_key: has_bodies.then(|| vec![Family::Index as u8]), done: Remainder::default() })
    }

    fn next(&mut self, view: &View) -> Result<Option<Batch>> {
        let Some(start) = self.next_key.take() else { return Ok(None) };
        let (mut batch, mut ancestors, is_index) =
            (Batch::new(), Ancestors::default(), start[0] == Family::Index as u8);
        let (mut scan, mut names) = (view.range(&start[..]..&[start[0] + 1][..]), 0);
        while names < STEP_NAMES || !is_index {
            let (key, value) = match scan.next_entry() {
                Ok(Some(pair)) => pair,
                Ok(None) => break,
                Err(error) => {
                    let error = Error::from(error);
                    self.done.damage = Some(if error.is_damage() { error } else { return Err(error) });
                    if is_index {
                        self.next_key = Some(vec![Family::Metadata as u8]);
                        break;
                    }
                    continue;
                }
            };
            let name = match value.first() {
                Some(&OLD_LINK_MARK) if is_index => Place::decode(&key[1..])?,
                Some(&OLD_LINK_RECORD) if !is_index && !key.starts_with(b"Ml") => Place::of_record_key(key)?,
                _ => continue,
            };
            names += 1;
            self.next_key = (is_index && names == STEP_NAMES).then(|| key.to_vec());
            self.convert(view, &mut batch, &mut ancestors, &name)?;
        }
        ancestors.finish().0.into_iter().for_each(|(place, record)| _ = batch.put(place.record_key(), record));
        self.done.names += names as u64;
        // The manifest grows too.
        self.done.room_bytes += batch.room_bytes() * 9 / 8;
        Ok(Some(batch))
    }

    fn convert(&mut self, view: &View, batch: &mut Batch, ancestors: &mut Ancestors, name: &Place) -> Result<()> {
        batch.delete(name.prefix(Family::Index));
        let record = match view.get(name.record_key()).map_err(Error::from) {
            Err(damage) if damage.is_damage() => {
                self.done.damage = Some(damage);
                return Ok(());
            }
            record => record?,
        };
        let Some([OLD_LINK_RECORD, id @ ..]) = record.as_deref() else { return Ok(()) };
        let body = Body { scope: SCOPE, id: Decoder(id).varint()? };
        let stand_in = |place: &Place, base: Number, damage| {
            // A hidden place may be half made, and is about to be erased.
            self.done.damage = self.done.damage.take().or(place.is_visible().then_some(damage));
            let number = Number { lower: twox_hash::XxHash3_64::oneshot(place.bytes()) as u32, ..base };
            let mut inode = Inode::blank(Kind::Directory, 0, Timestamp::default());
            inode.number = number;
            Ok(inode)
        };
        let directory = ancestors.go_to(view, &name.parent(), stand_in)?.number;
        batch.put(name.record_key(), Record::encode_link(body, directory));
        batch.put(BackReference { body, directory, name: name.name() }.key(), []);
        for (number, pointer) in ancestors.track(vec![SCOPE]) {
            batch.put(Pointer::key(number), pointer.encode(number));
        }
        Ok(())
    }
}
