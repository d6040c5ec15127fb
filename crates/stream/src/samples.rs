//! Checks that the samples in `tests/samples` leave no part of the format out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::frame::Frames;
use crate::record::{Heading, Step, next_step};
use crate::wire::Reader;

#[test]
fn the_samples_use_every_record_every_kind_and_every_form_of_frame() {
    let (mut records, mut kinds, mut flags, mut bases) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new(), 0);
    for name in ["whole", "incremental", "file"] {
        let file = format!("{}/tests/samples/format-1/{name}.stream", env!("CARGO_MANIFEST_DIR"));
        let (mut frames, mut path) = (Frames::new(std::fs::File::open(file).unwrap()), PathBuf::new());
        while let Some(frame) = frames.next_frame().unwrap() {
            flags.insert((frame.is_compressed(), frame.is_last()));
            let contents = frame.unpack().unwrap();
            let mut reader = Reader(&contents);
            if frame.offset() == 0 {
                bases += Heading::decode(&mut reader).unwrap().base.iter().count();
            }
            while let Some(step) = next_step(&mut reader, &mut path).unwrap() {
                let mut record = Vec::new();
                step.encode(&mut record);
                records.insert(record[0]);
                kinds.extend(matches!(step, Step::Put(..)).then(|| record[1]));
            }
        }
    }
    assert_eq!(records, (2..=10).collect());
    assert_eq!(kinds, BTreeSet::from(*b"fdlpscb"));
    assert_eq!((flags, bases), (BTreeSet::from([(true, false), (true, true), (false, true)]), 1));
}
