//! Counting long work, and showing the count on a terminal.

use std::io::{self, IsTerminal};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// How often progress is sampled, sent and drawn.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// Work that ends sooner than this draws nothing.
const PATIENCE: Duration = Duration::from_millis(300);

/// How far some work has come. A total of zero is unknown.
#[derive(Default)]
pub(crate) struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    pub(crate) fn add(&self, amount: u64) {
        self.done.fetch_add(amount, Relaxed);
    }

    pub(crate) fn set(&self, done: u64) {
        self.done.store(done, Relaxed);
    }

    pub(crate) fn set_total(&self, total: u64) {
        self.total.store(total, Relaxed);
    }

    /// What is done, and the total.
    pub(crate) fn position(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Runs work that cannot report for itself, taking its progress from `sample`.
    pub(crate) fn follow<T>(&self, sample: impl Fn() -> u64 + Send, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let (_working, ended) = mpsc::channel();
            scope.spawn(move || {
                while is_running_after(&ended, TICK) {
                    self.set(sample());
                }
            });
            work()
        })
    }
}

/// A [`Progress`] that is drawn on standard error, if that is a terminal, and erased when dropped.
pub(crate) struct Meter {
    progress: Arc<Progress>,
    drawer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Meter {
    pub(crate) fn bytes(label: &str) -> Self {
        Self::new(
            format!("{{spinner}} {label} {{bytes}}, {{bytes_per_sec}}"),
            format!("{label} {{wide_bar}} {{bytes}} of {{total_bytes}}, {{bytes_per_sec}}"),
        )
    }

    pub(crate) fn count(label: &str, unit: &str) -> Self {
        Self::new(
            format!("{{spinner}} {label} {{human_pos}} {unit}"),
            format!("{label} {{wide_bar}} {{human_pos}} of {{human_len}} {unit}"),
        )
    }

    /// For work that has nothing to count.
    pub(crate) fn waiting(label: &str) -> Self {
        let template = format!("{{spinner}} {label} {{elapsed}}");
        Self::new(template.clone(), template)
    }

    fn new(open_ended: String, bounded: String) -> Self {
        let progress = Arc::<Progress>::default();
        let drawer = io::stderr().is_terminal().then(|| {
            let (working, ended) = mpsc::channel();
            let progress = Arc::clone(&progress);
            (working, thread::spawn(move || draw(&progress, &ended, &open_ended, &bounded)))
        });
        Self { progress, drawer }
    }
}

impl Deref for Meter {
    type Target = Progress;

    fn deref(&self) -> &Progress {
        &self.progress
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((working, drawer)) = self.drawer.take() {
            drop(working);
            // A drawer that panicked has said so, and the work is none the worse.
            let _ = drawer.join();
        }
    }
}

fn is_running_after(ended: &Receiver<()>, time: Duration) -> bool {
    ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
}

fn draw(progress: &Progress, ended: &Receiver<()>, open_ended: &str, bounded: &str) {
    if !is_running_after(ended, PATIENCE) {
        return;
    }
    let bar = ProgressBar::no_length().with_position(progress.position().0).with_elapsed(PATIENCE);
    loop {
        let (done, total) = progress.position();
        let template = if total == 0 { open_ended } else { bounded };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.update(|state| {
            state.set_len(total.max(done));
            state.set_pos(done);
        });
        if !is_running_after(ended, TICK) {
            return bar.finish_and_clear();
        }
    }
}
