//! The fuzz target `manifest`: decodes any bytes as a manifest whose digest is right.

use pandofs_stream::Provenance;
use sha2::{Digest, Sha256};

use super::{Manifest, Piece, fetched_bytes, requests};
use crate::layout::Object;

/// Inputs that are accepted: a manifest of each version, without its digest.
pub fn samples() -> Vec<Vec<u8>> {
    let stream = |bytes: &[u8]| vec![Piece::from(Object::of(bytes))];
    let mut manifest = Manifest::new(1, 100, stream(b"whole"));
    manifest.extend(2, 100, stream(b"before"));
    manifest.set_whole(stream(b"whole again"));
    manifest.extend(3, 100, stream(b"after"));
    let provenance = Provenance::decode(&[&[0; 40][..], b"\x04host/path"].concat()).expect("a sound provenance");
    let without_digest = |provenance| {
        let bytes = Manifest { provenance, ..manifest.clone() }.encode();
        bytes[..bytes.len() - Sha256::output_size()].to_vec()
    };
    [None, Some(provenance)].map(without_digest).into()
}

/// Says whether the input was accepted. If so it must be usable, and encode as it came.
pub fn run(input: &[u8]) -> bool {
    let bytes = [input, &Sha256::digest(input)[..]].concat();
    let Ok(mut manifest) = Manifest::decode("key", &bytes) else { return false };
    assert_eq!(manifest.encode(), bytes);
    let route = manifest.route(|base| base % 2 == 0);
    assert_eq!(requests(&route).flatten().count(), route.len());
    let _ = (fetched_bytes(&route), manifest.objects().count());
    manifest.extend(1, 1, route.clone());
    if manifest.is_due_for_whole() {
        manifest.set_whole(route);
    }
    true
}

#[test]
fn the_samples_are_accepted() {
    assert!(samples().iter().all(|sample| run(sample)));
}
