//! A simulated device, for testing what a crash or a fault leaves.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Device, SECTOR, SECTOR_BYTES};

type Sector = Arc<[u8; SECTOR_BYTES]>;

/// What a [`SimDevice`] has been asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Read requests.
    pub reads: u64,
    /// Bytes read.
    pub read_bytes: u64,
    /// Write requests.
    pub writes: u64,
    /// Bytes written.
    pub written_bytes: u64,
    /// Flushes.
    pub flushes: u64,
}

/// A kind of request that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A read fails.
    Read,
    /// A write fails, and may reach the device all the same.
    Write,
    /// A flush fails, and makes nothing durable.
    Flush,
}

/// A device in memory that is as careless as the [`Device`] contract allows. Clones are the same device.
#[derive(Clone)]
pub struct SimDevice(Arc<Mutex<State>>);

struct State {
    size_bytes: u64,
    /// What reads see, by sector number. A missing sector holds zeros.
    sectors: BTreeMap<u64, Sector>,
    /// For each sector written since the last flush, its earlier contents, oldest first.
    earlier: BTreeMap<u64, Vec<Option<Sector>>>,
    random: fastrand::Rng,
    counts: Counts,
    requests_left: Option<u64>,
    faults: Vec<Fault>,
}

impl SimDevice {
    /// A device full of zeros. `seed` decides what each crash loses.
    pub fn new(size_bytes: u64, seed: u64) -> Self {
        Self::holding(size_bytes, BTreeMap::new(), seed)
    }

    /// A device that holds these bytes.
    pub fn from_bytes(bytes: impl AsRef<[u8]>, seed: u64) -> Self {
        let sectors = (0..).zip(bytes.as_ref().as_chunks().0).filter(|(_, sector)| **sector != [0; SECTOR_BYTES]);
        let sectors = sectors.map(|(number, sector)| (number, Arc::new(*sector))).collect();
        Self::holding(bytes.as_ref().len() as u64, sectors, seed)
    }

    fn holding(size_bytes: u64, sectors: BTreeMap<u64, Sector>, seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            size_bytes,
            sectors,
            earlier: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            counts: Counts::default(),
            requests_left: None,
            faults: Vec::new(),
        })))
    }

    /// All that the device holds.
    pub fn bytes(&self) -> Vec<u8> {
        let state = self.0.lock();
        let mut bytes = vec![0; state.size_bytes as usize];
        for (number, sector) in &state.sectors {
            bytes[(number * SECTOR) as usize..][..SECTOR_BYTES].copy_from_slice(&sector[..]);
        }
        bytes
    }

    /// The offsets of the sectors that hold anything but zeros.
    pub fn used_offsets(&self) -> Vec<u64> {
        self.0.lock().sectors.keys().map(|number| number * SECTOR).collect()
    }

    /// Makes the device larger, as an administrator would before growing its store.
    pub fn enlarge(&self, size_bytes: u64) {
        let mut state = self.0.lock();
        state.size_bytes = state.size_bytes.max(size_bytes);
    }

    /// The requests so far.
    pub fn counts(&self) -> Counts {
        self.0.lock().counts
    }

    /// Makes the next request of a kind fail.
    pub fn fail_next(&self, fault: Fault) {
        self.0.lock().faults.push(fault);
    }

    /// Lets this many more writes and flushes through. Every request after them fails.
    pub fn cut_power_after(&self, requests: u64) {
        self.0.lock().requests_left = Some(requests);
    }

    /// Serves requests again, with nothing lost and nothing more made durable, as when only a process has died.
    pub fn restore_power(&self) {
        let mut state = self.0.lock();
        (state.requests_left, state.faults) = (None, Vec::new());
    }

    /// A new device with what would survive if power failed now. Each sector written since the last flush holds any
    /// of its versions since then, or a mixture of two.
    pub fn crash(&self) -> Self {
        let state = &mut *self.0.lock();
        let mut sectors = state.sectors.clone();
        // Crashes that lose little find other faults than crashes that lose much.
        let lost_percent = [0, 3, 30, 70, 100][state.random.usize(..5)];
        for (number, versions) in &state.earlier {
            if state.random.u8(..100) >= lost_percent {
                continue;
            }
            let contents = |sector: Option<&Sector>| sector.map_or([0; SECTOR_BYTES], |sector| **sector);
            let mut survivor = contents(versions[state.random.usize(..versions.len())].as_ref());
            if state.random.u8(..3) == 0 {
                // Short structures sit at the start of a sector, so tears favour it.
                let reach = SECTOR_BYTES >> state.random.u8(..8);
                let tear = state.random.usize(..reach);
                survivor[..tear].copy_from_slice(&contents(sectors.get(number))[..tear]);
            }
            sectors.insert(*number, Arc::new(survivor));
        }
        Self::holding(state.size_bytes, sectors, state.random.u64(..))
    }
}

impl State {
    /// The sectors of a request, unless the power is out.
    fn admit(&mut self, offset: u64, len: u64, changes: bool) -> io::Result<std::ops::Range<u64>> {
        assert!(offset.is_multiple_of(SECTOR) && len.is_multiple_of(SECTOR), "a request is not aligned");
        match &mut self.requests_left {
            Some(0) => return Err(io::Error::other("simulated power failure")),
            Some(left) => *left -= u64::from(changes),
            None => {}
        }
        if offset + len > self.size_bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(offset / SECTOR..(offset + len) / SECTOR)
    }

    fn inject(&mut self, fault: Fault) -> io::Result<()> {
        let Some(at) = self.faults.iter().position(|&pending| pending == fault) else { return Ok(()) };
        self.faults.remove(at);
        Err(io::Error::other("simulated fault"))
    }

    fn replace(&mut self, number: u64, contents: &[u8; SECTOR_BYTES]) {
        let old = if *contents == [0; SECTOR_BYTES] {
            let Some(old) = self.sectors.remove(&number) else { return };
            Some(old)
        } else {
            self.sectors.insert(number, Arc::new(*contents))
        };
        self.earlier.entry(number).or_default().push(old);
    }
}

impl Device for SimDevice {
    fn len_bytes(&self) -> io::Result<u64> {
        Ok(self.0.lock().size_bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.lock();
        let numbers = state.admit(offset, buffer.len() as u64, false)?;
        state.inject(Fault::Read)?;
        state.counts.reads += 1;
        state.counts.read_bytes += buffer.len() as u64;
        for (number, sector) in numbers.zip(buffer.as_chunks_mut().0) {
            *sector = state.sectors.get(&number).map_or([0; SECTOR_BYTES], |stored| **stored);
        }
        Ok(())
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.lock();
        let numbers = state.admit(offset, buffer.len() as u64, true)?;
        state.counts.writes += 1;
        state.counts.written_bytes += buffer.len() as u64;
        for (number, sector) in numbers.zip(buffer.as_chunks().0) {
            state.replace(number, sector);
        }
        state.inject(Fault::Write)
    }

    fn flush(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.admit(0, 0, true)?;
        state.inject(Fault::Flush)?;
        state.counts.flushes += 1;
        state.earlier.clear();
        Ok(())
    }

    fn discard(&self, offset: u64, len: u64) -> io::Result<()> {
        let mut state = self.0.lock();
        let numbers = state.admit(offset, len, false)?;
        for number in state.sectors.range(numbers).map(|(number, _)| *number).collect::<Vec<_>>() {
            state.replace(number, &[0; SECTOR_BYTES]);
        }
        Ok(())
    }
}
