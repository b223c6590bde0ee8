//! `Keyed`, and which of two equal keys runs.

use std::collections::HashSet;
use std::sync::Arc;

use requeue::{AddOptions, Added, KeyInfo, Keyed, ManualClock, Queue, QueueBuilder, Task};

use crate::rig::*;

type Draft = Keyed<Key, u32>;

fn drafts(settings: fn(QueueBuilder<Draft>) -> QueueBuilder<Draft>) -> (Queue<Draft>, ManualClock) {
    let clock = ManualClock::new();
    (settings(Queue::builder().manual_clock(&clock)).build().unwrap(), clock)
}

/// Runs every key that can run now, and lists the values.
fn drain(queue: &Queue<Draft>) -> Vec<u32> {
    let run = |task: Task<Draft>| {
        let value = task.key().value;
        task.done();
        value
    };
    std::iter::from_fn(|| queue.try_take().ok()).map(run).collect()
}

#[test]
fn only_the_key_counts_for_equality_the_hash_and_a_look_up() {
    let set = HashSet::from([Keyed::new("a", 1.0), Keyed::new("a", 2.0), Keyed::new("b", 1.0)]);
    assert_eq!(set.len(), 2);
    assert_eq!(["b", "c"].map(|key| set.get(&key).map(|found| found.value)), [Some(1.0), None]);
}

#[test]
fn debug_shows_the_key_and_never_the_value() {
    let (queue, secret) = (Queue::new(), Keyed::new("login", "hunter2"));
    assert_eq!(format!("{secret:?}"), r#""login""#);
    queue.add(secret).unwrap();
    let listing = format!("{:#?}", queue.snapshot());
    assert!(listing.contains("login") && !listing.contains("hunter2"), "{listing}");
}

#[test]
fn the_key_alone_finds_tracks_and_removes_it() {
    let (queue, _) = drafts(|q| q);
    queue.add(Keyed::new("a", 7)).unwrap();
    assert_eq!(queue.info(&"a").unwrap().key.value, 7);
    assert!(queue.track(&"a").is_some() && queue.remove(&"a") && queue.is_empty());
}

#[test]
fn the_newest_runs_in_the_place_of_the_oldest() {
    let (queue, _) = drafts(|q| q);
    let keys = [("a", 1), ("b", 2), ("a", 3)].map(|(key, value)| Keyed::new(key, value));
    assert_eq!(queue.add_all(keys), Ok(2));
    assert_eq!(drain(&queue), [3, 2]);
}

#[test]
fn the_newest_wins_whatever_either_add_asks_for() {
    let requests: [AddOptions; 5] =
        [plain(), after(9), limited(), priority(1), after(3).reschedule()];
    for (first, second) in requests.iter().flat_map(|a| requests.iter().map(move |b| (a, b))) {
        let (queue, clock) = drafts(|q| q.debounce(ms(1), ms(1)));
        queue.add_with(Keyed::new("a", 1), first.clone()).unwrap();
        queue.add_with(Keyed::new("a", 2), second.clone()).unwrap();
        clock.advance(HOUR);
        assert_eq!(drain(&queue), [2], "{first:?}, and then {second:?}");
    }
}

#[test]
fn a_run_keeps_its_own_value_and_the_next_has_the_newest_whatever_the_verdict() {
    let verdicts: [fn(Task<Draft>); 5] = [
        Task::done,
        Task::retry,
        Task::give_up,
        |task| task.postpone(secs(1)),
        |task| task.retry_after(secs(1)),
    ];
    for verdict in verdicts {
        let (queue, clock) = drafts(|q| q);
        queue.add(Keyed::new("a", 1)).unwrap();
        let task = queue.try_take().unwrap();
        queue.add_all([Keyed::new("a", 2), Keyed::new("a", 3)]).unwrap();
        assert_eq!((task.key().value, queue.snapshot()[0].key.value), (1, 3));
        verdict(task);
        clock.advance(HOUR);
        assert_eq!(drain(&queue), [3]);
    }
}

#[test]
fn a_retry_or_a_requeue_has_the_same_value_until_an_add_replaces_it() {
    let (queue, clock) = drafts(|q| q);
    queue.add(Keyed::new("a", 1)).unwrap();
    queue.try_take().unwrap().requeue_after(ZERO);
    queue.try_take().unwrap().retry_after(secs(1));
    assert_eq!(queue.info(&"a").unwrap().key.value, 1);
    queue.add(Keyed::new("a", 2)).unwrap();
    clock.advance(secs(1));
    assert_eq!(drain(&queue), [2]);
}

#[test]
fn a_key_that_only_cools_is_replaced_too() {
    let (queue, clock) = drafts(|q| q.cooldown(secs(1)));
    for value in [1, 2] {
        queue.add(Keyed::new("a", value)).unwrap();
        clock.advance(secs(1));
        assert_eq!(drain(&queue), [value]);
    }
}

#[test]
fn add_ref_and_restore_replace_nothing() {
    let (queue, _) = drafts(|q| q);
    queue.add(Keyed::new("a", 1)).unwrap();
    assert_eq!(queue.add_ref(&Keyed::new("a", 2)), Ok(Added::Merged));
    assert_eq!(queue.restore(KeyInfo::new(Keyed::new("a", 3))), Ok(Added::Merged));
    assert_eq!(queue.restore(KeyInfo::new(Keyed::new("b", 4))), Ok(Added::New));
    assert_eq!(drain(&queue), [1, 4]);
}

#[test]
fn a_refusal_hands_the_value_back_and_replaces_nothing() {
    let (queue, _) = drafts(|q| q.capacity(1));
    queue.add(Keyed::new("a", 1)).unwrap();
    assert_eq!(queue.try_add(Keyed::new("b", 2)).unwrap_err().into_key().value, 2);
    queue.close();
    assert_eq!(queue.add(Keyed::new("a", 3)).unwrap_err().into_key().value, 3);
    assert_eq!(drain(&queue), [1]);
}

#[test]
fn a_key_stays_in_its_group_when_its_value_names_another() {
    let (queue, groups) = Queue::builder().build_grouped(|draft: &Draft| draft.value).unwrap();
    groups.pause(&1);
    queue.add_all([Keyed::new("a", 1), Keyed::new("a", 2)]).unwrap();
    assert_eq!((groups.stats(&1).ready, groups.stats(&2).ready, drain(&queue)), (1, 0, vec![]));
    groups.resume(&1);
    assert_eq!(drain(&queue), [2]);
}

#[test]
fn a_value_that_is_replaced_is_dropped_at_once() {
    let (queue, values) = (Queue::new(), [Arc::new(()), Arc::new(())]);
    queue.add_all(values.iter().map(|value| Keyed::new("a", Arc::clone(value)))).unwrap();
    assert_eq!(values.each_ref().map(Arc::strong_count), [1, 2]);
}
