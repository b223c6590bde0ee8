//! The threads as the system sees them: their names, their sleep, and their end.

use std::thread;

use requeue::{Queue, Rate, StopToken, ThreadPool};

use crate::kit::*;
use crate::procfs::threads;

fn named(name: &str) -> Queue<Key> {
    Queue::builder().name(name).build().unwrap()
}

/// Waits for these threads, since a new thread has its parent's name until it runs.
fn expect_threads(prefix: &str, names: &[&str]) {
    until(|| threads(prefix).iter().map(|t| &t.name).eq(names));
}

#[test]
fn threads_are_named_after_the_queue_and_none_is_left() {
    let _watchdog = Watchdog::start();
    let queue = named("sync");
    let pool = ThreadPool::builder(&queue).workers(2);
    let pool = pool.routine("watch", until_stopping).spawn(succeed).unwrap();
    let names = ["sync-0", "sync-1", "sync-delay", "sync-pool", "sync-watch"];
    expect_threads("sync-", &names);
    queue.add_after("a", HOUR).unwrap();
    drop(pool);
    expect_threads("sync-", &["sync-delay"]);
    drop(queue);
    expect_threads("sync-", &[]);
}

#[test]
fn a_manual_clock_needs_no_delay_thread() {
    let q = Rig::with(|q| q.name("manual"));
    q.put_with("a", after(10));
    let _pool = solo(&q).spawn(succeed).unwrap();
    expect_threads("manual-", &["manual-0", "manual-pool"]);
}

#[test]
fn a_long_name_is_cut_between_characters_so_that_the_number_survives() {
    for (name, ninth, tenth) in [
        ("certificate-renewals", "certificate-r-9", "certificate--10"),
        ("ääääääääää", "ääääää-9", "ääääää-10"),
    ] {
        let (q, journal) = (Rig::with(|q| q.name(name)), Journal::default());
        let pool = ThreadPool::builder(&q).workers(11).feed(nothing_more);
        let init = |worker| {
            if worker >= 9 {
                journal.note(format!("{worker:02} {}", thread::current().name().unwrap()));
            }
            Ok(())
        };
        assert_eq!(left(pool.run_init(init, |(), _, _| Ok(()))), "");
        assert_eq!(journal.sorted(), format!("09 {ninth}, 10 {tenth}"));
    }
}

#[test]
fn the_other_threads_of_a_long_name_are_told_apart_too() {
    let _watchdog = Watchdog::start();
    let queue = named("image-garbage-collector");
    let pool = ThreadPool::builder(&queue).workers(1);
    let _pool = pool.routine("tick", until_stopping).spawn(succeed).unwrap();
    let names = ["image-gar-delay", "image-garb-pool", "image-garb-tick", "image-garbage-0"];
    expect_threads("image-", &names);
}

#[test]
fn an_idle_queue_or_pool_wakes_no_thread() {
    let _watchdog = Watchdog::start();
    let _unused = named("idle-a");

    let delaying = named("idle-b");
    delaying.add_after("far", HOUR).unwrap();

    let rate = Rate::new(100, secs(1));
    let busy_before = Queue::builder().name("idle-c").capacity(9);
    let busy_before = busy_before.debounce(ms(1), ms(2)).run_rate(rate).retry_rate(rate);
    let busy_before = busy_before.build().unwrap();
    let pool = ThreadPool::builder(&busy_before)
        .workers(2)
        .run_timeout(ms(10))
        .max_retries(1)
        .stop_on(&StopToken::new())
        .wait_for("cache", || true)
        .routine("watch", until_stopping);
    let _pool = pool.spawn(fail).unwrap();
    busy_before.add("a").unwrap();
    busy_before.wait_idle().unwrap();

    let finishing = named("idle-d");
    finishing.add_after("far", HOUR).unwrap();
    let pool = ThreadPool::builder(&finishing).workers(1).feed(nothing_more);
    let _finishing = pool.spawn(succeed).unwrap();

    // Threads may still be on their way to sleep, but one that polls spoils every window.
    until(|| {
        let before = threads("idle-");
        let settled = before.len() == 10 && before.iter().all(|thread| thread.asleep);
        settled && {
            thread::sleep(ms(600));
            threads("idle-") == before
        }
    });
}

#[test]
fn routines_with_similar_or_equal_names_get_distinct_thread_names() {
    for queue in ["q", "image-garbage-collector"] {
        let (q, journal) = (Rig::with(|q| q.name(queue)), Journal::default());
        let note_name = || journal.note(thread::current().name().unwrap());
        let routines = ["watcher-pods", "watcher-nodes", "watch-a-ingress", "watch-b-ingress"];
        let routines = routines.into_iter().chain(["same", "same", "pool", "delay", "0"]);
        let pool = routines.fold(solo(&q).feed(nothing_more), |pool, name| {
            pool.routine(name, |_| {
                note_name();
                Ok(())
            })
        });
        assert_eq!(left(pool.run(succeed)), "");
        let text = journal.text();
        let names: std::collections::BTreeSet<_> = text.split(", ").collect();
        assert_eq!(names.len(), 9, "{text}");
        let is_reserved =
            |name: &str| ["-pool", "-delay", "-0"].iter().any(|end| name.ends_with(end));
        assert!(names.iter().all(|name| name.len() <= 15 && !is_reserved(name)), "{text}");
    }
}

/// A thread keeps its stack until it is joined.
#[test]
fn threads_that_end_while_the_pool_runs_are_joined_in_the_background() {
    let q = Rig::with(|q| q.name("gone"));
    let (journal, releases) = (Journal::default(), [(); 3].map(|()| StopToken::new()));
    let (notes, gates) = (journal.clone(), releases.clone());
    let init = move |worker: usize| {
        let (gate, last_notes) = (gates[worker].clone(), notes.clone());
        at_thread_exit(move || {
            last_notes.note(format!("exit {worker}"));
            gate.wait();
        });
        notes.note(worker);
        Ok(())
    };
    let pool = ThreadPool::builder(&q).workers(3).spawn_init(init, |(), _, _| Ok(())).unwrap();
    until(|| journal.sorted() == "0, 1, 2");
    for workers in [2, 1] {
        pool.set_workers(workers).unwrap();
        journal.wait_for(&format!("exit {workers}"));
        expect_threads("gone-", &["gone-0", "gone-1", "gone-2", "gone-join", "gone-pool"]);
    }
    releases[2].stop();
    expect_threads("gone-", &["gone-0", "gone-1", "gone-join", "gone-pool"]);
    // The pool still answers, though one of its two joins is not over.
    pool.set_workers(1).unwrap();
    releases[1].stop();
    expect_threads("gone-", &["gone-0", "gone-pool"]);
    releases[0].stop();
    drop(pool);
    expect_threads("gone-", &[]);
}

#[test]
fn one_thread_keeps_the_grace_period_of_all_tokens_and_ends_with_the_pool() {
    let (q, token) = (Rig::with(|q| q.name("timed")), StopToken::new());
    let task = q.start("a");
    q.put("a");
    let second = StopToken::new();
    let pool = solo(&q).stop_on(&token).stop_on(&second).grace_period(HOUR);
    let pool = pool.spawn(succeed).unwrap();
    token.stop();
    second.stop();
    // A second thread would need a moment to take its name.
    thread::sleep(ms(20));
    expect_threads("timed-", &["timed-0", "timed-grace", "timed-pool"]);
    task.done();
    assert_eq!(left(pool.join()), "");
    expect_threads("timed-", &[]);
}
