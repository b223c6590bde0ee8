//! Turning objects into keys.

use requeue::{AddError, Added, EnqueueError, Enqueuer, ObjectKey, Queue};

use crate::rig::*;

/// The key of "kind:name" is the name. Events are skipped, and other kinds are errors.
fn enqueuer(q: &Rig) -> Enqueuer<Key, Key> {
    q.enqueuer(|object: &Key| match object.split_once(':') {
        Some(("pod", name)) => Ok(Some(name)),
        Some(("event", _)) => Ok(None),
        _ => Err(format!("unknown kind of {object}").into()),
    })
}

#[test]
fn an_object_is_added_under_its_key() {
    let q = Rig::new();
    let pods = enqueuer(&q);
    assert_eq!(pods.enqueue(&"pod:a").unwrap(), Some(Added::New));
    assert_eq!(pods.clone().enqueue(&"pod:a").unwrap(), Some(Added::Merged));
    pods.enqueue_with(&"pod:b", limited().priority(2)).unwrap();
    assert_eq!(q.held(), "a ready, b in 5ms priority=2");
}

#[test]
fn a_skipped_object_adds_nothing() {
    let q = Rig::new();
    assert_eq!(enqueuer(&q).enqueue(&"event:a").unwrap(), None);
    assert_eq!(q.totals(), "");
}

#[test]
fn the_key_functions_error_is_handed_back() {
    let q = Rig::new();
    let Err(EnqueueError::Key(cause)) = enqueuer(&q).enqueue(&"node:a") else {
        panic!("the key function's error is lost");
    };
    assert_eq!(cause.to_string(), "unknown kind of node:a");
    assert_eq!(q.totals(), "");
}

#[test]
fn a_refused_key_is_handed_back() {
    let q = Rig::with(|q| q.capacity(1));
    q.put("a");
    let full = enqueuer(&q).enqueue_with(&"pod:b", plain().wait_for_room(ZERO));
    assert!(matches!(full, Err(EnqueueError::Add(AddError::Full("b")))));
    q.close();
    let closed = enqueuer(&q).enqueue(&"pod:b");
    assert!(matches!(closed, Err(EnqueueError::Add(AddError::Closed("b")))));
}

#[test]
fn objects_may_be_unsized() {
    let queue = Queue::<ObjectKey>::new();
    let names = queue.enqueuer(|name: &str| Ok(Some(name.parse()?)));
    names.enqueue("default/web").unwrap();
    assert_eq!(queue.snapshot()[0].key.name(), "web");
}
