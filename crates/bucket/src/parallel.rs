//! Many requests in flight, with the results in order.

use std::collections::VecDeque;
use std::thread::{self, ScopedJoinHandle};

use crate::Result;

/// Enough to hide the latency of a distant store. Each holds one object, of up to about 4 MiB, in memory.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

/// Runs `work` on each input, each on a thread of its own, and gives the results to `take` in order.
///
/// The first error ends the run, once the work in flight has finished.
pub(crate) fn in_order<I: Send, O: Send>(
    inputs: impl IntoIterator<Item = Result<I>>,
    work: impl Fn(I) -> Result<O> + Sync,
    mut take: impl FnMut(O) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let mut jobs = VecDeque::new();
        for input in inputs {
            let input = input?;
            jobs.push_back(scope.spawn(|| work(input)));
            let full = jobs.len() >= REQUESTS_AT_ONCE;
            if let Some(job) = jobs.pop_front_if(|job| full || job.is_finished()) {
                take(finish(job)?)?;
            }
        }
        jobs.into_iter().try_for_each(|job| take(finish(job)?))
    })
}

/// Runs `aside` on a thread of its own while this one runs `work`.
pub(crate) fn beside<A: Send, T>(aside: impl FnOnce() -> A + Send, work: impl FnOnce() -> T) -> (A, T) {
    thread::scope(|scope| {
        let (job, done) = (scope.spawn(aside), work());
        (finish(job), done)
    })
}

/// As [`in_order`], collecting the results.
pub(crate) fn map<I: Send, O: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    let mut outputs = Vec::new();
    in_order(inputs.into_iter().map(Ok), work, |output| {
        outputs.push(output);
        Ok(())
    })?;
    Ok(outputs)
}

fn finish<T>(job: ScopedJoinHandle<T>) -> T {
    job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
