//! A user's variables and home directory.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pandofs_bucket::{Bucket, Choices, Result, Settings};
use tempfile::TempDir;

use crate::mock::{Mock, json_credentials, listing, ok};

pub(crate) const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "variable"), ("AWS_SECRET_ACCESS_KEY", "secret")];

/// The AWS SDK reads the variables of the process, so the tests take turns. Each makes this first.
pub(crate) struct Machine {
    pub(crate) store: Mock,
    /// Stands where the instance metadata service would be.
    pub(crate) metadata: Mock,
    pub(crate) choices: Choices,
    home: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    /// Every service that has a default address is given one on loopback.
    pub(crate) fn new() -> Machine {
        static TURNS: Mutex<()> = Mutex::new(());
        let turn = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name != "PATH" && name != "TMPDIR") {
            // SAFETY: as in `set`.
            unsafe { std::env::remove_var(name) };
        }
        let machine = Machine {
            store: Mock::new(|_| listing()),
            metadata: Mock::new(|request| match request.path() {
                "/latest/api/token" => (200, "x-aws-ec2-metadata-token-ttl-seconds: 21600\r\n".into(), "pass".into()),
                "/latest/meta-data/iam/security-credentials/" => ok("role"),
                _ => ok(&json_credentials("instance", "2999")),
            }),
            choices: Choices::default(),
            home: tempfile::tempdir().unwrap(),
            _turn: turn,
        };
        std::fs::create_dir(machine.path(".aws")).unwrap();
        machine.set(&[
            ("HOME", machine.home.path().to_str().unwrap()),
            ("AWS_ENDPOINT_URL", &machine.store.url),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &machine.metadata.url),
            ("AWS_MAX_ATTEMPTS", "1"),
        ]);
        machine
    }

    pub(crate) fn set(&self, variables: &[(&str, &str)]) -> &Machine {
        for (name, value) in variables {
            // SAFETY: only this test has the turn. Other threads run only Rust, whose reads of variables take a lock.
            unsafe { std::env::set_var(name, value) };
        }
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    pub(crate) fn configure(&self, config: &str) -> &Machine {
        self.write(".aws/config", config);
        self
    }

    pub(crate) fn open(&self) -> Result<Bucket> {
        Bucket::new(Settings::from_environment(&self.choices)?, "bucket", "pandofs")
    }

    pub(crate) fn list(&self) -> Result<usize> {
        Ok(self.open()?.list("")?.len())
    }

    /// The access key that a request is signed with.
    pub(crate) fn key(&self) -> String {
        self.list().unwrap();
        self.store.take().pop().unwrap().key()
    }

    #[track_caller]
    pub(crate) fn fails_with(&self, words: &str) -> String {
        let message = self.list().unwrap_err().to_string();
        assert!(message.contains(words), "`{words}` is not in: {message}");
        message
    }
}
