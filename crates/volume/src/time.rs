//! Timestamps, and the clock that makes them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::rand::{GetRandomFlags, getrandom};
use rustix::time::{ClockId, clock_gettime};

use crate::{Error, Result, StoreError};

pub(crate) const NANOSECONDS_PER_SECOND: u32 = 1_000_000_000;

/// A moment, as `struct timespec` gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    /// Whole seconds since 1970, rounded down.
    pub seconds: i64,
    /// Nanoseconds after that, below one billion.
    pub nanoseconds: u32,
}

impl Timestamp {
    /// The present moment.
    pub fn now() -> Timestamp {
        let now = clock_gettime(ClockId::Realtime);
        Timestamp { seconds: now.tv_sec, nanoseconds: now.tv_nsec as u32 }
    }

    pub(crate) fn checked(self) -> Result<Timestamp> {
        if self.nanoseconds >= NANOSECONDS_PER_SECOND {
            return Err(Error::Invalid("a time has a billion nanoseconds or more"));
        }
        Ok(self)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Timestamp {
        let nanoseconds = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        let second = i128::from(NANOSECONDS_PER_SECOND);
        Timestamp { seconds: nanoseconds.div_euclid(second) as i64, nanoseconds: nanoseconds.rem_euclid(second) as u32 }
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> SystemTime {
        let seconds = Duration::from_secs(time.seconds.unsigned_abs());
        let whole = if time.seconds < 0 { UNIX_EPOCH - seconds } else { UNIX_EPOCH + seconds };
        whole + Duration::from_nanos(time.nanoseconds.min(NANOSECONDS_PER_SECOND - 1).into())
    }
}

/// The source of everything that differs between two runs of the same calls.
pub(crate) enum Clock {
    System,
    /// Advances by a hundredth of a second each time that it is read.
    Simulated(AtomicU64),
}

impl Clock {
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Clock::System => Timestamp::now(),
            Clock::Simulated(ticks) => {
                let tick = ticks.fetch_add(1, Ordering::Relaxed);
                Timestamp { seconds: (tick / 100) as i64, nanoseconds: (tick % 100) as u32 * 10_000_000 }
            }
        }
    }

    /// A new identity for a snapshot, given a number that is unique within the volume.
    pub(crate) fn identity(&self, unique: u64) -> Result<u128> {
        match self {
            Clock::System => random_identity(),
            Clock::Simulated(_) => Ok(unique.into()),
        }
    }
}

/// An identity that no other snapshot has, in any volume.
pub(crate) fn random_identity() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes[..], GetRandomFlags::empty())
        .map_err(|errno| StoreError::from(std::io::Error::from(errno)))?;
    Ok(u128::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_times_survive_system_time() {
        for (seconds, nanoseconds) in [(0, 0), (-1, 1), (i64::MIN, 0), (i64::MAX, 999_999_999), (1 << 33, 5)] {
            let time = Timestamp { seconds, nanoseconds };
            assert_eq!(Timestamp::from(SystemTime::from(time)), time);
        }
    }
}
