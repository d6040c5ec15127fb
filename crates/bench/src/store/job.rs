//! One engine's run. It has a process to itself, so that its memory can be limited and its traffic counted.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::data::{KEY_BYTES, VALUE_BYTES};
use super::engines::{Engine, Kind, Settings};
use super::workload::{Client, Goal, Workload};
use crate::chart::rounded;
use crate::{cgroup, system};

const RECORDS_AT_SCALE_ONE: f64 = 6e6;
/// Every engine is made durable this often.
const SESSION: Duration = Duration::from_secs(1);
/// A counted workload is cut short when it has been slower than this for a whole [`TRIAL`].
const LEAST_PER_SECOND: f64 = 30_000.0;
const TRIAL: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub engine: Kind,
    pub settings: Settings,
    pub workloads: Vec<Workload>,
    pub scale: f64,
    pub group: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub workload: Workload,
    pub operations: u64,
    /// Until all was durable and the background work had settled.
    pub seconds: f64,
    pub is_cut_short: bool,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// The space of the engine's files afterwards, over the bytes of its keys and values.
    pub space_amplification: f64,
    /// The most memory that the process has had so far. Of the page cache, only what it maps counts.
    pub peak_resident_bytes: u64,
}

impl Outcome {
    pub fn per_second(&self) -> f64 {
        self.operations as f64 / self.seconds
    }

    /// The bytes written to the device over those given to the engine, where every operation is a write.
    pub fn write_amplification(&self) -> Option<f64> {
        let operation_bytes = match self.workload {
            Workload::Insert => KEY_BYTES + VALUE_BYTES,
            Workload::Upsert => KEY_BYTES + size_of::<u64>(),
            _ => return None,
        };
        Some(self.written_bytes as f64 / (self.operations * operation_bytes as u64) as f64)
    }
}

impl Job {
    /// Runs the job in a new process, and tells of each workload as it ends.
    pub fn run(&self, label: &str) -> Result<Vec<Outcome>> {
        let mut command = Command::new(std::env::current_exe()?);
        // The usual advice under a memory limit. Otherwise glibc keeps apart what each thread has freed.
        command.env("MALLOC_ARENA_MAX", "2");
        let mut child = command.arg("store-job").arg(serde_json::to_string(self)?).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let outcomes: Result<Vec<Outcome>> = lines
            .map(|line| {
                system::check_interrupt()?;
                let outcome: Outcome = serde_json::from_str(&line?)?;
                let (workload, rate) = (system::name(outcome.workload), rounded(outcome.per_second()));
                let remark = if outcome.is_cut_short { ", cut short" } else { "" };
                eprintln!("{label}: {workload}: {rate} a second for {:.1} s{remark}", outcome.seconds);
                Ok(outcome)
            })
            .collect();
        if outcomes.is_err() {
            child.kill()?;
        }
        let (status, outcomes) = (child.wait()?, outcomes?);
        system::check_interrupt()?;
        ensure!(status.success(), "{label} ended with {status} (SIGKILL means that it ran out of memory)");
        Ok(outcomes)
    }

    fn records(&self) -> u64 {
        (RECORDS_AT_SCALE_ONE * self.scale) as u64
    }

    fn measure(&self, workload: Workload, engine: &dyn Engine, client: &mut Client) -> Result<Outcome> {
        let goal = workload.goal(self.records(), self.scale);
        let is_reached = |operations: u64, elapsed: Duration| match goal {
            Goal::Operations(wanted) => operations >= wanted,
            Goal::Time(wanted) => elapsed >= wanted,
        };
        client.random.seed(workload as u64);
        let (before, start) = (traffic()?, Instant::now());
        let (mut operations, mut is_done, mut is_cut_short) = (0, false, false);
        let mut progress = vec![(Duration::ZERO, 0)];
        while !is_done && !is_cut_short {
            let mut elapsed = start.elapsed();
            let session_end = elapsed + SESSION;
            engine.session(workload.writes(), &mut |session| {
                while !is_done && elapsed < session_end {
                    let left = if let Goal::Operations(wanted) = goal { wanted - operations } else { u64::MAX };
                    operations += client.step(workload, session, left)?;
                    // Reading the clock costs a good part of the quickest operations.
                    if operations % 16 == 0 || workload == Workload::ScanFull {
                        elapsed = start.elapsed();
                    }
                    is_done = is_reached(operations, elapsed);
                }
                Ok(())
            })?;
            progress.push((start.elapsed(), operations));
            is_cut_short = !is_done && matches!(goal, Goal::Operations(_)) && is_too_slow(&progress);
        }
        if workload.writes() {
            engine.settle()?;
        }
        let (seconds, after) = (start.elapsed().as_secs_f64(), traffic()?);
        let data_bytes = client.model.records * (KEY_BYTES + VALUE_BYTES) as u64;
        Ok(Outcome {
            workload,
            operations,
            seconds,
            is_cut_short,
            read_bytes: after.0 - before.0,
            written_bytes: after.1.saturating_sub(before.1),
            space_amplification: allocated_bytes(&self.settings.directory) as f64 / data_bytes as f64,
            peak_resident_bytes: system::counter("/proc/self/status", "VmHWM:")? << 10,
        })
    }

    /// Gives an engine that could not insert the records in time a new store that has them all, in key order.
    fn refill(&self, engine: Box<dyn Engine>, client: &mut Client) -> Result<Box<dyn Engine>> {
        drop(engine);
        std::fs::remove_dir_all(&self.settings.directory)?;
        let (engine, model) = (self.engine.create(&self.settings)?, &mut client.model);
        (model.records..self.records()).for_each(|_| _ = model.insert());
        let mut slots = model.slots_from(0).peekable();
        while slots.peek().is_some() {
            engine.session(true, &mut |session| {
                slots.by_ref().take(100_000).try_for_each(|slot| session.put(&model.key(slot), &model.value(slot)))
            })?;
        }
        engine.settle()?;
        Ok(engine)
    }
}

/// `progress` holds the time and the count of operations after each session.
fn is_too_slow(progress: &[(Duration, u64)]) -> bool {
    let Some(&(now, operations)) = progress.last() else { return false };
    let trial_start = progress.iter().rfind(|(then, _)| now - *then >= TRIAL);
    trial_start
        .is_some_and(|&(then, before)| ((operations - before) as f64) < LEAST_PER_SECOND * (now - then).as_secs_f64())
}

/// The process of a job. It prints each outcome as a line of JSON.
pub fn serve(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    job.group.as_deref().map(cgroup::join).transpose()?;
    let (mut engine, mut client) = (job.engine.create(&job.settings)?, Client::new(job.records()));
    for &workload in &job.workloads {
        let outcome = job.measure(workload, &*engine, &mut client).with_context(|| system::name(workload))?;
        println!("{}", serde_json::to_string(&outcome)?);
        if workload == Workload::Insert && outcome.is_cut_short && job.workloads.len() > 1 {
            engine = job.refill(engine, &mut client)?;
        }
    }
    Ok(())
}

/// The bytes that this process has read from devices, and written to them.
fn traffic() -> Result<(u64, u64)> {
    let counter = |label| system::counter("/proc/self/io", label);
    Ok((counter("read_bytes:")?, counter("write_bytes:")?.saturating_sub(counter("cancelled_write_bytes:")?)))
}

/// An engine may remove a file while this looks, and that file then counts for nothing.
fn allocated_bytes(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| allocated_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.blocks() * 512),
    }
}
