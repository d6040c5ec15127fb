//! A list of changes that take effect together.
//!
//! A batch is kept in the encoding that the log stores, and the memtable points into it. So a value is copied
//! once on its way in.

use std::ops::{BitOr, RangeBounds};

use crate::codec::{Decoder, Encode};
use crate::error::{Error, Result};
use crate::memtable::ENTRY_OVERHEAD_BYTES;
use crate::message::{Kind, encode_delta};
use crate::range::{Range, RangeRef};
use crate::read::View;
use crate::space::Need;
use crate::tree::Edge;

/// The longest key that can be written. A rename may make keys longer, and those stay readable.
pub const MAX_KEY_BYTES: usize = 1 << 20;
/// The longest value or delta that can be written.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
/// The most that one batch may hold, as [`Batch::len_bytes`] counts it.
pub const MAX_BATCH_BYTES: usize = 256 << 20;
/// The most clones and renames in one batch.
pub const MAX_BATCH_CLONES: usize = 512;

const ERASE: u8 = 3;
const CLONE: u8 = 4;
const RENAME: u8 = 5;
const DECLARE: u8 = 6;
/// Never logged.
const RESTORE: u8 = 7;

/// Which kinds of change there are, as a bit for each code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents(u8);

impl Contents {
    pub(crate) const PUTS: Self = Self(1 << Kind::Put as u8);
    pub(crate) const DELETES: Self = Self(1 << Kind::Delete as u8);
    pub(crate) const UPSERTS: Self = Self(1 << Kind::Upsert as u8);
    const ERASES: Self = Self(1 << ERASE);

    pub(crate) fn within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

impl BitOr for Contents {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Changes that [`Store::write`](crate::Store::write) applies in order, and all or none of them.
///
/// None of them reads anything. A batch that goes past a limit is refused when it is written.
#[derive(Clone, Default)]
pub struct Batch {
    pub(crate) encoded: Vec<u8>,
    pub(crate) operations: usize,
    pub(crate) clones: usize,
    /// The prefixes that they go to, together.
    pub(crate) clone_name_bytes: usize,
    pub(crate) contents: Contents,
    /// One bit for each merge function that the batch names.
    pub(crate) functions: [u64; 4],
    /// What each restore brings back.
    pub(crate) restored: Vec<Edge>,
    pub(crate) drawn_bytes: u64,
    need: Need,
    is_removal: bool,
    has_no_clone_limit: bool,
    oversize: Option<&'static str>,
}

impl std::fmt::Debug for Batch {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Batch").field("operations", &self.operations).field("bytes", &self.len_bytes()).finish()
    }
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty batch with room for about this many bytes of keys and values.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { encoded: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Whether the batch would change nothing.
    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty()
    }

    /// The bytes of its keys and values, and a few for each change.
    pub fn len_bytes(&self) -> usize {
        self.encoded.len()
    }

    /// Sets a key's value.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.begin_message(Kind::Put, key.as_ref(), value.len(), 0).extend_from_slice(value);
        self
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.begin_message(Kind::Delete, key.as_ref(), 0, 0);
        self
    }

    /// Changes a key's value by the [`Merge`](crate::Merge) function registered under `merge_id`.
    pub fn upsert(&mut self, key: impl AsRef<[u8]>, merge_id: u8, delta: impl AsRef<[u8]>) -> &mut Self {
        let delta = delta.as_ref();
        self.functions[usize::from(merge_id / 64)] |= 1 << (merge_id % 64);
        let framing_bytes = 2 + (delta.len() | 1).ilog2() as usize / 7;
        encode_delta(merge_id, delta, self.begin_message(Kind::Upsert, key.as_ref(), delta.len(), framing_bytes));
        self
    }

    /// Removes every key in a range, at a cost that does not depend on how many there are.
    pub fn delete_range<K: AsRef<[u8]>>(&mut self, range: impl RangeBounds<K>) -> &mut Self {
        self.erase(&Range::from_bounds(&range))
    }

    /// Removes every key that starts with `prefix`.
    pub fn delete_prefix(&mut self, prefix: impl AsRef<[u8]>) -> &mut Self {
        self.erase(&Range::prefix(prefix.as_ref()))
    }

    /// Replaces the keys under `to` with those under `from`, which they share on the device until either side
    /// changes. One prefix may extend the other.
    pub fn clone_prefix(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> &mut Self {
        self.graft(CLONE, from.as_ref(), to.as_ref(), &RangeRef::ALL.to_owned())
    }

    /// Like [`clone_prefix`](Self::clone_prefix), but only where the part of the key after the prefix lies in
    /// `suffixes`. Other keys under `to` stay.
    pub fn clone_range<K: AsRef<[u8]>>(
        &mut self,
        from: impl AsRef<[u8]>,
        to: impl AsRef<[u8]>,
        suffixes: impl RangeBounds<K>,
    ) -> &mut Self {
        self.graft(CLONE, from.as_ref(), to.as_ref(), &Range::from_bounds(&suffixes))
    }

    /// Takes the keys under `from` away, and replaces the keys under `to` with them.
    pub fn rename_prefix(&mut self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> &mut Self {
        self.graft(RENAME, from.as_ref(), to.as_ref(), &RangeRef::ALL.to_owned())
    }

    /// Marks a batch whose purpose is to remove things. A full store still takes it, from a reserve.
    pub fn use_reserve(&mut self) -> &mut Self {
        self.is_removal = true;
        self
    }

    /// Lets the batch reach as far into the reserve as `need` may.
    #[doc(hidden)]
    pub fn allow(&mut self, need: Need) -> &mut Self {
        self.need = self.need.max(need);
        self
    }

    /// Takes back whatever more has been [allowed](Batch::allow).
    #[doc(hidden)]
    pub fn allow_only(&mut self, need: Need) -> &mut Self {
        self.need = need;
        self
    }

    /// Pays for the batch with this much of what [`Store::set_aside`](crate::Store::set_aside) has kept.
    #[doc(hidden)]
    pub fn draw(&mut self, bytes: u64) -> &mut Self {
        self.drawn_bytes += bytes;
        self
    }

    /// Makes room for this many more bytes of keys and values.
    #[doc(hidden)]
    pub fn reserve(&mut self, bytes: usize) {
        self.encoded.reserve_exact(bytes);
    }

    /// Lifts [`MAX_BATCH_CLONES`], for a change that must be atomic however long readers then wait for it.
    #[doc(hidden)]
    pub fn allow_any_clones(&mut self) -> &mut Self {
        self.has_no_clone_limit = true;
        self
    }

    /// About how much free space it takes to write the batch, if it has no clones.
    #[doc(hidden)]
    pub fn room_bytes(&self) -> u64 {
        (self.len_bytes() + self.operations * ENTRY_OVERHEAD_BYTES) as u64
    }

    /// Like [`clone_prefix`](Self::clone_prefix), from an earlier view of the same store to a prefix that holds nothing.
    #[doc(hidden)]
    pub fn restore(&mut self, view: &View, from: &[u8], to: &[u8]) -> Result<&mut Self> {
        let source = Range::prefix(from);
        if let Some(target) = view.subgraph(&source) {
            self.begin(RESTORE, to.len());
            self.restored.push(target.rebased(from.len(), to));
        }
        for entry in view.points_in(&source)?.points.leaves().into_iter().flatten() {
            let (key, payload) = ([to, &entry.key()[from.len()..]].concat(), entry.payload());
            self.begin_message(entry.kind, &key, 0, payload.len()).extend_from_slice(payload);
        }
        Ok(self)
    }

    fn begin(&mut self, code: u8, longest_key_bytes: usize) -> &mut Vec<u8> {
        if longest_key_bytes > MAX_KEY_BYTES {
            self.oversize = Some("a key is longer than 1 MiB");
        }
        self.operations += 1;
        self.contents.0 |= u8::from(code != DECLARE) << code;
        self.encoded.push(code);
        &mut self.encoded
    }

    fn begin_message(&mut self, kind: Kind, key: &[u8], value_bytes: usize, framing_bytes: usize) -> &mut Vec<u8> {
        if value_bytes > MAX_VALUE_BYTES {
            self.oversize = Some("a value is longer than 16 MiB");
        }
        self.encoded.reserve(key.len() + value_bytes + framing_bytes + 5);
        let out = self.begin(kind as u8, key.len());
        out.count(key.len());
        out.count(value_bytes + framing_bytes);
        out.extend_from_slice(key);
        out
    }

    fn erase(&mut self, range: &Range) -> &mut Self {
        if !range.as_ref().is_empty() {
            range.encode(self.begin(ERASE, 0));
        }
        self
    }

    fn graft(&mut self, code: u8, from: &[u8], to: &[u8], suffixes: &Range) -> &mut Self {
        if !suffixes.as_ref().is_empty() {
            self.clones += 1;
            self.clone_name_bytes += to.len();
            let out = self.begin(code, to.len());
            out.string(from);
            out.string(to);
            suffixes.encode(out);
        }
        self
    }

    /// Records the name of a merge function, so that a later open can insist on it.
    pub(crate) fn declare(&mut self, id: u8, name: &str) {
        let out = self.begin(DECLARE, 0);
        out.push(id);
        out.string(name.as_bytes());
    }

    pub(crate) fn need(&self) -> Need {
        // Deletes beside a snapshot free nothing and may use up their part of the reserve. Removing the snapshot is
        // a range delete, so those have a part of their own.
        let for_removal = if Contents::ERASES.within(self.contents) { Need::RangeRemoval } else { Need::Removal };
        if self.is_removal { self.need.max(for_removal) } else { self.need }
    }

    pub(crate) fn function_ids(&self) -> impl Iterator<Item = u8> + use<> {
        let mut words = self.functions;
        std::iter::from_fn(move || {
            let at = words.iter().position(|&word| word != 0)?;
            let lowest = words[at].trailing_zeros() as u8;
            words[at] &= words[at] - 1;
            Some(64 * at as u8 + lowest)
        })
    }

    pub(crate) fn check_limits(&self) -> Result<()> {
        let has_too_many_clones = self.clones > MAX_BATCH_CLONES && !self.has_no_clone_limit;
        let excess = self
            .oversize
            .or((self.encoded.len() > MAX_BATCH_BYTES).then_some("a batch is larger than 256 MiB"))
            .or(has_too_many_clones.then_some("a batch has more than 512 clones and renames"));
        excess.map_or(Ok(()), |limit| Err(Error::Invalid(limit.into())))
    }
}

/// One change, borrowed from an encoded batch.
pub(crate) enum Operation<'a> {
    /// `record` is the key followed by the payload.
    Message {
        kind: Kind,
        record: &'a [u8],
        key_len: usize,
    },
    Erase(Range),
    /// Its target comes with the batch.
    Restore,
    /// `source` lies under the prefix `from`.
    Clone {
        from: &'a [u8],
        to: &'a [u8],
        source: Range,
        rename: bool,
    },
    Declare {
        id: u8,
        name: &'a str,
    },
}

pub(crate) fn operations(encoded: &[u8]) -> impl Iterator<Item = Result<Operation<'_>>> {
    let mut input = Decoder(encoded);
    std::iter::from_fn(move || (!input.is_empty()).then(|| decode_operation(&mut input)))
}

fn decode_operation<'a>(input: &mut Decoder<'a>) -> Result<Operation<'a>> {
    Ok(match input.byte()? {
        ERASE => Operation::Erase(Range::decode(input)?),
        RESTORE => Operation::Restore,
        code @ (CLONE | RENAME) => {
            let (from, to) = (input.string()?, input.string()?);
            let source = Range::decode(input)?.as_ref().rebased(0, from);
            Operation::Clone { from, to, source, rename: code == RENAME }
        }
        DECLARE => {
            let (id, name) = (input.byte()?, input.string()?);
            Operation::Declare { id, name: str::from_utf8(name).map_err(|_| Error::damaged("a name is not UTF-8"))? }
        }
        code => {
            let (kind, key_len, payload_len) = (Kind::decode(code)?, input.count()?, input.count()?);
            Operation::Message { kind, record: input.take(key_len + payload_len)?, key_len }
        }
    })
}
