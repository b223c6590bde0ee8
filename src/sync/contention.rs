//! Locking for threads that do little else.
//!
//! Handing the lock to another core moves the queue's cache lines with it, and costs several times
//! as much as an operation. Two threads that alternate get less done than one alone would. So a
//! thread that collides twice in quick succession spins, and lets the other do many operations.

use std::cell::Cell;
use std::hint::spin_loop;

use parking_lot::{Mutex, MutexGuard};

use super::monotonic::nanos;

/// A thread that works for more nanoseconds than this between operations never spins.
const QUICK_SUCCESSION: u64 = 1_000;
/// The nanoseconds of one spin: room for a few hundred operations, yet less than it takes to park a
/// thread and wake it.
const SPIN: u64 = 20_000;
/// After so many spins it waits for the lock like any other thread.
const SPINS: usize = 4;

thread_local! {
    /// When this thread last got a lock after finding it taken.
    static LAST_COLLISION: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn lock_patiently<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| lock_after_collision(mutex))
}

#[cold]
fn lock_after_collision<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let spins = if nanos() < LAST_COLLISION.get() + QUICK_SUCCESSION { SPINS } else { 0 };
    let after_a_spin = (0..spins).find_map(|_| {
        let end = nanos() + SPIN;
        while nanos() < end {
            (0..16).for_each(|_| spin_loop());
        }
        mutex.try_lock()
    });
    let guard = after_a_spin.unwrap_or_else(|| mutex.lock());
    LAST_COLLISION.set(nanos());
    guard
}
