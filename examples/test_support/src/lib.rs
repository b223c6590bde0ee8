//! What the tests of the examples share: building a program, starting it, and waiting for it.

#[cfg(target_os = "linux")]
pub mod access;
pub mod example;
pub mod process;
