//! Thread names that stay distinct within Linux's limit.

use std::collections::BTreeSet;

const LIMIT: usize = 15;

/// However long the role, this much is left for the queue's name.
const QUEUE_SHARE: usize = 7;

/// `{queue}-{role}`, shortened to fit.
pub(crate) fn thread_name(queue: &str, role: &str) -> String {
    let role = both_ends(role, LIMIT - 1 - queue.len().min(QUEUE_SHARE));
    let queue = start_of(queue, LIMIT - 1 - role.len());
    format!("{queue}-{role}")
}

/// A [`thread_name`] that is not yet `taken`. If need be, it ends in `~2`, `~3` and so on.
pub(crate) fn distinct_name(queue: &str, role: &str, taken: &mut BTreeSet<String>) -> String {
    let (mut name, mut number) = (thread_name(queue, role), 1);
    // A role of digits alone could be the number of a worker.
    let is_number = role.bytes().all(|byte| byte.is_ascii_digit());
    while (is_number && number == 1) || !taken.insert(name.clone()) {
        number += 1;
        name = thread_name(queue, &format!("{role}~{number}"));
        // With more digits than a shortened role keeps, the number alone tells them apart.
        if number >= 1000 {
            name = thread_name(queue, &format!("~{number}"));
        }
    }
    name
}

/// Cuts out the middle, because related names tend to share their start or their end.
fn both_ends(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let start = start_of(text, bytes / 2);
    let end = (text.len() - (bytes - start.len())..).find_map(|from| text.get(from..));
    format!("{start}{}", end.unwrap_or_default())
}

fn start_of(text: &str, bytes: usize) -> &str {
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
