//! The lock around the state machine, and every wake-up. Nothing here knows the public handles.

mod backoff;
mod delay;
mod guard;
mod interruption;
mod shared;
mod sleepers;
mod waiters;

pub(super) use self::backoff::ask_backoff;
pub(super) use self::delay::Owner;
pub(super) use self::guard::Locked;
pub(crate) use self::interruption::RunHandle;
pub(crate) use self::shared::Batches;
pub(super) use self::shared::{Inner, Shared};
pub(super) use self::waiters::{Goal, WaitFor};
