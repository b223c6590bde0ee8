//! Everything the queue takes from the operating system: locks, threads and the time.
//!
//! The interleaving tests compile the queue against their own version of this module, so a model
//! checker runs the code that ships.

mod monotonic;

pub(crate) use std::{thread, thread_local};

pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use self::monotonic::{coarse_nanos, nanos};
use crate::util::wake_up::WakeUp;

/// Wakes the threads that wait for `condvar`. Only the interleaving tests look at the reason.
pub(crate) fn notify(condvar: &Condvar, _reason: WakeUp) {
    condvar.notify_all();
}
