//! What the soak needs of a queue with its producers, handler and accounts.

use std::sync::Arc;
use std::thread;

use requeue::{KeyInfo, PoolBuilder, Queue, Stats, ThreadPool};

use crate::ledger::Key;

/// The threads that call the queue at once. One of them also resizes and ends the pool.
pub const PRODUCERS: u64 = 6;

pub type Builder = PoolBuilder<'static, Key>;

pub trait Workload: Sync {
    fn queue(&self) -> &Queue<Key>;

    /// Starts a pool whose handler owns `held`.
    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder) -> Builder,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Key>;

    /// Makes random calls, until it has made enough or the queue closes.
    fn produce(&self, operations: u64, resize: Option<&ThreadPool<Key>>);

    /// The calls that producers have made so far.
    fn operations(&self) -> u64;

    /// Checks the promises, once every thread has stopped.
    fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats);

    /// Runs `lead` on this thread, while the other producers make up to `operations` calls each.
    fn alongside<R>(&self, operations: u64, lead: impl FnOnce() -> R) -> R {
        thread::scope(|scope| {
            for _ in 1..PRODUCERS {
                scope.spawn(|| self.produce(operations, None));
            }
            lead()
        })
    }
}
