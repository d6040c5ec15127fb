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
/// Clones of a `Volume` are handles to the same one, and any number of threads may use it. Each call that changes
/// something is atomic, also across a crash; it is durable within a second, or once [`sync`](Volume::sync) returns.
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
    pub fn create(path: impl AsRef<Path>, options: Options) -> Result<Volume> {
        Volume::format(Store::create(path.as_ref(), with_merges(options))?, Clock::System)
    }

    /// Makes an empty volume on any device.
    pub fn create_on(device: impl Device, options: Options) -> Result<Volume> {
        Volume::format(Store::create_on(device, with_merges(options))?, Clock::System)
    }

    /// Opens the volume in an image file or on a block device, recovering it if it was not closed.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Volume> {
        Volume::load(Store::open(path.as_ref(), with_merges(options))?, Clock::System)
    }

    /// Opens the volume on any device.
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
    /// The device is released when the last handle, view and stage are dropped.
    pub fn close(&self) -> Result<()> {
        self.erase_hidden_on_close();
        Ok(self.shared.store.close()?)
    }

    /// Raises the size of the volume.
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
