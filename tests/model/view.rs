//! What a caller can see of a queue, in types that the reference can build too.

use std::time::Duration;

use requeue::{DelayReason, KeyInfo, KeyState, Task, Ticket, TicketError};

use crate::script::Key;

/// What a task tells its holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Handout {
    pub key: Key,
    pub retries: u32,
    pub priority: i32,
}

impl From<&Task<Key>> for Handout {
    fn from(task: &Task<Key>) -> Self {
        Self { key: *task.key(), retries: task.retries(), priority: task.priority() }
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
    pub state: KeyState,
    pub retries: u32,
    pub priority: i32,
    pub due_in: Duration,
    pub delayed_by: Option<DelayReason>,
    pub running_for: Duration,
}

impl From<KeyInfo<Key>> for Row {
    fn from(info: KeyInfo<Key>) -> Self {
        Self {
            key: info.key,
            state: info.state,
            retries: info.retries,
            priority: info.priority,
            due_in: info.due_in,
            delayed_by: info.delayed_by,
            running_for: info.running_for,
        }
    }
}
