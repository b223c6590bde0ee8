//! A key that a routine or a feed has in its hand when the pool stops.

use std::sync::mpsc;
use std::{io, thread};

use requeue::{AddError, BoxError, Failure, PoolErrorKind, Queue, Report, StopToken};

use crate::rig::{Key, describe, priority};
use crate::scene::{Scene, keys_of, sorted};
use crate::watchdog::until;

#[derive(Debug, thiserror::Error)]
enum ImportError {
    #[error("the import was cut off")]
    Caused(#[source] AddError<Key>),
    #[error(transparent)]
    Transparent(AddError<Key>),
}

/// Stops a pool, whose routine then does `add`.
fn stop_and(scene: &Scene<Key>, add: impl FnOnce() -> Result<(), BoxError> + Send) -> Report<Key> {
    let token = StopToken::new();
    let pool = scene.pool().stop_on(&token).routine("reader", |stopping| {
        token.stop();
        stopping.wait();
        add()
    });
    pool.run(|_, _| Ok(())).unwrap()
}

#[test]
fn the_row_that_a_routine_could_not_add_is_unfinished_however_the_error_is_wrapped() {
    let wrappers: [fn(AddError<Key>) -> BoxError; 8] = [
        |error| error.into(),
        |error| anyhow::Error::from(error).into(),
        |error| anyhow::Error::from(error).context("reading").context("importing").into(),
        |error| io::Error::other(error).into(),
        |error| ImportError::Caused(error).into(),
        |error| ImportError::Transparent(error).into(),
        |error| Failure::from(error).into_error().into(),
        |error| anyhow::Error::from(io::Error::other(ImportError::Transparent(error))).into(),
    ];
    for (number, wrap) in wrappers.into_iter().enumerate() {
        let scene = Scene::new();
        let report = stop_and(&scene, || scene.add("row").map(drop).map_err(wrap));

        assert_eq!(keys_of(&report.unfinished), ["row"], "wrapper {number}");
        assert_eq!((keys_of(&scene.snapshot()), report.is_complete()), (vec!["row"], false));
    }
}

#[test]
fn a_refused_row_keeps_its_priority() {
    let scene = Scene::new();
    let report = stop_and(&scene, || Ok(scene.add_with("row", priority(3)).map(drop)?));

    assert_eq!(
        Vec::from_iter(report.unfinished.iter().map(|row| (row.key, row.priority))),
        [("row", 3)]
    );
}

#[test]
fn a_row_that_was_refused_on_another_thread_of_the_routine_is_unfinished() {
    let scene = Scene::new();
    let queue = scene.queue.clone();
    let report = stop_and(&scene, || {
        Ok(thread::spawn(move || queue.add("row")).join().unwrap().map(drop)?)
    });

    assert_eq!(keys_of(&report.unfinished), ["row"]);
}

#[test]
fn a_refusal_that_the_routine_deals_with_keeps_no_row() {
    let scene = Scene::new();
    let report = stop_and(&scene, || {
        assert_eq!(scene.add("row"), Err(AddError::Closed("row")));
        Ok(())
    });

    assert_eq!((&*describe(&report.unfinished), report.is_complete()), ("", true));
}

#[test]
fn the_refusal_of_another_queue_is_an_error_and_keeps_no_row() {
    let (scene, other) = (Scene::<Key>::new(), Queue::new());
    other.close();
    let pool = scene.pool().routine("reader", |stopping| {
        stopping.stop();
        Ok(other.add("row").map(drop)?)
    });

    assert_eq!(pool.run(|_, _| Ok(())).unwrap_err().kind(), PoolErrorKind::Routine);
    assert_eq!((scene.len(), other.len()), (0, 0));
}

#[test]
fn add_all_of_50_million_keys_returns_at_the_next_key_after_a_stop() {
    let (scene, token, mut rows) = (Scene::new(), StopToken::new(), 0..50_000_000);
    scene.pause();
    let pool = scene.pool().stop_on(&token).feed(|_| {
        scene.add_all(rows.by_ref().inspect(|&row| {
            if row == 1000 {
                token.stop();
            }
        }))?;
        Ok(())
    });

    let report = pool.run(|_, _| Ok(())).unwrap();
    assert_eq!((keys_of(&report.unfinished), rows.start), (Vec::from_iter(0..=1000), 1001));
}

#[test]
fn add_all_of_a_channel_adds_each_key_as_it_comes_and_leaves_the_rest_at_a_stop() {
    let (scene, token) = (Scene::new(), StopToken::new());
    let (rows, channel) = crossbeam_channel::unbounded();
    let (queue, source, (stored, is_stored)) =
        (scene.queue.clone(), channel.clone(), mpsc::channel());
    let pool = scene.pool().stop_on(&token).feed(move |_| Ok(queue.add_all(source).map(drop)?));
    let pool = pool.spawn(move |&row, _| Ok(stored.send(row)?)).unwrap();
    rows.send(0).unwrap();
    assert_eq!(is_stored.recv(), Ok(0));
    token.stop();
    (1..=3).for_each(|row| rows.send(row).unwrap());

    assert_eq!(keys_of(&pool.join().unwrap().unfinished), [1]);
    assert_eq!(Vec::from_iter(channel.try_iter()), [2, 3]);
}

#[test]
fn a_feed_that_waits_for_room_at_a_stop_loses_no_row() {
    let (scene, mut rows) = (Scene::with(|queue| queue.capacity(3)), 0..100);
    let pool = scene.pool().workers(1).feed(|_| Ok(scene.add_all(rows.by_ref()).map(drop)?));
    let report = pool.run(|_, ctx| {
        until(|| scene.len() == 3);
        scene.close_now();
        Ok(ctx.check()?)
    });

    assert_eq!((sorted(keys_of(&report.unwrap().unfinished)), rows), (vec![0, 1, 2, 3], 4..100));
}
