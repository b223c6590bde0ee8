//! The thread pool: a client of the queue, which imports nothing from here.

mod announce;
mod batch_builder;
mod batch_context;
mod builder;
mod collect;
mod conclude;
mod context;
mod control;
mod error;
mod handle;
mod health;
mod inits;
mod life;
mod overdue;
mod policy;
mod report;
mod routine;
mod shutdown;
mod span;
mod supervisor;
mod threads;
mod worker;

pub use self::batch_builder::BatchBuilder;
pub use self::batch_context::BatchContext;
pub use self::builder::PoolBuilder;
pub use self::context::{RunContext, Stopped};
pub use self::error::{PoolError, PoolErrorKind};
pub use self::handle::ThreadPool;
pub use self::report::{Outcome, PoolStatus, Report, Run};
