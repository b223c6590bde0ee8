//! The queue: a thin shell of one lock and one thread around the state machine.
//!
//! The files here are the public handles. The lock and its wake-ups are in [`lock`]. A pool comes in through [`dispatch`],
//! and the metrics through `monitor`.

mod add;
mod builder;
mod control;
mod dispatch;
mod enqueuer;
mod error;
mod groups;
mod handle;
mod identity;
mod inspect;
mod label;
mod lock;
#[cfg(feature = "prometheus")]
mod monitor;
mod options;
mod take;
mod task;
mod ticket;
mod wait;

pub use self::builder::QueueBuilder;
pub(crate) use self::dispatch::{CapacityLifted, Dispatcher, Taken};
pub use self::enqueuer::Enqueuer;
pub use self::error::{AddError, BuildError, EnqueueError, TakeError, WaitError};
pub use self::groups::Groups;
pub use self::handle::Queue;
pub(crate) use self::lock::{Batches, RunHandle};
#[cfg(feature = "prometheus")]
pub(crate) use self::monitor::{Monitor, Source};
pub use self::options::AddOptions;
pub use self::task::Task;
pub use self::ticket::Ticket;
