//! The queue: a thin shell of one lock and one thread around the state machine.

mod add;
mod builder;
mod delay;
mod enqueuer;
mod error;
mod lock;
mod options;
mod pool_hooks;
mod shared;
mod take;
mod task;
mod timeout;
mod wait;

use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use self::builder::QueueBuilder;
use self::delay::DelayThread;
pub use self::enqueuer::Enqueuer;
pub(crate) use self::error::QueueClosed;
pub use self::error::{AddError, BoxError, BuildError, EnqueueError, TakeError, WaitError};
pub use self::options::AddOptions;
pub(crate) use self::pool_hooks::{CapacityLifted, Turn};
pub(crate) use self::shared::Shared;
pub use self::task::Task;
use crate::state::{KeyInfo, Listing, Stage, Stats};

/// A set of keys that need attention, each handed to one thread at a time.
///
/// This is a handle: clones are cheap and share one queue. Run the keys on a
/// [`ThreadPool`](crate::ThreadPool), or [`take`](Self::take) them in a loop of your own. When the
/// last handle drops, the delay thread is joined, and keys that no [`Report`](crate::Report) listed
/// are counted in a warning.
///
/// The `Eq` and `Clone` of a key run under the queue's lock, so they must not call the queue. `Clone`
/// runs once for each hand-out: `Arc<str>` is a cheaper key than a long `String`.
///
/// ```
/// use requeue::{Added, Queue};
///
/// let queue = Queue::new();
/// assert_eq!(queue.add("a")?, Added::New);
/// assert_eq!(queue.add("a")?, Added::Merged);
///
/// let task = queue.try_take()?;
/// queue.add("a")?; // It changed again while it runs,
/// assert!(queue.try_take().is_err()); // so it waits for that run to end,
/// task.done();
/// queue.try_take()?.done(); // and then runs once more.
/// # Ok::<(), requeue::BoxError>(())
/// ```
pub struct Queue<K> {
    /// Declared first, so that the thread has let go of `shared` before the last handle does.
    delay_thread: Option<Arc<DelayThread<K>>>,
    shared: Arc<Shared<K>>,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Creates a queue with the default settings.
    ///
    /// # Panics
    ///
    /// If the operating system refuses the delay thread. [`QueueBuilder::build`] returns that error.
    pub fn new() -> Self {
        Self::builder().build().unwrap_or_else(|error| panic!("{error}"))
    }

    /// Starts a queue with other settings.
    pub fn builder() -> QueueBuilder<K> {
        QueueBuilder::new()
    }

    /// Lists every held key: running ones, then ready ones oldest first, then delayed ones soonest
    /// first.
    ///
    /// This clones each key under the lock. To watch a large queue, use [`stats`](Self::stats).
    pub fn snapshot(&self) -> Vec<KeyInfo<K>> {
        let shared = self.shared();
        let mut listing = Listing::new();
        shared.lock().state.list(&mut listing, shared.clock.now());
        listing.sorted()
    }
}

impl<K> Queue<K> {
    /// The name given to [`QueueBuilder::name`].
    pub fn name(&self) -> &str {
        &self.shared().name
    }

    /// The gauges and counters of one consistent moment, in constant time.
    pub fn stats(&self) -> Stats {
        self.shared().lock().state.stats()
    }

    /// Refuses further adds, and lets what is ready drain. It does not block.
    ///
    /// Ready keys still run, as do debounced keys and re-runs that are already due. Nothing else
    /// becomes ready: delayed keys, and retries and requeues asked for from now on, stay in the
    /// [`snapshot`](Self::snapshot). A pool's worker may still add, and a new key of its is kept as
    /// delayed.
    pub fn close(&self) {
        self.shared().close(Stage::Closed);
    }

    /// Refuses further adds, and hands out nothing more. It does not block.
    ///
    /// Runs that have begun can still give their verdict, and the keys that are left stay in the
    /// [`snapshot`](Self::snapshot).
    pub fn close_now(&self) {
        self.shared().close(Stage::Halted);
    }

    /// Whether the queue has been closed, in either way.
    pub fn is_closed(&self) -> bool {
        self.shared().lock().state.is_closed()
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared<K>> {
        &self.shared
    }
}

impl<K> Shared<K> {
    pub fn close(&self, stage: Stage) {
        self.lock().state.close(stage, self.clock.now());
    }
}

impl<K> Clone for Queue<K> {
    #[inline]
    fn clone(&self) -> Self {
        Self { delay_thread: self.delay_thread.clone(), shared: Arc::clone(&self.shared) }
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Default for Queue<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { ready, delayed, running, .. } = self.stats();
        f.debug_struct("Queue")
            .field("name", &self.name())
            .field("ready", &ready)
            .field("delayed", &delayed)
            .field("running", &running)
            .field("closed", &self.is_closed())
            .finish()
    }
}

// User code runs only outside the lock or before the state changes, so a panic leaves it whole.
impl<K> UnwindSafe for Queue<K> {}
impl<K> RefUnwindSafe for Queue<K> {}
