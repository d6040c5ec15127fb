//! Checks that the samples in `tests/samples` leave no part of the format out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::frame::Frames;
use crate::record::{Heading, Step, next_step};
use crate::wire::Reader;

/// What the samples of one version hold.
#[derive(Default)]
struct Used {
    records: BTreeSet<u8>,
    /// The byte after the first, for the records in which that is a kind or flags.
    kinds: BTreeSet<u8>,
    flags: BTreeSet<u8>,
    marks: BTreeSet<u8>,
    /// Whether it is compressed, and whether it is the last.
    frames: BTreeSet<(bool, bool)>,
    /// Whether it has a base, and whether it has a provenance.
    headings: Vec<(bool, bool)>,
}

impl Used {
    fn by_version(version: u16) -> Used {
        let mut used = Used::default();
        for name in ["whole", "incremental", "file"] {
            let file = format!("{}/tests/samples/format-{version}/{name}.stream", env!("CARGO_MANIFEST_DIR"));
            let stream = std::fs::read(file).unwrap();
            assert_eq!(stream[8..10], version.to_le_bytes());
            used.add_stream(&stream);
        }
        assert_eq!(used.kinds, BTreeSet::from(*b"fdlpscb"));
        assert_eq!(used.frames, BTreeSet::from([(true, false), (true, true), (false, true)]));
        used
    }

    fn add_stream(&mut self, stream: &[u8]) {
        let (mut frames, mut path) = (Frames::new(stream), PathBuf::new());
        while let Some(frame) = frames.next_frame().unwrap() {
            self.frames.insert((frame.is_compressed(), frame.is_last()));
            let contents = frame.unpack().unwrap();
            let mut reader = Reader(&contents);
            if frame.offset() == 0 {
                let heading = Heading::decode(&mut reader).unwrap();
                self.headings.push((heading.base.is_some(), heading.provenance.is_some()));
            }
            while let Some(step) = next_step(&mut reader, &mut path).unwrap() {
                let mut record = Vec::new();
                step.encode(&mut record);
                self.records.insert(record[0]);
                self.kinds.extend(matches!(step, Step::Put(..)).then(|| record[1]));
                self.flags.extend(matches!(step, Step::SetFlags(..)).then(|| record[1]));
                self.marks.extend(matches!(step, Step::Mark(..)).then(|| record[1]));
            }
        }
    }
}

#[test]
fn the_samples_of_format_1_use_every_record_every_kind_and_every_form_of_frame() {
    let used = Used::by_version(1);
    assert_eq!(used.records, (2..=10).collect());
    assert_eq!(used.headings, [(false, false), (true, false), (false, false)]);
}

#[test]
fn the_samples_of_format_2_also_use_flags_marks_and_provenances() {
    let used = Used::by_version(2);
    assert_eq!(used.records, (2..=12).collect());
    assert_eq!(used.headings, [(false, true), (true, true), (false, false)]);
    assert_eq!((used.flags, used.marks), ([0, 1, 2, 3].into(), [1, 3, 6, 7].into()));
}
