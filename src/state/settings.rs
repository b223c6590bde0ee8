//! What a queue was built with.

use std::time::Duration;

use super::limits::GroupLimits;
use crate::time::Rate;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub capacity: Option<usize>,
    pub retry_rate: Option<Rate>,
    pub run_rate: Option<Rate>,
    /// The quiet time and the longest wait of the debounce. A quiet time of zero is none.
    pub debounce: (Duration, Duration),
    pub serve_oldest_every: Option<u32>,
    pub has_groups: bool,
    pub group_limits: Option<GroupLimits>,
    pub strict_backoff: bool,
    pub cooldown: Option<Duration>,
    pub time_waits: bool,
    pub keep_failed: usize,
}
