//! Files that are in use: the table of nodes, and the calls that find, make, move and remove them.
//!
//! Every change is written through to the store at once, so the table never holds the only copy of anything that
//! has a name.

mod cursors;
mod listing;
mod lookup;
mod metadata;
mod names;
mod orphans;
mod parcel;
mod removal;
mod serials;
mod table;
mod transaction;

pub use listing::{Listed, Take};
pub(crate) use lookup::Held;
pub use metadata::SetXattr;
pub use names::Rename;
pub(crate) use parcel::{COPY_BYTES_MAX, POINT_DELETES_MAX, Parcel, erase};
pub(crate) use removal::InnerLinks;
pub(crate) use serials::Serials;
pub(crate) use table::{Home, Slot, Table};
pub(crate) use transaction::{Stamp, Transaction};
