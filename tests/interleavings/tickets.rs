//! A ticket against each fate of its key. One that hangs shows as a deadlock.

use std::time::Duration;

use crate::failure::TicketError;
use crate::groups::{grouped, one_at_a_time};
use crate::models::{SECOND, drain, join, run_one, spawn};
use crate::queue::{AddOptions, Queue, Ticket};
use crate::sync::advance;
use crate::sync::thread::{self, JoinHandle};

/// A ticket's answer, in a form that can be compared.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Succeeded,
    GaveUp,
    Removed,
    Closed,
    NotYet,
}

fn answer(result: Result<(), TicketError>) -> Answer {
    match result {
        Ok(()) => Answer::Succeeded,
        Err(TicketError::GaveUp(_)) => Answer::GaveUp,
        Err(TicketError::Removed) => Answer::Removed,
        Err(TicketError::Closed) => Answer::Closed,
        Err(TicketError::Timeout) => Answer::NotYet,
        Err(other) => panic!("{other}"),
    }
}

fn look(ticket: &Ticket) -> Answer {
    answer(ticket.wait_timeout(Duration::ZERO))
}

/// Starts a thread that waits for the ticket, and has no handle on the queue.
fn waiter(ticket: &Ticket) -> JoinHandle<Answer> {
    let ticket = ticket.clone();
    thread::spawn(move || answer(ticket.wait()))
}

fn track(queue: &Queue<u32>, key: u32) -> Ticket {
    queue.add_tracked(key, AddOptions::new()).unwrap()
}

/// `Succeeded` if the key ran, and else the answer for the cause that kept it from running.
fn expected(runs: usize, otherwise: Answer) -> Answer {
    if runs == 1 { Answer::Succeeded } else { otherwise }
}

pub fn tickets_wait_through_a_retry_and_all_their_waiters_wake() {
    let queue = Queue::new();
    let before = track(&queue, 0);
    let task = queue.take().unwrap();
    let during = queue.add_tracked(0, AddOptions::new().after(9 * SECOND)).unwrap();
    let waiters = [&before, &before, &during].map(waiter);
    task.retry_after(SECOND);
    advance(SECOND);
    let task = queue.take().unwrap();
    assert_eq!([&before, &during].map(look), [Answer::NotYet; 2]);
    task.give_up();
    assert_eq!(join(waiters), [Answer::GaveUp; 3]);
}

pub fn a_ticket_waits_through_an_interruption() {
    let queue = Queue::new();
    let first = waiter(&track(&queue, 0));
    let task = queue.take().unwrap();
    let second = waiter(&queue.add_tracked(0, AddOptions::new().interrupt()).unwrap());
    let taker = spawn(&queue, |queue| queue.take().unwrap().give_up());
    task.retry();
    join([taker]);
    assert_eq!(join([first, second]), [Answer::GaveUp; 2]);
}

pub fn a_removal_answers_a_ticket_unless_its_run_has_begun() {
    let queue = Queue::new();
    let waiter = waiter(&track(&queue, 0));
    let taker = spawn(&queue, |queue| queue.try_take().map(|task| task.done()).into_iter().count());
    queue.remove(&0);
    let [runs] = join([taker]);
    assert_eq!(join([waiter]), [expected(runs, Answer::Removed)]);
}

pub fn a_cancel_that_races_a_failure_answers_every_ticket() {
    let queue = Queue::new();
    let before = waiter(&track(&queue, 0));
    let task = queue.take().unwrap();
    let during = waiter(&track(&queue, 0));
    let handler = thread::spawn(|| task.retry());
    assert!(queue.cancel(&0));
    join([handler]);
    assert_eq!(join([before, during]), [Answer::Removed; 2]);
}

pub fn a_close_answers_the_tickets_of_keys_that_the_drain_leaves() {
    let queue = Queue::new();
    let failing = waiter(&track(&queue, 0));
    let task = queue.take().unwrap();
    let ready = waiter(&track(&queue, 1));
    let delayed = waiter(&queue.add_tracked(2, AddOptions::new().after(SECOND)).unwrap());
    let handler = thread::spawn(|| task.retry());
    queue.close();
    // These two do not wait for the drain.
    assert_eq!(join([failing, delayed]), [Answer::Closed; 2]);
    join([handler]);
    assert_eq!((drain(&queue), join([ready])), (1, [Answer::Succeeded]));
}

pub fn a_ticket_that_races_a_close_is_refused_or_answered() {
    let queue = Queue::new();
    let adder = spawn(&queue, |queue| {
        let ticket = queue.add_tracked(0, AddOptions::new());
        ticket.map_or(Answer::Closed, |ticket| answer(ticket.wait()))
    });
    queue.close();
    let runs = drain(&queue);
    assert_eq!(join([adder]), [expected(runs, Answer::Closed)]);
}

pub fn a_pause_of_the_queue_after_a_close_answers_tickets() {
    let queue = Queue::new();
    let waiter = waiter(&track(&queue, 0));
    let taker = spawn(&queue, drain);
    let closer = spawn(&queue, Queue::close);
    queue.pause();
    join([closer]);
    let [runs] = join([taker]);
    assert_eq!(join([waiter]), [expected(runs, Answer::Closed)]);
}

pub fn a_pause_of_a_group_after_a_close_answers_its_tickets_alone() {
    let (queue, groups) = grouped(one_at_a_time(), &[0]);
    let task = queue.take().unwrap();
    let [rerun, ready, other] = [0, 1, 10].map(|key| waiter(&track(&queue, key)));
    let closer = spawn(&queue, Queue::close);
    groups.pause(&0);
    join([closer]);
    assert_eq!(join([rerun, ready]), [Answer::Closed; 2]);
    task.done();
    assert_eq!((run_one(&queue), join([other])), (10, [Answer::Succeeded]));
}

pub fn a_halt_answers_every_ticket_but_that_of_a_run_in_progress() {
    let queue = Queue::new();
    let running = track(&queue, 0);
    let task = queue.take().unwrap();
    let waiters = [0, 1].map(|key| waiter(&track(&queue, key)));
    let last = waiter(&running);
    queue.halted().stop();
    assert_eq!(join(waiters), [Answer::Closed; 2]);
    assert_eq!(look(&running), Answer::NotYet);
    task.done();
    assert_eq!(join([last]), [Answer::Succeeded]);
}

pub fn dropping_the_last_handle_answers_tickets() {
    let queue = Queue::new();
    let [succeeds, fails, ready] = [0, 1, 2].map(|key| waiter(&track(&queue, key)));
    let [first, second] = [(); 2].map(|()| queue.take().unwrap());
    let holders = [thread::spawn(|| second.retry()), spawn(&queue, |_| ())];
    drop(queue);
    // A task is still out, and does not keep these waiting.
    assert_eq!(join([fails, ready]), [Answer::Closed; 2]);
    first.done();
    join(holders);
    assert_eq!(join([succeeds]), [Answer::Succeeded]);
}

pub fn a_close_in_several_holds_leaves_no_debounced_key_or_ticket_behind() {
    let queue = Queue::builder().debounce(SECOND, SECOND).build().unwrap();
    let [.., last] = [0, 1, 2, 3].map(|key| queue.add_tracked(key, AddOptions::new()).unwrap());
    let takers = [(); 2].map(|()| spawn(&queue, crate::models::drain));
    queue.close();
    assert_eq!(join(takers).iter().sum::<usize>(), 4);
    assert!(last.wait().is_ok());
}
