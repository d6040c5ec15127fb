//! A SeaweedFS server on loopback, shared by the tests, and a bucket in it for each.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use tempfile::TempDir;

use super::proxy::Proxy;
use crate::common::*;

pub(super) const KEY: &str = "test-access-key";
pub(super) const SECRET: &str = "test-secret-key";
const MINUTE: Duration = Duration::from_secs(60);

/// The shell ends the server when its input closes, which happens however the tests end.
const SCRIPT: &str = r#""$@" >log 2>&1 </dev/null & read -r _; kill -9 $!; wait; rm -rf "$PWD""#;

struct Server {
    port: u16,
    _shell: Child,
}

fn start() -> Option<Server> {
    let on_path =
        || std::env::split_paths(&std::env::var_os("PATH")?).map(|path| path.join("weed")).find(|path| path.exists());
    let weed = std::env::var_os("PANDOFS_WEED").map(PathBuf::from).or_else(on_path)?;
    let directory = tempfile::tempdir().unwrap().keep();
    let identities = serde_json::json!({ "identities": [{
        "name": "tests",
        "credentials": [{ "accessKey": KEY, "secretKey": SECRET }],
        "actions": ["Admin", "Read", "Write", "List"],
    }]});
    std::fs::write(directory.join("s3.json"), identities.to_string()).unwrap();

    let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
    let services = ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2));
    let port_options = services
        .flat_map(|(name, ports)| [format!("-{name}.port={}", ports[0]), format!("-{name}.port.grpc={}", ports[1])]);
    let shell = (Command::new("sh").args(["-c", SCRIPT, "sh"]).arg(weed))
        .args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."])
        .args(["-s3", "-s3.ip.bind=127.0.0.1", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"])
        .args(["-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket", "-volume.max=1000"])
        .args(port_options)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1")
        .current_dir(directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    Some(Server { port: ports[0], _shell: shell.unwrap() })
}

/// An empty bucket. Commands reach it through `proxy`, and the methods here reach it directly.
pub(super) struct Store {
    pub(super) proxy: Proxy,
    /// The home directory of the commands.
    pub(super) home: TempDir,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    agent: ureq::Agent,
}

impl Store {
    /// Returns `None`, and says so, if SeaweedFS is not installed.
    pub(super) fn new() -> Option<Store> {
        static SERVER: OnceLock<Option<Server>> = OnceLock::new();
        let Some(Server { port, .. }) = SERVER.get_or_init(start) else {
            skip("SeaweedFS is not installed; see .ci/install-seaweedfs");
            return None;
        };
        let (endpoint, name) = (format!("http://127.0.0.1:{port}"), format!("test-{}", fastrand::u64(..)));
        let store = Store {
            proxy: Proxy::to(*port),
            home: tempfile::tempdir().unwrap(),
            bucket: rusty_s3::Bucket::new(endpoint.parse().unwrap(), UrlStyle::Path, name, "us-east-1").unwrap(),
            credentials: Credentials::new(KEY, SECRET),
            agent: ureq::Agent::config_builder().proxy(None).build().new_agent(),
        };
        let began = Instant::now();
        let create = store.bucket.create_bucket(&store.credentials);
        // The first write makes the bucket's storage, which can fail or stall while the server is young.
        let first_write = store.bucket.put_object(Some(&store.credentials), "first");
        let requests =
            [(create.sign(2 * MINUTE), "", None), (first_write.sign(2 * MINUTE), "first", Some(MINUTE / 20))];
        for (url, body, patience) in requests {
            while let Err(error) = store.agent.put(url.as_str()).config().timeout_global(patience).build().send(body) {
                assert!(began.elapsed() < 2 * MINUTE, "SeaweedFS did not start: {error}");
                std::thread::sleep(Duration::from_millis(200));
            }
        }
        Some(store)
    }

    pub(super) fn url(&self, name: &str) -> String {
        format!("s3://{}/{name}", self.bucket.name())
    }

    /// Gives `command` an environment that holds the proxy's address, the test's keys and nothing of the user's.
    pub(super) fn reach(&self, mut command: Command) -> Command {
        command.env_clear().env("HOME", self.home.path());
        command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.proxy.port));
        command.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", SECRET);
        command
    }

    pub(super) fn push(&self, image: &Image, name: &str) -> Command {
        self.reach(pandofs!("push", image.tree(name), self.url(name)))
    }

    pub(super) fn pull(&self, image: &Image, name: &str) -> Command {
        self.reach(pandofs!("pull", self.url(name), image.tree(name)))
    }

    pub(super) fn bucket(&self, action: &str, name: &str) -> Command {
        self.reach(pandofs!("bucket", action, self.url(name)))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let listing = self.bucket("list", "").arg("--json").json();
        listing["snapshots"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The first page of the keys below `pandofs/` and `prefix`.
    pub(super) fn keys(&self, prefix: &str) -> Vec<String> {
        let mut list = self.bucket.list_objects_v2(Some(&self.credentials));
        list.with_prefix(format!("pandofs/{prefix}"));
        let page = self.agent.get(list.sign(MINUTE).as_str()).call().unwrap().body_mut().read_to_string().unwrap();
        ListObjectsV2::parse_response(&page).unwrap().contents.into_iter().map(|object| object.key).collect()
    }

    pub(super) fn get(&self, key: &str) -> Vec<u8> {
        let url = self.bucket.get_object(Some(&self.credentials), key).sign(MINUTE);
        self.agent.get(url.as_str()).call().unwrap().body_mut().read_to_vec().unwrap()
    }

    pub(super) fn put(&self, key: &str, body: &[u8]) {
        self.agent.put(self.bucket.put_object(Some(&self.credentials), key).sign(MINUTE).as_str()).send(body).unwrap();
    }

    pub(super) fn delete(&self, key: &str) {
        self.agent
            .delete(self.bucket.delete_object(Some(&self.credentials), key).sign(MINUTE).as_str())
            .call()
            .unwrap();
    }
}
