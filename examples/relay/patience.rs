//! How long a call to a database may take.
//!
//! A process of the server that is frozen keeps its connection alive, so only a time limit finds it.
//! But work that is just slow must get done too, so a call that reaches the limit doubles it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Patience {
    usual: Duration,
    /// A higher limit, and when a call last needed more than the usual one.
    raised: Mutex<Option<(Duration, Instant)>>,
}

impl Patience {
    pub fn new(lease_seconds: u16) -> Self {
        // The lower bound is above the time that a call may spend waiting for locks.
        let usual = Duration::from_secs(lease_seconds.clamp(4, 60).into());
        Self { usual, raised: Mutex::new(None) }
    }

    pub fn limit(&self) -> Duration {
        let raised = self.raised.lock().filter(|(limit, needed)| needed.elapsed() < *limit * 10);
        raised.map_or(self.usual, |(limit, _)| limit)
    }

    /// Calls that reach the same limit together double it only once.
    pub fn record(&self, took: Duration, limit: Duration) {
        if took >= self.usual {
            let needed = if took >= limit { limit * 2 } else { limit };
            let limit = self.limit().max(needed);
            *self.raised.lock() = Some((limit, Instant::now()));
        }
    }
}
