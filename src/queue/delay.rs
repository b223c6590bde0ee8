//! Makes delayed keys ready: on a thread of its own, or when a manual clock moves.

use super::shared::Shared;
use crate::time::Follower;

/// When many keys are due at once, others get the lock after so many.
const BATCH: usize = 256;

impl<K> Shared<K> {
    /// The delay thread's whole life. It runs no user code.
    pub(super) fn keep_time(&self) {
        let mut locked = self.lock();
        while !locked.abandoned {
            let now = self.clock.now();
            locked.state.expire_at_most(BATCH, now);
            match locked.state.next_deadline() {
                Some(next) if next <= now => {
                    drop(locked);
                    locked = self.lock();
                }
                next => locked.sleep_as_delay_thread(next),
            }
        }
    }
}

impl<K: Send> Follower for Shared<K> {
    fn catch_up(&self) {
        self.lock().state.expire(self.clock.now());
    }
}
