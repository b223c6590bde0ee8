//! What a caller can see of a queue, in types that the reference can build too.

use std::time::Duration;

use requeue::{KeyInfo, KeyState, Task};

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

/// One line of a snapshot.
#[derive(Debug, PartialEq)]
pub struct Row {
    pub key: Key,
    pub state: KeyState,
    pub retries: u32,
    pub priority: i32,
    pub due_in: Duration,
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
            running_for: info.running_for,
        }
    }
}
