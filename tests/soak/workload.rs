//! What the soak needs of a queue with its producers, handler and accounts.

use std::borrow::Borrow;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use requeue::{AddError, AddOptions, Failed, KeyInfo, PoolBuilder, Queue, Stats, ThreadPool};

use crate::ledger::Key;

/// The threads that call the queue at once. One of them, the lead, also resizes and ends the pool, and
/// takes its failed keys.
pub const PRODUCERS: u64 = 6;

pub const MAX_RETRIES: u32 = 2;

pub type Builder<K> = PoolBuilder<'static, K>;

pub trait Workload: Send + Sync + 'static {
    type Key: Borrow<Key> + Hash + Eq + Clone + Debug + Send + Sync;

    fn queue(&self) -> &Queue<Self::Key>;

    /// Starts a pool whose handler owns `held`.
    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder<Self::Key>) -> Builder<Self::Key>,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Self::Key>;

    /// Makes random calls, until it has made enough or the queue closes. Only the lead has the pool.
    fn produce(&self, operations: u64, lead: Option<&ThreadPool<Self::Key>>);

    /// Makes one add, which the accounts know of.
    fn add_with(&self, key: Key, options: AddOptions);

    /// An add by a routine that ends with its error. So the key counts as accepted even if it is refused.
    fn add_row(&self) -> Result<(), AddError<Self::Key>>;

    fn take_failed(&self) -> Vec<Failed<Self::Key>>;

    /// The calls that producers have made so far.
    fn operations(&self) -> u64;

    /// Called before the pool becomes a job.
    fn become_job(&self) {}

    /// Whether `retry_group` may use up the retries of a key whose own count is low.
    fn has_dead_hosts(&self) -> bool {
        false
    }

    /// Whether the close may have come during a pause of this key that only `resume` ends.
    fn may_be_paused(&self, _key: Key) -> bool {
        false
    }

    /// Checks the promises, once every thread has stopped and the failed keys are taken.
    fn audit(&self, unfinished: &[KeyInfo<Self::Key>], stats: &Stats);

    /// Runs `lead` on this thread, while the other producers make up to `operations` calls each.
    /// Also returns whether a drain was [cut short](hurry).
    fn alongside<R>(&self, operations: u64, lead: impl FnOnce() -> R) -> (R, bool) {
        thread::scope(|scope| {
            let (at_work, has_ended) = mpsc::channel();
            let hurry = scope.spawn(move || hurry(self, &has_ended));
            for _ in 1..PRODUCERS {
                let at_work = at_work.clone();
                scope.spawn(move || {
                    self.produce(operations, None);
                    drop(at_work);
                });
            }
            let result = lead();
            drop(at_work);
            (result, hurry.join().expect("it does not panic"))
        })
    }
}

/// A key that is given up and stays held waits for a second, which is too long for a soak. So this
/// reschedules such keys. A drain refuses that, and is halted if it goes on waiting for one.
///
/// Returns whether it halted the queue.
fn hurry(workload: &(impl Workload + ?Sized), has_ended: &Receiver<()>) -> bool {
    const LOOK_EVERY: Duration = Duration::from_millis(2);
    const LOOKS_AT_A_DRAIN: u32 = 10;
    let long = Duration::from_millis(20)..=Duration::from_secs(1);

    let (queue, mut looks) = (workload.queue(), 0);
    while has_ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
        let mut slow = queue.snapshot();
        slow.retain(|info| long.contains(&info.due_in));
        looks += u32::from(!slow.is_empty() && queue.is_closed());
        if looks == LOOKS_AT_A_DRAIN {
            queue.close_now();
            return true;
        }
        for info in slow {
            workload.add_with(number(&info.key), AddOptions::new().reschedule().ignore_capacity());
        }
    }
    false
}

pub fn number(key: &impl Borrow<Key>) -> Key {
    *key.borrow()
}
