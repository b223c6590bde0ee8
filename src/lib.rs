//! A keyed work queue and a thread pool for blocking Rust, with no async runtime.
//!
//! Add a key when something needs attention. A worker then looks at the thing as it is now, and
//! does what is needed. The key says what to look at, not what happened, so a thousand events can
//! become one run.
//!
//! ```
//! use std::path::PathBuf;
//! use requeue::{Queue, ThreadPool};
//! # fn upload(_: &std::path::Path) -> std::io::Result<()> { Ok(()) }
//!
//! let queue = Queue::new();
//! let pool = ThreadPool::builder(&queue).workers(4).spawn(|path: &PathBuf, _ctx| {
//!     upload(path)?; // An error or a panic is retried with backoff.
//!     Ok(())
//! })?;
//! queue.add(PathBuf::from("report.pdf"))?;
//! let report = pool.finish()?; // Waits for retries too, then joins the workers.
//! assert!(report.is_complete());
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! # Five promises
//!
//! 1. **Merged.** However often a key is added, the queue holds it once.
//! 2. **Exclusive.** No key runs on two threads at once.
//! 3. **Fresh.** After an accepted add, a new run of the key begins, even if it was running at the
//!    time. Only removing the key, or closing the queue before its turn, prevents that.
//! 4. **Accounted for.** An accepted key succeeds, is given up aloud, is removed by you, or is listed
//!    as unfinished at shutdown. A refused key is handed back. To hear of a key that is given up, install
//!    a logger or [a hook](PoolBuilder::on_finish).
//! 5. **Quiet.** An idle queue or pool wakes no thread, and memory follows the keys held now. A
//!    cooldown, a timed pause and spent tokens outlast their keys. They are swept within a second of
//!    lapsing, and this holds from then on.
//!
//! Keys live in memory only. After a restart, add them again from your source of truth.
//!
//! # Failures
//!
//! A handler's error is retried after a [`Backoff`], up to a [limit](PoolBuilder::max_retries). A
//! [`Failure`] can ask for something else.
//!
//! ```
//! # use requeue::{Failure, Queue, ThreadPool};
//! let queue = Queue::new();
//! queue.add("flaky")?;
//! queue.add("deleted")?;
//! let pool = ThreadPool::builder(&queue).spawn(|key, ctx| match (*key, ctx.retries()) {
//!     ("deleted", _) => Err(Failure::permanent("not found")),
//!     (_, 0) => Err("connection reset".into()),
//!     _ => Ok(()),
//! })?;
//! let stats = pool.finish()?.stats;
//! assert_eq!((stats.succeeded, stats.retried, stats.given_up), (1, 1, 1));
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! When what is behind the keys fails for longer, retries alone go wrong. Each case has one remedy.
//!
//! | To | Use |
//! |---|---|
//! | keep periodic work going through any outage | [`RunContext::repeat_every`] |
//! | leave a host alone while it is down | [`Failure::retry_group`] |
//! | replace a worker's dead connection | [`PoolBuilder::reinit_if`] |
//! | find the key that spoils a batch | [`BatchBuilder::bisect_if`] |
//!
//! # Ending
//!
//! Every [way of ending](ThreadPool#ending) a pool joins its threads and gives a [`Report`] of what
//! was left.
//!
//! ```
//! # use std::time::Duration;
//! # use requeue::{Queue, ThreadPool};
//! let queue = Queue::new();
//! let pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(()))?;
//! queue.add("now")?;
//! queue.add_after("tomorrow", Duration::from_secs(86_400))?;
//! let report = pool.shutdown()?;
//! assert_eq!((report.stats.succeeded, report.unfinished[0].key), (1, "tomorrow"));
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! # Scheduling
//!
//! Keys run first in, first out, unless you ask otherwise. The controls combine freely. Each costs
//! O(log n) or less in keys and groups, and nothing in a queue that does not use it.
//!
//! | To | Use |
//! |---|---|
//! | run urgent keys first | [`AddOptions::priority`], [`Queue::set_priority`], [`QueueBuilder::serve_oldest_every`] |
//! | keep one tenant from burying another | [`QueueBuilder::fair_by`], [`GroupLimits::weight`], [`GroupLimits::capacity`] |
//! | limit each host or tenant | [`GroupLimits`], [`Groups`], [`Failure::postpone_group`] |
//! | respect one service's rate limit | [`QueueBuilder::run_rate`], [`Failure::postpone`] |
//! | write in bulk | [`PoolBuilder::batches`], [`BatchBuilder::linger`], [`BatchBuilder::per_group`], [`Queue::flush`] |
//! | wait for a burst of edits to end | [`QueueBuilder::debounce`] |
//! | run a hot key less often | [`QueueBuilder::cooldown`] |
//! | back off although a handler triggers itself | [`QueueBuilder::strict_backoff`] |
//! | end a run that has become pointless | [`AddOptions::interrupt`], [`Queue::cancel`] |
//! | wait for one key | [`Queue::add_tracked`], [`Queue::track`] |
//! | hold producers back | [`QueueBuilder::capacity`] |
//! | move, drop or pause work | [`AddOptions::reschedule`], [`Queue::remove`], [`Queue::pause`] |
//! | change the number of threads | [`ThreadPool::set_workers`] |
//!
//! A group is whatever is behind some of the keys, such as a host. A key that its group holds back
//! takes no worker.
//!
//! ```
//! # use requeue::{GroupLimits, Queue, ThreadPool};
//! let queue = Queue::builder()
//!     .fair_by(|(host, _page): &(&str, u32)| *host)
//!     .group_limits(GroupLimits::new().max_running(2))
//!     .build()?;
//! queue.add_all((0..100).map(|page| ("example.com", page)))?;
//! let pool = ThreadPool::builder(&queue).workers(8).spawn(|_, ctx| {
//!     assert!(ctx.queue().stats().running <= 2);
//!     Ok(())
//! })?;
//! assert_eq!(pool.finish()?.stats.started, 100);
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! # Without a pool, and in tests
//!
//! [`Queue::take`] hands out a [`Task`] for a loop of your own. With a [`ManualClock`], a test
//! steps through delays without sleeping.
//!
//! ```
//! # use std::time::Duration;
//! # use requeue::{ManualClock, Queue};
//! let clock = ManualClock::new();
//! let queue = Queue::builder().manual_clock(&clock).build()?;
//! queue.add("a")?;
//! queue.try_take()?.retry();
//! assert!(queue.try_take().is_err());
//! clock.advance(Duration::from_millis(5));
//! assert_eq!(queue.try_take()?.retries(), 1);
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! # Looking inside
//!
//! [`Queue::stats`], [`Queue::info`], [`Queue::running`] and [`ThreadPool::status`] show the present
//! state, and [`PoolBuilder::on_finish`] each run. Logs go through the [`log`] crate.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `prometheus` | a module of that name, which exports Kubernetes' `workqueue_*` metrics and more |
//! | `serde` | `Serialize` and `Deserialize` for [`KeyInfo`], its enums and [`ObjectKey`] |
//! | `tracing` | a span around each run or batch, with its hooks and log lines |

#![warn(missing_docs)]

// Imports go one way: `prometheus`, `pool`, `queue`, `state`, `signal`, `time`, and then `failure`,
// `sync` and `util`.
mod failure;
mod keyed;
mod object_key;
mod pool;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod queue;
mod signal;
mod state;
mod sync;
mod time;
mod util;

pub use self::failure::{BoxError, Failure};
pub use self::keyed::Keyed;
pub use self::object_key::{ObjectKey, ParseKeyError};
pub use self::pool::{
    BatchBuilder, BatchContext, Outcome, PoolBuilder, PoolError, PoolErrorKind, PoolStatus, Report,
    Run, RunContext, Stopped, ThreadPool,
};
pub use self::queue::{
    AddError, AddOptions, BuildError, EnqueueError, Enqueuer, Groups, Queue, QueueBuilder,
    TakeError, Task, Ticket, WaitError,
};
pub use self::signal::StopToken;
pub use self::state::{
    Added, DelayReason, Failed, GroupLimits, GroupStats, KeyInfo, KeyState, Stats, TicketError,
};
pub use self::time::{Backoff, ManualClock, Rate};

/// Compiles and runs the snippets of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/guide.md")]
    mod guide {}
    #[doc = include_str!("../docs/scheduling.md")]
    mod scheduling {}
    #[cfg(feature = "serde")]
    #[doc = include_str!("../docs/recipes.md")]
    mod recipes {}
    #[doc = include_str!("../docs/beyond-one-process.md")]
    mod beyond_one_process {}
    #[doc = include_str!("../docs/client-go.md")]
    mod client_go {}
    #[cfg(feature = "prometheus")]
    #[doc = include_str!("../docs/metrics-and-logs.md")]
    mod metrics_and_logs {}
}
