//! Turning a stream of messages into runs on the device.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use super::settings::Settings;
use crate::device::Disk;
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::read::Context;
use crate::run::{Builder, Built};
use crate::space::{Allocator, Need};
use crate::tree::Slice;

/// Takes messages in key order.
pub(super) struct Sink<'a> {
    builder: Builder,
    deliver: &'a mut dyn FnMut(Built) -> Result<()>,
}

impl Sink<'_> {
    /// Returns whether that completed a run.
    #[inline]
    pub(super) fn add(&mut self, key: &[u8], kind: Kind, payload: &[u8]) -> Result<bool> {
        self.builder.add(key, kind, payload);
        let is_full = self.builder.is_full();
        if is_full {
            self.finish_run()?;
        }
        Ok(is_full)
    }

    fn finish_run(&mut self) -> Result<()> {
        self.builder.finish().map_or(Ok(()), &mut *self.deliver)
    }
}

pub(super) struct RunWriter {
    settings: Settings,
    context: Arc<Context>,
    allocator: Arc<Allocator>,
    next_origin: AtomicU64,
}

impl RunWriter {
    pub(super) fn new(settings: Settings, context: &Arc<Context>, allocator: &Arc<Allocator>, origin: u64) -> Self {
        Self { settings, context: context.clone(), allocator: allocator.clone(), next_origin: origin.into() }
    }

    pub(super) fn disk(&self) -> &Disk {
        &self.context.reader.disk
    }

    pub(super) fn allocator(&self) -> &Arc<Allocator> {
        &self.allocator
    }

    /// No run has this origin or a later one.
    pub(super) fn next_origin(&self) -> u64 {
        self.next_origin.load(Relaxed)
    }

    pub(super) fn builder(&self, expected_bytes: u64) -> Builder {
        Builder::new(self.disk(), self.settings.shape, self.settings.compression, expected_bytes)
    }

    /// Writes one run. Without a `need`, its space has been promised already.
    pub(super) fn write(&self, built: Built, origin: Option<u64>, need: Option<Need>) -> Result<Slice> {
        let _promise = need.map(|need| self.allocator.promise(built.device_bytes(), need)).transpose()?;
        let (range, origin) = (built.range(), origin.unwrap_or_else(|| self.next_origin.fetch_add(1, Relaxed)));
        Ok(Slice::whole(built.write(origin, &self.allocator, &self.context.reader)?, range))
    }

    /// Writes what `fill` gives as runs of about a leaf each. If there will be several, one is written while the next
    /// is built.
    pub(super) fn write_all(
        &self,
        expected_bytes: u64,
        need: Option<Need>,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<Vec<Slice>> {
        let produce = |deliver: &mut dyn FnMut(Built) -> Result<()>| {
            let mut sink = Sink { builder: self.builder(expected_bytes), deliver };
            fill(&mut sink).and_then(|()| sink.finish_run())
        };
        let overlaps = self.settings.has_threads && expected_bytes >= (2 * self.settings.shape.leaf_bytes).max(1 << 20);
        thread::scope(|scope| {
            let start_writer = || {
                let (sender, queue) = mpsc::sync_channel(1);
                let write_all = move || queue.into_iter().map(|built| self.write(built, None, need)).collect();
                // Running out of threads only takes longer.
                Some((sender, thread::Builder::new().name("write".into()).spawn_scoped(scope, write_all).ok()?))
            };
            let Some((sender, writer)) = overlaps.then(start_writer).flatten() else {
                let mut slices = Vec::new();
                produce(&mut |built| self.write(built, None, need).map(|slice| slices.push(slice)))?;
                return Ok(slices);
            };
            // The writer hangs up only after a failure, and its own error is the one to report.
            let produced = produce(&mut |built| sender.send(built).map_err(|_| Error::Full));
            drop(sender);
            let written: Result<Vec<Slice>> = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            written.and_then(|slices| produced.map(|()| slices))
        })
    }
}
