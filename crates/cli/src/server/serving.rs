//! A mount, its volume, and the expiry of its branches, from when they are served until they end or are paused.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use pandofs_fuse::{Mount, Paused};
use pandofs_volume::Volume;

use crate::expiry::Expiry;
use crate::failure::Result;

pub(super) struct Serving {
    pub(super) mount: Mount,
    pub(super) volume: Volume,
    /// Absent on a read-only mount.
    expiring: Option<Expiring>,
}

struct Expiring(Arc<Expiry>, JoinHandle<()>);

impl Expiring {
    fn stop(self) {
        self.0.stop();
        let _ = self.1.join();
    }
}

impl Serving {
    pub(super) fn new(mount: Mount, expiry: Option<Arc<Expiry>>) -> Result<Self> {
        let server = mount.server();
        let volume = server.volume().clone();
        let expire = |expiry: Arc<Expiry>| {
            let (own, thread) = (expiry.clone(), thread::Builder::new().name("expiry".into()));
            thread.spawn(move || own.run(&server)).map(|thread| Expiring(expiry, thread))
        };
        Ok(Self { expiring: expiry.map(expire).transpose()?, mount, volume })
    }

    /// Returns the volume, still open, and when programs began to wait.
    pub(super) fn pause(self) -> (Paused, Volume, Instant) {
        self.expiring.into_iter().for_each(Expiring::stop);
        let (paused, since) = self.mount.pause();
        (paused, self.volume, since)
    }

    /// Waits for the mount to end, and closes the volume. What `closing` returns is kept until that is done.
    pub(super) fn finish<T>(self, closing: impl FnOnce() -> T) -> (Result<()>, T) {
        let (served, closing) = (self.mount.wait(), closing());
        self.expiring.into_iter().for_each(Expiring::stop);
        (self.volume.close().map_err(Into::into).and_then(|()| Ok(served?)), closing)
    }
}
