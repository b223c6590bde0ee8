//! All that a pool needs of a queue beyond the public API.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::batches::Batches;
use super::handle::Queue;
use super::identity::{Identity, ThisThread};
use super::lock::{Locked, RunHandle, WaitFor};
use super::take::Taker;
use crate::failure::Verdict;
use crate::signal::StopToken;
use crate::state::{
    Ending, Failed, GateChange, Incident, Judgement, KeyInfo, Linger, Listing, RunId, Stage,
    Started, Stats,
};
use crate::time::{Time, Timeout};
use crate::util::setting::{InvalidSetting, require};

/// A run whose key is the panic of its `Clone`, if that panicked.
pub(crate) type Handout<K> = Started<std::thread::Result<K>>;

/// One pool's way to its queue.
pub(crate) struct Dispatcher<K> {
    queue: Queue<K>,
    pool: Identity,
    batches: Option<Batches>,
    linger: Option<Linger>,
    has_lost_workers: AtomicBool,
}

impl<K> Dispatcher<K> {
    pub fn new(queue: Queue<K>, batches: Option<Batches>) -> Result<Self, InvalidSetting> {
        let (pool, per_group) = (Identity::new(), batches.filter(|batches| batches.per_group));
        let has_groups = queue.shared.labeller.is_some();
        let rule = "needs a queue with groups, from `fair_by` or `build_grouped`";
        require(per_group.is_none() || has_groups, "per_group", rule)?;

        let (mut locked, now) = (queue.lock(), queue.shared.clock.now());
        let rule = "all pools of the queue must have it, with the same `batches` and `linger`";
        require(locked.pools == 0 || locked.per_group == per_group, "per_group", rule)?;
        (locked.pools, locked.per_group) = (locked.pools + 1, per_group);

        let linger = batches.filter(|batches| !batches.linger.is_zero()).map(|batches| Linger {
            max_keys: batches.max_keys,
            at_most: batches.linger,
            pool_started: now.get(),
        });
        if let Some(linger) = linger {
            locked.state.add_lingering_pool(linger, per_group.is_some(), &now);
            if per_group.is_none() {
                locked.waiters.add_lingering_pool(pool, linger);
            }
        }
        drop(locked);
        Ok(Self { queue, pool, batches, linger, has_lost_workers: AtomicBool::new(false) })
    }

    pub fn queue(&self) -> &Queue<K> {
        &self.queue
    }

    /// Ends a worker's last runs, and gives its next key or batch to `receive`. That is one lock hold,
    /// unless it has to wait.
    ///
    /// It gives nothing once the queue is drained or keys are no longer `wanted`, which is asked under
    /// the lock. Call [`recall_workers`](Self::recall_workers) after its answer changes.
    pub fn exchange(
        &self,
        worker: usize,
        ended: impl AsRef<[(RunId, Ending)]>,
        wanted: impl Fn() -> bool,
        receive: impl FnMut(Handout<K>),
    ) where
        K: Clone,
    {
        let taker = Taker {
            wait_for: WaitFor::Keys(self.pool, worker),
            max_keys: self.batches.map_or(1, |batches| batches.max_keys),
            per_group: self.is_per_group(),
            // Under `per_group` it is the groups that linger, not the workers.
            linger: self.linger.as_ref().filter(|_| !self.is_per_group()),
            timeout: Timeout::Never,
        };
        let try_clone = |key: &K| catch_unwind(AssertUnwindSafe(|| key.clone()));
        let mut locked = self.queue.lock();
        locked.state.finish(ended.as_ref(), &self.queue.shared.clock.now());
        // Before it may sleep, so that an idle worker keeps nothing of a large batch.
        drop(ended);
        if let (Ok(keys), Some(_)) =
            (taker.take(&mut locked, wanted, try_clone, receive), self.batches)
        {
            locked.state.count(Incident::Batch(keys));
        }
    }

    /// Learns what is to become of the key of a failed run, and how to end that run.
    pub fn judge(&self, run: RunId, failed: &Failed<'_>) -> (Judgement, Ending) {
        let (shared, verdict) = (&self.queue.shared, failed.failure.verdict);
        let mut locked = self.lock_obeying_tokens();
        let judgement = locked.state.judge_ahead(run, failed, &shared.clock.now());
        let group_failures = locked.state.group_failures(run);
        drop(locked);
        if judgement.is_excused {
            return (judgement, Ending::of(verdict));
        }
        let mut ending = shared.ending(verdict, failed.retries, judgement.outcome.is_given_up());
        (ending.is_stopped, ending.is_free) = (failed.is_stopped, failed.is_free);
        if verdict == Verdict::RetryGroup {
            ending.group_backoff = shared.backoff.delay(group_failures);
        }
        (judgement, ending)
    }

    /// Blocks a worker for `time`, in real time, or until the queue closes or the worker is no longer
    /// `wanted`. That is asked as by [`exchange`](Self::exchange).
    pub fn rest(&self, worker: usize, time: Duration, wanted: impl Fn() -> bool) {
        let (timeout, mut locked) = (Timeout::after(Some(time)), self.queue.lock());
        while wanted() && !locked.state.is_closed() && !timeout.has_passed() {
            locked.sleep(WaitFor::Rest(self.pool, worker), timeout);
        }
    }

    /// Blocks until the rates allow one more call for the batch that has this run. Returns false if the
    /// queue halts first.
    pub fn wait_for_tokens(&self, run: RunId) -> bool {
        let (clock, mut locked) = (&self.queue.shared.clock, self.lock_obeying_tokens());
        let group = locked.state.group_of_run(run).filter(|_| self.is_per_group());
        let wait_until = |locked: &mut Locked<'_, K>, at: Time| {
            while clock.now().get() < at && locked.state.stage() != Stage::Halted {
                locked.sleep(WaitFor::Token(at), Timeout::Never);
            }
        };
        // The group's comes first, or a slow group would keep the queue's token from all the others.
        if group.is_some() {
            let at = locked.state.book_token(group, &clock.now());
            wait_until(&mut locked, at);
        }
        let at = locked.state.book_token(None, &clock.now());
        if group.is_some() {
            locked.state.change_gate(group, GateChange::TokenUsedAt(at), &clock.now());
        }
        wait_until(&mut locked, at);
        locked.state.stage() != Stage::Halted
    }

    /// Says that all this pool's workers have left a drain. If that is so for every pool, nobody will run
    /// the keys that are left, so the queue halts.
    pub fn lose_last_worker(&self) {
        if !self.has_lost_workers.swap(true, Ordering::Relaxed) {
            let mut locked = self.queue.lock();
            locked.pools_without_workers += 1;
            halt_if_unattended(&mut locked);
        }
    }

    pub fn count(&self, incident: Incident) {
        self.queue.lock().state.count(incident);
    }

    /// Marks the calling thread as this pool's, for the rest of its life.
    pub fn adopt_thread(&self) {
        ThisThread::edit(|thread| thread.pool = self.pool);
    }

    pub fn owns_thread(&self) -> bool {
        ThisThread::get().pool == self.pool
    }

    /// Counts the calling thread as a worker while `work` runs.
    pub fn as_worker(&self, work: impl FnOnce()) {
        ThisThread::edit(|thread| thread.works_for = self.queue.shared.identity);
        self.queue.lock().workers += 1;
        work();
        self.queue.lock().workers -= 1;
        ThisThread::edit(|thread| thread.works_for = Identity::NONE);
    }

    /// Whether the last `Closed` error that this thread got was another queue's.
    pub fn was_another_queue_closed(&self) -> bool {
        ![Identity::NONE, self.queue.shared.identity].contains(&ThisThread::get().closed_by)
    }

    /// Makes the sleeping workers from this number on ask again whether they want keys.
    pub fn recall_workers(&self, from: usize) {
        self.queue.lock().waiters.wake_surplus_workers(self.pool, from);
    }

    /// Like `Queue::close`, for a caller that halts the queue after `time`, and must be back by then.
    pub fn close_within(&self, time: Duration) {
        self.queue.lock().close_within(Stage::Closed, Timeout::after(Some(time)));
    }

    pub fn close_when_idle(&self) {
        self.queue.lock().state.close_when_idle(&self.queue.shared.clock.now());
    }

    pub fn is_closed(&self) -> bool {
        self.lock_obeying_tokens().state.is_closed()
    }

    pub fn is_drained(&self) -> bool {
        self.queue.lock().state.is_drained()
    }

    /// Lets every add ignore the capacity until the result is dropped.
    pub fn lift_capacity(&self) -> CapacityLifted<'_, K> {
        self.queue.lock().state.lift_capacity();
        CapacityLifted(&self.queue)
    }

    /// The snapshot and stats of one moment. Its keys count as reported from now on.
    pub fn report(&self) -> (Vec<KeyInfo<K>>, Stats)
    where
        K: Clone,
    {
        let mut listing = Listing::new();
        let mut locked = self.queue.lock();
        locked.state.list(&mut listing, &self.queue.shared.clock.now());
        let stats = locked.state.stats();
        locked.added_at_report = stats.added;
        drop(locked);
        (listing.sorted(), stats)
    }

    fn is_per_group(&self) -> bool {
        self.batches.is_some_and(|batches| batches.per_group)
    }

    /// User code can see a token fire before the firing thread has closed the queue. What it does
    /// because of that belongs to the shutdown, so this closes the queue first.
    fn lock_obeying_tokens(&self) -> Locked<'_, K> {
        let mut locked = self.queue.lock();
        if self.queue.halted().is_stopped() {
            locked.close(Stage::Halted);
        } else if self.queue.closed().is_stopped() {
            locked.close(Stage::Closed);
        }
        locked
    }
}

fn halt_if_unattended<K>(locked: &mut Locked<'_, K>) {
    if locked.pools > 0 && locked.pools == locked.pools_without_workers {
        locked.close(Stage::Halted);
    }
}

impl<K> Drop for Dispatcher<K> {
    fn drop(&mut self) {
        let mut locked = self.queue.lock();
        locked.pools -= 1;
        locked.pools_without_workers -= usize::from(*self.has_lost_workers.get_mut());
        halt_if_unattended(&mut locked);
        if self.linger.is_some() {
            locked.state.remove_lingering_pool(&self.queue.shared.clock.now());
            locked.waiters.remove_lingering_pool(self.pool);
        }
    }
}

pub(crate) struct CapacityLifted<'a, K>(&'a Queue<K>);

impl<K> Drop for CapacityLifted<'_, K> {
    fn drop(&mut self) {
        self.0.lock().state.lower_capacity();
    }
}

/// For a handler's context, which a test can have without a pool.
impl<K> Queue<K> {
    /// Fires when the queue closes in any way. Firing it is [`close`](Self::close).
    pub(crate) fn closed(&self) -> &StopToken {
        &self.shared.closed
    }

    /// Fires when the queue stops handing out keys. Firing it is [`close_now`](Self::close_now).
    pub(crate) fn halted(&self) -> &StopToken {
        &self.shared.halted
    }

    pub(crate) fn now(&self) -> Time {
        self.shared.clock.now().get()
    }

    pub(crate) fn is_interrupted(&self, run: &RunHandle) -> bool {
        run.is_interrupted(&self.shared)
    }

    /// Blocks for `time`, or until the run is interrupted or the queue halts.
    pub(crate) fn sleep_in(&self, run: &RunHandle, time: Duration) {
        let timeout = Timeout::after(Some(time));
        if timeout.has_passed() {
            return;
        }
        let mut locked = self.lock();
        while !(locked.state.is_interrupted(run.id)
            || locked.state.stage() == Stage::Halted
            || timeout.has_passed())
        {
            locked.sleep(WaitFor::Stop(run.id), timeout);
        }
    }
}
