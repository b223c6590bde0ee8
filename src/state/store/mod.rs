//! Containers, which know no rule about keys.
//!
//! None of them grows or shrinks in one go, since every thread would wait for that. They take and
//! give back memory a page at a time.

mod by_key;
mod column;
mod heap;
mod ids;
mod index;
mod list;
mod slab;
mod sparse;
mod table;

pub(super) use self::by_key::{ByKey, columns};
pub(super) use self::column::Column;
pub(crate) use self::column::Id;
pub(super) use self::heap::{Deadline, Heap};
pub(super) use self::index::HashIndex;
pub(super) use self::list::{Link, Links, List};
pub(super) use self::slab::Slab;
pub(super) use self::sparse::Sparse;
pub(super) use self::table::{Entry, Table};
