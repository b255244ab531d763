//! Changes to single paths. Each has both the old and the new state, so it can be reversed.

mod action;
mod change;
mod disk;
mod entry;
mod objects;
mod proposal;

pub use action::{Editor, MAX_MIB};
pub use change::{Change, preview, shown};
pub use disk::{Disk, Failure, folders_above, moves};
pub use entry::{Attributes, Entry, Identity, Kind, Object};
pub use objects::{Objects, hashed};
pub use proposal::Proposal;
