//! Calls that would wait for the very thread that makes them.

use crossbeam_channel::bounded;
use requeue::{PoolErrorKind, ThreadPool, WaitError};

use crate::kit::*;

/// Hands a pool to its own worker, and then another to its own routine, for `act` to end.
fn on_own_threads(act: fn(ThreadPool<Key>)) {
    for on_worker in [true, false] {
        let (q, journal) = (Rig::new(), Journal::default());
        let (hand_over, handed) = bounded(1);
        let notes = journal.clone();
        let end = move |here: bool| {
            if here {
                notes.note_at_exit("exit");
                act(handed.recv().unwrap());
                notes.note("returned");
            }
        };
        let end_too = end.clone();
        q.put("a");
        let pool = solo(&q).routine("owner", move |stopping| {
            end_too(!on_worker);
            stopping.wait();
            Ok(())
        });
        let pool = pool.spawn(move |_, _| {
            end(on_worker);
            Ok(())
        });
        hand_over.send(pool.unwrap()).unwrap();
        journal.wait_for("exit");
        assert_eq!(journal.text(), "returned, exit");
        assert!(q.is_closed());
    }
}

#[track_caller]
fn would_deadlock(ended: Ended) {
    assert_error(ended, PoolErrorKind::WouldDeadlock, &["own thread"]);
}

#[test]
fn waiting_for_the_pool_there_is_an_error() {
    on_own_threads(|pool| would_deadlock(pool.join()));
    on_own_threads(|pool| would_deadlock(pool.finish()));
    on_own_threads(|pool| would_deadlock(pool.shutdown()));
    on_own_threads(|pool| would_deadlock(pool.shutdown_now()));
    on_own_threads(|pool| would_deadlock(pool.shutdown_timeout(HOUR)));
}

#[test]
fn dropping_the_pool_there_begins_the_shutdown_and_does_not_wait() {
    on_own_threads(drop);
}

#[test]
fn a_worker_cannot_wait_for_its_queue_but_may_for_another_queue_or_pool() {
    let (q, other) = (Rig::new(), Rig::new());
    q.put("a");
    other.put("b");
    let pool = solo(&q).stop_on_panic().feed(nothing_more);
    let ended = pool.run(|_, ctx| {
        let answers = [
            ctx.queue().wait_idle(),
            q.wait_settled(),
            q.wait_idle_timeout(HOUR),
            q.wait_settled_timeout(ZERO),
        ];
        assert_eq!(answers, [Err(WaitError::WouldDeadlock); 4]);

        let inner = solo(&other).spawn(succeed).unwrap();
        assert_eq!(other.wait_idle(), Ok(()));
        assert_eq!(left(inner.finish()), "");
        Ok(())
    });
    assert!(ended.unwrap().is_complete());
}

#[test]
fn shutdown_timeout_there_cuts_a_longer_grace_period_short() {
    let (q, token, journal) = (Rig::new(), requeue::StopToken::new(), Journal::default());
    let (hand_over, handed) = crossbeam_channel::bounded::<ThreadPool<Key>>(1);
    q.put("a");
    let notes = journal.clone();
    let pool = solo(&q).stop_on(&token).grace_period(HOUR).spawn(move |_, ctx| {
        would_deadlock(handed.recv()?.shutdown_timeout(ms(10)));
        notes.note(ctx.sleep(HOUR).is_err());
        Ok(())
    });
    token.stop();
    hand_over.send(pool.unwrap()).unwrap();
    journal.wait_for("true");
}
