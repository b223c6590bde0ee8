//! Why a pool did not start, or stopped.

use std::io;

use crate::failure::BoxError;
use crate::util::logging::Text;
use crate::util::panic::Panic;
use crate::util::setting::InvalidSetting;

/// Why a pool did not start, or stopped before its time.
///
/// If it had started, its queue is closed and [`Queue::snapshot`](crate::Queue::snapshot) lists what
/// is left. The [`source`](std::error::Error::source) of a routine's or an `init`'s failure is its own error.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PoolError {
    kind: PoolErrorKind,
    message: String,
    source: Option<BoxError>,
}

/// The kinds of [`PoolError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolErrorKind {
    /// A setting is senseless. No user code has run, and the queue is as it was.
    InvalidSetting,
    /// The operating system refused a thread. No user code has run, and the queue is as it was.
    Spawn,
    /// The pool was stopped before a [check](crate::PoolBuilder::wait_for) passed.
    NotReady,
    /// A [routine](crate::PoolBuilder::routine) or feed failed or panicked.
    Routine,
    /// A handler panicked under [`stop_on_panic`](crate::PoolBuilder::stop_on_panic), or there was a
    /// panic in a check, or in a key's `Clone` while the report was made.
    Panic,
    /// A worker's [`init`](crate::PoolBuilder::spawn_init) failed or panicked. With
    /// [`reinit_if`](crate::PoolBuilder::reinit_if), it did so permanently, or on every worker at the start.
    Init,
    /// The call was made on one of the pool's own threads, and would wait for that thread.
    WouldDeadlock,
}

impl PoolError {
    /// What kind of error this is.
    pub fn kind(&self) -> PoolErrorKind {
        self.kind
    }

    pub(super) fn new(kind: PoolErrorKind, message: String) -> Self {
        Self { kind, message, source: None }
    }

    pub(super) fn setting(setting: InvalidSetting) -> Self {
        Self::new(PoolErrorKind::InvalidSetting, setting.to_string())
    }

    pub(super) fn spawn(error: io::Error) -> Self {
        Self::caused(PoolErrorKind::Spawn, "cannot start a thread", error.into())
    }

    pub(super) fn panic(what: &str, panic: &Panic) -> Self {
        Self::new(PoolErrorKind::Panic, format!("{what} {}", Text(panic)))
    }

    pub(super) fn would_deadlock() -> Self {
        let message = "waiting for a pool on one of its own threads would deadlock";
        Self::new(PoolErrorKind::WouldDeadlock, message.to_owned())
    }

    pub(super) fn caused(kind: PoolErrorKind, what: &str, cause: BoxError) -> Self {
        Self { kind, message: format!("{what}: {}", Text(&cause)), source: Some(cause) }
    }
}
