//! A keyed work queue and a thread pool for blocking Rust.
//!
//! # Five promises

#![warn(missing_docs)]

mod contain;
mod limits;
mod logging;
mod object_key;
mod pool;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod queue;
mod setting;
mod state;
mod stop;
mod sync;
mod thread_name;
mod time;

pub use self::object_key::{ObjectKey, ParseKeyError};
pub use self::pool::{
    Failure, Outcome, PoolBuilder, PoolError, PoolErrorKind, Report, Run, RunContext, Stopped,
    ThreadPool,
};
pub use self::queue::{
    AddError, AddOptions, BoxError, BuildError, EnqueueError, Enqueuer, Queue, QueueBuilder,
    TakeError, Task, WaitError,
};
pub use self::state::{Added, KeyInfo, KeyState, Stats};
pub use self::stop::StopToken;
pub use self::time::{Backoff, ManualClock, Rate};
