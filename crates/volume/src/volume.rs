//! Opening and closing a volume, and the state that all its calls share.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use pandofs_store::{Batch, Store};
use parking_lot::Mutex;

use crate::blocks::reserved_blocks;
use crate::change::{Outcome, Plan, Planner, Serials, Stamp, Terms, Writer};
use crate::error::unless_damaged;
use crate::files::Files;
use crate::schema::{Decoder, Family, HEADER_KEY, Header, Inode, Number, Place, Scrubbed, with_merges};
use crate::short_numbers::ShortNumbers;
use crate::time::Clock;
use crate::upkeep::{Upkeep, Worker};
use crate::view::Cancel;
use crate::{Device, Error, Info, NodeId, Options, Result, Space, Stats, View, migration};

/// A file system in a store.
///
/// Each call that changes something is atomic, also across a crash, unless it says otherwise. It is durable within a
/// second, or once [`sync`](Volume::sync) returns.
///
/// # Threads
/// Clones of a `Volume` are handles to the same one, and any number of threads may use it. Changes happen one at a
/// time; reads run beside them and each other. Every call blocks until it is done.
///
/// # Errors
/// Each call lists the errors that are its own. These can come from any call of their sort:
///
/// | A call that | gives |
/// |---|---|
/// | takes a path or name | [`Error::NotFound`], [`Error::NotDirectory`], [`Error::NameTooLong`], [`Error::Invalid`] |
/// | takes a node | [`Error::UnknownNode`], [`Error::Closed`] |
/// | needs a regular file | [`Error::IsDirectory`], [`Error::Invalid`] |
/// | changes something | [`Error::Snapshot`], [`Full`], [`ReadOnly`] |
/// | needs what is stored | [`Damaged`], [`Io`], [`Error::Corrupt`] |
///
/// [`Full`]: crate::StoreError::Full
/// [`ReadOnly`]: crate::StoreError::ReadOnly
/// [`Damaged`]: crate::StoreError::Damaged
/// [`Io`]: crate::StoreError::Io
#[derive(Clone)]
pub struct Volume {
    parts: Arc<Parts>,
    cancel: Cancel,
}

/// Each of these uses only those before it.
struct Parts {
    clock: Clock,
    files: Arc<Files>,
    writer: Arc<Writer>,
    numbers: Arc<ShortNumbers>,
    upkeep: Arc<Upkeep>,
    worker: Worker,
    cache: Mutex<Option<Weak<dyn GivesWay>>>,
    /// The last scrub, once it has been asked for or made.
    known_scrub: Mutex<Option<Scrubbed>>,
}

/// What a server may add to the opening of a volume.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Opening<'a> {
    /// It is told how many of how many hard links a migration has done.
    pub progress: Option<&'a dyn Fn(u64, u64)>,
    /// What [`Volume::suspend`] returned. The nodes that were in use then are so again.
    pub inherited: Option<&'a [u8]>,
}

/// A cache above the volume that keeps trees or removed files in use, and so holds space.
#[doc(hidden)]
pub trait GivesWay: Send + Sync {
    /// Lets go of all that it can. The volume holds no lock meanwhile.
    fn give_way(&self);
}

impl Volume {
    /// Makes an empty volume in an image file or on a block device. Its root belongs to the current user.
    ///
    /// # Errors
    /// [`StoreError::NotEmpty`](crate::StoreError::NotEmpty) if the device holds data,
    /// [`InUse`](crate::StoreError::InUse), or [`Invalid`](crate::StoreError::Invalid) for a setting. These leave
    /// everything as it was.
    pub fn create(path: impl AsRef<Path>, options: Options) -> Result<Volume> {
        Volume::format(Store::create(path.as_ref(), with_merges(options))?, Clock::System)
    }

    /// [`create`](Volume::create) on any device.
    pub fn create_on(device: impl Device, options: Options) -> Result<Volume> {
        Volume::format(Store::create_on(device, with_merges(options))?, Clock::System)
    }

    /// Opens the volume in an image file or on a block device, recovering it if it was not closed.
    ///
    /// Opening a volume of an earlier release for writing migrates it, after which that release refuses it. If there
    /// is no room for that, it opens all the same; see [`Error::NotMigrated`].
    ///
    /// # Errors
    /// [`NotAStore`](crate::StoreError::NotAStore), [`Error::NotAVolume`], [`InUse`](crate::StoreError::InUse), either
    /// kind of `Unsupported` for a newer format, or [`Damaged`](crate::StoreError::Damaged) if opening would lose
    /// commits; [`Options::salvage`] then opens what is left.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Volume> {
        Volume::load(Store::open(path.as_ref(), with_merges(options))?, Clock::System, Opening::default())
    }

    /// [`open`](Volume::open) on any device.
    pub fn open_on(device: impl Device, options: Options) -> Result<Volume> {
        Volume::open_with(device, options, Opening::default())
    }

    /// [`open_on`](Volume::open_on), for a server.
    #[doc(hidden)]
    pub fn open_with(device: impl Device, options: Options, opening: Opening) -> Result<Volume> {
        Volume::load(Store::open_on(device, with_merges(options))?, Clock::System, opening)
    }

    pub(crate) fn format(store: Store, clock: Clock) -> Result<Volume> {
        let mut batch = Batch::new();
        batch.put(HEADER_KEY, Header { serial_limit: Serials::FIRST, is_migrating: false }.encode());
        batch.put(Place::tree().record_key(), Inode::root(0o755, clock.now()).encode(Number::ZERO));
        store.write(batch)?;
        store.sync()?;
        Volume::load(store, clock, Opening::default())
    }

    pub(crate) fn load(store: Store, clock: Clock, opening: Opening) -> Result<Volume> {
        // Damage to the header or the root must not put all else out of reach; `check` reports it.
        let header = migration::read_header(&store, || Serials::beyond_all_used(clock.now()))?;
        let (overlay, remainder) =
            header.is_migrating.then(|| migration::imagine(&store.view(), header)).transpose()?.unzip();
        let view = overlay.iter().fold(store.view(), |view, overlay| view.under(overlay));
        let root = unless_damaged(Inode::load(&view, &Place::tree(), Number::ZERO))?;
        let root = root.filter(Inode::is_directory).unwrap_or_else(|| Inode::root(0o700, clock.now()));
        let reserved_blocks = reserved_blocks(view.prefix([Family::Reservations as u8]))?;
        let numbers = Arc::new(ShortNumbers::load(&view)?);
        drop(view);

        let files = Arc::new(Files::new(store, root, overlay));
        let writer = Arc::new(Writer::new(files.clone(), header, reserved_blocks, remainder));
        let upkeep = Arc::new(Upkeep::new(writer.clone(), numbers.clone()));
        if let Some(mut input) = opening.inherited.map(Decoder) {
            files.nodes.lock().restore(&mut input)?;
            numbers.restore(&mut input, &writer.chores)?;
            input.finish(())?;
        }
        writer.migrate(opening.progress.unwrap_or(&|_, _| {}))?;
        upkeep.open(reserved_blocks, opening.inherited.is_some())?;
        let worker = Worker::start(&upkeep)?;
        let (cache, known_scrub) = Default::default();
        let parts = Arc::new(Parts { clock, files, writer, numbers, upkeep, worker, cache, known_scrub });
        let volume = Volume { parts, cancel: Cancel::default() };
        volume.resume_migration()?;
        Ok(volume)
    }

    /// Goes on with a migration that had no room, since some may have been freed.
    pub(crate) fn resume_migration(&self) -> Result<()> {
        if self.migration_refusal().is_some() && self.parts.files.store.is_writable() {
            while self.parts.upkeep.free_space()? {}
            self.parts.writer.migrate(&|_, _| {})?;
        }
        Ok(())
    }

    /// Why the volume takes no changes but the removal of trees, if it waits to be migrated.
    #[doc(hidden)]
    pub fn migration_refusal(&self) -> Option<Error> {
        self.parts.writer.migration_refusal()
    }

    pub(crate) fn files(&self) -> &Files {
        &self.parts.files
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.parts.writer
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.parts.clock
    }

    pub(crate) fn known_scrub(&self) -> &Mutex<Option<Scrubbed>> {
        &self.parts.known_scrub
    }

    pub(crate) fn is_same(&self, other: &Volume) -> bool {
        Arc::ptr_eq(&self.parts, &other.parts)
    }

    /// The stamp for a change to the visible tree.
    pub(crate) fn stamp(&self) -> Stamp {
        Some(self.parts.clock.now())
    }

    /// Makes a change, wholly or not at all. On a full volume it frees what it can, and tries again.
    pub(crate) fn carry_out<T>(&self, terms: Terms, steps: Planner<T>) -> Result<Outcome<T>> {
        self.cancel.check()?;
        let Parts { writer, upkeep, .. } = &*self.parts;
        let (mut outcome, tight) = (writer.change(terms, steps), Terms { is_tight: true, ..terms });
        if outcome.as_ref().is_err_and(Error::is_full) {
            self.ask_cache_to_give_way();
            while upkeep.free_removed()? {}
            outcome = writer.change(tight, steps);
        }
        // Each change to a hard-linked file makes this due again, so `rm -r` must not pay for it with every name.
        if outcome.as_ref().is_err_and(Error::is_full) && upkeep.free_space()? {
            while upkeep.free_space()? {}
            outcome = writer.change(tight, steps);
        }
        let outcome = outcome?;
        if outcome.has_abandoned {
            self.erase_abandoned();
        }
        Ok(outcome)
    }

    /// Names the cache that is asked for space when the volume is full, and by [`reclaim`](Self::reclaim).
    #[doc(hidden)]
    pub fn set_cache(&self, cache: Weak<dyn GivesWay>) {
        *self.parts.cache.lock() = Some(cache);
    }

    fn ask_cache_to_give_way(&self) {
        let cache = self.parts.cache.lock().as_ref().and_then(Weak::upgrade);
        cache.inspect(|cache| cache.give_way());
    }

    /// [`carry_out`](Self::carry_out) for a change that yields no node.
    pub(crate) fn change<T>(&self, stamp: Stamp, mut steps: impl FnMut(&mut Plan) -> Result<T>) -> Result<T> {
        Ok(self.carry_out(Terms { stamp, ..Terms::default() }, &mut |plan| Ok((steps(plan)?, None)))?.value)
    }

    /// The same for one that does. It counts one use of that node.
    pub(crate) fn change_for_node(
        &self,
        stamp: Stamp,
        mut steps: impl FnMut(&mut Plan) -> Result<NodeId>,
    ) -> Result<NodeId> {
        Ok(self.carry_out(Terms { stamp, ..Terms::default() }, &mut |plan| steps(plan).map(|id| (id, Some(id))))?.value)
    }

    /// Gives back uses of a node. A removed file or tree is erased when its last use ends.
    pub fn forget(&self, node: NodeId, uses: u64) {
        let has_abandoned = self.parts.files.nodes.lock().release(node, uses);
        if has_abandoned {
            self.erase_abandoned();
        }
    }

    pub(crate) fn erase_abandoned(&self) {
        if self.parts.upkeep.erase_abandoned()
            && let Err(error) = self.resume_migration()
        {
            tracing::warn!(%error, "the migration cannot go on");
        }
    }

    /// A handle to the same volume whose calls, views and stages give [`Error::Cancelled`] once `flag` is set.
    #[doc(hidden)]
    pub fn cancellable(&self, flag: Arc<AtomicBool>) -> Volume {
        Volume { parts: self.parts.clone(), cancel: Cancel::by(flag) }
    }

    pub(crate) fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// A node's inode number within 53 bits. It is as distinct and as stable as the long one.
    #[doc(hidden)]
    pub fn short_number(&self, node: NodeId) -> u64 {
        self.parts.numbers.shorten(node.0, &self.parts.writer.chores)
    }

    /// Makes every earlier change durable.
    ///
    /// # Errors
    /// After an error the volume is read-only, and what was not durable may be lost as in a crash.
    pub fn sync(&self) -> Result<()> {
        self.parts.upkeep.store_numbers();
        Ok(self.parts.files.store.sync()?)
    }

    /// Makes every earlier change durable, and waits until the space that they freed can be used.
    pub fn reclaim(&self) -> Result<()> {
        self.ask_cache_to_give_way();
        while self.parts.upkeep.free_space()? {}
        self.resume_migration()?;
        Ok(self.parts.files.store.reclaim()?)
    }

    /// Discards what is removed or staged, makes the rest durable and refuses all later changes.
    ///
    /// The device is released when the last handle, view and stage are dropped. That also makes everything durable, but
    /// has no way to tell of a failure.
    ///
    /// # Errors
    /// Those of [`sync`](Volume::sync).
    pub fn close(&self) -> Result<()> {
        self.parts.worker.stop();
        self.parts.upkeep.close();
        Ok(self.parts.files.store.close()?)
    }

    /// Does the slow part of [`suspend`](Self::suspend) while the volume is still in use, and fails if that would.
    #[doc(hidden)]
    pub fn prepare_to_suspend(&self) -> Result<()> {
        self.parts.upkeep.release_all_pins()?;
        self.parts.files.store.seal()?;
        self.sync()
    }

    /// Closes the volume but discards nothing, and returns the nodes in use, for [`Opening::inherited`]. No other call
    /// may be under way. After an error the volume is still open, though perhaps read-only.
    #[doc(hidden)]
    pub fn suspend(&self) -> Result<Vec<u8>> {
        let (Parts { files, numbers, upkeep, worker, .. }, mut saved) = (&*self.parts, Vec::new());
        upkeep.release_all_pins()?;
        worker.stop();
        files.nodes.lock().save(&mut saved)?;
        numbers.save(&mut saved);
        Ok(files.store.suspend().map(|()| saved)?)
    }

    /// Raises the size of the volume.
    ///
    /// # Errors
    /// [`Invalid`](crate::StoreError::Invalid) if the size is less than now or more than a block device has, or if the
    /// volume has no limit.
    pub fn grow(&self, size_bytes: u64) -> Result<()> {
        self.parts.files.store.grow(size_bytes)?;
        self.resume_migration()
    }

    /// Changes the [label](Options::label), durably.
    ///
    /// # Errors
    /// [`Invalid`](crate::StoreError::Invalid) if it is too long or has a control character.
    pub fn set_label(&self, label: &str) -> Result<()> {
        Ok(self.parts.files.store.set_label(label)?)
    }

    /// Does one piece of background work, for a volume opened without threads. Returns `false` if there was none.
    pub fn step(&self) -> Result<bool> {
        Ok(self.parts.files.store.step()? || self.parts.upkeep.step()?)
    }

    /// How much space is used and free.
    pub fn space(&self) -> Space {
        self.parts.files.store.space()
    }

    /// The format, the shape of the tree, and why the volume turned read-only if it has.
    pub fn info(&self) -> Info {
        self.parts.files.store.info()
    }

    /// Counters of cache and device traffic since the volume was opened.
    pub fn stats(&self) -> Stats {
        self.parts.files.store.stats()
    }

    /// Forgets the cached blocks, so that a measurement can start cold.
    #[doc(hidden)]
    pub fn drop_cache(&self) {
        self.parts.files.store.drop_cache();
    }

    /// The whole volume as it is now. The space that the view sees is not reused while it lives.
    pub fn view(&self) -> View {
        View::new(self.parts.files.view(), self.cancel.clone())
    }
}

impl std::fmt::Debug for Volume {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Volume").finish_non_exhaustive()
    }
}
