//! The errors that handlers return, and by which the hook knows what was asked for.

use std::time::Duration;

use requeue::{Failure, Outcome};

use crate::ledger::Key;
use crate::traffic::short_delay;

/// Tells the hook how long a pause was asked for.
#[derive(Debug, thiserror::Error)]
#[error("too many requests")]
pub struct Throttled(pub Duration);

pub fn throttled() -> Failure {
    let time = short_delay() * 5;
    Failure::postpone_group(Throttled(time), time)
}

/// Tells the hook which key met it, since other keys may be given up with that one.
#[derive(Debug, thiserror::Error)]
#[error("the host is down")]
pub struct HostDown(pub Key);

#[derive(Debug, thiserror::Error)]
#[error("the connection was lost")]
pub struct Lost;

pub fn is_lost(failure: &Failure) -> bool {
    failure.find::<Lost>().is_some()
}

/// The failure of a whole batch.
#[derive(Debug, thiserror::Error)]
#[error("the batch failed")]
pub struct BatchFailed {
    pub is_refused: bool,
}

pub fn is_refused(failure: &Failure) -> bool {
    failure.find().is_some_and(|failed: &BatchFailed| failed.is_refused)
}

pub fn failure_of<'a>(outcome: &Outcome<'a>) -> Option<&'a Failure> {
    match *outcome {
        Outcome::Retrying(failure)
        | Outcome::GaveUp(failure)
        | Outcome::Unfinished(failure)
        | Outcome::Postponed(failure)
        | Outcome::Removed(failure)
        | Outcome::Interrupted(failure) => Some(failure),
        _ => None,
    }
}
