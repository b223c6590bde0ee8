//! Batches and lingering.

use std::sync::Arc;

use crate::models::{SECOND, batches_of, join};
use crate::queue::{Batches, Dispatcher, Queue};
use crate::sync::{advance, thread};

pub fn lingering_workers_make_one_batch_when_the_time_is_up() {
    let queue = Queue::new();
    let batches = Batches { max_keys: 3, linger: SECOND };
    let pool = Arc::new(Dispatcher::new(queue.clone(), Some(batches)));
    let workers = [0, 1].map(|number| {
        let pool = Arc::clone(&pool);
        thread::spawn(move || batches_of(&pool, number, || true))
    });
    queue.add(1).unwrap();
    queue.add(2).unwrap();
    advance(SECOND);
    queue.wait_idle().unwrap();
    queue.close();
    assert_eq!(join(workers).concat(), [2]);
}
