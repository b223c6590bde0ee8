//! A value that is set once, and that threads can wait for.

use std::sync::OnceLock;

use crate::sync::{self, Condvar, Mutex};
use crate::time::Timeout;
use crate::util::wake_up::WakeUp;

/// Setting it and waking its waiters are two steps, so that the first can be under another lock.
pub(crate) struct Latch<T> {
    value: OnceLock<T>,
    /// Held by a waiter from its look at `value` until it sleeps.
    lock: Mutex<()>,
    condvar: Condvar,
}

impl<T> Latch<T> {
    pub(crate) fn new() -> Self {
        Self { value: OnceLock::new(), lock: Mutex::new(()), condvar: Condvar::default() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The caller must go on to [`wake`](Self::wake).
    pub(crate) fn set(&self, value: T) {
        let was_unset = self.value.set(value).is_ok();
        debug_assert!(was_unset, "a latch is set once");
    }

    pub(crate) fn wake(&self) {
        drop(self.lock.lock());
        sync::notify(&self.condvar, WakeUp::Answered);
    }

    pub(crate) fn wait(&self, timeout: Timeout) -> Option<&T> {
        let mut guard = self.lock.lock();
        while self.get().is_none() && !timeout.has_passed() {
            timeout.wait(&self.condvar, &mut guard);
        }
        self.get()
    }
}
