//! What `info` and `running` tell, and what `restore` makes of it.

use std::time::Duration;

use requeue::DelayReason::{self, Cooldown, Debounce, Postponed, RateLimit, Retry, Timer};
use requeue::{AddError, Added, KeyInfo, KeyState};

use crate::rig::*;

fn saved(key: Key, due_in: Duration, delayed_by: Option<DelayReason>) -> KeyInfo<Key> {
    let mut info = KeyInfo::new(key);
    (info.due_in, info.delayed_by) = (due_in, delayed_by);
    info
}

#[test]
fn info_is_the_keys_line_of_a_snapshot_and_says_what_it_waits_for() {
    let q = Rig::with(|q| q.debounce(secs(1), secs(1)).cooldown(HOUR));
    q.start("cooling").done();
    q.start("retry").retry();
    q.start("postponed").postpone(secs(2));
    let _running = q.start("running");
    q.put_with("timer running", after(7));
    q.put_with("limited", limited());
    q.put("debounced");
    q.put_with("cooling ready", after(0));

    let keys = ["timer", "debounced", "limited", "retry", "postponed", "cooling"];
    let reason = |key| q.info(&key).unwrap().delayed_by;
    assert_eq!(
        keys.map(reason),
        [Timer, Debounce, RateLimit, Retry, Postponed, Cooldown].map(Some)
    );
    assert_eq!(["ready", "running"].map(reason), [None, None]);
    assert_eq!(q.info(&"unknown"), None);
    for line in q.snapshot() {
        assert_eq!(q.info(&line.key), Some(line));
    }
}

#[test]
fn running_lists_the_longest_run_first_and_no_waiting_key() {
    let q = Rig::new();
    let first = q.start("first");
    let _a = q.start("a");
    first.done();
    q.pass(secs(2));
    let _b = q.start("b");
    q.put("c");
    q.pass(secs(1));
    let ages = q.running().into_iter().map(|info| (info.key, info.running_for));
    assert_eq!(Vec::from_iter(ages), [("a", secs(3)), ("b", secs(1))]);
}

#[test]
fn a_snapshot_comes_back_as_it_was() {
    let (old, new) = (Rig::new(), Rig::new());
    old.put_with("a b", priority(2).retries(3));
    old.next("a").retry_after(secs(1));
    old.next("b").postpone(secs(2));
    old.put_with("c", after(3000));
    old.put_with("d", priority(-1));
    for info in old.snapshot() {
        assert_eq!(new.restore(info), Ok(Added::New));
    }
    assert_eq!(new.snapshot(), old.snapshot());
}

#[test]
fn a_restored_retry_counts_when_it_comes_due_and_a_timer_does_not() {
    for (reason, retries) in
        [(Some(Retry), 1), (Some(RateLimit), 0), (Some(Cooldown), 0), (None, 0)]
    {
        let q = Rig::new();
        q.restore(saved("a", secs(1), reason)).unwrap();
        assert_eq!(q.next_in(secs(1), "a").retries(), retries);
    }
}

#[test]
fn adds_overtake_all_but_a_restored_postponement() {
    for (reason, held) in [(Postponed, "a in 1s"), (Retry, "a ready"), (Cooldown, "a ready")] {
        let q = Rig::new();
        q.restore(saved("a", secs(1), Some(reason))).unwrap();
        q.put("a");
        assert_eq!(q.held(), held);
    }
}

#[test]
fn it_ignores_the_state_the_debounce_and_the_capacity_but_not_a_close() {
    let q = Rig::with(|q| q.debounce(HOUR, HOUR).capacity(1));
    for (key, state) in [("a", KeyState::Running), ("b", KeyState::Delayed)] {
        let mut info = KeyInfo::new(key);
        info.state = state;
        q.restore(info).unwrap();
    }
    assert_eq!(q.held(), "a ready, b ready");
    q.close();
    assert_eq!(q.restore(KeyInfo::new("c")), Err(AddError::Closed("c")));
}

#[test]
fn it_merges_into_a_held_key_and_never_delays_it() {
    for reason in [Postponed, Retry, Timer] {
        let q = Rig::with(|q| q.strict_backoff());
        q.put("a");
        q.put_with("b", after(5));
        q.put_with("c", after(9000));
        for key in ["a", "b", "c"] {
            assert_eq!(q.restore(saved(key, secs(1), Some(reason))), Ok(Added::Merged));
        }
        assert_eq!(q.held(), "a ready, b in 5ms, c in 1s");
    }
}
