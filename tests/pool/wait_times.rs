//! `Run::waited`.

use requeue::{Failure, QueueBuilder, Run};

use crate::kit::*;

fn waits(journal: &Journal) -> impl Fn(&Run<'_, Key>) + use<> {
    let journal = journal.clone();
    move |run| journal.note(format!("{} {:?}", run.key, run.waited))
}

#[test]
fn waits_are_timed_only_if_asked_for_or_watched() {
    let watched = Rig::new();
    requeue::prometheus::Collector::new().watch(&watched);
    let timed = Rig::with(QueueBuilder::time_waits);
    for (q, expected) in [(Rig::new(), "a None"), (timed, "a Some(3s)"), (watched, "a Some(3s)")] {
        let journal = Journal::default();
        q.put("a");
        q.pass(secs(3));
        assert_eq!(left(solo(&q).on_finish(waits(&journal)).feed(nothing_more).run(succeed)), "");
        assert_eq!(journal.text(), expected);
    }
}

#[test]
fn a_wait_runs_from_coming_due_for_a_timer_a_rerun_and_a_retry() {
    let (q, journal) = (Rig::with(QueueBuilder::time_waits), Journal::default());
    q.put_with("a", after(100));
    q.pass(ms(101));
    q.put("a");
    let pool = solo(&q).on_finish(waits(&journal)).feed(nothing_more);
    let ended = pool.run(|key, _| {
        match (*key, q.stats().started) {
            ("a", 1) => {
                q.pass(ms(50));
                q.put("a");
                q.pass(ms(2));
            }
            ("a", 2) => {
                q.put("b");
                return Err(Failure::retry_after("boom", ms(20)));
            }
            _ => q.pass(ms(23)),
        }
        Ok(())
    });
    assert_eq!(left(ended), "");
    assert_eq!(journal.text(), "a Some(1ms), a Some(2ms), b Some(0ns), a Some(3ms)");
}

#[test]
fn each_key_of_a_batch_has_its_own_wait_which_includes_a_pause() {
    let (q, journal) = (Rig::with(QueueBuilder::time_waits), Journal::default());
    q.pause();
    let pool = solo(&q).on_finish(waits(&journal)).batches(10).spawn(|_, _| Ok(())).unwrap();
    for key in ["a", "b"] {
        q.put(key);
        q.pass(secs(1));
    }
    q.resume();
    assert_eq!(left(pool.finish()), "");
    assert_eq!(journal.text(), "a Some(2s), b Some(1s)");
}
