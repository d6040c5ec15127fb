//! Finding damage and inconsistencies, and saving what is left.

mod data;
mod links;
mod plan;
mod records;
mod salvage;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use pandofs_store::{Batch, Damage, Scan, View};

pub use salvage::Salvaged;

use crate::error::unless_damaged;
use crate::schema::{HEADER_KEY, Header, Inode, Place};
use crate::view::Cancel;
use crate::{Error, Result, StoreError, Volume};

/// What a check found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How much of the device was read and compared with its checksums.
    pub checked_bytes: u64,
    /// Faults that parity or a second copy makes up for. A scrub has mended them.
    pub mendable: u64,
    /// Names of files of all kinds but directories.
    pub files: u64,
    /// Directories, the root included.
    pub directories: u64,
    /// What is lost or wrong.
    pub problems: Vec<Problem>,
}

impl Report {
    /// Whether nothing is lost or wrong.
    pub fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }
}

/// Something that is lost or wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file or directory that it affects, if it is one that has a path.
    pub path: Option<PathBuf>,
    /// What is the matter.
    pub what: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(formatter, "{}: {}", path.display(), self.what),
            None => formatter.write_str(&self.what),
        }
    }
}

impl Volume {
    /// Reads every structure and checksum, changes nothing, and names the paths that are damaged.
    ///
    /// # Errors
    /// Damage is in the report. An error means that the check could not be finished.
    pub fn check(&self) -> Result<Report> {
        self.report(false)
    }

    /// Does what [`check`](Volume::check) does, and rewrites what parity or a second copy can restore.
    pub fn scrub(&self) -> Result<Report> {
        self.report(true)
    }

    fn report(&self, mend: bool) -> Result<Report> {
        let store = self.files().store.check_while(mend, &|| self.cancel().check().is_ok())?;
        let audit = Audit::run(self.files().view(), self.cancel(), !store.lost.is_empty())?;
        let mut problems = audit.problems();
        if problems.is_empty() {
            problems.extend(store.lost.into_iter().map(|damage| Problem { path: None, what: damage.what }));
        }
        let (files, directories) = (audit.files, audit.directories);
        Ok(Report { checked_bytes: store.checked_bytes, mendable: store.mendable, files, directories, problems })
    }
}

/// A pass over all keys of a view. It notes what is wrong, and how a salvaged copy would be put right.
struct Audit {
    view: View,
    /// What tells whether a key is certain. It is `view`, unless that looks beneath damage.
    strict: View,
    cancel: Cancel,
    findings: Vec<(Place, String)>,
    /// The changes that would mend those findings, or bring them a step closer to it.
    repairs: Batch,
    /// Key ranges that scans could not read.
    damage: Vec<Damage>,
    /// The names of files that have lost part of their data or their attributes.
    partial: Vec<Place>,
    /// Data from beneath damage that is known to have been deleted.
    stale: Vec<Range<Vec<u8>>>,
    /// Inodes from beneath damage, whose permissions may have been narrowed since.
    doubtful: Vec<Doubtful>,
    files: u64,
    directories: u64,
    bytes: u64,
}

struct Doubtful {
    name: Place,
    /// Where its record is. For a hard link that is not at its name.
    content: Place,
    inode: Inode,
}

impl Audit {
    fn new(view: View, cancel: &Cancel) -> Audit {
        Audit {
            strict: view.clone(),
            view,
            cancel: cancel.clone(),
            findings: Vec::new(),
            repairs: Batch::new(),
            damage: Vec::new(),
            partial: Vec::new(),
            stale: Vec::new(),
            doubtful: Vec::new(),
            files: 0,
            directories: 0,
            bytes: 0,
        }
    }

    /// What clones share is read once, unless there is damage, which has to be found under each of its names.
    fn run(view: View, cancel: &Cancel, expect_damage: bool) -> Result<Audit> {
        let mut audit = Audit::new(view, cancel);
        match audit
            .view
            .get(HEADER_KEY)
            .map_err(Error::from)
            .and_then(|value| Header::decode(&value.unwrap_or_default()))
        {
            Ok(_) => {}
            Err(error @ Error::Store(StoreError::Io(_))) => return Err(error),
            Err(error) => audit.note(&Place::default(), format!("the volume's header cannot be read: {error}")),
        }
        let relatives = if expect_damage { Vec::new() } else { plan::relatives(&audit.view)? };
        audit.check_data(&relatives)?;
        audit.check_records()?;
        Ok(audit)
    }

    /// Adds the findings for the names that damage has hidden, of which an earlier version may lie beneath it.
    fn look_beneath_damage(&mut self) -> Result<()> {
        let mut beneath = Audit::new(self.view.beneath_damage(), &self.cancel);
        (beneath.strict, beneath.damage) = (self.view.clone(), self.damage.clone());
        beneath.check_data(&[])?;
        // Data that is merely out of place is stale, or its file is found to be partial below.
        let recovered = BTreeSet::from_iter(&beneath.partial);
        beneath.findings.retain(|(place, _)| recovered.contains(place));
        beneath.check_records()?;
        let known = BTreeSet::from_iter(self.findings.iter().map(|(place, _)| place.clone()));
        self.findings.extend(beneath.findings.into_iter().filter(|(place, _)| !known.contains(place)));
        self.partial.extend(beneath.partial);
        for Doubtful { name, inode: Inode { mode, uid, gid, .. }, .. } in &beneath.doubtful {
            self.note(name, format!("its permissions are in doubt; it once had mode {mode:o} and owner {uid}:{gid}"));
        }
        (self.stale, self.doubtful) = (beneath.stale, beneath.doubtful);
        Ok(())
    }

    fn note(&mut self, place: &Place, what: impl Into<String>) {
        self.findings.push((place.clone(), what.into()));
    }

    fn problems(&self) -> Vec<Problem> {
        let problem = |(place, what): &(Place, String)| Problem { path: place.visible_path(), what: what.clone() };
        self.findings.iter().map(problem).collect()
    }

    /// Hands each pair to `visit`, and notes damage. A pair that `visit` finds malformed is to be deleted.
    fn scan(&mut self, mut scan: Scan, mut visit: impl FnMut(&mut Audit, &[u8], &[u8]) -> Result<()>) -> Result<()> {
        loop {
            self.cancel.check()?;
            match scan.next_entry() {
                Ok(None) => return Ok(()),
                Ok(Some((key, value))) => match visit(self, key, value) {
                    Err(Error::Corrupt(what)) => {
                        self.note(&Place::default(), format!("{what}: \"{}\"", key.escape_ascii()));
                        self.repairs.delete(key);
                    }
                    visited => visited?,
                },
                Err(StoreError::Damaged(damage)) => self.damage.push(damage),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Whether no damage may have taken a message to a key. A run's filter can tell that where a scan cannot.
    fn is_certain(&self, key: &[u8]) -> Result<bool> {
        Ok(!self.is_damaged(key, key) || unless_damaged(self.strict.get(key))?.is_some())
    }

    /// Whether damage may have taken any key from `first` to `last`.
    fn is_damaged(&self, first: &[u8], last: &[u8]) -> bool {
        let overlaps = |(from, to): &(Vec<u8>, Vec<u8>)| from.as_slice() <= last && first <= to.as_slice();
        self.damage.iter().any(|damage| damage.keys.as_ref().is_none_or(overlaps))
    }
}
