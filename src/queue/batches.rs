//! How a pool takes batches.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batches {
    pub max_keys: usize,
    pub linger: Duration,
    pub per_group: bool,
}
