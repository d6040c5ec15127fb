//! A running snapshotter, and containerd's side of its socket.

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::time::Duration;

use pandofs_snapshotter::messages::*;
use prost::Message;
use rustix::process::{Pid, Signal};
use tokio::runtime::Runtime;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request};
use tonic_prost::ProstCodec;

use crate::common::*;

pub(super) const MAX_SIZE: &str = "containerd.io/snapshot/max-size";

pub(super) type Answer<T> = Result<T, (Code, String)>;

/// Dropping it kills it.
pub(super) struct Snapshotter {
    process: Child,
    pub(super) socket: PathBuf,
    runtime: Runtime,
    channel: Channel,
}

impl Snapshotter {
    /// Serves from `containerd` in the mount. It waits as systemd would.
    pub(super) fn start(mount: &Mounted, options: &[&str]) -> Snapshotter {
        let (socket, notices) = (mount.outside("run/socket"), mount.outside("notices"));
        let systemd = UnixDatagram::bind(&notices).unwrap();
        let mut command = pandofs!("snapshotter", "--socket", socket, mount.path("containerd"));
        let log = std::fs::File::create(mount.outside("snapshotter.log")).unwrap();
        let mut process = command.args(options).env("NOTIFY_SOCKET", &notices).stderr(log).spawn().unwrap();
        systemd.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        while systemd.recv(&mut [0; 64]).is_err() {
            assert_eq!(process.try_wait().unwrap(), None, "{}", shell(mount.outside(""), "cat snapshotter.log"));
        }
        std::fs::remove_file(notices).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let endpoint = Endpoint::try_from(format!("unix://{}", socket.display())).unwrap();
        Snapshotter { process, socket, channel: runtime.block_on(endpoint.connect()).unwrap(), runtime }
    }

    pub(super) fn id(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub(super) fn stop(mut self) -> ExitStatus {
        rustix::process::kill_process(self.id(), Signal::TERM).unwrap();
        // The connection must go on answering until the snapshotter has closed it.
        while self.process.try_wait().unwrap().is_none() {
            self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(5)).await });
        }
        self.process.wait().unwrap()
    }

    /// All the messages of the answer.
    fn stream<A: Message + Default + 'static>(&self, method: &str, request: impl Message + 'static) -> Answer<Vec<A>> {
        let call = async {
            let (mut grpc, path) = (Grpc::new(self.channel.clone()), format!("{SERVICE}{method}").parse().unwrap());
            grpc.ready().await.map_err(|error| tonic::Status::unavailable(error.to_string()))?;
            let mut stream = grpc.server_streaming(Request::new(request), path, ProstCodec::default()).await?;
            let mut messages = Vec::new();
            while let Some(message) = stream.get_mut().message().await? {
                messages.push(message);
            }
            Ok::<_, tonic::Status>(messages)
        };
        self.runtime.block_on(call).map_err(|status| (status.code(), status.message().into()))
    }

    pub(super) fn call<A: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Answer<A> {
        self.stream(method, request)?.pop().ok_or((Code::Unavailable, "no answer".into()))
    }

    pub(super) fn about<A: Message + Default + 'static>(&self, method: &str, key: &str) -> Answer<A> {
        self.call(method, KeyRequest { key: key.into() })
    }

    pub(super) fn create(&self, method: &str, key: &str, parent: &str, labels: &[(&str, &str)]) -> Answer<Mount> {
        let request = CreateRequest { key: key.into(), parent: parent.into(), labels: owned(labels) };
        Ok(self.call::<MountsResponse>(method, request)?.mounts.remove(0))
    }

    /// Returns the directory that containerd would mount.
    pub(super) fn prepare(&self, key: &str, parent: &str) -> Answer<PathBuf> {
        Ok(self.create("Prepare", key, parent, &[])?.source.into())
    }

    pub(super) fn commit(&self, name: &str, key: &str) -> Answer<()> {
        self.call("Commit", CommitRequest { name: name.into(), key: key.into(), ..CommitRequest::default() })
    }

    /// Commits what a script makes of the parent.
    #[track_caller]
    pub(super) fn layer(&self, name: &str, parent: &str, script: &str) {
        shell(self.prepare("extract-layer", parent).unwrap(), script);
        self.commit(name, "extract-layer").unwrap();
    }

    pub(super) fn remove(&self, key: &str) -> Answer<()> {
        self.about("Remove", key)
    }

    pub(super) fn update(&self, name: &str, labels: &[(&str, &str)], fields: &[&str]) -> Answer<Info> {
        let info = Some(Info { name: name.into(), labels: owned(labels), ..Info::default() });
        let fields = Some(FieldMask { paths: fields.iter().map(|&field| field.into()).collect() });
        Ok(self.call::<InfoResponse>("Update", UpdateRequest { info, fields })?.info.unwrap())
    }

    pub(super) fn list(&self, filters: &[&str]) -> Answer<Vec<Info>> {
        let request = ListRequest { filters: filters.iter().map(|&filter| filter.into()).collect() };
        Ok(self.stream::<ListResponse>("List", request)?.into_iter().flat_map(|message| message.infos).collect())
    }

    #[track_caller]
    pub(super) fn names(&self, filters: &[&str]) -> Vec<String> {
        self.list(filters).unwrap().into_iter().map(|info| info.name).collect()
    }
}

impl Drop for Snapshotter {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub(super) fn owned(labels: &[(&str, &str)]) -> pandofs_snapshotter::Labels {
    labels.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

#[track_caller]
pub(super) fn refusal<T: std::fmt::Debug>(answer: Answer<T>) -> Code {
    answer.unwrap_err().0
}

/// Whether so many new bytes can be written in a directory. They are removed again.
pub(super) fn fits(directory: impl AsRef<Path>, size: &str) -> bool {
    let script = format!("head -c {size} /dev/urandom 2>&1 > probe || true; rm probe");
    let complaint = shell(directory, &script);
    assert!(complaint.is_empty() || complaint.contains("quota"), "{complaint}");
    complaint.is_empty()
}

/// Asserts what must hold once the kernel has forgotten a removed tree, which it does in its own time.
#[track_caller]
pub(super) fn once_forgotten(holds: impl Fn() -> bool) {
    for _ in 0..1000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("a removed tree still holds its space");
}
