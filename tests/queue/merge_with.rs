//! `merge_with`: each value is seen by exactly one run that succeeds or is given up.

use std::panic::catch_unwind;

use requeue::{AddOptions, Added, KeyInfo, Keyed, ManualClock, Queue, Task};

use crate::rig::*;

type Text = Keyed<u32, String>;
type Verdict = fn(Task<Text>);

/// A queue that joins the texts of a key, and panics at a newer text "!". The methods are about key 0.
struct Joining {
    queue: Queue<Text>,
    clock: ManualClock,
}

fn text(value: &str) -> Text {
    Keyed::new(0, value.to_owned())
}

impl Joining {
    fn new() -> Self {
        let clock = ManualClock::new();
        let queue = Queue::builder().manual_clock(&clock).merge_with(|older: &mut Text, newer| {
            assert_ne!(newer.value, "!");
            older.value += &newer.value;
        });
        Self { queue: queue.build().unwrap(), clock }
    }

    /// Adds each word.
    fn put(&self, words: &str) {
        self.queue.add_all(words.split(' ').map(text)).unwrap();
    }

    /// Takes the next run, however far off it is. It must have this value.
    #[track_caller]
    fn next(&self, value: &str) -> Task<Text> {
        self.clock.advance(HOUR);
        let task = self.queue.try_take().unwrap();
        assert_eq!(task.key().value, value);
        task
    }

    fn start(&self, value: &str) -> Task<Text> {
        self.put(value);
        self.next(value)
    }

    /// The last run has this value, and leaves the queue empty.
    #[track_caller]
    fn ends_with(&self, value: &str) {
        self.next(value).done();
        assert!(self.queue.is_empty());
    }

    fn listed(&self) -> String {
        let value = self.queue.info(&0).unwrap().key.value;
        assert_eq!(self.queue.snapshot()[0].key.value, value);
        value
    }
}

const FINAL: [Verdict; 3] = [Task::done, Task::give_up, |task| task.requeue_after(secs(1))];
const TRIED_AGAIN: [Verdict; 6] = [
    Task::retry,
    Task::retry_group,
    |task| task.retry_after(secs(1)),
    |task| task.postpone(secs(1)),
    |task| task.postpone_group(secs(1)),
    drop,
];

#[test]
fn every_kind_of_add_is_merged_in_order() {
    let q = Joining::new();
    assert_eq!(q.queue.add_after(text("a"), secs(1)), Ok(Added::New));
    assert_eq!(q.queue.add_rate_limited(text("b")), Ok(Added::Merged));
    assert_eq!(q.queue.add_ref(&text("c")), Ok(Added::Merged));
    assert_eq!(q.queue.add_with(text("d"), after(5).reschedule()), Ok(Added::Merged));
    let ticket = q.queue.add_tracked(text("e"), AddOptions::new()).unwrap();
    q.ends_with("abcde");
    ticket.wait_timeout(ZERO).unwrap();
}

#[test]
fn what_comes_during_a_run_starts_afresh_if_that_run_succeeds_or_is_given_up() {
    for verdict in FINAL {
        let q = Joining::new();
        let task = q.start("a");
        q.put("b c");
        assert_eq!(task.key().value, "a");
        verdict(task);
        q.put("d");
        q.ends_with("bcd");
    }
}

#[test]
fn a_run_that_is_tried_again_is_merged_with_what_came_during_it_and_since() {
    for verdict in TRIED_AGAIN {
        let q = Joining::new();
        let task = q.start("a");
        q.put("b c");
        verdict(task);
        q.put("d");
        q.ends_with("abcd");
    }
}

#[test]
fn a_run_that_is_interrupted_loses_nothing() {
    let q = Joining::new();
    let task = q.start("a");
    q.queue.add_with(text("b"), plain().interrupt()).unwrap();
    task.retry();
    q.ends_with("ab");
}

#[test]
fn a_requeue_shows_the_same_value_again_until_an_add_replaces_it() {
    let q = Joining::new();
    q.start("a").requeue_after(secs(1));
    q.next("a").requeue_after(secs(1));
    q.put("b c");
    q.ends_with("bc");
}

#[test]
fn a_value_that_has_succeeded_is_not_merged_again_if_its_requeue_fails() {
    for is_added_during_the_run in [false, true] {
        let q = Joining::new();
        q.start("a").requeue_after(secs(1));
        let task = q.next("a");
        if is_added_during_the_run {
            q.put("b");
            assert_eq!(q.listed(), "b");
            task.retry();
        } else {
            task.retry();
            q.put("b");
        }
        q.next("b").retry();
        q.put("c");
        q.ends_with("bc");
    }
}

#[test]
fn a_removal_drops_the_runs_value_and_all_that_came_before_it() {
    for verdict in FINAL.into_iter().chain(TRIED_AGAIN) {
        let q = Joining::new();
        let task = q.start("a");
        q.put("b");
        assert!(q.queue.remove(&0));
        q.put("c");
        assert_eq!(q.listed(), "c");
        verdict(task);
        q.put("d");
        q.ends_with("cd");
    }
}

#[test]
fn a_key_that_has_left_leaves_nothing_behind() {
    let q = Joining::new();
    q.start("a").done();
    let task = q.start("b");
    q.put("c");
    q.queue.remove(&0);
    task.retry();
    q.put("d e");
    q.ends_with("de");
}

#[test]
fn a_listing_of_a_running_key_has_all_that_a_restart_must_do_and_changes_nothing() {
    let (q, restarted) = (Joining::new(), Joining::new());
    let task = q.start("a");
    q.put("b c");
    assert_eq!(q.listed(), "abc");
    restarted.queue.restore(q.queue.snapshot().remove(0)).unwrap();
    restarted.ends_with("abc");
    task.done();
    q.ends_with("bc");
}

#[test]
fn what_restore_brings_is_the_older() {
    let q = Joining::new();
    q.put("new");
    assert_eq!(q.queue.restore(KeyInfo::new(text("old,"))), Ok(Added::Merged));
    let task = q.next("old,new");
    q.put("newer");
    q.queue.restore(KeyInfo::new(text("saved,"))).unwrap();
    task.done();
    q.ends_with("saved,newer");
}

#[test]
fn a_refused_add_is_not_merged() {
    let q = Joining::new();
    q.put("a");
    q.queue.close();
    assert_eq!(q.queue.add(text("b")).unwrap_err().into_key().value, "b");
    q.ends_with("a");
}

#[test]
fn an_add_passes_a_panic_on_and_changes_nothing() {
    let q = Joining::new();
    q.queue.add_after(text("a"), secs(1)).unwrap();
    let (queue, before) = (&q.queue, (q.queue.snapshot(), q.queue.stats()));
    catch_unwind(|| queue.add_with(text("!"), priority(1))).unwrap_err();
    assert_eq!((queue.snapshot(), queue.stats()), before);
    q.put("b");
    q.ends_with("ab");
}

#[test]
fn after_a_panic_at_a_runs_end_the_older_key_stays() {
    let q = Joining::new();
    let task = q.start("a");
    q.put("!");
    task.retry();
    q.ends_with("a");
}

#[test]
fn what_came_during_a_run_follows_its_key_while_a_burst_of_others_leaves() {
    let q = Joining::new();
    q.queue.add_all((1..5000).map(|key| Keyed::new(key, String::new()))).unwrap();
    q.queue.add_with(text("a"), priority(1)).unwrap();
    let task = q.next("a");
    q.put("b");
    (1..5000).for_each(|_| q.next("").done());
    q.put("c");
    task.retry();
    q.ends_with("abc");
}
