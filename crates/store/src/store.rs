//! The handle that callers hold.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::device::{Access, Device, FileDevice};
use crate::engine::{self, Effort, Engine, Prepared, Report, Writer};
use crate::error::{Error, Result};
use crate::figures::{self, Info, Space, Stats};
use crate::options::Options;
use crate::read::View;
use crate::space::Need;

/// The prefixes that a handle above the store has for itself.
pub(crate) type Claims = Arc<Mutex<HashSet<Vec<u8>>>>;

/// Ordered keys and values on one device.
///
/// Any number of threads may call it at once. Writes take effect in one order. After a crash the store opens at a
/// prefix of that order, which includes every write before the last [`sync`](Self::sync) that returned.
///
/// After a failed write or flush of the device, every call that changes something gives [`Error::ReadOnly`]. Dropping
/// the store closes it; call [`close`](Self::close) to see the outcome.
pub struct Store {
    engine: Engine,
    claims: Claims,
}

impl Store {
    /// Makes an empty store in a file, which need not exist, or on a block device.
    ///
    /// # Errors
    /// [`Error::NotEmpty`] if it holds data, [`Error::InUse`], or [`Error::Invalid`] for a setting. These leave
    /// everything as it was.
    pub fn create(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        let is_new = path.symlink_metadata().is_err();
        Self::create_on(FileDevice::open(path, Access::Create)?, options).inspect_err(|_| {
            if is_new {
                let _ = std::fs::remove_file(path);
            }
        })
    }

    /// Opens the store in a file or on a block device, and recovers it if it was not closed.
    ///
    /// # Errors
    /// [`Error::NotAStore`], [`Error::Unsupported`], [`Error::InUse`], [`Error::MissingMerge`], or [`Error::Damaged`]
    /// if opening would lose commits; [`Options::salvage`] then opens what is left.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::open_on(FileDevice::open(path, options.access())?, options)
    }

    /// [`create`](Self::create) on any device.
    pub fn create_on(device: impl Device, options: Options) -> Result<Self> {
        Self::start(engine::create(device, options)?)
    }

    /// [`open`](Self::open) on any device.
    pub fn open_on(device: impl Device, options: Options) -> Result<Self> {
        Self::start(engine::open(device, options)?)
    }

    fn start(engine: Engine) -> Result<Self> {
        let store = Self { engine, claims: Claims::default() };
        if store.has_threads() && store.is_writable() {
            store.engine.scheduler.start()?;
        }
        Ok(store)
    }

    /// What a handle that outlives a borrow of the store needs.
    pub(crate) fn share(&self) -> (Arc<Writer>, Claims) {
        (self.engine.writer.clone(), self.claims.clone())
    }

    /// Whether background work is done without calls of [`step`](Self::step).
    #[doc(hidden)]
    pub fn has_threads(&self) -> bool {
        self.engine.settings.has_threads
    }

    /// Whether the store takes writes.
    #[doc(hidden)]
    pub fn is_writable(&self) -> bool {
        self.engine.health.ensure_writable().is_ok()
    }

    /// Whether a failure has turned the store read-only. Unlike [`info`](Self::info), this waits for nothing.
    #[doc(hidden)]
    pub fn has_failed(&self) -> bool {
        self.engine.health.failure().is_some()
    }

    /// The id that [`info`](Self::info) gives.
    #[doc(hidden)]
    pub fn id(&self) -> u128 {
        self.engine.committer.id
    }

    /// A number by which a [`Ledger`](crate::Ledger) tells the runs written from now on from those before.
    #[doc(hidden)]
    pub fn epoch(&self) -> u64 {
        self.engine.committer.next_origin()
    }

    /// Applies a batch. It is visible at once, and durable within a second or at the next [`sync`](Self::sync).
    ///
    /// This reads nothing. It waits only if writes are outrunning the device, if space must be reclaimed, or if the
    /// source of a clone has much in memory.
    ///
    /// # Errors
    /// [`Error::Full`], [`Error::ReadOnly`], [`Error::MissingMerge`], or [`Error::Invalid`] past a limit. None of
    /// the batch is applied then.
    pub fn write(&self, batch: Batch) -> Result<()> {
        self.engine.writer.write(batch)
    }

    /// Does all the waiting that [`write`](Self::write) would, and leaves the rest to [`Prepared::apply`].
    #[doc(hidden)]
    pub fn prepare(&self, batch: Batch) -> Result<Prepared<'_>> {
        self.engine.writer.prepare(batch)
    }

    /// Whether the clones of `batch` have so much of their sources in memory that it must be sealed first.
    #[doc(hidden)]
    pub fn must_seal(&self, batch: &Batch) -> Result<bool> {
        Ok(self.engine.writer.bytes_to_copy(batch)?.is_none())
    }

    /// Seals what the clones of `batch` would need sealed, and holds up no writer meanwhile.
    #[doc(hidden)]
    pub fn seal_sources(&self, batch: &Batch) -> Result<()> {
        self.engine.writer.seal_sources(batch).map(drop)
    }

    /// Keeps space for batches that [`draw`](Batch::draw) on it, until the store is closed.
    ///
    /// # Errors
    /// [`Error::Full`], unless the caller says that it is `owed` the space, free or not.
    #[doc(hidden)]
    pub fn set_aside(&self, bytes: u64, owed: bool) -> Result<()> {
        self.engine.health.ensure_writable()?;
        let promise = self.engine.admission.make_room(bytes, Need::Ordinary);
        if promise.is_ok() || owed {
            self.engine.allocator.set_aside(bytes);
            return Ok(());
        }
        promise.map(drop)
    }

    /// Frees space that was set aside and will not be drawn.
    #[doc(hidden)]
    pub fn stop_setting_aside(&self, bytes: u64) {
        self.engine.allocator.stop_setting_aside(bytes);
    }

    /// How much more space the store needs to take ordinary batches of this many [`room_bytes`](Batch::room_bytes).
    #[doc(hidden)]
    pub fn shortfall_bytes(&self, bytes: u64) -> u64 {
        self.engine.admission.sealed_bytes(bytes).saturating_add_signed(-self.engine.allocator.balance().1)
    }

    /// Sets a key's value. This is [`write`](Self::write) of a batch with one change.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.put(key, value))
    }

    /// Removes a key, if it is there. A full store still takes this.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.delete(key).use_reserve())
    }

    /// Changes a key's value by the [`Merge`](crate::Merge) function registered under `merge_id`, without reading it.
    pub fn upsert(&self, key: impl AsRef<[u8]>, merge_id: u8, delta: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.upsert(key, merge_id, delta))
    }

    fn write_one(&self, fill: impl FnOnce(&mut Batch) -> &mut Batch) -> Result<()> {
        let mut batch = Batch::new();
        fill(&mut batch);
        self.write(batch)
    }

    /// Like [`write`](Self::write), but returns only when the batch and every earlier write are durable.
    ///
    /// # Errors
    /// Those of `write`. If the device fails after the batch was accepted, the error is
    /// [`Error::ReadOnly`], and the next open finds either all of the batch or none.
    pub fn write_durable(&self, batch: Batch) -> Result<()> {
        self.write(batch)?;
        self.sync()
    }

    /// Puts entries whose keys are in strictly rising order, and returns how many there were.
    ///
    /// The load is one atomic write of any size, and is durable on return. It takes effect when the input ends. Other
    /// threads go on reading and writing until then, and keys that it does not name stay. It needs memory for one
    /// leaf, and writes each byte once.
    ///
    /// ```
    /// # use pandofs_store::{Options, Store};
    /// # let directory = tempfile::tempdir()?;
    /// # let store = Store::create(directory.path().join("example"), Options::default())?;
    /// let squares = (0u64..10_000).map(|number| Ok((number.to_be_bytes(), (number * number).to_string())));
    /// assert_eq!(store.load(squares)?, 10_000);
    /// assert_eq!(store.get(12u64.to_be_bytes())?.unwrap(), "144");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The first error of the input, [`Error::Invalid`] for an entry that is out of order or past a limit, or
    /// [`Error::Full`]. Nothing is loaded then. After [`Error::ReadOnly`], the next open finds all of it or none.
    pub fn load<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        entries: impl IntoIterator<Item = Result<(K, V)>>,
    ) -> Result<u64> {
        engine::load(&self.engine, entries)
    }

    /// Makes every earlier write durable. For small writes that is one write and one flush of the device, shared
    /// with other callers.
    ///
    /// # Errors
    /// [`Error::ReadOnly`] if the device has failed. Writes since the last sync may then be lost.
    pub fn sync(&self) -> Result<()> {
        self.engine.committer.sync()
    }

    /// The value of a key.
    ///
    /// # Errors
    /// [`Error::Damaged`] if something that may hold the key cannot be read.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.engine.versions.get(key.as_ref())
    }

    /// The store as it is now, for scans and for reads that must agree with each other.
    pub fn view(&self) -> View {
        self.engine.versions.view()
    }

    /// Makes everything durable, and waits until the space of what was removed or overwritten is free.
    pub fn reclaim(&self) -> Result<()> {
        self.engine.sealer.seal_all()?;
        self.engine.admission.reclaim(Effort::Thorough, || false)?;
        self.engine.allocator.give_back();
        self.engine.allocator.discard_bare()
    }

    /// Does one piece of background work on this thread, and returns false if there was none.
    pub fn step(&self) -> Result<bool> {
        self.engine.scheduler.step()
    }

    /// Raises the most that the store may take. It works on a full store.
    ///
    /// # Errors
    /// [`Error::Invalid`] if that is less than now, or more than a block device has.
    pub fn grow(&self, size_bytes: u64) -> Result<()> {
        self.engine.committer.grow(size_bytes).map(|()| self.engine.scheduler.reconsider())
    }

    /// Changes the [label](Options::label), durably. The empty one stands for none. It works on a full store.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is too long or has a control character.
    pub fn set_label(&self, label: &str) -> Result<()> {
        self.engine.committer.set_label(label)
    }

    /// About how much space deleting the keys under all these prefixes would free. What other keys share with them
    /// does not count.
    pub fn exclusive_bytes(&self, prefixes: &[&[u8]]) -> Result<u64> {
        self.seal()?;
        Ok(self.view().exclusive_bytes(prefixes))
    }

    /// Puts all that is in memory into runs, if the store takes writes.
    #[doc(hidden)]
    pub fn seal(&self) -> Result<()> {
        if self.is_writable() { self.engine.sealer.seal_all() } else { Ok(()) }
    }

    /// Reads everything from the device, and checks every checksum and structure. It changes nothing.
    pub fn check(&self) -> Result<Report> {
        self.check_while(false, &|| true)
    }

    /// Like [`check`](Self::check), and rewrites what parity or a second copy can put right.
    pub fn scrub(&self) -> Result<Report> {
        self.check_while(true, &|| true)
    }

    /// A check, or with `mend` a scrub, that ends with [`Error::Cancelled`] once `go_on` says no.
    #[doc(hidden)]
    pub fn check_while(&self, mend: bool, go_on: &dyn Fn() -> bool) -> Result<Report> {
        engine::check(&self.engine, mend, go_on)
    }

    /// Empties the cache, so that the next reads go to the device.
    pub fn drop_cache(&self) {
        self.engine.context.reader.forget(|_| true);
    }

    /// How full the store is. This is cheap.
    pub fn space(&self) -> Space {
        figures::space(&self.engine)
    }

    /// What the store is. This walks the skeleton.
    pub fn info(&self) -> Info {
        figures::info(&self.engine)
    }

    /// What the store has done. This is cheap.
    pub fn stats(&self) -> Stats {
        figures::stats(&self.engine)
    }

    /// Makes everything durable and stops the threads. Reads go on working, and writes are refused. The device is
    /// released when the store and its views have been dropped.
    pub fn close(&self) -> Result<()> {
        // A store that is only ever open for a moment must get its merges too.
        self.close_after(2)
    }

    /// [`close`](Self::close), as quickly as it can be done, for a store that is about to be opened again.
    #[doc(hidden)]
    pub fn suspend(&self) -> Result<()> {
        self.close_after(0)
    }

    fn close_after(&self, merges: usize) -> Result<()> {
        let closed = engine::close(&self.engine, merges);
        self.engine.context.reader.ahead.pool.stop();
        closed
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A failure has been logged when it happened.
        let _: std::result::Result<(), Error> = self.close();
    }
}
