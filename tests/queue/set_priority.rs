//! `set_priority`: raising or lowering a key that is held.

use crate::rig::*;

#[test]
fn a_ready_key_joins_the_end_of_its_new_level() {
    let q = Rig::new();
    q.put_with("a b", priority(1));
    q.put("c d");
    assert!(q.set_priority(&"a", 0) && q.set_priority(&"d", 1));
    assert_eq!(q.drain(), "b d c a");
}

#[test]
fn a_key_keeps_its_place_if_nothing_changes() {
    let q = Rig::new();
    q.put("a b");
    assert!(q.set_priority(&"a", 0));
    assert_eq!(q.drain(), "a b");
}

#[test]
fn a_key_keeps_its_age() {
    let q = Rig::with(|q| q.serve_oldest_every(1));
    q.put("a b");
    q.set_priority(&"a", -1);
    assert_eq!(q.drain(), "a b");
}

#[test]
fn it_never_causes_a_run() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("b", after(5));
    assert_eq!(["a", "b", "c"].map(|key| q.set_priority(&key, 3)), [true, true, false]);
    a.done();
    assert_eq!(q.held(), "b in 5ms priority=3");
}

#[test]
fn for_a_running_key_it_sets_the_priority_of_the_retry_or_the_next_run() {
    let q = Rig::new();
    q.put_with("a b", priority(5));
    let (a, b) = (q.next("a"), q.next("b"));
    q.put_with("b", priority(9));
    q.set_priority(&"a", -1);
    q.set_priority(&"b", -2);
    assert_eq!(q.held(), "a running priority=5, b running priority=5");
    a.retry_after(ms(5));
    b.done();
    assert_eq!(q.held(), "b ready priority=-2, a in 5ms priority=-1");
}

#[test]
fn a_later_add_raises_it_but_does_not_lower_it() {
    for (added, held) in [(1, "a ready priority=3"), (4, "a ready priority=4")] {
        let q = Rig::new();
        let a = q.start("a");
        q.set_priority(&"a", 3);
        q.put_with("a", priority(added));
        a.done();
        assert_eq!(q.held(), held);
    }
}
