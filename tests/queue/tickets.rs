//! `add_tracked`, and which run answers its ticket.

use std::thread;
use std::time::Duration;

use requeue::{AddError, Queue, Task, Ticket};

use crate::grouped::*;
use crate::rig::*;

const WAITING: &str = "Err(Timeout)";
const SUCCEEDED: &str = "Ok(())";
const REMOVED: &str = "Err(Removed)";
const CLOSED: &str = "Err(Closed)";

fn track(queue: &Queue<Key>, key: Key) -> Ticket {
    queue.add_tracked(key, plain()).unwrap()
}

fn poll(ticket: &Ticket) -> String {
    format!("{:?}", ticket.wait_timeout(ZERO))
}

#[test]
fn a_run_that_read_the_old_version_does_not_answer_it() {
    let q = Rig::new();
    let old = q.start("a");
    let ticket = track(&q, "a");
    old.done();
    let new = q.next("a");
    assert_eq!(poll(&ticket), WAITING);
    new.requeue_after(HOUR);
    assert_eq!(poll(&ticket), SUCCEEDED);
}

#[test]
fn it_waits_through_retries_postponements_interruptions_and_pauses() {
    let q = Rig::new();
    let ticket = track(&q, "a");
    q.next("a").retry_after(ZERO);
    q.next("a").postpone_group(secs(1));
    let a = q.next_in(secs(1), "a");
    q.put_with("a", plain().interrupt());
    a.retry();
    assert_eq!(poll(&ticket), WAITING);
    q.next("a").give_up();
    assert_eq!(poll(&ticket), "Err(GaveUp(None))");
}

#[test]
fn clones_and_merged_adds_share_an_answer_that_never_changes() {
    let q = Rig::new();
    drop(track(&q, "a"));
    let ticket = track(&q, "a");
    let tickets = [ticket.clone(), ticket, track(&q, "a")];
    q.next("a").done();
    q.start("a").give_up();
    q.close_now();
    assert_eq!(tickets.each_ref().map(poll), [SUCCEEDED; 3]);
}

#[test]
fn a_removal_answers_at_once_unless_the_tickets_run_has_begun() {
    let verdicts: [(crate::Verdict, _); 2] = [(Task::done, SUCCEEDED), (Task::retry, REMOVED)];
    for (verdict, answer) in verdicts {
        let q = Rig::new();
        let begun = track(&q, "a");
        let a = q.next("a");
        let later = track(&q, "a");
        q.remove(&"a");
        assert_eq!([&begun, &later].map(poll), [WAITING, REMOVED]);
        verdict(a);
        assert_eq!(poll(&begun), answer);
    }
}

#[test]
fn a_close_answers_only_the_tickets_that_the_drain_will_not() {
    let (q, groups) = grouped();
    let delayed = q.add_tracked("a", after(5)).unwrap();
    let [paused, paused_later, drained, failing] = ["b", "c", "d", "e"].map(|key| track(&q, key));
    groups.pause(&'b');
    q.close();
    assert_eq!([&delayed, &paused, &paused_later].map(poll), [CLOSED, CLOSED, WAITING]);
    groups.pause_for(&'c', NANO);
    q.next("d").done();
    q.next("e").retry_after(ZERO);
    assert_eq!([&paused_later, &drained, &failing].map(poll), [CLOSED, SUCCEEDED, CLOSED]);
}

#[test]
fn after_a_halt_a_run_in_progress_still_answers() {
    let q = Rig::new();
    let [running, ready] = ["a", "b"].map(|key| track(&q, key));
    let a = q.next("a");
    q.close_now();
    assert_eq!([&running, &ready].map(poll), [WAITING, CLOSED]);
    a.done();
    assert_eq!(poll(&running), SUCCEEDED);
}

#[test]
fn dropping_the_last_handle_of_any_kind_answers_it() {
    let (queue, groups) = Queue::builder().build_grouped(initial).unwrap();
    let enqueuer = queue.enqueuer(|key: &Key| Ok(Some(*key)));
    let ticket = track(&queue, "a");
    drop((queue, enqueuer));
    assert_eq!(poll(&ticket), WAITING);
    drop(groups);
    assert_eq!(poll(&ticket), CLOSED);
}

#[test]
fn a_waiting_thread_gets_its_answer_once_stats_show_the_run() {
    let q = Rig::new();
    let ticket = track(&q, "a");
    thread::scope(|scope| {
        let waiters = [
            scope.spawn(|| ticket.wait().map(|()| q.stats().succeeded)),
            scope.spawn(|| ticket.wait_timeout(Duration::MAX).map(|()| q.stats().succeeded)),
        ];
        q.next("a").done();
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap().unwrap()), [1, 1]);
    });
}

#[test]
fn a_refused_add_gives_the_key_back_and_no_ticket() {
    let q = Rig::with(|q| q.capacity(1));
    q.put("a");
    assert_eq!(q.add_tracked("b", plain().wait_for_room(ZERO)).unwrap_err(), AddError::Full("b"));
    q.close();
    assert_eq!(q.add_tracked("a", plain()).unwrap_err(), AddError::Closed("a"));
}

#[test]
fn pausing_a_draining_queue_answers_the_tickets_of_its_ready_keys() {
    let q = Rig::new();
    let ticket = track(&q, "a");
    q.close();
    assert_eq!(poll(&ticket), WAITING);
    q.pause();
    assert_eq!(poll(&ticket), CLOSED);
}
