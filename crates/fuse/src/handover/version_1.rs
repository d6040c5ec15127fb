//! Version 1 of the state is released, so its sample must go on meaning this. Never remake the sample.

use super::*;
use crate::control::{OFFER_IOCTL, TICKET_IOCTL};
use crate::handles::Handle;

const SAMPLE: &[u8] = include_bytes!("../../tests/samples/handover-1.state");
const FIRST_COPY: u64 = 9 << 32 | 2;
const SECOND_COPY: u64 = 10 << 32 | 2;

fn main_connection() -> SavedConnection {
    SavedConnection {
        channel: 0,
        device: 52,
        kernel: Kernel {
            extended_setxattr: true,
            allows_direct_handles: true,
            zeroes_stored_pages: false,
            expires_names: false,
        },
        open_files: vec![
            SavedFile {
                node: 3,
                cached: 5,
                direct_writers: 2,
                writers: 4,
                mappable: 1,
                is_mapped: true,
                page_reads: Some(6),
            },
            SavedFile {
                node: 7,
                cached: 1,
                direct_writers: 0,
                writers: 0,
                mappable: 0,
                is_mapped: false,
                page_reads: None,
            },
        ],
        open_directories: vec![(2, 3)],
        refusals: vec![(3, Refusal { errno: 28, copy: None }), (4, Refusal { errno: 122, copy: Some(SECOND_COPY) })],
        resized: vec![3],
        limited_files: Some(vec![LimitedFile { node: 3, handles: 4, branches: vec![(2, 1 << 20)] }]),
        loans: vec![],
    }
}

fn private_connection() -> SavedConnection {
    SavedConnection {
        channel: 2,
        device: 53,
        kernel: Kernel {
            extended_setxattr: true,
            allows_direct_handles: false,
            zeroes_stored_pages: true,
            expires_names: false,
        },
        open_files: vec![],
        open_directories: vec![],
        refusals: vec![],
        resized: vec![],
        limited_files: None,
        loans: vec![(FIRST_COPY, 7)],
    }
}

fn jobs() -> Vec<SavedJob> {
    let first = SavedCopy {
        base: 2,
        tree: FIRST_COPY,
        door: format!(".pandofs-job-{}", "a".repeat(32)),
        user: 1000,
        limit_bytes: None,
        may_reuse: false,
        may_be_private: true,
        shown_by: ShownBy::Own { connection: Box::new(private_connection()), mount: 3 },
    };
    let second = SavedCopy {
        base: 2,
        tree: SECOND_COPY,
        door: format!(".pandofs-job-{}", "b".repeat(32)),
        user: 1001,
        limit_bytes: Some(4096),
        may_reuse: true,
        may_be_private: false,
        shown_by: ShownBy::Device(52),
    };
    vec![
        SavedJob { process: 4001, line: 1, trees: vec![(2, FIRST_COPY)], copies: vec![first] },
        SavedJob { process: 4002, line: 4, trees: vec![(2, SECOND_COPY)], copies: vec![second] },
        SavedJob { process: 4003, line: 5, trees: vec![(1, 2)], copies: vec![] },
    ]
}

#[test]
fn the_sample_has_every_value() {
    let line = SAMPLE.split(|&byte| byte == b'\n').next().unwrap();
    let mut state: serde_json::Value = serde_json::from_slice(line).unwrap();
    let expected = SavedMount { main: main_connection(), jobs: jobs(), numbers: vec![(1 << 31 | 7, FIRST_COPY)] };
    assert_eq!(serde_json::from_value::<SavedMount>(state["mount"].take()).unwrap(), expected);
}

#[test]
fn the_ioctls_and_the_handles_that_the_kernel_keeps_mean_what_they_did() {
    assert_eq!([TICKET_IOCTL, OFFER_IOCTL], [0x8020_be70, 0x4004_be71]);
    let meanings = [1, 2, 4].map(Handle).map(|handle| (handle.writes(), handle.is_direct()));
    assert_eq!(meanings, [(false, false), (true, false), (false, true)]);
}
