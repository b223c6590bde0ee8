//! All that a pool needs of a queue beyond the public API.

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::error::{AddError, EnqueueError};
use super::handle::Queue;
use super::identity::{Identity, ThisThread};
use super::lock::{Batches, Locked, RunHandle, WaitFor, ask_backoff};
use super::take::Taker;
use crate::failure::{BoxError, QueueClosed, find, own_link};
use crate::signal::StopToken;
use crate::state::{
    AddRequest, BatchSize, Doom, HandoutId, Incident, Linger, RetryPolicy, RunInfo, RunResult,
    Stage, Started, State,
};
use crate::time::{Now, Time, Timeout};
use crate::util::contain::{catch_and_log, discard};
use crate::util::setting::{InvalidSetting, require};

/// The keys of a worker's hand-out. It is used again for the next one.
pub(crate) struct Taken<K> {
    pub keys: Vec<K>,
    /// One for each key, and one more if there is a `clone_panic`.
    pub runs: Vec<RunInfo>,
    /// A key whose `Clone` panics ends its batch, so that the others keep their indexes.
    pub clone_panic: Option<Box<dyn std::any::Any + Send>>,
}

impl<K> Taken<K> {
    pub fn new() -> Self {
        Self { keys: Vec::new(), runs: Vec::new(), clone_panic: None }
    }

    #[inline]
    fn receive(&mut self, key: &K, run: RunInfo) -> bool
    where
        K: Clone,
    {
        self.runs.push(run);
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| key.clone())) {
            Ok(key) => self.keys.push(key),
            Err(panic) => self.clone_panic = Some(panic),
        }
        self.clone_panic.is_none()
    }

    #[inline]
    pub fn clear(&mut self) {
        while let Some(key) = self.keys.pop() {
            discard(key);
        }
        self.runs.clear();
    }
}

impl<K> Drop for Taken<K> {
    fn drop(&mut self) {
        self.clear();
    }
}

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

    /// Ends a worker's last hand-out with these `results`, and takes its next key or batch. That is one lock
    /// hold, unless it has to wait.
    ///
    /// It takes nothing once the queue is drained or keys are no longer `wanted`, which is asked under
    /// the lock. Call [`recall_workers`](Self::recall_workers) after its answer changes.
    #[inline(always)]
    pub fn exchange(
        &self,
        worker: usize,
        ended: Option<HandoutId>,
        results: &mut Vec<RunResult<K>>,
        wanted: impl Fn() -> bool,
        taken: &mut Taken<K>,
    ) -> Option<Started>
    where
        K: Clone,
    {
        let size =
            self.batches.map_or(BatchSize::ONE, |Batches { max_keys, per_group, .. }| BatchSize {
                max_keys,
                per_group,
            });
        // Under `per_group` it is the groups that linger, not the workers.
        let linger = self.linger.as_ref().filter(|_| !size.per_group);
        let taker = Taker {
            wait_for: WaitFor::Keys(self.pool, worker),
            size,
            linger,
            timeout: Timeout::Never,
        };
        let mut locked = self.queue.lock();
        if let Some(handout) = ended {
            locked.state.finish(handout, results, &self.queue.shared.clock.now());
            if !results.is_empty() {
                // The state has taken all user code out of them. An idle worker keeps nothing of a large batch.
                *results = Vec::new();
            }
        }
        let started = taker.take(&mut locked, wanted, |key, run| taken.receive(key, run)).ok()?;
        if self.batches.is_some() {
            locked.state.count_batch(started.handout);
        }
        Some(started)
    }

    /// Like [`exchange`](Self::exchange), for the keys that are given up with a probe. It does not wait.
    pub fn exchange_for_doomed(
        &self,
        ended: Option<HandoutId>,
        mut results: Vec<RunResult<K>>,
        doom: Doom,
        taken: &mut Taken<K>,
    ) -> Option<Started>
    where
        K: Clone,
    {
        let (mut locked, now) = (self.lock_obeying_tokens(), self.queue.shared.clock.now());
        ended.into_iter().for_each(|handout| locked.state.finish(handout, &mut results, &now));
        locked.state.start_doomed(doom, |key, run| taken.receive(key, run), &now)
    }

    /// Fills in the delays of failed runs. This calls the backoff.
    pub fn ask_backoff(&self, handout: HandoutId, results: &mut [RunResult<K>]) {
        ask_backoff(&self.queue.shared, handout, results);
    }

    /// Learns what is to become of the keys of failed runs. Returns how long the hand-out has lasted, and the
    /// hash of its first key.
    pub fn judge(
        &self,
        handout: HandoutId,
        results: &mut [RunResult<K>],
        policy: &RetryPolicy,
    ) -> (Duration, u32) {
        self.ask_backoff(handout, results);
        let (mut locked, now) = (self.lock_obeying_tokens(), self.queue.shared.clock.now());
        locked.state.judge(handout, results, policy, &now);
        (locked.state.running_for(handout, &now), locked.state.hash_of_first_key(handout))
    }

    /// Blocks a worker that has no state for `time`, in real time, or until the queue closes or the worker is
    /// no longer `wanted`. That is asked as by [`exchange`](Self::exchange).
    ///
    /// Returns false if the drain is over by then, so that there is no time for another `init`.
    pub fn rest(&self, worker: usize, time: Duration, wanted: impl Fn() -> bool) -> bool {
        let (end, mut locked) = (Time::now() + time, self.queue.lock());
        let stage = locked.state.stage();
        locked.state.lack_worker();
        if stage > Stage::Draining
            || (stage == Stage::Draining && locked.state.closing.drain_deadline() < end)
        {
            return false;
        }
        while wanted() && locked.state.stage() == stage && !Timeout::At(end).has_passed() {
            locked.sleep(WaitFor::Rest(self.pool, worker), Timeout::At(end));
        }
        true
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

    /// Runs a routine, and returns its error unless that is this queue's `Closed` and the pool `is_stopping`.
    /// The queue then keeps the key that it refused.
    pub fn as_routine(
        &self,
        routine: impl FnOnce() -> Result<(), BoxError>,
        is_stopping: impl FnOnce() -> bool,
    ) -> Result<(), BoxError>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        let queue = self.queue.shared.identity;
        ThisThread::edit(|thread| thread.routine_of = queue);
        let result = routine();
        let refused = ThisThread::take_refused::<K>();
        let Err(error) = result else { return Ok(()) };
        // A `Closed` does not say which queue it is from, so the one that last gave this thread one counts.
        let is_ours = [Identity::NONE, queue].contains(&ThisThread::get().closed_by);
        let is_closed =
            catch_and_log("the source of an error", || own_link::<QueueClosed>(&*error).is_some());
        if !(is_ours && is_closed == Some(true) && is_stopping()) {
            return Err(error);
        }
        catch_and_log("keeping a refused key", || {
            let refused = refused.map(|(key, request)| (key.into_inner(), request));
            // If another thread got the error, only the error has the key.
            let in_error = || Some((key_in::<K>(&error)?.clone(), AddRequest::PLAIN));
            refused.or_else(in_error).map(|(key, request)| self.queue.keep_refused(key, request))
        });
        discard(error);
        Ok(())
    }

    /// Makes the sleeping workers from this number on ask again whether they want keys.
    pub fn recall_workers(&self, from: usize) {
        self.queue.lock().waiters.wake_surplus_workers(self.pool, from);
    }

    /// Calls `look` under the lock.
    pub fn with_state<T>(&self, look: impl FnOnce(&mut State<K>) -> T) -> T {
        look(&mut self.queue.lock().state)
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
        self.queue.lock().state.capacity_lifts += 1;
        CapacityLifted(&self.queue)
    }

    /// Calls `list` under the lock. The held keys count as reported from then on.
    pub fn report<T>(&self, list: impl FnOnce(&State<K>, &Now<'_>) -> T) -> T {
        let mut locked = self.queue.lock();
        let listed = list(&locked.state, &self.queue.shared.clock.now());
        locked.mark_as_reported();
        listed
    }

    /// Logs the keys that a pool which has ended leaves behind, if no report has listed them.
    pub fn log_unreported(&self) {
        let mut locked = self.queue.lock();
        // Another pool may still be at work on them.
        let keys = if locked.pools == 1 { locked.mark_as_reported() } else { 0 };
        drop(locked);
        self.queue.shared.log_unreported("its pool was dropped", keys);
    }

    /// User code can see a token fire before the firing thread has closed the queue. What it does
    /// because of that belongs to the shutdown, so this closes the queue first.
    fn lock_obeying_tokens(&self) -> Locked<'_, K> {
        let mut locked = self.queue.lock();
        if self.queue.halted().is_stopped() {
            locked.halt();
        } else if self.queue.closed().is_stopped() {
            locked.close(Timeout::Never);
        }
        locked
    }
}

/// The key that an error hands back. This calls user code.
fn key_in<K: 'static>(error: &BoxError) -> Option<&K> {
    let in_enqueue = || match find(&**error)? {
        EnqueueError::Add(refusal) => Some(refusal),
        _ => None,
    };
    match find(&**error).or_else(in_enqueue)? {
        AddError::Closed(key) => Some(key),
        _ => None,
    }
}

fn halt_if_unattended<K>(locked: &mut Locked<'_, K>) {
    if locked.pools > 0 && locked.pools == locked.pools_without_workers {
        locked.halt();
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
        self.0.lock().state.capacity_lifts -= 1;
    }
}

/// For a pool's tokens, and for a handler's context, which a test can have without a pool.
impl<K> Queue<K> {
    /// Fires when the queue closes in any way. Firing it is [`close`](Self::close).
    pub(crate) fn closed(&self) -> &StopToken {
        &self.shared.closed
    }

    /// Fires when the queue stops handing out keys. Firing it is [`close_now`](Self::close_now).
    pub(crate) fn halted(&self) -> &StopToken {
        &self.shared.halted
    }

    /// Like [`close`](Self::close), for a caller that halts the queue at `deadline`. It returns by `timeout`.
    pub(crate) fn drain_until(&self, deadline: Time, timeout: Timeout) {
        let mut locked = self.lock();
        locked.state.closing.limit_drain(deadline);
        locked.close(timeout);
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
