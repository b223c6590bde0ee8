//! `fair_by`. A key's group is its first letter.

use requeue::QueueBuilder;

use crate::rig::*;

fn by_letter(queue: QueueBuilder<Key>) -> QueueBuilder<Key> {
    queue.fair_by(|key| key.chars().next())
}

#[test]
fn groups_take_turns_in_the_order_they_became_ready() {
    let q = Rig::with(by_letter);
    q.put("b1 b2 b3 a1 c1 a2 b1");
    assert_eq!(q.drain(), "b1 a1 c1 b2 a2 b3");
}

#[test]
fn one_key_runs_second_behind_a_thousand_of_another_tenant() {
    let q = Rig::with(by_letter);
    for n in 0..1000 {
        q.put(format!("a{n}").leak());
    }
    q.put("b");
    for key in ["a0", "b", "a1", "a2"] {
        q.next(key).done();
    }
}

#[test]
fn a_group_that_ran_dry_rejoins_at_the_back() {
    let q = Rig::with(by_letter);
    q.put("a1 b1 b2 c1");
    let _a1 = q.next("a1");
    q.next("b1").done();
    q.put("a2");
    assert_eq!(q.drain(), "c1 b2 a2");
}

#[test]
fn a_group_loses_its_turn_only_with_its_last_ready_key() {
    let q = Rig::with(by_letter);
    q.put("a1 b1 b2 c1 d1");
    q.remove(&"a1");
    q.remove(&"b1");
    q.put_with("c1", after(10).reschedule());
    q.put("a2 c2");
    assert_eq!(q.drain(), "b2 d1 a2 c2");
}

#[test]
fn priority_comes_first_and_each_level_has_its_own_turns() {
    let q = Rig::with(by_letter);
    q.put("a1 a2 b1");
    q.put_with("b2 b3 a3", priority(1));
    assert_eq!(q.drain(), "b2 a3 b3 a1 b1 a2");
}

#[test]
fn a_raised_key_takes_turns_in_its_new_level() {
    let q = Rig::with(by_letter);
    q.put("a1 b1 c1");
    q.put_with("b2 b3 a1", priority(1));
    q.put("a2");
    assert_eq!(q.drain(), "b2 a1 b3 b1 c1 a2");
}

#[test]
fn retries_delays_and_reruns_keep_their_group() {
    let q = Rig::with(by_letter);
    q.start("a1").retry();
    q.put_with("a2", after(5));
    let a3 = q.start("a3");
    q.put("a3");
    q.pass(ms(5));
    a3.done();
    q.put("b1 b2");
    assert_eq!(q.drain(), "a1 b1 a2 b2 a3");
}

#[test]
fn serving_the_oldest_key_uses_up_its_groups_turn() {
    let q = Rig::with(|q| by_letter(q).serve_oldest_every(2));
    q.put("a1 a2 a3 b1 c1");
    q.put_with("x", priority(1));
    assert_eq!(q.drain(), "x a1 b1 a2 c1 a3");

    q.put("a1 a2 a3 a4 b1 b2 c1");
    q.next("a1").done();
    q.put("d1");
    assert_eq!(q.drain(), "a2 b1 a3 c1 a4 d1 b2");
}

#[test]
fn a_drain_of_debounced_keys_is_fair_and_by_priority() {
    let q = Rig::with(|q| by_letter(q).debounce(HOUR, HOUR).capacity(4));
    q.put("a1 a2 b1");
    q.put_with("c1", priority(1));
    q.close();
    assert_eq!(q.drain(), "c1 a1 b1 a2");
}
