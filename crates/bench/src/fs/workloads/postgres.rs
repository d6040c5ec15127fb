//! PostgreSQL with its default settings, under pgbench.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Trial;
use crate::system::{self, run, warn_on};

/// Debian keeps the server's programs off the search path, in a directory for each version below this one.
pub const VERSIONS: &str = "/usr/lib/postgresql";
/// The server refuses to run as root.
const USER: &str = "postgres";

const PGBENCH_SCALE: u64 = 30;
/// About what one unit of that scale takes, in the tables and in the write-ahead log.
const BYTES_FOR_SCALE: u64 = 32 << 20;
const CLIENTS: u64 = 4;
const TRANSACTIONS_OF_CLIENT: u64 = 3000;

/// A database's files, and where its server listens: on a Unix socket only.
struct Cluster {
    programs: PathBuf,
    data: PathBuf,
    sockets: tempfile::TempDir,
}

impl Cluster {
    fn create(data: PathBuf, scratch: &Path) -> Result<Self> {
        let newest = std::fs::read_dir(VERSIONS)?.flatten().map(|entry| entry.path()).max();
        let programs = newest.context("PostgreSQL is not installed")?.join("bin");
        let cluster = Self { programs, data, sockets: system::scratch_directory(scratch)? };
        run!("install", "--directory", "--mode=700", "--owner", USER, &cluster.data, cluster.sockets.path())?;
        cluster.call("initdb", &[])?;
        Ok(cluster)
    }

    fn call(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("runuser");
        command.args(["--user", USER, "--"]).arg(self.programs.join(program)).args(arguments);
        command.env("PGDATA", &self.data).env("PGHOST", self.sockets.path()).current_dir(self.sockets.path());
        system::output_of(&mut command, &[0])
    }

    fn start(&self) -> Result<Server<'_>> {
        let options = format!("-h '' -k '{}'", self.sockets.path().display());
        self.call("pg_ctl", &["start", "--log", "log", "--options", &options])?;
        Ok(Server(self))
    }
}

/// Dropping it stops the server.
struct Server<'a>(&'a Cluster);

impl Drop for Server<'_> {
    fn drop(&mut self) {
        warn_on(self.0.call("pg_ctl", &["stop"]));
    }
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let cluster = Cluster::create(trial.subject.root.join("data"), trial.scratch)?;
    let (scale, transactions) = (trial.scaled(PGBENCH_SCALE), trial.scaled(TRANSACTIONS_OF_CLIENT));
    trial.filled_bytes = scale * BYTES_FOR_SCALE;

    let server = cluster.start()?;
    trial.live("postgres-load", |_| cluster.call("pgbench", &["--initialize", &format!("--scale={scale}")]))?;
    let (clients, count) = (format!("--client={CLIENTS}"), format!("--transactions={transactions}"));
    trial.live("postgres-run", |_| cluster.call("pgbench", &[&clients, &count]))?;
    drop(server);

    trial.subject.remount()?;
    let _server = cluster.start()?;
    let audit = "SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts) FROM pgbench_history";
    let found = cluster.call("psql", &["--no-psqlrc", "--no-align", "--tuples-only", "--command", audit])?;
    ensure!(found.trim() == format!("{}|t", CLIENTS * transactions), "the accounts do not add up: {found}");
    Ok(())
}
