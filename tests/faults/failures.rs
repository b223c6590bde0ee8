//! The `Drop` of a failure that a ticket holds.

use std::error::Error;
use std::fmt;
use std::panic::catch_unwind;

use requeue::{AddOptions, Failure, Queue, ThreadPool, Ticket, TicketError};

use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, scenario};

/// An error that counts as a key does, and whose `Drop` is a site for faults.
pub struct Fragile(Scene);

impl Fragile {
    pub fn new(scene: &Scene) -> Self {
        scene.count_made();
        Self(scene.clone())
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        self.0.count_dropped();
        self.0.pass(Site::FailureDrop);
    }
}

impl fmt::Display for Fragile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a fragile error")
    }
}

impl fmt::Debug for Fragile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Fragile")
    }
}

impl Error for Fragile {}

/// Only tickets keep its failures.
fn without_a_list(scene: &Scene) -> Queue<Key> {
    scene.builder().keep_failed(0).build().unwrap()
}

fn track_three(scene: &Scene, queue: &Queue<Key>) -> [Ticket; 3] {
    [0, 1, 2].map(|id| queue.add_tracked(scene.key(id), AddOptions::new()).unwrap())
}

/// Gives up every key, each with a failure of its own, or all with one.
fn give_up_all(scene: &Scene, queue: &Queue<Key>, in_one_batch: bool) {
    let fail = || Err(Failure::permanent(Fragile::new(scene)));
    let pool = ThreadPool::builder(queue).workers(1).until_idle().max_retries(0).allow_failures();
    let report =
        if in_one_batch { pool.batches(3).run(|_, _| fail()) } else { pool.run(|_, _| fail()) };
    assert_eq!(report.unwrap().stats.given_up, 3);
}

#[test]
fn a_panic_in_dropping_the_failure_of_a_dropped_ticket_is_caught() {
    for (in_one_batch, failures) in [(false, 3), (true, 1)] {
        scenario(move |scene| {
            let queue = without_a_list(scene);
            drop(track_three(scene, &queue));
            scene.panic_at(Site::FailureDrop, |_| true);
            give_up_all(scene, &queue, in_one_batch);
            assert_eq!(scene.strikes(), failures);
            assert!(scene.logged(INJECTED));
        });
    }
}

#[test]
fn the_failure_of_a_dropped_ticket_may_call_the_queue_from_its_drop() {
    for (in_one_batch, failures) in [(false, 3), (true, 1)] {
        scenario(move |scene| {
            let queue = without_a_list(scene);
            drop(track_three(scene, &queue));
            let handle = queue.clone();
            scene.at(Site::FailureDrop, move || drop(handle.snapshot()));
            give_up_all(scene, &queue, in_one_batch);
            assert_eq!(scene.strikes(), failures);
        });
    }
}

#[test]
fn a_failure_outlasts_its_queue_and_is_dropped_with_its_last_ticket() {
    scenario(|scene| {
        let queue = without_a_list(scene);
        let [first, second, last] = track_three(scene, &queue);
        scene.panic_at(Site::FailureDrop, |_| true);
        give_up_all(scene, &queue, true);
        drop((queue, first, second));
        let Err(TicketError::GaveUp(Some(failure))) = last.wait() else { panic!("it gave up") };
        assert!(failure.error().is::<Fragile>());
        drop(failure);
        assert_eq!(scene.strikes(), 0);
        // The caller drops it, so the panic is the caller's.
        assert_eq!(catch_unwind(move || drop(last)).unwrap_err().downcast_ref(), Some(&INJECTED));
    });
}
