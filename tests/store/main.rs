//! Each container of the state machine against a std collection, under seeded random operations.
//!
//! No caller sees the containers, so this compiles the library's own files.

#![allow(dead_code, reason = "the library uses more of these files than the tests do")]

#[path = "../../src/state/store"]
mod store {
    pub mod by_key;
    pub mod column;
    pub mod heap;
    pub mod ids;
    pub mod index;
    pub mod list;
    pub mod slab;
    pub mod sparse;
    pub mod table;

    pub fn trim<T>(pages: &mut Vec<T>) {
        column::trim(pages);
    }
}

/// A heap only compares times.
mod time {
    pub type Time = u64;
}

mod column;
mod heap;
mod ids;
mod index;
mod list;
mod slab;
mod sparse;
mod table;

use fastrand::Rng;

/// Sizes for a container to grow and shrink to in turn, so that it passes each threshold both ways.
fn sizes(rng: &mut Rng, largest: usize) -> Vec<usize> {
    let mut sizes = vec![3, 0, largest, largest / 100, largest / 2];
    sizes.extend((0..6).map(|_| rng.usize(..largest) >> rng.u8(..6)));
    sizes.push(0);
    sizes
}

/// Whether to insert next. One step in four goes the wrong way, so that the two mix.
fn grows(rng: &mut Rng, len: usize, goal: usize) -> bool {
    len == 0 || (len < goal) != (rng.u8(..4) == 0)
}
