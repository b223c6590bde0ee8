//! What a caller can see of a queue, in types that the reference can build too.

use std::time::Duration;

use requeue::{
    DelayReason, Failed, KeyInfo, KeyState, Outcome, Report, Stats, Task, Ticket, TicketError,
};

use crate::script::{Item, Key, Value};

/// What a task tells its holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Handout {
    pub key: Key,
    pub value: Value,
    pub retries: u32,
    pub priority: i32,
}

impl From<&Task<Item>> for Handout {
    fn from(task: &Task<Item>) -> Self {
        let Item { key, value } = *task.key();
        Self { key, value, retries: task.retries(), priority: task.priority() }
    }
}

/// What a ticket says in the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Succeeded,
    GaveUp,
    Removed,
    Closed,
}

impl Answer {
    pub fn of(ticket: &Ticket, timeout: Duration) -> Option<Self> {
        match ticket.wait_timeout(timeout) {
            Ok(()) => Some(Self::Succeeded),
            Err(TicketError::GaveUp(_)) => Some(Self::GaveUp),
            Err(TicketError::Removed) => Some(Self::Removed),
            Err(TicketError::Closed) => Some(Self::Closed),
            Err(TicketError::Timeout) => None,
            Err(other) => panic!("a ticket said {other:?} to a thread that is no worker"),
        }
    }
}

/// One line of a snapshot.
#[derive(Debug, PartialEq)]
pub struct Row {
    pub key: Key,
    pub value: Value,
    pub state: KeyState,
    pub retries: u32,
    pub priority: i32,
    pub due_in: Duration,
    pub delayed_by: Option<DelayReason>,
    pub running_for: Duration,
}

impl From<KeyInfo<Item>> for Row {
    fn from(info: KeyInfo<Item>) -> Self {
        Self {
            key: info.key.key,
            value: info.key.value,
            state: info.state,
            retries: info.retries,
            priority: info.priority,
            due_in: info.due_in,
            delayed_by: info.delayed_by,
            running_for: info.running_for,
        }
    }
}

/// A key that a pool gave up.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub key: Key,
    pub value: Value,
    pub retries: u32,
    pub is_permanent: bool,
}

impl From<Failed<Item>> for Loss {
    fn from(Failed { key: Item { key, value }, failure, retries, .. }: Failed<Item>) -> Self {
        Self { key, value, retries, is_permanent: failure.is_permanent() }
    }
}

/// A pool's report.
#[derive(Debug, PartialEq)]
pub struct Summary {
    pub unfinished: Vec<Row>,
    pub failed: Vec<Loss>,
    pub stats: Stats,
    pub is_complete: bool,
}

impl From<Report<Item>> for Summary {
    fn from(report: Report<Item>) -> Self {
        Self {
            is_complete: report.is_complete(),
            unfinished: report.unfinished.into_iter().map(Row::from).collect(),
            failed: report.failed.into_iter().map(Loss::from).collect(),
            stats: report.stats,
        }
    }
}

/// What a hook is told about a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Told {
    Succeeded,
    Retrying,
    GaveUp,
    Unfinished,
    Postponed,
    Removed,
    Interrupted,
}

impl From<Outcome<'_>> for Told {
    fn from(outcome: Outcome<'_>) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Retrying(_) => Self::Retrying,
            Outcome::GaveUp(_) => Self::GaveUp,
            Outcome::Unfinished(_) => Self::Unfinished,
            Outcome::Postponed(_) => Self::Postponed,
            Outcome::Removed(_) => Self::Removed,
            Outcome::Interrupted(_) => Self::Interrupted,
            other => panic!("the reference does not know {other:?}"),
        }
    }
}
