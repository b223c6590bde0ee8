//! `Failure`, and how its verdict travels inside other errors.

use std::error::Error;
use std::io;

use requeue::{BoxError, Failure};

use crate::kit::*;

#[derive(Debug, thiserror::Error)]
#[error("cannot sync")]
struct SyncError(#[source] BoxError);

fn not_found() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "no such pod")
}

/// The ways that a failure passes through other code and comes back.
const JOURNEYS: [fn(Failure) -> Failure; 8] = [
    |failure| failure,
    |failure| failure.into_error().into(),
    |failure| BoxError::from(failure.into_error()).into(),
    |failure| SyncError(failure.into_error().into()).into(),
    |failure| SyncError(SyncError(failure.into_error().into()).into()).into(),
    |failure| anyhow::Error::new(failure.into_error()).into(),
    |failure| anyhow::Error::new(failure.into_error()).context("a").into(),
    |failure| io::Error::other(failure.into_error()).into(),
];

/// What a pool makes of a key that fails like this once.
fn fate(failure: impl Fn() -> Failure + Send + Sync + 'static) -> String {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).spawn(move |_, _| Err(failure())).unwrap();
    q.wait_settled().unwrap();
    let totals = q.totals().replace("added=1 started=1 ", "");
    format!("{totals} [{}]", left(pool.shutdown()))
}

#[test]
fn any_error_becomes_an_ordinary_failure_with_its_message() {
    let failures: [Failure; 5] = [
        "no such pod".into(),
        String::from("no such pod").into(),
        not_found().into(),
        BoxError::from(not_found()).into(),
        anyhow::anyhow!("no such pod").into(),
    ];
    for failure in failures {
        assert_eq!(failure.to_string(), "no such pod");
        assert!(!failure.is_permanent() && !failure.is_panic());
    }
}

#[test]
fn the_error_can_be_downcast_whatever_the_verdict() {
    for failure in [
        not_found().into(),
        Failure::permanent(not_found()),
        Failure::retry_after(not_found(), HOUR),
        Failure::postpone(not_found(), HOUR),
    ] {
        let error = failure.error().downcast_ref::<io::Error>().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
        assert_eq!(failure.to_string(), "no such pod");
    }
}

#[test]
fn each_verdict_survives_each_journey() {
    type Fail = fn() -> Failure;
    let verdicts: [(Fail, &str); 4] = [
        (|| not_found().into(), "retried=1 [a in 5ms]"),
        (|| Failure::permanent("x"), "given_up=1 []"),
        (|| Failure::retry_after("x", ms(7)), "retried=1 [a in 7ms]"),
        (|| Failure::postpone("x", ms(9)), "postponed=1 [a in 9ms]"),
    ];
    for (n, journey) in JOURNEYS.into_iter().enumerate() {
        for (failure, expected) in verdicts {
            assert_eq!(fate(move || journey(failure())), expected, "journey {n}");
        }
        assert!(journey(Failure::permanent("x")).is_permanent());
    }
}

#[test]
fn the_outermost_verdict_holds() {
    for journey in JOURNEYS {
        let softened = move || Failure::retry_after(journey(Failure::permanent("x")), ms(7));
        assert_eq!(fate(move || journey(softened())), "retried=1 [a in 7ms]");
        assert!(Failure::permanent(journey(Failure::postpone("x", HOUR))).is_permanent());
    }
}

#[test]
fn a_wrapped_failure_keeps_the_wrappers_message() {
    let wrapped = Failure::from(SyncError(Failure::permanent("x").into_error().into()));
    assert_eq!(wrapped.to_string(), "cannot sync");
    assert!(wrapped.error().is::<SyncError>());
}

#[test]
fn as_an_error_it_tells_each_cause_once() {
    let chain = || SyncError(not_found().into());
    for failure in [chain().into(), Failure::permanent(chain())] {
        let error = anyhow::Error::new(failure.into_error());
        let causes = format!("{error:#}").replace("(permanent): ", "");
        assert_eq!(causes, "cannot sync: no such pod");
    }
}

#[test]
fn it_converts_to_the_error_that_main_returns() {
    let error: Box<dyn Error> = Failure::permanent(not_found()).into();
    assert_eq!(error.to_string(), "no such pod");
}

#[test]
fn the_alternate_format_prints_every_cause_and_no_marker() {
    let error = || anyhow::anyhow!("reset").context("cannot send");
    let failure = Failure::postpone_group(error(), HOUR);
    assert_eq!(format!("{failure}"), "cannot send");
    assert_eq!(format!("{failure:#}"), "cannot send: reset");

    let wrapped = anyhow::Error::new(Failure::permanent(error()).into_error()).context("upload");
    assert_eq!(format!("{:#}", Failure::from(wrapped)), "upload: cannot send: reset");
    assert_eq!(format!("{:#}", Failure::from(requeue::TakeError::Closed)), "the queue is closed");
}
