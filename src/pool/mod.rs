//! The thread pool: a client of the queue, which imports nothing from here.

mod announce;
mod batch_builder;
mod batch_context;
mod batch_loop;
mod batch_part;
mod builder;
mod context;
mod control;
mod error;
mod handle;
mod inits;
mod key_loop;
mod life;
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
