//! A stack size for the tests that need a thread to be refused.

/// Nearly the whole address space. Half of it is not enough: a 32-bit process can have 2 GiB.
/// The margin lets the system round the size up without overflow.
pub const REFUSED_STACK: usize = usize::MAX - (16 << 20);
