//! Mounts within the test's own process, on a device that can be made to stall or panic.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::thread;

use pandofs_fuse::{Error, Mount, Options, Server, Session, connect};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Device, Volume};
use parking_lot::{Condvar, Mutex};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Behaviour {
    #[default]
    Work,
    StallNextRead,
    StallNextFlush,
    Stalled,
    PanicInNextRead,
}

#[derive(Default)]
struct Switch {
    behaviour: Mutex<Behaviour>,
    changed: Condvar,
}

impl Switch {
    fn set(&self, behaviour: Behaviour) {
        *self.behaviour.lock() = behaviour;
        self.changed.notify_all();
    }

    fn wait_for(&self, wanted: Behaviour) {
        self.changed.wait_while(&mut self.behaviour.lock(), |behaviour| *behaviour != wanted);
    }

    /// Moves from one behaviour to another, and returns whether it was at the first.
    fn advance(&self, from: Behaviour, to: Behaviour) -> bool {
        let mut behaviour = self.behaviour.lock();
        let advances = *behaviour == from;
        if advances {
            *behaviour = to;
            self.changed.notify_all();
        }
        advances
    }
}

struct MoodyDevice(SimDevice, Arc<Switch>);

impl Device for MoodyDevice {
    fn len_bytes(&self) -> io::Result<u64> {
        self.0.len_bytes()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        assert!(!self.1.advance(Behaviour::PanicInNextRead, Behaviour::Work), "this panic is the test's own");
        if self.1.advance(Behaviour::StallNextRead, Behaviour::Stalled) {
            self.1.wait_for(Behaviour::Work);
        }
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_at(buffer, offset)
    }

    fn flush(&self) -> io::Result<()> {
        if self.1.advance(Behaviour::StallNextFlush, Behaviour::Stalled) {
            self.1.wait_for(Behaviour::Work);
        }
        self.0.flush()
    }
}

/// A mount whose file `cold` can be read only from the device.
struct Fixture {
    mount: Mount,
    switch: Arc<Switch>,
    directory: TempDir,
}

impl Fixture {
    fn new(handler: impl Fn(Session, &Server) + Send + Sync + 'static) -> Option<Self> {
        Self::with(Options::default(), handler)
    }

    fn with(options: Options, handler: impl Fn(Session, &Server) + Send + Sync + 'static) -> Option<Self> {
        if let Err(error) = File::options().read(true).write(true).open("/dev/fuse") {
            // This goes past the test runner, which hides what passing tests print.
            io::stderr().write_all(format!("skipped: /dev/fuse: {error}\n").as_bytes()).unwrap();
            return None;
        }
        let (disk, switch) = (SimDevice::new(128 << 20, 1), Arc::<Switch>::default());
        let volume = Volume::create_on(disk.clone(), Default::default()).unwrap();
        volume.write_file("cold", &cold_bytes()).unwrap();
        volume.close().unwrap();
        let volume = Volume::open_on(MoodyDevice(disk, Arc::clone(&switch)), Default::default()).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let mount = Mount::new(volume, directory.path(), options, handler).unwrap();
        Some(Self { mount, switch, directory })
    }

    fn open_cold(&self) -> File {
        File::open(self.directory.path().join("cold")).unwrap()
    }
}

fn cold_bytes() -> Vec<u8> {
    let mut bytes = vec![0; 8 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn a_request_that_waits_for_the_device_holds_up_no_other() {
    let Some(fixture) = Fixture::new(|_, _| {}) else { return };
    let (cold, mut warm) = (fixture.open_cold(), File::create(fixture.directory.path().join("warm")).unwrap());
    let read = || assert_eq!(io::copy(&mut &cold, &mut io::sink()).unwrap(), 8 << 20);
    let sync = || cold.sync_all().unwrap();
    let waits: [(_, &(dyn Fn() + Sync)); 2] = [(Behaviour::StallNextRead, &read), (Behaviour::StallNextFlush, &sync)];
    for (stall, wait) in waits {
        fixture.switch.set(stall);
        warm.write_all(b"something to flush").unwrap();
        thread::scope(|scope| {
            let waiting = scope.spawn(wait);
            fixture.switch.wait_for(Behaviour::Stalled);
            warm.write_all(b"meanwhile").unwrap();
            assert!(rustix::fs::fstatfs(&warm).unwrap().f_blocks > 0);
            assert!(!waiting.is_finished(), "{stall:?} stalled nothing");
            fixture.switch.set(Behaviour::Work);
        });
    }
}

#[test]
fn a_panic_fails_one_request() {
    let Some(fixture) = Fixture::new(|_, _| {}) else { return };
    // The kernel would retry a read of its own, so this one bypasses its cache.
    let mut cold = fixture.open_cold();
    rustix::fs::fcntl_setfl(&cold, rustix::fs::OFlags::DIRECT).unwrap();
    fixture.switch.set(Behaviour::PanicInNextRead);
    assert_eq!(cold.read(&mut [0; 4096]).unwrap_err().raw_os_error(), Some(libc::EIO));
    assert!(fs::read(fixture.directory.path().join("cold")).unwrap() == cold_bytes());
}

#[test]
fn a_command_is_known_by_user_and_process_and_hears_of_the_end() {
    let handler = |session: Session, _: &Server| {
        let mut stream = &*session.stream;
        writeln!(stream, "{} {}", session.uid, session.process).unwrap();
        let heard_bytes = io::copy(&mut stream, &mut io::sink()).unwrap();
        write!(stream, "{heard_bytes}").unwrap();
    };
    let Some(Fixture { mount, directory, .. }) = Fixture::new(handler) else { return };
    let inner = directory.path().join("inner");
    fs::create_dir(&inner).unwrap();
    let (status, mut stream) = (fs::metadata(&inner).unwrap(), connect(&inner).unwrap());
    stream.write_all(&cold_bytes()).unwrap();
    mount.unmounter().stop().unwrap();
    mount.wait().unwrap();
    assert_eq!(io::read_to_string(stream).unwrap(), format!("{} {}\n{}", status.uid(), std::process::id(), 8 << 20));
    assert!(matches!(connect(directory.path()), Err(Error::NotMounted(_))));
}

#[test]
fn eviction_bounds_the_nodes_and_leaves_a_bind_mount_in_place() {
    let Some(fixture) = Fixture::with(Options::default().limit_node_memory(100_000), |_, _| {}) else { return };
    let (source, covered) = (tempfile::NamedTempFile::new().unwrap(), fixture.directory.path().join("hosts"));
    fs::write(&source, "mounted").and_then(|()| fs::write(&covered, "covered")).unwrap();
    if let Err(error) = rustix::mount::mount_bind(source.path(), &covered) {
        return io::stderr().write_all(format!("skipped: cannot bind: {error}\n").as_bytes()).unwrap();
    }
    let (server, mut fewest_nodes) = (fixture.mount.server(), usize::MAX);
    for name in 0..4000 {
        File::create(fixture.directory.path().join(name.to_string())).unwrap();
        fewest_nodes = if name < 2000 { usize::MAX } else { fewest_nodes.min(server.volume().live_nodes()) };
    }
    let seen = fs::read_to_string(&covered).unwrap();
    rustix::mount::unmount(&covered, rustix::mount::UnmountFlags::DETACH).unwrap();
    assert!(seen == "mounted" && fewest_nodes < 1500, "{seen}, with {fewest_nodes} nodes");
}
