//! Thread names that stay distinct within Linux's limit.

const LIMIT: usize = 15;

/// However long the role, this much is left for the queue's name.
const QUEUE_SHARE: usize = 7;

/// `{queue}-{role}`, shortened to fit.
pub(crate) fn thread_name(queue: &str, role: &str) -> String {
    let role = cut(role, LIMIT - 1 - queue.len().min(QUEUE_SHARE));
    let queue = cut(queue, LIMIT - 1 - role.len());
    format!("{queue}-{role}")
}

fn cut(text: &str, bytes: usize) -> &str {
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
