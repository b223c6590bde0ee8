//! A mutex for threads that do little else than lock it.
//!
//! Handing a lock to another core moves the queue's cache lines with it, and costs several times as
//! much as an operation. Two threads that alternate get less done than one alone would. So *busy*
//! threads take turns: one does hundreds of operations, the next watches, and the others sleep.
//!
//! All this only chooses when to try the mutex, so a wrong guess costs time and nothing else. Times are
//! in nanoseconds.

use std::cell::Cell;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::monotonic::nanos;

/// A thread is busy if, since its last collision, it has locked once in this time on average.
const BUSY_PACE: u64 = 2_000;
/// A turn is over early if the mutex is locked less than once in this time.
const TURN_PACE: u64 = 800;
/// How often the next thread looks at that. Each look costs the other a cache miss.
const LOOK_EVERY: u64 = 4_000;

/// Room for about a thousand adds, which is a backlog that stays in the cache.
const PRODUCER_TURN: u64 = 80_000;
/// Enough to work that off.
const WORKER_TURN: u64 = 500_000;

/// A thread leaves the line after this long, however many are before it.
const MOST_IN_LINE: Duration = Duration::from_millis(2);
/// How long a thread whose turn has come spins for the mutex itself.
const TURN_SPIN: u64 = 50_000;
/// Longer than a batch of a few hundred keys holds the mutex, or keeps a busy thread from it.
const BATCH_TIME: u64 = 200_000;

/// What a thread locks for.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Producer,
    Worker,
    /// Many keys in one hold, which is a turn in itself.
    Batch,
}

// These are for all mutexes together, which at worst makes for a wrong guess.
thread_local! {
    /// When this thread last got a lock after finding it taken, and how often it has locked since.
    static COLLIDED_AT: Cell<u64> = const { Cell::new(0) };
    static LOCKS_SINCE: Cell<u64> = const { Cell::new(0) };
    /// The end of this thread's last turn. It has the turn, even beyond that time, until another
    /// thread writes a different end into the mutex.
    static MY_TURN_ENDS: Cell<Option<u64>> = const { Cell::new(None) };
}

/// In this order, so that counting a lock writes no other cache line than locking does.
#[repr(C)]
pub(crate) struct BusyMutex<T> {
    locks: AtomicU64,
    turn_ends: AtomicU64,
    /// Held by the thread that is next.
    line: Mutex<()>,
    mutex: Mutex<T>,
}

impl<T> BusyMutex<T> {
    pub fn new(value: T) -> Self {
        let (locks, turn_ends, line) = Default::default();
        Self { locks, turn_ends, line, mutex: Mutex::new(value) }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.mutex.get_mut()
    }

    /// Locks without regard to turns.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex.lock()
    }

    /// For the calls that producers and workers make in tight loops.
    #[inline]
    pub fn lock_in_turn(&self, role: Role) -> MutexGuard<'_, T> {
        let guard = self.mutex.try_lock().unwrap_or_else(|| self.lock_after_collision(role));
        self.locks.store(self.locks.load(Relaxed) + 1, Relaxed);
        LOCKS_SINCE.set(LOCKS_SINCE.get() + 1);
        guard
    }

    #[cold]
    fn lock_after_collision(&self, role: Role) -> MutexGuard<'_, T> {
        let (time, locks) = (nanos().saturating_sub(COLLIDED_AT.get()), LOCKS_SINCE.take());
        let guard = match role {
            Role::Producer if time < locks * BUSY_PACE => self.lock_with_turn(PRODUCER_TURN),
            Role::Worker if time < locks * BUSY_PACE => self.lock_with_turn(WORKER_TURN),
            Role::Batch if time < locks * BATCH_TIME => {
                let _next = self.line.try_lock_for(MOST_IN_LINE);
                self.spin_and_lock(BATCH_TIME)
            }
            _ => self.mutex.lock(),
        };
        COLLIDED_AT.set(nanos());
        guard
    }

    /// Waits for a turn of this `length`, unless the thread has the turn already.
    fn lock_with_turn(&self, length: u64) -> MutexGuard<'_, T> {
        if MY_TURN_ENDS.get() != Some(self.turn_ends.load(Relaxed)) {
            let next = self.line.try_lock_for(MOST_IN_LINE);
            if next.is_some() {
                self.watch_turn();
            }
            let ends = nanos() + length;
            self.turn_ends.store(ends, Relaxed);
            MY_TURN_ENDS.set(Some(ends));
        }
        self.spin_and_lock(TURN_SPIN)
    }

    /// Spins until the present turn is over, or is no longer used.
    fn watch_turn(&self) {
        let ends = self.turn_ends.load(Relaxed);
        let (mut time, mut locks) = (nanos(), self.locks.load(Relaxed));
        while time < ends {
            while nanos() < time + LOOK_EVERY {
                (0..8).for_each(|_| spin_loop());
            }
            let (then, before) = (time, locks);
            (time, locks) = (nanos(), self.locks.load(Relaxed));
            if locks.saturating_sub(before) < (time - then) / TURN_PACE {
                break;
            }
        }
    }

    /// A sleeping thread would be too late each time: the one that unlocks would have the lock again.
    fn spin_and_lock(&self, at_most: u64) -> MutexGuard<'_, T> {
        let end = nanos() + at_most;
        while nanos() < end {
            if let Some(guard) = self.mutex.try_lock() {
                return guard;
            }
            spin_loop();
        }
        self.mutex.lock()
    }
}
