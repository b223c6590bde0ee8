//! The most of each thing that the library accepts.

/// Keys in one queue, so that every id and heap position fits in 32 bits.
pub(crate) const MAX_KEYS: usize = 1 << 31;

/// Workers in one pool: below what exhausts a process's memory mappings on Linux.
pub(crate) const MAX_WORKERS: usize = 10_000;

/// How many keys one hold of the lock may visit, so that no thread waits long for it.
pub(crate) const KEYS_PER_LOCK: usize = 256;
