//! Copying all that can be read into a new volume.
//!
//! Keys are copied as they are, so numbers, links and snapshots survive, and clones share their data again. The audit
//! then mends the copy around what is missing.

use std::collections::BTreeSet;

use pandofs_store::{Batch, Scan, Store, View};

use super::plan::{Relative, Stretch, relatives, stretches, tree_records};
use super::{Audit, Doubtful, Problem};
use crate::change::{Chore, Serials};
use crate::error::unless_damaged;
use crate::schema::{Family, HEADER_KEY, Header, Inode, Litter, Mark, Number, Origin, Place, Record, marks_below};
use crate::time::random_identity;
use crate::view::Cancel;
use crate::{Caller, Error, Kind, NAME_BYTES_MAX, Result, Volume, acl};

const BATCH_BYTES: usize = 4 << 20;
/// One repair can call for another, such as a directory's link count after a subdirectory is restored.
const REPAIR_ROUNDS_MAX: usize = 16;

/// What a salvage saved and lost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvaged {
    /// Names of files in the new volume.
    pub files: u64,
    /// Directories in it, the root included.
    pub directories: u64,
    /// The sum of the sizes of its files.
    pub bytes: u64,
    /// What could not be read, by its path in the old volume.
    pub lost: Vec<Problem>,
}

impl Volume {
    /// Copies all that can be read into `new`, which must be empty and not in use, and makes it durable.
    ///
    /// A file that may have lost part of its data, or its attributes, gets `.damaged` after its name. Where damage has
    /// taken a change, it has what was there before, if that is still stored, and otherwise zeros.
    /// A file or directory whose permissions are in doubt is open only to the current user.
    /// A snapshot that has lost anything gets a new identity. A branch becomes a plain clone, and grants and
    /// reservations are left behind.
    ///
    /// To get past damage to the log or a short image, open this volume with [`Options::salvage`](crate::Options).
    ///
    /// # Errors
    /// [`Error::NotEmpty`] if `new` is not empty or is in use. After any other error it holds a part of the copy, and
    /// is to be thrown away.
    pub fn salvage_into(&self, new: &Volume) -> Result<Salvaged> {
        let (old, store) = (self.files().view(), &new.files().store);
        if new.live_nodes() > 1 || !new.read_directory("/")?.is_empty() {
            return Err(Error::NotEmpty);
        }
        let has_damage = unless_damaged(self.files().store.check())?.is_none_or(|report| !report.lost.is_empty());
        let mut audit = Audit::run(old.clone(), self.cancel(), has_damage)?;
        if !audit.damage.is_empty() {
            audit.look_beneath_damage()?;
        }
        let header = unless_damaged(old.get(HEADER_KEY))?.flatten().and_then(|value| Header::decode(&value).ok());
        let serial_limit = header.map_or_else(|| Serials::beyond_all_used(self.clock().now()), |old| old.serial_limit);

        let header = Header { serial_limit, is_migrating: false };
        let mended = new.writer().replace_all(|| {
            let mut copier = Copier { old: &old.beneath_damage(), store, batch: Batch::new() };
            Litter::Everywhere.put(copier.batch.put(HEADER_KEY, header.encode()), 0);
            // This stays only if the old root's record is lost, and with it who may enter.
            copier.put(&Place::tree().record_key(), &Inode::root(0o700, self.clock().now()).encode(Number::ZERO))?;
            copier.copy_all(&audit)?;
            let mended = mend(store, &audit.partial)?;
            disown_snapshots(store, &audit)?;
            Ok((mended, header, Inode::load(&store.view(), &Place::tree(), Number::ZERO)?))
        })?;
        new.writer().chores.raise(Chore::Litter);
        store.sync()?;
        Ok(Salvaged {
            files: mended.files,
            directories: mended.directories,
            bytes: mended.bytes,
            lost: audit.problems(),
        })
    }
}

struct Copier<'a> {
    /// It looks beneath damage. A lost block of a few changes can span most keys, which are not lost with it.
    old: &'a View,
    store: &'a Store,
    batch: Batch,
}

impl Copier<'_> {
    fn copy_all(&mut self, audit: &Audit) -> Result<()> {
        let relatives = relatives(self.old)?;
        let [without_directory, _] = tree_records();
        self.copy(self.old.range(without_directory))?;
        self.copy(self.old.prefix(Origin::KEYS))?;
        for family in [Family::Metadata, Family::Data] {
            for stretch in stretches(family, &relatives) {
                match stretch {
                    Stretch::Plain(keys) => self.copy(self.old.range(keys))?,
                    Stretch::Related(relative) => self.copy_relative(family, relative)?,
                }
            }
        }
        for marked in marks_below(self.old, &Place::tree()) {
            // An earlier mark could give a snapshot the identity of another. And the new store counts its own epochs.
            if let Some((place, mark)) = unless_damaged(marked)?
                && audit.is_certain(&place.prefix(Family::Index))?
            {
                self.put(&place.prefix(Family::Index), &Mark { epoch: None, ..mark }.encode())?;
            }
        }
        for Doubtful { content, inode, .. } in &audit.doubtful {
            self.put(&content.record_key(), &made_private(inode.clone()).encode(Number::ZERO))?;
        }
        audit.stale.iter().for_each(|keys| _ = self.batch.delete_range(keys.clone()));
        for place in &audit.partial {
            if !audit.is_certain(&place.record_key())? {
                self.drop_misleading_record(place)?;
            }
        }
        Ok(self.store.write(std::mem::take(&mut self.batch))?)
    }

    /// A file whose record is lost may have replaced something else, whose record would then disown its data.
    fn drop_misleading_record(&mut self, place: &Place) -> Result<()> {
        let record = unless_damaged(Record::load(self.old, place, Number::ZERO))?.flatten();
        let is_file = matches!(record, Some(Record::Inode(Inode { kind: Kind::File, .. })));
        if !is_file && self.old.prefix(place.own_data()).next().is_some() {
            self.batch.delete(place.record_key());
        }
        Ok(())
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.batch.put(key, value).len_bytes() >= BATCH_BYTES {
            self.store.write(std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }

    fn copy(&mut self, scan: Scan) -> Result<()> {
        let mut scan = scan.whole();
        loop {
            match unless_damaged(scan.next_entry())? {
                Some(Some((key, value))) => self.put(key, value)?,
                Some(None) => return Ok(()),
                None => {}
            }
        }
    }

    /// Clones the copy of the base and applies the differences. If some cannot be read, it copies key by key.
    fn copy_relative(&mut self, family: Family, relative: &Relative) -> Result<()> {
        let (base, prefix) = (relative.base.prefix(family), relative.place.prefix(family));
        self.batch.clone_prefix(&base, &prefix);
        self.store.write(std::mem::take(&mut self.batch))?;
        for difference in self.old.diff(&base, &prefix) {
            let Some(difference) = unless_damaged(difference)? else {
                self.batch.delete_prefix(&prefix);
                return self.copy(self.old.prefix(&prefix));
            };
            let key = [&prefix[..], &difference.suffix].concat();
            match difference.b {
                Some(value) => self.put(&key, &value)?,
                None => _ = self.batch.delete(key),
            }
        }
        Ok(())
    }
}

/// Shuts out all but the salvaging user, who can read the whole image anyway.
fn made_private(mut inode: Inode) -> Inode {
    Caller { uid: inode.uid, gid: inode.gid, .. } = Caller::current();
    inode.mode = if inode.is_directory() { 0o700 } else { 0o600 | (inode.mode & 0o100) };
    acl::follow_mode(&mut inode);
    inode
}

/// Makes a copy consistent, and returns the audit that found it so.
fn mend(store: &Store, partial: &[Place]) -> Result<Audit> {
    let mut partial: BTreeSet<Place> = partial.iter().cloned().collect();
    for _ in 0..REPAIR_ROUNDS_MAX {
        // Data comes first, because a file that gets a new record keeps its hard links.
        let mut data = Audit::new(store.view(), &Cancel::default());
        data.check_data(&relatives(&data.view)?)?;
        store.write(data.repairs)?;
        partial.extend(data.partial);
        std::mem::take(&mut partial).iter().try_for_each(|place| set_aside(store, place))?;

        let mut records = Audit::new(store.view(), &Cancel::default());
        records.check_records()?;
        if data.findings.is_empty() && records.findings.is_empty() {
            return Ok(records);
        }
        store.write(records.repairs)?;
    }
    Err(Error::Corrupt("the salvaged copy could not be made consistent"))
}

/// Gives snapshots that have lost something new identities, so that no stream takes one for its base. They lose
/// their provenance too, so that no rule keeps one in place of a whole snapshot.
fn disown_snapshots(store: &Store, old: &Audit) -> Result<()> {
    let (mut batch, harmed) = (Batch::new(), BTreeSet::from_iter(old.findings.iter().map(|(place, _)| place)));
    for marked in marks_below(&store.view(), &Place::tree()) {
        let (place, mut mark) = marked?;
        let is_harmed = harmed.range::<&Place, _>(&place..).next().is_some_and(|first| place.contains(first));
        // A snapshot of one file has been renamed if it was harmed.
        if mark.identity.is_some() && (is_harmed || !matches!(old.view.get(place.record_key()), Ok(Some(_)))) {
            mark.identity = Some(random_identity()?);
            (mark.provenance, mark.pushed_to) = Default::default();
            batch.put(place.prefix(Family::Index), mark.encode());
        }
    }
    Ok(store.write(batch)?)
}

/// Renames a file that is not whole, so that no program takes it for the original.
fn set_aside(store: &Store, place: &Place) -> Result<()> {
    let view = store.view();
    let Some(record) = view.get(place.record_key())?.filter(|_| Place::tree().contains(&place.parent())) else {
        return Ok(());
    };
    let mut attempt = 0;
    let aside = loop {
        let ending = if attempt == 0 { ".damaged".to_owned() } else { format!(".{attempt}.damaged") };
        let stem = &place.name()[..place.name().len().min(NAME_BYTES_MAX - ending.len())];
        let aside = place.parent().child(&[stem, ending.as_bytes()].concat());
        if view.get(aside.record_key())?.is_none() {
            break aside;
        }
        attempt += 1;
    };
    let mut batch = Batch::new();
    batch.delete(place.record_key()).put(aside.record_key(), record).rename_prefix(place.own_data(), aside.own_data());
    if let Some(mark) = unless_damaged(Mark::load(&view, place))?.flatten() {
        batch.delete(place.prefix(Family::Index)).put(aside.prefix(Family::Index), mark.encode());
    }
    Ok(store.write(batch)?)
}
