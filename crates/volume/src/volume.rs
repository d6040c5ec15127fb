//! Opening and closing a volume, and the state that all its calls share.

use std::path::Path;
use std::sync::Arc;

use pandofs_store::{Batch, Store};
use parking_lot::Mutex;

use crate::error::unless_damaged;
use crate::live::{NodeTable, Serials};
use crate::schema::{HEADER_KEY, Header, Inode, Number, Place, with_merges};
use crate::time::Clock;
use crate::{Device, Error, Info, Options, Result, Space, Stats, View};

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
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    /// Held while a clone or a stage is brought into sight, so that a rollback misses no snapshot made meanwhile.
    /// Taken before `turn`.
    pub(crate) publishing: Mutex<()>,
    /// Held for the whole of every change, so that changes happen one at a time. Taken before `table`.
    pub(crate) turn: Mutex<Serials>,
    /// Held while keys move, so that a place and a view taken under it agree. Readers never wait for the device
    /// with it, and changes fetch what they will need before they take either lock.
    pub(crate) table: Mutex<NodeTable>,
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
    /// # Errors
    /// [`NotAStore`](crate::StoreError::NotAStore), [`Error::NotAVolume`], [`InUse`](crate::StoreError::InUse), either
    /// kind of `Unsupported` for a newer format, or [`Damaged`](crate::StoreError::Damaged) if opening would lose
    /// commits; [`Options::salvage`] then opens what is left.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Volume> {
        Volume::load(Store::open(path.as_ref(), with_merges(options))?, Clock::System)
    }

    /// [`open`](Volume::open) on any device.
    pub fn open_on(device: impl Device, options: Options) -> Result<Volume> {
        Volume::load(Store::open_on(device, with_merges(options))?, Clock::System)
    }

    pub(crate) fn format(store: Store, clock: Clock) -> Result<Volume> {
        let mut batch = Batch::new();
        batch.put(HEADER_KEY, Header { serial_limit: Serials::FIRST }.encode());
        batch.put(Place::tree().record_key(), Inode::root(0o755, clock.now()).encode(Number::ZERO));
        store.write(batch)?;
        store.sync()?;
        Volume::load(store, clock)
    }

    pub(crate) fn load(store: Store, clock: Clock) -> Result<Volume> {
        // Damage to these two values must not put all the others out of reach; `check` reports it.
        let serial_limit = match unless_damaged(store.get(HEADER_KEY))? {
            Some(header) => Header::decode(&header.ok_or(Error::NotAVolume)?)?.serial_limit,
            None => Serials::beyond_all_used(clock.now()),
        };
        let root = unless_damaged(Inode::load(&store.view(), &Place::tree(), Number::ZERO))?;
        let root = root.filter(Inode::is_directory).unwrap_or_else(|| Inode::root(0o700, clock.now()));
        let (turn, table) = (Mutex::new(Serials::new(serial_limit)), Mutex::new(NodeTable::new(root)));
        let volume = Volume { shared: Arc::new(Shared { store, clock, publishing: Mutex::new(()), turn, table }) };
        volume.erase_hidden_on_open();
        Ok(volume)
    }

    /// Makes every earlier change durable.
    ///
    /// # Errors
    /// After an error the volume is read-only, and what was not durable may be lost as in a crash.
    pub fn sync(&self) -> Result<()> {
        Ok(self.shared.store.sync()?)
    }

    /// Makes every earlier change durable, and waits until the space that they freed can be used.
    pub fn reclaim(&self) -> Result<()> {
        self.release_all_pins();
        Ok(self.shared.store.reclaim()?)
    }

    /// Discards what is removed or staged, makes the rest durable and refuses all later changes.
    ///
    /// The device is released when the last handle, view and stage are dropped. That also makes everything durable, but
    /// has no way to tell of a failure.
    ///
    /// # Errors
    /// Those of [`sync`](Volume::sync).
    pub fn close(&self) -> Result<()> {
        self.erase_hidden_on_close();
        Ok(self.shared.store.close()?)
    }

    /// Raises the size of the volume.
    ///
    /// # Errors
    /// [`Invalid`](crate::StoreError::Invalid) if the size is less than now or more than a block device has, or if the
    /// volume has no limit.
    pub fn grow(&self, size_bytes: u64) -> Result<()> {
        Ok(self.shared.store.grow(size_bytes)?)
    }

    /// Does one piece of background work, for a volume opened without threads. Returns `false` if there was none.
    pub fn step(&self) -> Result<bool> {
        Ok(self.shared.store.step()?)
    }

    /// How much space is used and free.
    pub fn space(&self) -> Space {
        self.shared.store.space()
    }

    /// The format, the shape of the tree, and why the volume turned read-only if it has.
    pub fn info(&self) -> Info {
        self.shared.store.info()
    }

    /// Counters of cache and device traffic since the volume was opened.
    pub fn stats(&self) -> Stats {
        self.shared.store.stats()
    }

    /// Forgets the cached blocks, so that a measurement can start cold.
    #[doc(hidden)]
    pub fn drop_cache(&self) {
        self.shared.store.drop_cache();
    }

    /// The whole volume as it is now. The space that the view sees is not reused while it lives.
    pub fn view(&self) -> View {
        View::new(self.shared.store.view())
    }
}

impl std::fmt::Debug for Volume {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Volume").finish_non_exhaustive()
    }
}
