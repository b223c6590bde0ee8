//! How a job ends when keys have failed.

use std::sync::Barrier;
use std::{io, thread};

use anyhow::Context;
use requeue::{
    Failure, PoolBuilder, PoolError, PoolErrorKind, Report, RunContext, StopToken, ThreadPool,
};

use crate::rig::HOUR;
use crate::scene::{LONGEST_BACKOFF, Notes, Scene, failed_keys, keys_of, sorted};

type Ended = Result<Report<u32>, PoolError>;

fn refuse_13(&key: &u32, _: &RunContext<u32>) -> Result<(), Failure> {
    if key == 13 { Err(Failure::permanent("unlucky")) } else { Ok(()) }
}

/// The ways in which a job comes to the end of its work.
const FINISHES: [fn(PoolBuilder<'static, u32>) -> Ended; 5] = [
    |pool| pool.spawn(refuse_13)?.finish(),
    |pool| pool.until_idle().run(refuse_13),
    |pool| pool.feed(|_| Ok(())).run(refuse_13),
    |pool| pool.feed(|_| Ok(())).spawn(refuse_13)?.join(),
    |pool| {
        let pool = pool.until_idle().batches(8);
        pool.run(|keys, ctx| keys.iter().try_for_each(|key| refuse_13(key, ctx.context_of(0))))
    },
];

fn upload(file: u32) -> anyhow::Result<()> {
    let sent = match file {
        7 => Err(io::Error::other("too large")),
        70 => Err(io::Error::other("forbidden")),
        170 => Err(io::Error::other("disk full")),
        _ => Ok(()),
    };
    sent.context("uploading")
}

#[track_caller]
fn assert_names_the_three(error: &PoolError) {
    assert_eq!(error.kind(), PoolErrorKind::KeysFailed);
    let message = error.to_string();
    let named = message.strip_prefix("3 key(s) failed: ").expect(&message).split("; ");
    assert_eq!(
        sorted(named.collect()),
        ["170: uploading: disk full", "70: uploading: forbidden", "7: uploading: too large"]
    );
}

#[test]
fn an_uploader_that_ends_with_finish_fails_and_names_the_files_and_why() {
    let scene = Scene::new();
    let main = || -> anyhow::Result<()> {
        let pool = scene.pool().spawn(|&file, _| Ok(upload(file)?))?;
        scene.add_all(0..201)?;
        drop(pool.finish()?);
        Ok(())
    };

    assert_names_the_three(&scene.drive(LONGEST_BACKOFF, main).unwrap_err().downcast().unwrap());
    assert_eq!(scene.stats().succeeded, 198);
}

#[test]
fn a_job_of_200_keys_ends_in_an_error_that_names_the_three_that_always_fail() {
    let scene = Scene::new();
    scene.add_all(0..200).unwrap();
    let job = || scene.pool().until_idle().run(|&file, _| Ok(upload(file)?));

    assert_names_the_three(&scene.drive(LONGEST_BACKOFF, job).unwrap_err());
    assert_eq!((scene.stats().succeeded, scene.stats().retried), (197, 3 * 15));
    assert_eq!(sorted(failed_keys(&scene.take_failed())), [7, 70, 170]);
}

#[test]
fn every_way_to_finish_a_job_returns_keys_failed() {
    for finish in FINISHES {
        let scene = Scene::new();
        scene.add_all(0..20).unwrap();

        let error = finish(scene.pool()).unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::KeysFailed);
        assert_eq!(error.to_string(), "1 key(s) failed: 13: unlucky");
        assert_eq!((scene.stats().succeeded, failed_keys(&scene.take_failed())), (19, vec![13]));
    }
}

#[test]
fn allow_failures_makes_every_way_to_finish_return_the_report() {
    for finish in FINISHES {
        let scene = Scene::new();
        scene.add_all(0..20).unwrap();

        let report = finish(scene.pool().allow_failures()).unwrap();
        assert_eq!((failed_keys(&report.failed), report.is_complete()), (vec![13], false));
    }
}

#[test]
fn every_other_ending_returns_a_report_with_the_failed_keys() {
    let endings: [fn(ThreadPool<u32>, &StopToken) -> Ended; 7] = [
        |pool, _| pool.finish_timeout(HOUR),
        |pool, _| pool.shutdown(),
        |pool, _| pool.shutdown_now(),
        |pool, _| pool.shutdown_timeout(HOUR),
        |pool, token| {
            token.stop();
            pool.join()
        },
        |pool, token| {
            token.stop();
            pool.finish()
        },
        |pool, _| {
            pool.queue().close();
            pool.finish()
        },
    ];
    for end in endings {
        let (scene, token) = (Scene::new(), StopToken::new());
        let pool = scene.pool().stop_on(&token).spawn(refuse_13).unwrap();
        scene.add_all(0..20).unwrap();
        scene.settle();

        let report = end(pool, &token).unwrap();
        assert_eq!((failed_keys(&report.failed), report.is_complete()), (vec![13], false));
    }
}

#[test]
fn a_job_that_a_token_cuts_short_returns_its_failed_and_its_unfinished_keys() {
    let (scene, token) = (Scene::new(), StopToken::new());
    scene.add_all(13..17).unwrap();
    let report = scene.pool().workers(1).stop_on(&token).until_idle().run(|key, ctx| {
        if *key == 14 {
            token.stop();
        }
        refuse_13(key, ctx)
    });

    let report = report.unwrap();
    assert_eq!(
        (failed_keys(&report.failed), keys_of(&report.unfinished)),
        (vec![13], vec![15, 16])
    );
}

#[test]
fn finish_fails_for_a_key_that_was_given_up_while_the_pool_was_a_service() {
    let scene = Scene::new();
    let pool = scene.pool().spawn(refuse_13).unwrap();
    scene.add(13).unwrap();
    scene.settle();

    assert_eq!(pool.finish().unwrap_err().to_string(), "1 key(s) failed: 13: unlucky");
}

#[test]
fn a_job_whose_keys_succeed_on_a_retry_is_complete() {
    let scene = Scene::new();
    scene.add_all(0..20).unwrap();
    let job = || {
        let pool = scene.pool().until_idle();
        pool.run(|_, ctx| if ctx.retries() < 15 { Err("down".into()) } else { Ok(()) })
    };

    assert!(scene.drive(LONGEST_BACKOFF, job).unwrap().is_complete());
}

#[test]
fn keys_failed_counts_all_keys_and_names_the_first_few() {
    let scene = Scene::new();
    scene.add_all(0..100).unwrap();
    let result = scene.pool().workers(1).until_idle().run(|_, _| Err(Failure::permanent("no")));

    let message = "100 key(s) failed: 0: no; 1: no; 2: no; 3: no; 4: no; and 95 more";
    assert_eq!(result.unwrap_err().to_string(), message);
    assert_eq!(failed_keys(&scene.take_failed()), Vec::from_iter(0..100));
}

#[test]
fn a_pool_has_one_worker_for_each_core_and_at_least_four() {
    let workers = thread::available_parallelism().map_or(1, usize::from).max(4);
    let (scene, all_at_once, (note, numbers)) =
        (Scene::new(), Barrier::new(workers), Notes::pair());
    scene.add_all(0..workers).unwrap();
    let report = scene.pool().until_idle().run_init(
        |worker| Ok(note.push(worker)),
        |_, _, _| {
            all_at_once.wait();
            Ok(())
        },
    );

    assert!(report.unwrap().is_complete());
    assert_eq!(sorted(numbers.all()), Vec::from_iter(0..workers));
}
