//! When a pool's runs answer a ticket, and with what.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use requeue::{Failure, PoolErrorKind, StopToken, Ticket, TicketError};

use crate::kit::*;

fn track(q: &Rig, key: Key) -> Ticket {
    q.add_tracked(key, plain()).unwrap()
}

/// The answer so far, as in "Ok(())" or "Err(Timeout)".
fn peek(ticket: &Ticket) -> String {
    format!("{:?}", ticket.wait_timeout(ZERO))
}

#[track_caller]
fn last_failure(ticket: &Ticket) -> Arc<Failure> {
    match ticket.wait() {
        Err(TicketError::GaveUp(Some(failure))) => failure,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_run_that_read_the_old_version_does_not_answer() {
    let (q, written, saved) = (Rig::new(), AtomicU32::new(1), AtomicU32::new(0));
    let (has_read, is_tracked) = (StopToken::new(), StopToken::new());
    q.put("a");
    let writer = |_: &StopToken| {
        has_read.wait();
        written.store(2, SeqCst);
        let ticket = track(&q, "a");
        is_tracked.stop();
        ticket.wait()?;
        assert_eq!((saved.load(SeqCst), q.stats().succeeded), (2, 2));
        Ok(())
    };
    let ended = solo(&q).feed(writer).run(|_, ctx| {
        let version = written.load(SeqCst);
        has_read.stop();
        is_tracked.wait();
        ctx.sleep(ms(2))?;
        saved.store(version, SeqCst);
        Ok(())
    });
    assert!(ended.unwrap().is_complete());
}

#[test]
fn it_is_answered_after_the_hooks_of_the_run_that_succeeds() {
    let (q, journal) = (eager(), Journal::default());
    let ticket = track(&q, "a");
    let pool = solo(&q).on_finish(journal.outcomes()).on_finish(|_| journal.note(peek(&ticket)));
    let waiter = |_: &StopToken| {
        ticket.wait()?;
        journal.note(format!("{} succeeded", q.stats().succeeded));
        Ok(())
    };
    let ended = pool.feed(waiter).run(|key, ctx| match q.stats().started {
        1 => Err("boom".into()),
        2 => Err(Failure::postpone("busy", ZERO)),
        3 => panic!("boom"),
        4 => {
            q.put_with(key, plain().interrupt());
            Ok(ctx.sleep(HOUR)?)
        }
        _ => Ok(()),
    });
    assert_eq!(left(ended), "");
    let runs = ["Retrying", "Postponed", "Retrying", "Interrupted", "Succeeded"];
    let runs = runs.map(|outcome| format!("a {outcome}, Err(Timeout), ")).concat();
    assert_eq!(journal.text(), runs + "1 succeeded");
}

#[test]
fn giving_up_answers_with_the_last_failure() {
    let q = eager();
    let [used_up, missing, panics] = ["used up", "missing", "panics"].map(|key| track(&q, key));
    let pool = solo(&q).max_retries(2).permanent_if(|failure| failure.error().is::<io::Error>());
    let _pool = pool.spawn(|key, ctx| match *key {
        "used up" => Err(format!("try {}", ctx.retries()).into()),
        "missing" => Err(io::Error::from(io::ErrorKind::NotFound).into()),
        _ => panic!("out of range"),
    });
    let failure = last_failure(&used_up);
    assert_eq!((failure.to_string(), failure.is_permanent()), ("try 2".into(), false));
    assert!(Arc::ptr_eq(&failure, &last_failure(&used_up.clone())));
    let failure = last_failure(&missing);
    assert!(failure.is_permanent() && failure.error().is::<io::Error>());
    let failure = last_failure(&panics);
    assert!(failure.is_panic() && failure.to_string().contains("out of range"));
    assert_eq!(q.stats().given_up, 3);
}

#[test]
fn a_removal_during_the_run_answers_only_if_the_run_does_not() {
    let q = Rig::new();
    let tickets = ["succeeds", "fails"].map(|key| track(&q, key));
    let ended = solo(&q).feed(nothing_more).run(|key, ctx| {
        q.cancel(key);
        if *key == "fails" { fail(key, ctx) } else { Ok(()) }
    });
    assert_eq!(left(ended), "");
    assert_eq!(tickets.each_ref().map(peek), ["Ok(())", "Err(Removed)"]);
}

#[test]
fn a_drain_answers_the_keys_that_it_runs_and_closes_the_rest() {
    let q = Rig::new();
    let later = q.add_tracked("later", after(10)).unwrap();
    let [succeeds, fails] = ["succeeds", "fails"].map(|key| track(&q, key));
    q.close();
    assert_eq!([&later, &succeeds].map(peek), ["Err(Closed)", "Err(Timeout)"]);
    let ended = solo(&q).run(|key, ctx| if *key == "fails" { fail(key, ctx) } else { Ok(()) });
    assert_eq!(left(ended), "fails in 5ms, later in 10ms");
    assert_eq!([&succeeds, &fails].map(peek), ["Ok(())", "Err(Closed)"]);
}

#[test]
fn an_error_that_stops_the_pool_closes_its_tickets() {
    let q = Rig::new();
    let tickets = ["a", "b"].map(|key| track(&q, key));
    let ended = solo(&q).stop_on_panic().run(|_, _| panic!("boom"));
    assert_error(ended, PoolErrorKind::Panic, &["boom"]);
    assert_eq!(tickets.each_ref().map(peek), ["Err(Closed)"; 2]);

    let q = Rig::new();
    let ticket = track(&q, "a");
    let ended = solo(&q).run_init(|_| Err("no database".into()), |(), _, _| Ok(()));
    assert_error(ended, PoolErrorKind::Init, &["no database"]);
    assert_eq!(peek(&ticket), "Err(Closed)");
}

#[test]
fn after_a_shutdown_that_timed_out_the_run_in_progress_still_answers() {
    for (succeeds, answer) in [(true, "Ok(())"), (false, "Err(Closed)")] {
        let (q, release) = (Rig::new(), StopToken::new());
        let [running, ready] = ["a", "b"].map(|key| track(&q, key));
        let hang = release.clone();
        let pool = solo(&q).spawn(move |key, ctx| {
            hang.wait();
            if succeeds { Ok(()) } else { fail(key, ctx) }
        });
        until(|| q.stats().running == 1);
        let rerun = track(&q, "a");
        assert!(pool.unwrap().shutdown_timeout(ZERO).unwrap().timed_out);
        let answers = [&running, &ready, &rerun].map(peek);
        assert_eq!(answers, ["Err(Timeout)", "Err(Closed)", "Err(Closed)"]);
        release.stop();
        assert_eq!(format!("{:?}", running.wait()), answer);
    }
}

#[test]
fn a_worker_may_wait_only_for_a_ticket_that_is_answered_or_another_queues() {
    let (q, other, journal) = (Rig::new(), Rig::new(), Journal::default());
    let _other_pool = solo(&other).spawn(succeed).unwrap();
    q.put("a");
    let child = OnceLock::new();
    let ended = solo(&q).feed(nothing_more).run(|key, _| {
        match *key {
            "a" => {
                let ticket = child.get_or_init(|| track(&q, "child"));
                q.put("b");
                for timeout in [HOUR, ZERO] {
                    journal.note(format!("{:?}", ticket.wait_timeout(timeout)));
                }
                journal.note(format!("{:?}", ticket.wait()));
                journal.note(format!("{:?}", track(&other, "x").wait()));
            }
            "b" => journal.note(format!("{:?}", child.get().unwrap().wait())),
            _ => {}
        }
        Ok(())
    });
    assert_eq!(left(ended), "");
    let expected = "Err(WouldDeadlock), Err(Timeout), Err(WouldDeadlock), Ok(()), Ok(())";
    assert_eq!(journal.text(), expected);
}

#[test]
fn a_routine_may_pass_on_the_closed_of_its_own_queues_ticket_only() {
    for is_own in [true, false] {
        let (q, other) = (Rig::new(), Rig::new());
        let [own, others] = [&q, &other].map(|q| q.add_tracked("later", after(10)).unwrap());
        let (ignored, returned) = if is_own { (others, own) } else { (own, others) };
        let waiter = |_: &StopToken| {
            ignored.wait().unwrap_err();
            Ok(returned.wait()?)
        };
        let ended = thread::scope(|scope| {
            scope.spawn(|| [&q, &other].map(|q| q.close()));
            solo(&q).routine("waiter", waiter).run(succeed)
        });
        if is_own {
            assert_eq!(left(ended), "later in 10ms");
        } else {
            assert_error(ended, PoolErrorKind::Routine, &["waiter", "closed"]);
        }
    }
}

#[test]
fn a_feed_that_passes_on_a_failure_fails_the_pool_with_its_causes() {
    let q = Rig::new();
    let pool = solo(&q).feed(|_| Ok(track(&q, "a").wait()?));
    let ended = pool.run(|_, _| Err(Failure::permanent(anyhow::anyhow!("reset").context("send"))));
    assert_error(ended, PoolErrorKind::Routine, &["given up", "send", "reset"]);
}
