//! Why a pool did not start, or stopped.

use std::fmt::Debug;
use std::io;

use crate::failure::BoxError;
use crate::state::Failed;
use crate::util::logging::Text;
use crate::util::panic::Panic;
use crate::util::setting::InvalidSetting;

/// The message of a `KeysFailed` error names so many keys.
const KEYS_NAMED: usize = 5;

/// Why a pool did not start, stopped before its time, or did not get all its work done.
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
    /// panic in a check, or in a key's own code while the report or the results were put together.
    Panic,
    /// A worker's [`init`](crate::PoolBuilder::spawn_init) failed or panicked. In a service or with
    /// [`reinit_if`](crate::PoolBuilder::reinit_if), it did so permanently, or on every worker at the start.
    Init,
    /// The call was made on one of the pool's own threads, and would wait for that thread.
    WouldDeadlock,
    /// A [job](crate::ThreadPool#jobs-and-services) came to its end, and keys were given up. The message has
    /// their number, and the first few with their causes. [`take_failed`](crate::Queue::take_failed) has them all.
    KeysFailed,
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

    /// For the keys that have `failed`, and so many more that are not listed.
    pub(super) fn keys_failed<K: Debug>(failed: &[Failed<K>], unlisted: u64) -> Self {
        let name = |failed: &Failed<K>| {
            Text(format_args!("{:?}: {:#}", failed.key, failed.failure)).to_string()
        };
        let mut parts: Vec<_> = failed.iter().take(KEYS_NAMED).map(name).collect();
        let count = failed.len() as u64 + unlisted;
        let more = count - parts.len() as u64;
        parts.extend((more > 0 && !parts.is_empty()).then(|| format!("and {more} more")));
        let colon = if parts.is_empty() { "" } else { ": " };
        Self::new(
            PoolErrorKind::KeysFailed,
            format!("{count} key(s) failed{colon}{}", parts.join("; ")),
        )
    }

    pub(super) fn would_deadlock() -> Self {
        let message = "waiting for a pool on one of its own threads would deadlock";
        Self::new(PoolErrorKind::WouldDeadlock, message.to_owned())
    }

    pub(super) fn caused(kind: PoolErrorKind, what: &str, cause: BoxError) -> Self {
        Self { kind, message: format!("{what}: {}", Text(&cause)), source: Some(cause) }
    }
}
