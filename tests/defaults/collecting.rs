//! The map that `collect` returns.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use requeue::{Failure, Keyed, PoolErrorKind, StopToken, Stopped};

use crate::rig::{HOUR, ZERO};
use crate::scene::{LONGEST_BACKOFF, Scene, crash, sorted};

/// As in "1=10, 2 failed: down, 3 stopped".
fn describe<T: Display>(results: &HashMap<u32, Result<T, Arc<Failure>>>) -> String {
    let describe = |key| match &results[key] {
        Ok(value) => format!("{key}={value}"),
        Err(failure) if failure.find::<Stopped>().is_some() => format!("{key} stopped"),
        Err(failure) if failure.is_panic() => format!("{key} panicked"),
        Err(failure) => format!("{key} failed: {failure}"),
    };
    Vec::from_iter(sorted(results.keys().collect()).into_iter().map(describe)).join(", ")
}

#[test]
fn collect_has_the_value_or_the_last_failure_of_each_key() {
    let scene = Scene::new();
    scene.add_all(1..=4).unwrap();
    let results = scene.drive(LONGEST_BACKOFF, || {
        scene.pool().collect(|&key, ctx| match (key, ctx.retries()) {
            (1, _) => Ok(ctx.queue().add(5).map(|_| 10)?),
            (2, 3) | (5, _) => Ok(10 * key),
            (4, _) => crash(),
            (_, retries) => Err(format!("try {retries}").into()),
        })
    });

    assert_eq!(describe(&results.unwrap()), "1=10, 2=20, 3 failed: try 15, 4 panicked, 5=50");
}

#[test]
fn collect_has_every_failure_although_the_queue_keeps_fewer() {
    for kept in [0, 10] {
        let scene = Scene::with(|queue| queue.keep_failed(kept));
        scene.add_all(0..200).unwrap();
        let results = scene.pool().collect(|&key, _| match key % 2 {
            0 => Ok(key * key),
            _ => Err(Failure::permanent(format!("{key} is odd"))),
        });

        let entry = |key| match key % 2 {
            0 => format!("{key}={}", key * key),
            _ => format!("{key} failed: {key} is odd"),
        };
        assert_eq!(describe(&results.unwrap()), Vec::from_iter((0..200).map(entry)).join(", "));
        assert_eq!(scene.take_failed().len(), kept);
    }
}

#[test]
fn collect_has_stopped_for_each_key_that_a_token_cut_off() {
    let (scene, token) = (Scene::new(), StopToken::new());
    scene.add_all(1..=5).unwrap();
    scene.add_after(6, HOUR).unwrap();
    let pool = scene.pool().workers(1).stop_on(&token).feed(|stopping| {
        stopping.wait();
        Ok(scene.add(7).map(drop)?)
    });
    let results = pool.collect(|&key, ctx| match key {
        2 => Err(Failure::permanent("refused")),
        3 => Err("down".into()),
        4 => {
            token.stop();
            Ok(if ctx.should_stop() { "half of it" } else { "all" })
        }
        _ => Ok("all"),
    });

    let expected =
        "1=all, 2 failed: refused, 3 stopped, 4 stopped, 5 stopped, 6 stopped, 7 stopped";
    assert_eq!(describe(&results.unwrap()), expected);
}

#[test]
fn collect_has_the_last_result_of_a_key_that_ran_twice() {
    let scene = Scene::new();
    let (tick, _) = scene.stopwatch();
    scene.add_all(1..=3).unwrap();
    let results = scene.drive(LONGEST_BACKOFF, || {
        scene.pool().workers(1).collect(|&key, ctx| {
            let is_first = tick() < 3;
            if is_first {
                ctx.queue().add(key)?;
            }
            match (key, is_first) {
                (2, true) | (3, false) => Err(Failure::permanent("refused")),
                _ => Ok(if is_first { "first" } else { "second" }),
            }
        })
    });

    assert_eq!(describe(&results.unwrap()), "1=second, 2=second, 3 failed: refused");
}

#[test]
fn collect_has_the_newest_of_equal_keys() {
    let scene = Scene::new();
    scene.add(Keyed::new("a", 1)).unwrap();
    let results = scene.pool().collect(|row, ctx| {
        if row.value == 1 {
            ctx.queue().add_after(Keyed::new("a", 2), ZERO)?;
        }
        Ok(10 * row.value)
    });

    let entries = results.unwrap().into_iter().map(|(row, result)| (row.value, result.unwrap()));
    assert_eq!(Vec::from_iter(entries), [(2, 20)]);
}

#[test]
fn collect_has_no_entry_for_a_key_that_was_removed() {
    let scene = Scene::new();
    scene.add_all(1..=3).unwrap();
    let results = scene.pool().workers(1).collect(|&key, ctx| {
        if key == 1 {
            ctx.queue().remove(&3);
            return Ok(10);
        }
        ctx.queue().remove(&key);
        Err("down".into())
    });

    assert_eq!(describe(&results.unwrap()), "1=10");
}

#[test]
fn collect_has_the_keys_of_a_dead_host_that_got_no_call() {
    let scene = Scene::new();
    scene.add_all(0..50).unwrap();
    let job = || scene.pool().collect(|_, _| Err::<u32, _>(Failure::retry_group("down")));

    let expected = Vec::from_iter((0..50).map(|key| format!("{key} failed: down")));
    assert_eq!(describe(&scene.drive(LONGEST_BACKOFF, job).unwrap()), expected.join(", "));
}

#[test]
fn collect_returns_the_error_of_a_feed() {
    let scene = Scene::<u32>::new();
    let result = scene.pool().feed(|_| Err("no such file".into())).collect(|&key, _| Ok(key));

    assert_eq!(result.unwrap_err().kind(), PoolErrorKind::Routine);
}

#[test]
fn collect_has_no_half_result_of_a_key_that_was_cancelled() {
    let scene = Scene::new();
    scene.add_all(1..=2).unwrap();
    let results = scene.pool().workers(1).collect(|&key, ctx| {
        if key == 2 {
            ctx.queue().cancel(&key);
        }
        Ok(if ctx.should_stop() { "half of it" } else { "all" })
    });

    assert_eq!(describe(&results.unwrap()), "1=all");
}
