//! `capacity`, as far as no call has to wait.

use requeue::{AddError, Added};

use crate::rig::*;

#[test]
fn ready_delayed_and_running_keys_all_count() {
    let q = Rig::with(|q| q.capacity(3));
    let _a = q.start("a");
    q.put_with("b", after(10));
    assert_eq!(q.try_add("c"), Ok(Added::New));
    assert_eq!(q.try_add("d"), Err(AddError::Full("d")));
    let impatient = after(10).wait_for_room(ZERO);
    assert_eq!(q.add_with("d", impatient), Err(AddError::Full("d")));
    assert_eq!(q.held(), "a running, c ready, b in 10ms");
    assert_eq!(q.totals(), "added=3 started=1");
}

#[test]
fn merges_reruns_and_retries_need_no_room() {
    let q = Rig::with(|q| q.capacity(1));
    q.put("a");
    assert_eq!(q.try_add("a"), Ok(Added::Merged));
    let a = q.next("a");
    assert_eq!(q.add("a"), Ok(Added::New));
    a.done();
    q.next("a").retry();
    assert_eq!(q.add_ref(&"a"), Ok(Added::Merged));
    assert_eq!(q.held(), "a in 5ms");
}

#[test]
fn there_is_room_only_once_the_key_has_left() {
    let q = Rig::with(|q| q.capacity(1));
    q.start("a").requeue_after(ZERO);
    let a = q.next("a");
    q.remove(&"a");
    assert_eq!(q.try_add("b"), Err(AddError::Full("b")));
    a.retry();
    assert_eq!(q.try_add("b"), Ok(Added::New));
}

#[test]
fn keys_that_ignore_the_capacity_get_in_and_then_count() {
    let q = Rig::with(|q| q.capacity(1));
    q.put_with("a b c", plain().ignore_capacity().wait_for_room(ZERO));
    for key in ["a", "b", "c"] {
        assert_eq!(q.try_add("d"), Err(AddError::Full("d")));
        q.next(key).done();
    }
    assert_eq!(q.try_add("d"), Ok(Added::New));
}

#[test]
fn closed_wins_over_full() {
    let q = Rig::with(|q| q.capacity(1));
    q.put("a");
    q.close();
    assert_eq!(q.try_add("b"), Err(AddError::Closed("b")));
    assert_eq!(q.add("b"), Err(AddError::Closed("b")));
}

#[test]
fn a_refused_key_comes_back() {
    assert_eq!(AddError::Full("a").into_key(), "a");
    assert_eq!(AddError::Closed("b").into_key(), "b");
}
