//! Locking for threads that do little else.
//!
//! Handing the lock to another core moves the queue's cache lines with it, and costs several times
//! as much as an operation. Two threads that alternate get less done than one alone would. So a
//! thread that collides twice in quick succession stands aside, and lets the other do a batch.

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::Duration;

use super::{Mutex, MutexGuard, now};
use crate::time::Time;

/// A thread that works for longer than this between operations never stands aside.
const QUICK_SUCCESSION: Duration = Duration::from_micros(1);
/// Room for a few hundred operations, yet less than it takes to park a thread and wake it.
const TURN: Duration = Duration::from_micros(20);
/// After so many turns it waits for the lock like any other thread.
const TURNS: usize = 4;

thread_local! {
    /// When this thread last got a lock after finding it taken.
    static LAST_COLLISION: Cell<Time> = const { Cell::new(Time::ZERO) };
}

#[inline]
pub(crate) fn lock_in_turns<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| lock_after_collision(mutex))
}

#[cold]
fn lock_after_collision<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let turns = if now() < LAST_COLLISION.get() + QUICK_SUCCESSION { TURNS } else { 0 };
    let after_a_turn = (0..turns).find_map(|_| {
        let end = now() + TURN;
        while now() < end {
            (0..16).for_each(|_| spin_loop());
        }
        mutex.try_lock()
    });
    let guard = after_a_turn.unwrap_or_else(|| mutex.lock());
    LAST_COLLISION.set(now());
    guard
}
