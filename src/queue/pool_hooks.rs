//! What a pool needs of a queue beyond the public API.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::Shared;
use super::shared::discard_remains;
use crate::state::{Incident, KeyInfo, Listing, RunId, Started, Stats, Verdict};
use crate::sync::thread_local;
use crate::time::Time;

thread_local! {
    /// The address of the queue that this thread works for.
    static WORKS_FOR: Cell<usize> = const { Cell::new(0) };
    /// The address of the closed queue that last refused this thread a key.
    static REFUSED_BY: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A run whose key is the panic of its `Clone`, if that panicked.
pub(crate) type Turn<K> = Started<std::thread::Result<K>>;

impl<K> Shared<K> {
    /// Counts the calling thread as a worker while `work` runs.
    pub fn as_worker(&self, work: impl FnOnce()) {
        WORKS_FOR.with(|queue| queue.set(self.address()));
        self.lock().workers += 1;
        work();
        self.lock().workers -= 1;
        WORKS_FOR.with(|queue| queue.set(0));
    }

    pub(super) fn is_worker_thread(&self) -> bool {
        WORKS_FOR.with(Cell::get) == self.address()
    }

    /// Remembers which queue a `Closed` error came from, which the error itself cannot tell.
    pub(super) fn note_refusal(&self) {
        REFUSED_BY.with(|queue| queue.set(Some(self.address())));
    }

    pub fn another_refused_last(&self) -> bool {
        REFUSED_BY.with(Cell::get).is_some_and(|queue| queue != self.address())
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Ends the `last` run and starts the next, in one lock hold if a key is ready.
    ///
    /// Returns `None` when the queue is drained or a key is no longer `wanted`, which is asked under
    /// the lock. Call [`recall_workers`](Self::recall_workers) after its answer changes.
    #[inline]
    pub fn next_turn(
        &self,
        last: Option<(RunId, Verdict)>,
        wanted: impl Fn() -> bool,
    ) -> Option<Turn<K>>
    where
        K: Clone,
    {
        let copy = |key: &K| catch_unwind(AssertUnwindSafe(|| key.clone()));
        let mut locked = self.lock_in_turns();
        let remains =
            last.and_then(|(run, verdict)| locked.state.finish(run, verdict, || self.clock.now()));
        // The finished key is dropped outside the lock, and must not wait for a sleep to end.
        let turn = self.take(&mut locked, copy, Time::ZERO, &wanted);
        drop(locked);
        discard_remains(remains);
        turn.or_else(|_| self.take(&mut self.lock(), copy, Time::NEVER, &wanted)).ok()
    }

    pub fn recall_workers(&self) {
        self.lock().rouse_takers();
    }

    pub fn is_removed(&self, run: &RunId) -> bool {
        self.lock().state.is_removed(run)
    }

    pub fn count(&self, incident: Incident) {
        self.lock().state.count(incident);
    }

    pub fn close_when_idle(&self) {
        self.lock().state.close_when_idle();
    }

    /// Lets every add ignore the capacity until the result is dropped.
    pub fn lift_capacity(&self) -> CapacityLifted<'_, K> {
        self.lock().pools_waiting += 1;
        CapacityLifted(self)
    }

    /// The snapshot and stats of one moment. Its keys count as reported from now on.
    pub fn report(&self) -> (Vec<KeyInfo<K>>, Stats)
    where
        K: Clone,
    {
        let mut listing = Listing::new();
        let mut locked = self.lock();
        locked.state.list(&mut listing, self.clock.now());
        let stats = locked.state.stats();
        locked.added_at_report = stats.added;
        drop(locked);
        (listing.sorted(), stats)
    }
}

pub(crate) struct CapacityLifted<'a, K>(&'a Shared<K>);

impl<K> Drop for CapacityLifted<'_, K> {
    fn drop(&mut self) {
        self.0.lock().pools_waiting -= 1;
    }
}
