//! Reading a queue's metrics, without keeping it alive or knowing its type of key.

use std::sync::{Arc, OnceLock, Weak};

use super::handle::Queue;
use super::lock::{Locked, Shared};
use crate::state::Reading;

/// A queue, whatever its key. Dropping the last of these can run user code.
pub(crate) trait Source: Send + Sync {
    fn read(&self) -> Reading;
}

impl<K: Send> Source for Shared<K> {
    fn read(&self) -> Reading {
        let mut locked = Locked::new(self);
        Reading { workers: locked.workers, ..locked.state.reading(&self.clock.now()) }
    }
}

pub(crate) struct Monitor {
    source: Weak<dyn Source>,
    final_reading: Arc<OnceLock<Reading>>,
}

impl Monitor {
    pub fn new<K: Send + 'static>(queue: &Queue<K>) -> Self {
        // The first reading starts the histograms.
        queue.shared.read();
        let final_reading = Arc::clone(queue.shared.final_reading.get_or_init(Arc::default));
        Self { source: Arc::<Shared<K>>::downgrade(&queue.shared), final_reading }
    }

    pub fn is_of_same_queue(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.final_reading, &other.final_reading)
    }

    pub fn is_alive(&self) -> bool {
        self.source.strong_count() > 0
    }

    /// `None` once the queue is being dropped.
    pub fn source(&self) -> Option<Arc<dyn Source>> {
        self.source.upgrade()
    }

    /// `Some` a moment after [`source`](Self::source) has become `None`.
    pub fn final_reading(&self) -> Option<&Reading> {
        self.final_reading.get()
    }
}
