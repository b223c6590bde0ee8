//! A queue of words whose groups are their first letters.

use requeue::{GroupLimits, Groups, Queue, QueueBuilder};

use crate::rig::{Key, Rig};

pub fn initial(key: &Key) -> char {
    key.chars().next().unwrap()
}

pub fn grouped_with(
    settings: impl FnOnce(QueueBuilder<Key>) -> QueueBuilder<Key>,
) -> (Rig, Groups<char, Key>) {
    let mut q = Rig::new();
    let builder = settings(Queue::builder().manual_clock(&q.clock));
    let groups;
    (q.queue, groups) = builder.build_grouped(initial).unwrap();
    (q, groups)
}

pub fn grouped() -> (Rig, Groups<char, Key>) {
    grouped_with(|q| q)
}

/// With these limits for each group.
pub fn grouped_within(limits: GroupLimits) -> (Rig, Groups<char, Key>) {
    grouped_with(|q| q.group_limits(limits))
}

pub fn limits() -> GroupLimits {
    GroupLimits::new()
}
