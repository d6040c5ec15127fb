//! Which parts of the device are free, and how much of that is promised.
//!
//! Nothing here is stored. At open every extent that the skeleton names is claimed, and the rest is free. An extent
//! is freed when its [`Lease`] is dropped. The last durable checkpoint holds on to its tree, and every view to its
//! own, so nothing is reused while a crash or a reader could still need it.

mod holes;
mod need;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::device::{Disk, Extent, SECTOR};
use crate::error::{Error, Result, ensure};
use crate::wakeup::Wakeup;
use holes::Holes;
pub(crate) use need::ManifestReserve;
pub use need::Need;

/// How much more than is needed a host is asked for at a time.
const BACKING_STEP_BYTES: u64 = 8 << 20;
/// How much is asked for at a time of a host that has refused.
const SCARCE_STEP_BYTES: u64 = 256 << 10;

pub(crate) struct Allocator {
    disk: Arc<Disk>,
    /// The most that one merge or compaction writes.
    rewrite_bytes: u64,
    /// Where the home area ends and the general one begins.
    home_end: u64,
    discards: bool,
    /// Told when there is space to give back to the host.
    surplus: Arc<Wakeup>,
    /// Held while the host is asked for space or given it, and taken first. Only its holder takes from `bare`.
    host: Mutex<()>,
    /// Never held while waiting for the host, since any reader may drop a lease.
    state: Mutex<State>,
}

type Locked<'a> = MutexGuard<'a, State>;

#[derive(Default)]
struct State {
    /// Free space near the start of the device, kept for the manifest so that an image cut short still has one.
    home: Holes,
    /// Free space that the host has set aside for us.
    backed: Holes,
    /// Free space that the host may not have.
    bare: Holes,
    end: u64,
    leased_bytes: u64,
    promised_bytes: u64,
    /// What callers keep for writes that must not be refused.
    set_aside_bytes: u64,
    manifest: ManifestReserve,
}

/// Extents that are in use until this is dropped.
pub(crate) struct Lease {
    pub extents: Vec<Extent>,
    allocator: Arc<Allocator>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.allocator.state.lock();
        for &extent in &self.extents {
            state.leased_bytes -= extent.len;
            if extent.offset < self.allocator.home_end { &mut state.home } else { &mut state.backed }.add(extent);
        }
        if self.allocator.surplus_bytes(&state) > 0 {
            self.allocator.surplus.notify();
        }
    }
}

/// Space that is set aside until this is dropped.
pub(crate) struct Promise<'a> {
    allocator: &'a Allocator,
    bytes: u64,
}

impl Promise<'_> {
    /// Leaves it to the caller to call [`Allocator::release`].
    pub(crate) fn keep(mut self) -> u64 {
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.allocator.release(self.bytes);
        }
    }
}

impl Allocator {
    /// All of `home` is free, and all from there to `end`.
    pub(crate) fn new(
        disk: Arc<Disk>,
        home: Extent,
        end: u64,
        leaf_bytes: u64,
        discards: bool,
        surplus: Arc<Wakeup>,
    ) -> Self {
        let mut state = State { end, ..State::default() };
        state.home.add(home);
        state.bare.add(Extent { offset: home.end(), len: end - home.end() });
        let rewrite_bytes = Self::rewrite_bytes(leaf_bytes);
        let (host, state) = (Mutex::new(()), Mutex::new(state));
        Self { disk, rewrite_bytes, home_end: home.end(), discards, surplus, host, state }
    }

    pub(crate) fn rewrite_bytes(leaf_bytes: u64) -> u64 {
        (2 * leaf_bytes).max(256 << 10)
    }

    /// The headers that clones add take memory, and later space in the manifest. Removing a tree takes a few clones to
    /// short names, and those must fit in the last eighth of the reserve whatever the shape.
    pub(crate) fn clone_header_bytes(leaf_bytes: u64, clones: usize, name_bytes: usize) -> u64 {
        // A manifest and its successor have two copies each, and may be twice as large as what they hold.
        const COPIES: usize = 8;
        let each_bytes = (Self::rewrite_bytes(leaf_bytes) / 64).min(leaf_bytes / 4).min(4 * SECTOR);
        clones as u64 * each_bytes + (COPIES * name_bytes) as u64
    }

    /// Marks extents that the stored state names as in use.
    pub(crate) fn claim(self: &Arc<Self>, extents: Vec<Extent>) -> Result<Lease> {
        let mut state = self.state.lock();
        for &extent in &extents {
            ensure(state.home.remove(extent) || state.bare.remove(extent), "an extent is used twice or out of bounds")?;
        }
        Ok(self.lease(&mut state, extents))
    }

    fn lease(self: &Arc<Self>, state: &mut State, extents: Vec<Extent>) -> Lease {
        state.leased_bytes += Extent::total(&extents);
        Lease { extents, allocator: self.clone() }
    }

    /// The free space that work of this need must leave alone.
    fn spoken_for(&self, state: &State, need: Need) -> u64 {
        // What is set aside can exceed what there is, if the host has filled up between two opens.
        let set_aside_bytes = if need < Need::Removal { state.set_aside_bytes } else { 0 };
        state.promised_bytes + set_aside_bytes + need.floor_bytes(self.rewrite_bytes, state.manifest)
    }

    /// Promises `bytes`, on the host too, or fails with [`Error::Full`].
    pub(crate) fn promise(&self, bytes: u64, need: Need) -> Result<Promise<'_>> {
        self.promise_at_hand(bytes, need).or_else(|_| {
            let (_host, mut state) = (self.host.lock(), self.state.lock());
            self.back(&mut state, |state| bytes.saturating_add(self.spoken_for(state, need)))?;
            state.promised_bytes += bytes;
            Ok(Promise { allocator: self, bytes })
        })
    }

    /// The same without asking the host.
    pub(crate) fn promise_at_hand(&self, bytes: u64, need: Need) -> Result<Promise<'_>> {
        let mut state = self.state.lock();
        if state.backed.bytes() < bytes.saturating_add(self.spoken_for(&state, need)) {
            return Err(Error::Full);
        }
        state.promised_bytes += bytes;
        Ok(Promise { allocator: self, bytes })
    }

    /// Keeps `bytes` from ordinary writes, whether they are free or not.
    pub(crate) fn set_aside(&self, bytes: u64) {
        self.state.lock().set_aside_bytes += bytes;
    }

    pub(crate) fn stop_setting_aside(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.set_aside_bytes = state.set_aside_bytes.saturating_sub(bytes);
    }

    /// Turns what was set aside into a promise, which the caller must [`release`](Self::release).
    pub(crate) fn draw(&self, bytes: u64) -> u64 {
        if bytes > 0 {
            let mut state = self.state.lock();
            state.set_aside_bytes = state.set_aside_bytes.saturating_sub(bytes);
            state.promised_bytes += bytes;
        }
        bytes
    }

    /// Promises a little whether it is free or not. The reserve covers it, and the next promise is refused sooner.
    pub(crate) fn overdraw(&self, bytes: u64) -> Promise<'_> {
        self.state.lock().promised_bytes += bytes;
        Promise { allocator: self, bytes }
    }

    pub(crate) fn release(&self, promised_bytes: u64) {
        self.state.lock().promised_bytes -= promised_bytes;
    }

    /// Asks the host for space until `wanted` free bytes are backed.
    fn back(&self, state: &mut Locked<'_>, wanted: impl Fn(&State) -> u64) -> Result<()> {
        if state.backed.bytes() + state.bare.bytes() < wanted(state) {
            return Err(Error::Full);
        }
        while state.backed.bytes() < wanted(state) {
            let lowest = state.bare.iter().next().ok_or(Error::Full)?;
            let missing_bytes = wanted(state) - state.backed.bytes();
            let len = (missing_bytes + BACKING_STEP_BYTES).next_multiple_of(SECTOR);
            if !self.back_extent(state, Extent { len: len.min(lowest.len), ..lowest }) {
                return self.back_scarce(state, wanted);
            }
        }
        Ok(())
    }

    /// The host is nearly full. It has a little left, or parts of the image that are free were never given back.
    fn back_scarce(&self, state: &mut Locked<'_>, wanted: impl Fn(&State) -> u64) -> Result<()> {
        let device = &self.disk.device;
        let (image_end, host_free) = MutexGuard::unlocked(state, || (device.len_bytes(), device.host_free_bytes()));
        let image_end = image_end?;
        // A request that cannot succeed must not take all that the host has on its way to failing.
        if wanted(state) > host_free.unwrap_or(0).saturating_add(image_end) {
            return Err(Error::Full);
        }
        for hole in state.bare.iter().collect::<Vec<_>>() {
            for offset in (hole.offset..hole.end()).step_by(SCARCE_STEP_BYTES as usize) {
                let backed =
                    self.back_extent(state, Extent { offset, len: SCARCE_STEP_BYTES.min(hole.end() - offset) });
                if state.backed.bytes() >= wanted(state) {
                    return Ok(());
                } else if !backed && offset >= image_end {
                    return Err(Error::Full);
                }
            }
        }
        Err(Error::Full)
    }

    fn back_extent(&self, state: &mut Locked<'_>, extent: Extent) -> bool {
        let backed = MutexGuard::unlocked(state, || self.disk.device.reserve(extent.offset, extent.len).is_ok());
        if backed {
            let extent = state.bare.take(extent);
            state.backed.add(extent);
        }
        backed
    }

    /// Takes space that was promised or reserved: in one piece if possible, so that it never fails for want of one.
    pub(crate) fn allocate(self: &Arc<Self>, len: u64) -> Result<Lease> {
        let mut state = self.state.lock();
        if state.backed.best_fit(len).is_none() {
            let _host = MutexGuard::unlocked(&mut state, || self.host.lock());
            if let Some(piece) = state.bare.best_fit(len) {
                self.back_extent(&mut state, piece);
            }
            self.back(&mut state, |_| len)?;
        }
        let (mut extents, mut missing) = (Vec::new(), len);
        while missing > 0 {
            let piece = state.backed.best_fit(missing).or_else(|| state.backed.largest()).ok_or(Error::Full)?;
            extents.push(state.backed.take(piece));
            missing -= piece.len;
        }
        Ok(self.lease(&mut state, extents))
    }

    /// Like [`allocate`](Self::allocate), but from the home area while that is large enough.
    pub(crate) fn allocate_at_home(self: &Arc<Self>, len: u64) -> Result<Lease> {
        let mut state = self.state.lock();
        // One manifest at each end of the area leaves room for the next, whatever its size up to half.
        let (lowest, highest) = (state.home.iter().next(), state.home.iter().next_back());
        let at_top = highest.filter(|hole| hole.len >= len && hole.end() == self.home_end);
        let at_top = at_top.map(|hole| Extent { offset: hole.end() - len, len });
        let found = at_top.or(lowest.filter(|hole| hole.len >= len).map(|hole| Extent { len, ..hole }));
        let lease = found.map(|extent| {
            let extents = vec![state.home.take(extent)];
            (extent, self.lease(&mut state, extents))
        });
        drop(state);
        match lease.filter(|(extent, _)| self.disk.device.reserve(extent.offset, extent.len).is_ok()) {
            Some((_, lease)) => Ok(lease),
            None => self.allocate(len),
        }
    }

    pub(crate) fn set_manifest_reserve(&self, reserve: ManifestReserve) {
        self.state.lock().manifest = reserve;
    }

    /// Keeps room for headers until the next checkpoint, which sets the reserve by what they really take.
    pub(crate) fn expect_headers(&self, bytes: u64) {
        self.state.lock().manifest.ample_bytes += bytes;
    }

    pub(crate) fn grow(&self, end: u64) {
        let mut state = self.state.lock();
        let added = Extent { offset: state.end, len: end - state.end };
        state.bare.add(added);
        state.end = end;
    }

    fn surplus_bytes(&self, state: &State) -> u64 {
        if !self.discards {
            return 0;
        }
        let kept = self.spoken_for(state, Need::Ordinary) + BACKING_STEP_BYTES;
        state.backed.bytes().saturating_sub(kept) / SECTOR * SECTOR
    }

    /// Returns free space beyond the reserves to the host.
    pub(crate) fn give_back(&self) {
        loop {
            let (_host, mut state) = (self.host.lock(), self.state.lock());
            let surplus = self.surplus_bytes(&state);
            let Some(highest) = state.backed.iter().next_back().filter(|_| surplus > 0) else { return };
            let len = highest.len.min(surplus).min(256 << 20);
            let extent = state.backed.take(Extent { offset: highest.end() - len, len });
            drop(state);
            // A host that cannot take it back only keeps more than it needs.
            let _ = self.disk.device.discard(extent.offset, extent.len);
            self.state.lock().bare.add(extent);
        }
    }

    /// Returns whatever the host still holds of the space that was free at open, as it may after a crash.
    pub(crate) fn discard_bare(&self) -> Result<()> {
        let image_end = self.disk.device.len_bytes()?;
        let _host = self.host.lock();
        let holes: Vec<Extent> = self.state.lock().bare.iter().collect();
        for hole in holes.into_iter().take_while(|hole| self.discards && hole.offset < image_end) {
            let _ =
                self.disk.device.discard(hole.offset, hole.len.min(image_end.next_multiple_of(SECTOR) - hole.offset));
        }
        Ok(())
    }

    pub(crate) fn leased_bytes(&self) -> u64 {
        self.state.lock().leased_bytes
    }

    /// The bytes in use, promised or set aside, and the bytes that ordinary writes may still take.
    pub(crate) fn used_and_free_bytes(&self) -> (u64, u64) {
        let (used_bytes, free_bytes) = self.balance();
        (used_bytes, free_bytes.max(0) as u64)
    }

    /// The same, but what is free is negative if the reserve has been touched.
    pub(crate) fn balance(&self) -> (u64, i64) {
        let host_free = self.disk.device.host_free_bytes().unwrap_or(u64::MAX);
        let state = self.state.lock();
        let free_bytes = state.backed.bytes() + state.bare.bytes().min(host_free);
        let used_bytes = state.leased_bytes + state.promised_bytes + state.set_aside_bytes;
        (used_bytes, free_bytes as i64 - self.spoken_for(&state, Need::Ordinary) as i64)
    }
}
