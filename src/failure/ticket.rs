//! A failure as the holder of a ticket hears of it.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use super::Failure;
use super::chain::QueueClosed;

/// Why a [`Ticket`](crate::Ticket)'s wait did not end in a successful run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TicketError {
    /// The key was given up, with this as its last failure. There is none after
    /// [`Task::give_up`](crate::Task::give_up).
    GaveUp(Option<Arc<Failure>>),
    /// The key was removed or cancelled before a run could answer.
    Removed,
    /// The queue is closed or gone, and the key will not run.
    Closed,
    /// The time ran out. The ticket can be waited for again.
    Timeout,
    /// The caller is one of the queue's own pool workers, and might wait for itself.
    WouldDeadlock,
}

impl fmt::Display for TicketError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GaveUp(Some(failure)) => return write!(f, "the key was given up: {failure}"),
            Self::GaveUp(None) => "the key was given up",
            Self::Removed => "the key was removed",
            Self::Closed => "the queue is closed, and the key will not run",
            Self::Timeout => "timed out waiting for the key",
            Self::WouldDeadlock => "a worker that waits for a key of its own queue could deadlock",
        })
    }
}

impl Error for TicketError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::GaveUp(Some(failure)) => failure.as_source(),
            Self::Closed => Some(&QueueClosed),
            _ => None,
        }
    }
}
