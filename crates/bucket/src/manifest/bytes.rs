//! A manifest as it is stored.

use pandofs_stream::Provenance;
use sha2::{Digest, Sha256};

use super::{Increment, Manifest, Piece};
use crate::layout::Object;
use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"pandoman";
/// The version in the low half, and feature flags, of which there are none yet, in the high half.
const FORMAT: u32 = 1;
/// The same with a provenance at the end. A snapshot that has none needs no more than version 1.
const FORMAT_WITH_PROVENANCE: u32 = 2;
const DIGEST_BYTES: usize = 32;

impl Manifest {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let format = if self.provenance.is_some() { FORMAT_WITH_PROVENANCE } else { FORMAT };
        let mut out = [&MAGIC[..], &format.to_le_bytes(), &self.identity.to_le_bytes()].concat();
        out.extend([self.weight_bytes, self.whole_weight_bytes].map(u64::to_le_bytes).as_flattened());
        out.extend([self.history.len() as u32, self.whole_at as u32].map(u32::to_le_bytes).as_flattened());
        put_pieces(&mut out, &self.whole);
        for increment in &self.history {
            out.extend(increment.base.to_le_bytes());
            put_pieces(&mut out, &increment.pieces);
        }
        out.extend(self.provenance.iter().flat_map(Provenance::encode));
        out.extend(Sha256::digest(&out));
        out
    }

    pub(crate) fn decode(key: &str, bytes: &[u8]) -> Result<Manifest> {
        let damaged = |what| Error::Damaged { key: key.into(), what };
        let checked =
            bytes.split_last_chunk::<DIGEST_BYTES>().filter(|(body, digest)| Sha256::digest(body)[..] == digest[..]);
        let (mut rest, _) = checked.ok_or_else(|| damaged("it fails its checksum"))?;
        if take(&mut rest) != Some(MAGIC) {
            return Err(damaged("it is not a manifest"));
        }
        let manifest = match take_u32(&mut rest) {
            Some(FORMAT) => take_manifest(&mut rest).filter(|_| rest.is_empty()),
            Some(FORMAT_WITH_PROVENANCE) => take_manifest(&mut rest)
                .and_then(|manifest| Some(Manifest { provenance: Some(Provenance::decode(rest).ok()?), ..manifest })),
            _ => return Err(Error::Unsupported(key.into())),
        };
        manifest.ok_or_else(|| damaged("it is malformed"))
    }
}

fn put_pieces(out: &mut Vec<u8>, pieces: &[Piece]) {
    out.extend((pieces.len() as u32).to_le_bytes());
    for piece in pieces {
        out.extend(piece.object.digest);
        out.extend([piece.object.size_bytes, piece.offset, piece.length_bytes].map(u32::to_le_bytes).as_flattened());
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    take(rest).map(u32::from_le_bytes)
}

fn take_manifest(rest: &mut &[u8]) -> Option<Manifest> {
    let identity = u128::from_le_bytes(take(rest)?);
    let (weight_bytes, whole_weight_bytes) = (u64::from_le_bytes(take(rest)?), u64::from_le_bytes(take(rest)?));
    let (increments, whole_at) = (take_u32(rest)?, take_u32(rest)?);
    let whole = take_pieces(rest)?;
    let increment = |_| Some(Increment { base: u128::from_le_bytes(take(rest)?), pieces: take_pieces(rest)? });
    let history = (0..increments).map(increment).collect::<Option<_>>()?;
    let manifest = Manifest {
        whole_weight_bytes,
        history,
        whole_at: whole_at as usize,
        ..Manifest::new(identity, weight_bytes, whole)
    };
    (whole_at <= increments).then_some(manifest)
}

fn take_pieces(rest: &mut &[u8]) -> Option<Vec<Piece>> {
    let count = take_u32(rest)?;
    let piece = |_| {
        let object = Object { digest: take(rest)?, size_bytes: take_u32(rest)? };
        let piece = Piece { object, offset: take_u32(rest)?, length_bytes: take_u32(rest)? };
        (piece.offset.checked_add(piece.length_bytes)? <= object.size_bytes).then_some(piece)
    };
    (0..count).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::after_days;
    use super::*;

    #[test]
    fn a_manifest_comes_back_and_no_changed_byte_makes_its_reader_panic() {
        let provenance = Provenance::decode(&[&[0; 40][..], b"\x04host/path"].concat()).unwrap();
        [None, Some(provenance)]
            .into_iter()
            .for_each(|provenance| change_each_byte(Manifest { provenance, ..after_days(2) }));
    }

    fn change_each_byte(manifest: Manifest) {
        let bytes = manifest.encode();
        assert_eq!(Manifest::decode("key", &bytes).unwrap(), manifest);
        for at in 0..bytes.len() - DIGEST_BYTES {
            let mut changed = bytes.clone();
            changed[at] ^= 0xff;
            assert!(matches!(Manifest::decode("key", &changed), Err(Error::Damaged { .. })));
            changed.truncate(bytes.len() - DIGEST_BYTES);
            changed.extend(Sha256::digest(&changed));
            if let Ok(manifest) = Manifest::decode("key", &changed) {
                assert_eq!(manifest.encode(), changed);
            }
        }
    }

    /// The tests of the command pull the sample, if they have a store to put it in.
    #[test]
    fn the_sample_of_format_1_uses_every_feature_and_is_what_this_code_writes() {
        let read = |name: &str| {
            let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1/pandofs");
            let bytes = std::fs::read(format!("{sample}/snapshots/{name}.snapshot")).unwrap();
            let manifest = Manifest::decode(name, &bytes).unwrap();
            assert_eq!(manifest.encode(), bytes);
            for object in manifest.objects() {
                assert_eq!(Object::of(&std::fs::read(format!("{sample}/objects/{}", object.name())).unwrap()), object);
            }
            manifest
        };
        let (first, last) = (read("first"), read("daily/last"));
        assert!(first.history.is_empty() && first.whole.len() > 1);
        assert!(first.whole != last.whole && first.whole.iter().any(|piece| last.whole.contains(piece)));
        assert!((1..last.history.len()).contains(&last.whole_at));
        assert!(last.history.iter().any(|increment| increment.pieces[0].offset > 0), "there is no bundle");
    }
}
