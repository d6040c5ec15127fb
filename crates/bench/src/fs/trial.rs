//! One workload on one new file system, and how its steps are measured.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::disk::Traffic;
use super::subject::Subject;
use crate::system;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Kib,
    PerSecond,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Figure {
    pub row: String,
    pub value: f64,
    pub unit: Unit,
    #[serde(flatten)]
    pub traffic: Option<Traffic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_peak_bytes: Option<u64>,
}

/// When a measurement empties the caches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caches {
    /// Before and after.
    Cold,
    /// Only after.
    Warm,
    /// Never.
    Kept,
}

pub struct Trial<'a> {
    pub subject: Subject<'a>,
    pub scale: f64,
    pub sustain: Duration,
    /// A plain tar file of a source tree.
    pub source: &'a Path,
    /// A tar file of that tree as a built git checkout.
    pub checkout: &'a Path,
    /// About how much memory a step fills. That much is touched before each, untimed.
    pub filled_bytes: u64,
    /// A directory that is not on the disk under test.
    pub scratch: &'a Path,
    /// What the first file system answered to each question.
    pub answers: &'a mut HashMap<String, Vec<String>>,
    pub figures: Vec<Figure>,
}

impl Trial<'_> {
    pub fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.scale) as u64).max(2)
    }

    /// Times work on the file system as it is, until that is durable. The file system is then remounted.
    pub fn warm<T>(&mut self, row: &str, work: impl FnOnce(&Subject<'_>) -> Result<T>) -> Result<T> {
        self.measure(row, Caches::Warm, work)
    }

    /// Like [`warm`](Self::warm) with empty caches. Mounting is timed too, so nothing is read ahead for free.
    pub fn cold<T>(&mut self, row: &str, work: impl FnOnce(&Subject<'_>) -> Result<T>) -> Result<T> {
        self.measure(row, Caches::Cold, work)
    }

    /// Like [`warm`](Self::warm) with no remount, for a step of a program that goes on running.
    pub fn live<T>(&mut self, row: &str, work: impl FnOnce(&Subject<'_>) -> Result<T>) -> Result<T> {
        self.measure(row, Caches::Kept, work)
    }

    fn measure<T>(&mut self, row: &str, caches: Caches, work: impl FnOnce(&Subject<'_>) -> Result<T>) -> Result<T> {
        system::check_interrupt()?;
        let subject = &mut self.subject;
        subject.make_durable()?;
        if caches == Caches::Cold {
            subject.unmount()?;
        }
        system::touch_memory(self.filled_bytes);
        let (before, start) = (subject.disk.traffic()?, Instant::now());
        if caches == Caches::Cold {
            subject.mount()?;
        }
        let result = work(subject).with_context(|| row.to_owned())?;
        subject.make_durable()?;
        let (value, server_peak_bytes) = (start.elapsed().as_secs_f64(), subject.server_peak_bytes()?);
        // What a file system puts off until it is unmounted counts as traffic, though not as time.
        if caches != Caches::Kept {
            subject.unmount()?;
        }
        let traffic = Some(subject.disk.traffic()?.since(before));
        self.figures.push(Figure { row: row.to_owned(), value, unit: Unit::Seconds, traffic, server_peak_bytes });
        if caches != Caches::Kept {
            subject.mount()?;
        }
        Ok(result)
    }

    pub fn note(&mut self, row: &str, value: f64, unit: Unit) {
        self.figures.push(Figure { row: row.to_owned(), value, unit, traffic: None, server_peak_bytes: None });
    }

    /// Turns the time that was just measured into a rate.
    pub fn restate_as_rate(&mut self, operations: u64) {
        let figure = self.figures.last_mut().expect("something was measured");
        (figure.value, figure.unit) = (operations as f64 / figure.value, Unit::PerSecond);
    }

    /// Fails unless every file system gives the same lines for a question, in any order.
    pub fn agree(&mut self, question: &str, answer: &str) -> Result<()> {
        let mut lines: Vec<String> = answer.lines().map(str::to_owned).collect();
        lines.sort_unstable();
        let first = self.answers.entry(question.to_owned()).or_insert_with(|| lines.clone());
        ensure!(*first == lines, "{question} gave another answer than it did before");
        Ok(())
    }
}
