//! A device that can be made to block, for testing who waits for it.

use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Device;
use super::sim::Fault;

/// Holds up requests of one kind. Clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    closed_to: Option<Fault>,
    /// How many such requests may still pass.
    passes: usize,
    waiting: usize,
}

impl Gate {
    /// A device whose requests pass this gate.
    pub fn before<D: Device>(&self, device: D) -> impl Device + use<D> {
        Gated { gate: self.clone(), device }
    }

    /// Makes requests of a kind wait until [`open`](Self::open).
    pub fn close(&self, kind: Fault) {
        self.close_after(kind, 0);
    }

    /// The same, but so many pass first.
    pub fn close_after(&self, kind: Fault, requests: usize) {
        let mut state = self.0.0.lock();
        (state.closed_to, state.passes) = (Some(kind), requests);
    }

    /// Returns once a request is waiting.
    pub fn wait_for_request(&self) {
        self.0.1.wait_while(&mut self.0.0.lock(), |state| state.waiting == 0);
    }

    /// Lets all requests through.
    pub fn open(&self) {
        self.0.0.lock().closed_to = None;
        self.0.1.notify_all();
    }

    fn pass(&self, kind: Fault) {
        let mut state = self.0.0.lock();
        if state.closed_to == Some(kind) && state.passes > 0 {
            state.passes -= 1;
        } else if state.closed_to == Some(kind) {
            state.waiting += 1;
            self.0.1.notify_all();
            self.0.1.wait_while(&mut state, |state| state.closed_to == Some(kind));
            state.waiting -= 1;
        }
    }
}

struct Gated<D> {
    gate: Gate,
    device: D,
}

impl<D: Device> Device for Gated<D> {
    fn len_bytes(&self) -> io::Result<u64> {
        self.device.len_bytes()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.gate.pass(Fault::Read);
        self.device.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        self.gate.pass(Fault::Write);
        self.device.write_at(buffer, offset)
    }

    fn flush(&self) -> io::Result<()> {
        self.gate.pass(Fault::Flush);
        self.device.flush()
    }

    /// Asking the host for space counts as a write.
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        self.gate.pass(Fault::Write);
        self.device.reserve(offset, len)
    }

    fn discard(&self, offset: u64, len: u64) -> io::Result<()> {
        self.device.discard(offset, len)
    }
}
