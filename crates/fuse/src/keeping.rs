//! Keeping a job until its line closes.
//!
//! The *line* is a socket to the process that outlasts everything in the job. That process sends one byte if nothing
//! of the job is left, and is answered with a line of text, which is empty unless something has failed. A job outlives
//! a restart of the server, so every release must speak this.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags};
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use crate::handover::{Descriptors, SavedJob};
use crate::{Job, JobCopy, Server};

/// Tells the server that nothing of a job is left, and waits until the work in its branches is durable.
pub fn finish_job(mut line: &UnixStream) -> io::Result<()> {
    line.write_all(b"\n")?;
    match io::read_to_string(line)?.strip_suffix('\n') {
        Some("") => Ok(()),
        failure => Err(io::Error::other(failure.unwrap_or("the server did not answer"))),
    }
}

/// A job, and the copies that it will throw away. It has none if it works in branches.
pub(crate) struct Kept {
    pub(crate) job: Arc<Job>,
    pub(crate) copies: Vec<JobCopy>,
}

pub(crate) struct Keeping {
    /// It turns readable when the threads are to give their jobs back.
    pause_event: OwnedFd,
    threads: Mutex<Vec<JoinHandle<Option<Kept>>>>,
}

impl Keeping {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { pause_event: rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?, threads: Mutex::default() })
    }

    /// The job owns a use of each of its bases and copies, which is given back when it ends.
    pub(crate) fn keep(&self, server: Arc<Server>, kept: Kept) -> io::Result<()> {
        let (jobs, job, mut threads) = (server.common.jobs.clone(), kept.job.clone(), self.threads.lock());
        let thread = thread::Builder::new().name("job".into()).spawn(move || {
            let mut watched = [kept.job.line.as_fd(), server.keeping.pause_event.as_fd()]
                .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            while rustix::event::poll(&mut watched, None).is_err() {}
            if watched[0].revents().is_empty() {
                return Some(kept);
            }
            kept.finish(&server);
            None
        });
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread.inspect_err(|_| jobs.finish(&job))?);
        Ok(())
    }

    /// Returns the jobs that go on, oldest first, when those that were ending have done so.
    pub(crate) fn pause(&self) -> Vec<Kept> {
        // Only an overflow of the event's counter could make this fail.
        let _ = rustix::io::write(&self.pause_event, &1u64.to_ne_bytes());
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.into_iter().filter_map(|thread| thread.join().ok()?).collect()
    }

    /// Ends every job.
    pub(crate) fn close(&self, server: &Server) {
        for kept in self.pause() {
            let _already_closed = rustix::net::shutdown(&kept.job.line, Shutdown::Both);
            kept.finish(server);
        }
    }
}

impl Kept {
    fn finish(self, server: &Server) {
        let Self { job, copies } = self;
        let is_left_clean = matches!(rustix::net::recv(&job.line, &mut [0], RecvFlags::DONTWAIT), Ok((1, _)));
        let outcome = if copies.is_empty() { make_durable(server, &job) } else { Ok(()) };
        copies.into_iter().filter(|_| is_left_clean).for_each(JobCopy::leave_as_spare);
        server.common.jobs.finish(&job);
        let answer = outcome.err().map(|error| error.to_string()).unwrap_or_default() + "\n";
        // A process that has gone needs no answer.
        let _ = rustix::net::send(&job.line, answer.as_bytes(), SendFlags::NOSIGNAL);
        let _ = rustix::net::shutdown(&job.line, Shutdown::Both);
    }

    pub(crate) fn save(self, descriptors: &mut Descriptors) -> SavedJob {
        SavedJob {
            process: self.job.process,
            line: descriptors.add(self.job.line.clone()),
            trees: self.job.trees.iter().map(|(base, copy)| (base.0, copy.0)).collect(),
            copies: self.copies.into_iter().map(|copy| copy.save(descriptors)).collect(),
        }
    }
}

fn make_durable(server: &Server, job: &Job) -> io::Result<()> {
    server.write_back(&Vec::from_iter(job.trees.iter().map(|(_, branch)| *branch)))?;
    server.volume().sync().map_err(io::Error::other)
}
