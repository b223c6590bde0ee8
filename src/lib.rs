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
//! let pool = ThreadPool::builder(&queue).spawn(|path: &PathBuf, _ctx| {
//!     upload(path)?; // An error or a panic is retried with backoff.
//!     Ok(())
//! })?;
//! queue.add(PathBuf::from("report.pdf"))?;
//! let report = pool.finish()?; // If a key fails for good, this is an error that names it.
//! assert_eq!(report.stats.succeeded, 1);
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! # Five promises
//!
//! 1. **Merged.** However often a key is added, the queue holds it once. Of equal keys the newest runs,
//!    unless you [combine them](QueueBuilder::merge_with).
//! 2. **Exclusive.** No key runs on two threads at once.
//! 3. **Fresh.** After an accepted add, a new run of the key begins, even if it was running at the
//!    time. Only three things prevent that: removing the key, closing the queue before its turn, and
//!    giving up a [host that stays down](Failure::retry_group).
//! 4. **Accounted for.** An accepted key succeeds, is removed by you, is given up aloud, or is listed as
//!    unfinished. A pool logs each give-up as an error, and [lists the key](Queue::take_failed) unless it
//!    is to run again. A refused key is handed back.
//! 5. **Quiet.** An idle queue or pool wakes no thread. Memory follows the keys held now, and the
//!    [bounded list](QueueBuilder::keep_failed) of failed ones. A cooldown, a timed pause, a host's
//!    failures in a row and spent tokens outlast their keys, and are swept within a second of lapsing.
//!
//! Keys live in memory only. After a restart, add them again from your source of truth.
//!
//! # Jobs and services
//!
//! A pool is [one or the other](ThreadPool#jobs-and-services). A *job* ends when its work is done, and
//! fails aloud. [`collect`](PoolBuilder::collect) is one that gives a result for each key, and a [`Keyed`]
//! carries a value in.
//!
//! ```
//! # use requeue::{Failure, Keyed, Queue, ThreadPool};
//! let queue = Queue::new();
//! queue.add_all([Keyed::new("width", "80"), Keyed::new("height", "tall")])?;
//! let numbers = ThreadPool::builder(&queue)
//!     .collect(|setting, _| setting.value.parse::<u32>().map_err(Failure::permanent))?;
//! assert!(matches!(numbers[&"width"], Ok(80)) && numbers[&"height"].is_err());
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! A *service* runs until you [end it](ThreadPool#ending), and heals. It keeps
//! [periodic work](RunContext::repeat_every) going through an outage, waits for a
//! [host that is down](Failure::retry_group), and replaces a [dead connection](PoolBuilder::spawn_init).
//! Its [`Report`] says what was left.
//!
//! ```
//! # use std::time::Duration;
//! # use requeue::{Queue, ThreadPool};
//! let queue = Queue::new();
//! let pool = ThreadPool::builder(&queue).spawn(|_, ctx| Ok(ctx.repeat_every(Duration::from_secs(3600))))?;
//! queue.add("thermometer")?;
//! let report = pool.shutdown()?;
//! assert_eq!((report.stats.succeeded, report.unfinished[0].key), (1, "thermometer"));
//! # Ok::<(), requeue::BoxError>(())
//! ```
//!
//! In both, an error is retried after a [`Backoff`], up to a [limit](PoolBuilder::max_retries). A
//! [`Failure`] can ask for something else.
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
//! | make adds wait for a failing key's whole backoff | [`QueueBuilder::strict_backoff`] |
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
//! Only `anyhow` is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `anyhow` | [`Failure::find`] sees inside an `anyhow::Error` |
//! | `prometheus` | a module of that name, which exports Kubernetes' `workqueue_*` metrics and more |
//! | `serde` | `Serialize` and `Deserialize` for [`KeyInfo`], its enums, [`Keyed`] and [`ObjectKey`] |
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

pub use self::failure::{BoxError, Failure, TicketError};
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
    Added, DelayReason, Failed, GroupLimits, GroupStats, KeyInfo, KeyState, Stats,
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
