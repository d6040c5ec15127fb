//! Small writes that must each be durable.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Trial, noise};
use crate::system::run;

const APPENDS: u64 = 3000;
const APPEND_BYTES: usize = 1000;
const TRANSACTIONS: u64 = 750;
const ROWS_IN_TRANSACTION: u64 = 10;

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let (log, contents) = (trial.subject.root.join("log"), noise(0, trial.scaled(APPENDS) as usize * APPEND_BYTES));
    trial.warm("append-fsync", |_| {
        let mut file = File::create(&log)?;
        contents
            .chunks(APPEND_BYTES)
            .try_for_each(|record| Ok(file.write_all(record).and_then(|()| file.sync_all())?))
    })?;
    ensure!(fs::read(&log)? == contents, "the appended file has the wrong bytes");

    let (transactions, mut random) = (trial.scaled(TRANSACTIONS), Rng::with_seed(1));
    let mut script = String::from("CREATE TABLE records (id INTEGER PRIMARY KEY, body BLOB);\n");
    for _ in 0..transactions {
        let rows: Vec<_> = (0..ROWS_IN_TRANSACTION).map(|_| format!("({}, randomblob(100))", random.i64(..))).collect();
        writeln!(script, "INSERT INTO records VALUES {};", rows.join(", "))?;
    }
    let (database, script_path) = (trial.subject.root.join("database"), trial.scratch.join("script.sql"));
    fs::write(&script_path, script)?;
    trial.warm("sqlite", |_| run!("sqlite3", "-bail", &database, format!(".read \"{}\"", script_path.display())))?;
    let found = run!("sqlite3", &database, "PRAGMA integrity_check; SELECT count(*) FROM records;")?;
    ensure!(found == format!("ok\n{}\n", transactions * ROWS_IN_TRANSACTION), "SQLite reports {found:?}");
    Ok(())
}
