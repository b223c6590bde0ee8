//! How a run learns that it has been interrupted.

use std::sync::atomic::{AtomicU64, Ordering};

use super::guard::Locked;
use super::shared::Shared;
use crate::state::{RunId, Started};

/// Stands for "it is interrupted", which is final.
const INTERRUPTED: u64 = u64::MAX;

/// A run, for as long as it has no verdict.
///
/// The state machine knows which runs are interrupted. A run takes the lock to ask only when the
/// queue's count of interruptions has risen since it last did. So asking is usually one atomic load,
/// and handing a key out costs nothing.
pub(crate) struct RunHandle {
    pub id: RunId,
    /// The count when it began, or when it last asked.
    asked_at: AtomicU64,
}

impl RunHandle {
    #[inline]
    pub fn new(started: Started, index: u32) -> Self {
        let id = RunId { handout: started.handout, index };
        Self { id, asked_at: AtomicU64::new(started.interruptions) }
    }

    pub fn is_interrupted<K>(&self, shared: &Shared<K>) -> bool {
        let count = shared.interruptions.load(Ordering::Acquire);
        let asked_at = self.asked_at.load(Ordering::Relaxed);
        if asked_at >= count {
            return asked_at == INTERRUPTED;
        }
        let is_interrupted = Locked::new(shared).state.is_interrupted(self.id);
        self.asked_at
            .fetch_max(if is_interrupted { INTERRUPTED } else { count }, Ordering::Relaxed);
        is_interrupted
    }
}
