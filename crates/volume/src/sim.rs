//! A simulated disk, and volumes whose every byte follows from the calls made on them.
//!
//! With [`Options::background`] off, and [`Volume::step`] called in place of the store's threads, a run on a
//! [`SimDevice`] repeats exactly from its seed.

use std::sync::atomic::AtomicU64;

use pandofs_store::Store;
pub use pandofs_store::sim::*;

use crate::schema::with_merges;
use crate::time::Clock;
use crate::{Opening, Options, Result, Volume};

/// Like [`Volume::create_on`], with a simulated clock.
pub fn create(device: SimDevice, options: Options) -> Result<Volume> {
    Volume::format(Store::create_on(device, with_merges(options))?, Clock::Simulated(AtomicU64::new(0)))
}

/// Like [`Volume::open_on`], with a simulated clock.
pub fn open(device: SimDevice, options: Options) -> Result<Volume> {
    open_with(device, options, Opening::default())
}

/// Like [`Volume::open_with`], with a simulated clock.
pub fn open_with(device: SimDevice, options: Options, opening: Opening) -> Result<Volume> {
    Volume::load(Store::open_on(device, with_merges(options))?, Clock::Simulated(AtomicU64::new(0)), opening)
}
