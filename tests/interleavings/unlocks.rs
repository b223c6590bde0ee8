//! The short unlock, which finds that nobody sleeps and only drops a key.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use crate::models::{SECOND, join, spawn};
use crate::queue::Queue;
use crate::sync::advance;

/// If it has a queue, its `Drop` adds the next key there, with this delay. A clone has none.
struct Key(u32, Option<(Queue<Key>, Duration)>);

impl Clone for Key {
    fn clone(&self) -> Self {
        Self(self.0, None)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        if let Some((queue, delay)) = self.1.take() {
            assert!(queue.add_after(Key(self.0 + 1, None), delay).is_ok());
        }
    }
}

pub fn a_key_is_dropped_outside_the_lock_and_what_it_adds_wakes_a_taker() {
    for (is_replaced, delay) in [(false, Duration::ZERO), (true, Duration::ZERO), (false, SECOND)] {
        let queue = Queue::new();
        assert!(queue.add(Key(0, Some((queue.clone(), delay)))).is_ok());
        let task = queue.take().unwrap();
        let taker = spawn(&queue, |queue| queue.take().unwrap());
        let task = if is_replaced {
            assert!(queue.add(Key(0, None)).is_ok());
            Some(task)
        } else {
            task.done();
            None
        };
        advance(delay);
        let [next] = join([taker]);
        assert_eq!(next.key().0, 1);
        task.into_iter().chain([next]).for_each(|task| task.done());
    }
}
