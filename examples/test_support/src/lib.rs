//! What the tests of the examples share: building a program, starting it, and waiting for it.

pub mod example;
pub mod process;
