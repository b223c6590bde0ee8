//! Adds that interrupt, and `cancel`.

use requeue::{AddError, AddOptions, Task};

use crate::rig::*;

fn interrupting() -> AddOptions {
    plain().interrupt()
}

#[test]
fn it_reaches_the_keys_current_run_and_no_other() {
    let q = Rig::new();
    q.put_with("a b", interrupting());
    let (a, b) = (q.next("a"), q.next("b"));
    q.put("a");
    assert!(!a.is_interrupted());
    q.put_with("a", interrupting());
    assert!(a.is_interrupted() && !b.is_interrupted());
    a.done();
    assert!(!q.next("a").is_interrupted());
}

#[test]
fn a_failure_after_it_is_cancelled_and_the_key_runs_as_the_add_asked() {
    let failures: [fn(Task<Key>); 3] = [Task::retry, |task| task.retry_after(ZERO), drop];
    for fail in failures {
        let q = Rig::new();
        q.put_with("a", plain().retries(2));
        let a = q.next("a");
        q.put_with("a", interrupting().after(secs(1)));
        fail(a);
        assert_eq!(q.totals(), "added=2 started=1 cancelled=1");
        assert_eq!(q.next_in(secs(1), "a").retries(), 2);
    }
}

#[test]
fn the_key_runs_again_at_the_higher_of_the_two_priorities() {
    for (run, add) in [(1, 5), (5, 1)] {
        let q = Rig::new();
        q.put_with("a", priority(run));
        let a = q.next("a");
        q.put_with("a", interrupting().priority(add));
        a.retry();
        assert_eq!(q.held(), "a ready priority=5");
    }
}

#[test]
fn success_giving_up_postponing_and_a_panic_count_as_usual() {
    let panic = |task| {
        let run = move || {
            let _task: Task<Key> = task;
            std::panic::resume_unwind(Box::new("in the run"));
        };
        std::panic::catch_unwind(run).unwrap_err();
    };
    let verdicts: [(crate::Verdict, _); 4] = [
        (Task::done, "succeeded"),
        (Task::give_up, "given_up"),
        (|task| task.postpone(HOUR), "postponed"),
        (panic, "retried"),
    ];
    for (verdict, counter) in verdicts {
        let q = Rig::new();
        let a = q.start("a");
        q.put_with("a", interrupting());
        verdict(a);
        assert_eq!(q.totals(), format!("added=2 started=1 {counter}=1"));
    }
}

#[test]
fn under_strict_backoff_a_tasks_retry_is_not_excused() {
    let q = Rig::with(|q| q.strict_backoff());
    let a = q.start("a");
    q.put_with("a", interrupting());
    a.retry_after(secs(1));
    assert_eq!(q.totals(), "added=2 started=1 retried=1");
    assert_eq!(q.next_in(secs(1), "a").retries(), 1);
}

#[test]
fn cancel_interrupts_the_run_and_the_key_does_not_come_back() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("a b");
    assert_eq!(["a", "b", "c"].map(|key| q.cancel(&key)), [true, true, false]);
    assert!(a.is_interrupted());
    a.retry();
    assert_eq!(q.held(), "");
    assert_eq!(q.totals(), "added=3 started=1 cancelled=1 removed=2");
}

#[test]
fn neither_remove_nor_an_add_after_a_close_interrupts() {
    let q = Rig::new();
    let (a, b) = (q.start("a"), q.start("b"));
    q.remove(&"a");
    q.close();
    assert_eq!(q.add_with("b", interrupting()), Err(AddError::Closed("b")));
    assert!(!a.is_interrupted() && !b.is_interrupted());
    q.cancel(&"b");
    assert!(b.is_interrupted());
}
