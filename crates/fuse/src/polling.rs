//! Whether to poll for the next request. That saves a wake-up if one comes soon, and otherwise wastes a processor.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// Tells whether other programs could use every processor, as a parallel build can.
pub(crate) struct Load {
    report: Option<File>,
    processors: usize,
    /// A bit for each of the last eight samples, set if they could.
    samples: AtomicU8,
}

impl Load {
    pub(crate) fn new() -> Self {
        // The report counts the threads of the whole machine, whichever processors this process may use.
        // SAFETY: the call has no preconditions.
        let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
        Self { report: File::open("/proc/loadavg").ok(), processors, samples: 0.into() }
    }

    /// `own_threads` of the runnable threads are the server's, the caller among them.
    pub(crate) fn sample(&self, own_threads: usize) {
        let is_full = self.runnable_threads().is_some_and(|all| all >= self.processors + own_threads);
        self.samples.store(self.samples.load(Relaxed) << 1 | u8::from(is_full), Relaxed);
    }

    fn runnable_threads(&self) -> Option<usize> {
        let mut line = [0; 128];
        let length_bytes = self.report.as_ref()?.read_at(&mut line, 0).ok()?;
        str::from_utf8(&line[..length_bytes]).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.samples.load(Relaxed).count_ones() > 4
    }
}

/// Backs off from polling while it finds nothing, as when callers are slow or need this very processor.
#[derive(Default)]
pub(crate) struct Patience {
    misses_in_a_row: u32,
    turns_to_skip: u32,
}

impl Patience {
    pub(crate) fn allows_polling(&mut self) -> bool {
        let allowed = self.turns_to_skip == 0;
        self.turns_to_skip = self.turns_to_skip.saturating_sub(1);
        allowed
    }

    pub(crate) fn record(&mut self, found: bool) {
        self.misses_in_a_row = if found { 0 } else { (self.misses_in_a_row + 1).min(8) };
        self.turns_to_skip = (1 << self.misses_in_a_row) / 4;
    }
}
