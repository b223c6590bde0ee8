//! `track`: a ticket for work that has already been asked for.

use requeue::{AddOptions, Ticket, TicketError};

use crate::rig::*;

fn is_open(ticket: &Ticket) -> bool {
    matches!(ticket.wait_timeout(ZERO), Err(TicketError::Timeout))
}

#[test]
fn a_waiting_key_is_answered_by_its_next_run_and_no_run_is_caused() {
    let q = Rig::new();
    q.put_with("a", after(5));
    let ticket = q.track(&"a").unwrap();
    assert_eq!((q.held().as_str(), q.totals().as_str()), ("a in 5ms", "added=1"));
    let a = q.next_in(ms(5), "a");
    assert!(is_open(&ticket));
    a.done();
    assert!(ticket.wait().is_ok() && q.is_empty());
}

#[test]
fn the_run_in_progress_answers_through_its_retries() {
    let q = Rig::new();
    let a = q.start("a");
    let ticket = q.track(&"a").unwrap();
    a.retry();
    assert!(is_open(&ticket));
    q.next_in(ms(5), "a").give_up();
    assert!(matches!(ticket.wait(), Err(TicketError::GaveUp(None))));
}

#[test]
fn an_add_during_the_run_leaves_the_answer_to_the_next_run_unless_it_is_delayed() {
    let adds: [(AddOptions, bool); 4] =
        [(plain(), true), (after(0), true), (after(9), false), (limited(), false)];
    for (add, needs_next_run) in adds {
        for q in [Rig::new(), Rig::with(|q| q.debounce(ms(2), ms(2)))] {
            let a = q.start("a");
            q.put_with("a", add.clone());
            let ticket = q.track(&"a").unwrap();
            a.done();
            assert_eq!(is_open(&ticket), needs_next_run, "{add:?}");
        }
    }
}

#[test]
fn a_key_that_is_not_held_or_was_removed_has_no_ticket() {
    let q = Rig::with(|q| q.cooldown(HOUR));
    assert!(q.track(&"a").is_none());
    let a = q.start("a");
    q.remove(&"a");
    assert!(q.track(&"a").is_none() && q.contains(&"a"));
    a.done();
    assert!(q.track(&"a").is_none() && !q.contains(&"a"));
    assert_eq!(q.len(), 0);
}

#[test]
fn a_ticket_that_a_hook_takes_still_gets_the_failure() {
    let (q, ticket) = (Rig::new(), std::sync::OnceLock::new());
    q.put("a");
    let pool = requeue::ThreadPool::builder(&q).until_idle().allow_failures();
    let pool = pool.on_finish(|run| ticket.set(q.track(run.key).unwrap()).unwrap());
    assert_eq!(
        pool.run(|_, _| Err(requeue::Failure::permanent("gone"))).unwrap().stats.given_up,
        1
    );
    assert_eq!(ticket.get().unwrap().wait().unwrap_err().to_string(), "the key was given up: gone");
}

#[test]
fn a_removal_forgets_that_the_run_had_been_overtaken_by_an_add() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("a");
    q.remove(&"a");
    q.put_with("a", after(5));
    let ticket = q.track(&"a").unwrap();
    a.done();
    assert!(!is_open(&ticket));
}
