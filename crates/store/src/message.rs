//! Messages to single keys, and the merge functions that give upserts their meaning.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::codec::{Decoder, Encode};
use crate::error::{Error, Result};

/// Gives meaning to the deltas of [`Batch::upsert`](crate::Batch::upsert).
///
/// The store calls it on any thread, at any time from the write to the read, and maybe more than once for one
/// delta. So its result must depend on its arguments alone, in this and every later version of the program. It must
/// not panic, whatever the bytes, nor call the store.
pub trait Merge: Send + Sync + 'static {
    /// Applies one delta. `None` stands for a key that is absent, both before and after.
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]);

    /// Returns one delta with the effect of two, if there is one. This keeps a much-updated key small and quick to
    /// read while its value lies further down the tree.
    fn combine(&self, older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        let _ = (older, newer);
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The payload is the value.
    Put = 0,
    /// There is no payload.
    Delete = 1,
    /// The payload is deltas, oldest first, each a function id and a string.
    Upsert = 2,
}

impl Kind {
    #[inline]
    pub(crate) fn decode(number: u8) -> Result<Self> {
        match number {
            0 => Ok(Self::Put),
            1 => Ok(Self::Delete),
            2 => Ok(Self::Upsert),
            _ => Err(Error::damaged("a message is of no known kind")),
        }
    }
}

pub(crate) fn encode_delta(function: u8, delta: &[u8], payload: &mut Vec<u8>) {
    payload.push(function);
    payload.string(delta);
}

fn decode_delta<'a>(input: &mut Decoder<'a>) -> Result<(u8, &'a [u8])> {
    Ok((input.byte()?, input.string()?))
}

/// The merge functions that the caller registered, by id.
#[derive(Clone, Default)]
pub(crate) struct Functions(BTreeMap<u8, (String, Arc<dyn Merge>)>);

impl Functions {
    pub(crate) fn register(&mut self, id: u8, name: &str, function: impl Merge) {
        self.0.insert(id, (name.to_owned(), Arc::new(function)));
    }

    fn find(&self, id: u8) -> Result<&(String, Arc<dyn Merge>)> {
        self.0.get(&id).ok_or_else(|| Error::MissingMerge(format!("with id {id}")))
    }

    pub(crate) fn name(&self, id: u8) -> Result<&str> {
        Ok(&self.find(id)?.0)
    }

    /// Fails unless `id` means here what it meant to the program that stored it.
    pub(crate) fn require(&self, id: u8, name: &str) -> Result<()> {
        match self.name(id) {
            Ok(registered) if registered == name => Ok(()),
            _ => Err(Error::MissingMerge(format!("{name:?} with id {id}"))),
        }
    }

    pub(crate) fn apply(&self, value: &mut Option<Vec<u8>>, deltas: &[u8]) -> Result<()> {
        let mut input = Decoder(deltas);
        while !input.is_empty() {
            let (id, delta) = decode_delta(&mut input)?;
            self.find(id)?.1.apply(value, delta);
        }
        Ok(())
    }

    /// The one delta that does what `older` and `newer` do, if each is one delta and their function has it. It is never
    /// longer than the two.
    pub(crate) fn combine(&self, older: &[u8], newer: &[u8]) -> Result<Option<Vec<u8>>> {
        let apart_bytes = older.len() + newer.len();
        let (mut older, mut newer) = (Decoder(older), Decoder(newer));
        let ((id, first), (other_id, second)) = (decode_delta(&mut older)?, decode_delta(&mut newer)?);
        if id != other_id || !older.is_empty() || !newer.is_empty() {
            return Ok(None);
        }
        // Both deltas have been accepted by now, so a panic here would meet every reader and every later open.
        let function = &self.find(id)?.1;
        let combined =
            catch_unwind(AssertUnwindSafe(|| function.combine(first, second))).unwrap_or(None).map(|delta| {
                let mut payload = Vec::with_capacity(delta.len() + 4);
                encode_delta(id, &delta, &mut payload);
                payload
            });
        Ok(combined.filter(|payload| payload.len() <= apart_bytes))
    }

    /// The value of a key, given what lies below its upserts and those upserts, oldest first.
    pub(crate) fn resolve<'a>(
        &self,
        base: Option<&[u8]>,
        upserts: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<Vec<u8>>> {
        let mut value = base.map(<[u8]>::to_vec);
        for deltas in upserts {
            self.apply(&mut value, deltas)?;
        }
        Ok(value)
    }

    /// One payload for several upserts, oldest first.
    pub(crate) fn chain<'a>(&self, mut upserts: impl Iterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
        let mut chain = upserts.next().unwrap_or_default().to_vec();
        for deltas in upserts {
            match self.combine(&chain, deltas)? {
                Some(combined) => chain = combined,
                None => chain.extend_from_slice(deltas),
            }
        }
        Ok(chain)
    }
}
