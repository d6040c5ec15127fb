//! Files that are in use: the table of nodes, and the calls that find, make, move and remove them.
//!
//! Every change is written through to the store at once, so the table never holds the only copy of anything that
//! has a name.

mod attributes;
mod create;
mod cursors;
mod cut_links;
mod hidden;
mod id_hasher;
mod links;
mod listing;
mod location;
mod lookup;
mod names;
mod node;
mod orphans;
mod parcel;
mod removal;
mod rename;
mod serials;
mod table;
mod transaction;

pub use attributes::SetXattr;
pub(crate) use cut_links::InnerLinks;
pub use listing::{Listed, Take};
pub(crate) use location::Observed;
pub(crate) use lookup::Held;
pub(crate) use node::{Home, Slot};
pub(crate) use parcel::{COPY_BYTES_MAX, POINT_DELETES_MAX, Parcel, erase, erase_tree};
pub use rename::Rename;
pub(crate) use serials::Serials;
pub(crate) use table::NodeTable;
pub(crate) use transaction::{Stamp, Transaction};
