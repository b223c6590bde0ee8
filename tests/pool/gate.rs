//! A way to hold a queue's lock from outside: keys are compared under it.

use std::hash::{Hash, Hasher};
use std::thread;

use requeue::{Queue, StopToken};

/// A number. With tokens, comparing it fires the first and waits for the second.
#[derive(Clone, Debug)]
pub struct Gated(pub u32, pub Option<[StopToken; 2]>);

impl Hash for Gated {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PartialEq for Gated {
    fn eq(&self, other: &Self) -> bool {
        if let Some([inside, go_on]) = self.1.as_ref().or(other.1.as_ref()) {
            inside.stop();
            go_on.wait();
        }
        self.0 == other.0
    }
}

impl Eq for Gated {}

/// Holds the queue's lock until the token fires.
pub fn lock(queue: &Queue<Gated>) -> StopToken {
    let (queue, [inside, go_on]) = (queue.clone(), [StopToken::new(), StopToken::new()]);
    let key = Gated(0, Some([inside.clone(), go_on.clone()]));
    thread::spawn(move || queue.info(&key));
    inside.wait();
    go_on
}
