//! What becomes of an error's type and of its verdict on the way.

use std::io::{Error, ErrorKind};

use anyhow::Context;
use requeue::{Failure, TicketError};

use crate::database::is_lost;
use crate::rig::{HOUR, describe, plain};
use crate::scene::{Notes, Scene};

#[derive(Debug, thiserror::Error)]
#[error("the query failed")]
struct QueryError(#[source] Error);

fn broken_pipe() -> Error {
    ErrorKind::BrokenPipe.into()
}

/// The ways in which a broken pipe reaches a handler's `?`.
const WAYS: [fn() -> Failure; 7] = [
    || broken_pipe().into(),
    || QueryError(broken_pipe()).into(),
    || anyhow::Error::from(broken_pipe()).into(),
    || anyhow::Error::from(broken_pipe()).context("storing").into(),
    || anyhow::Error::from(QueryError(broken_pipe())).context("storing").context("syncing").into(),
    || anyhow::Error::from(Failure::from(anyhow::Error::from(broken_pipe())).into_error()).into(),
    || Failure::retry_after(anyhow::Error::from(broken_pipe()), HOUR),
];

#[test]
fn permanent_if_and_the_failed_list_find_an_error_however_it_came() {
    for (number, failure) in WAYS.into_iter().enumerate() {
        let scene = Scene::new();
        let _pool = scene.pool().permanent_if(is_lost).spawn(move |_, _| Err(failure())).unwrap();
        scene.add("a").unwrap();
        scene.settle();

        let found =
            Vec::from_iter(scene.take_failed().iter().map(|failed| is_lost(&failed.failure)));
        assert_eq!(found, [true], "way {number}");
    }
}

#[test]
fn bisect_if_finds_an_error_however_it_came() {
    for (number, failure) in WAYS.into_iter().enumerate() {
        let (scene, (note, sizes)) = (Scene::new(), Notes::pair());
        scene.add_all(0..4).unwrap();
        let pool = scene.pool().workers(1).batches(4).bisect_if(is_lost).spawn(move |rows, _| {
            note.push(rows.len());
            if rows.contains(&3) { Err(failure()) } else { Ok(()) }
        });
        let _pool = pool.unwrap();
        scene.settle();

        assert_eq!(sizes.all(), [4, 2, 2, 1, 1], "way {number}");
    }
}

#[test]
fn find_does_not_take_an_error_for_one_of_another_type() {
    let found = WAYS.map(|failure| failure().find::<QueryError>().is_some());
    assert_eq!(found, [false, true, false, false, true, false, false]);
}

#[test]
fn a_verdict_does_not_cross_a_ticket_into_the_handler_of_another_queue() {
    let verdicts: [fn(Error) -> Failure; 3] =
        [Failure::permanent, Failure::retry_group, |error| Failure::retry_after(error, HOUR)];
    type PassOn = fn(Result<(), TicketError>) -> Result<(), Failure>;
    let pass_on: [PassOn; 2] =
        [|answer| Ok(answer?), |answer| Ok(answer.context("waiting for the upload")?)];
    for (verdict, pass_on) in verdicts.into_iter().flat_map(|v| pass_on.map(|p| (v, p))) {
        let (inner, outer, (note, found)) = (Scene::new(), Scene::new(), Notes::pair());
        let _inner =
            inner.pool().max_retries(0).spawn(move |_, _| Err(verdict(broken_pipe()))).unwrap();
        let uploads = inner.queue.clone();
        let pool = outer.pool().spawn(move |&key, _| {
            let answer = uploads.add_tracked(key, plain())?.wait();
            pass_on(answer).inspect_err(|failure| _ = note.push(is_lost(failure)))
        });
        let _outer = pool.unwrap();
        outer.add("a").unwrap();
        outer.settle();

        assert_eq!((&*describe(&outer.snapshot()), outer.is_paused()), ("a in 5ms", false));
        assert_eq!(found.all(), [true]);
    }
}
