//! The one way to change a volume.
//!
//! 1. **Plan**, holding only the writer's turn. This does every read, and yields a batch and edits to nodes.
//! 2. **Prepare** the batch in the store. All waiting for room happens here.
//! 3. **Apply** the batch and the edits, in memory, under the lock of the nodes.
//!
//! Until the last step nothing has changed, so a plan that fails is simply dropped.

mod chores;
mod gaps;
mod plan;
mod serials;
mod writer;

pub(crate) use chores::{Chore, Chores};
pub(crate) use gaps::Gap;
pub(crate) use plan::{Plan, Stamp};
pub(crate) use serials::Serials;
pub(crate) use writer::{Outcome, Planner, RESERVED_BLOCK_BYTES, Terms, Writer};
