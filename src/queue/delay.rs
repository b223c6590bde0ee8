//! Makes delayed keys ready: on a thread of its own, or when a manual clock moves.

use std::io;
use std::sync::Arc;

use super::shared::Shared;
use crate::sync::thread::{self, JoinHandle};
use crate::thread_name::thread_name;
use crate::time::Follower;

/// When many keys are due at once, others get the lock after so many.
const BATCH: usize = 256;

/// Ends and joins the thread when dropped.
pub(super) struct DelayThread<K> {
    shared: Arc<Shared<K>>,
    thread: Option<JoinHandle<()>>,
}

impl<K: Send + 'static> DelayThread<K> {
    pub fn start(shared: &Arc<Shared<K>>) -> io::Result<Self> {
        let (shared, its_own) = (Arc::clone(shared), Arc::clone(shared));
        let builder = thread::Builder::new().name(thread_name(&shared.name, "delay"));
        Ok(Self { shared, thread: Some(builder.spawn(move || its_own.keep_time())?) })
    }
}

impl<K> Drop for DelayThread<K> {
    fn drop(&mut self) {
        let mut locked = self.shared.lock();
        locked.abandoned = true;
        locked.rouse_delay_thread();
        drop(locked);
        if let Some(thread) = self.thread.take() {
            // It runs no user code, so it has no panic to pass on.
            let _ = thread.join();
        }
    }
}

impl<K> Shared<K> {
    /// The delay thread's whole life. It runs no user code.
    fn keep_time(&self) {
        let mut locked = self.lock();
        while !locked.abandoned {
            let now = self.clock.now();
            locked.state.expire_at_most(BATCH, now);
            match locked.state.next_deadline() {
                next if next <= now => {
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
