//! The levels of the less common outcomes, and which causes a line shows.

use log::Level::{Debug, Error, Info, Warn};
use requeue::{Failure, Queue, TakeError, ThreadPool, TicketError};

use crate::logger::{Line, capture};
use crate::rig::*;
use crate::{assert_nothing_above, lines_of, only, pool, uploads};

fn about(words: &str, mut lines: Vec<Line>) -> Vec<Line> {
    lines.retain(|line| line.message.contains(words));
    assert_eq!(lines.len(), 1, "{lines:#?}");
    lines
}

#[test]
fn a_failure_after_an_interruption_or_a_cancel_is_for_debugging() {
    let lines = lines_of(|key, ctx| {
        if ctx.queue().stats().started > 1 {
            return Ok(());
        }
        ctx.queue().add_with(key, plain().interrupt())?;
        Err("boom".into())
    });
    only(&about("boom", lines), Debug, &["was interrupted"]);

    let lines = lines_of(|key, ctx| {
        ctx.queue().cancel(key);
        Ok(ctx.sleep(HOUR)?)
    });
    only(&lines, Debug, &["removed", "it was interrupted"]);
}

#[test]
fn a_failure_after_a_removal_is_information_and_one_during_a_shutdown_a_warning() {
    let lines = lines_of(|key, ctx| {
        ctx.queue().remove(key);
        Err("boom".into())
    });
    only(&lines, Info, &["removed", "boom"]);

    let lines = lines_of(|_, ctx| {
        ctx.queue().close();
        Err(Failure::retry_after("boom", HOUR))
    });
    only(&lines, Warn, &["unfinished", "boom"]);
}

#[test]
fn a_failure_in_a_drain_promises_a_retry_only_if_the_drain_waits_for_it() {
    let mut lines = capture(|| {
        let queue = Queue::new();
        queue.add("a").unwrap();
        ThreadPool::builder(&queue).workers(1).run(|_, ctx| {
            queue.close();
            Err(Failure::retry_after("boom", if ctx.retries() == 0 { ZERO } else { HOUR }))
        })
    });
    lines.retain(|line| line.message.contains("boom"));
    only(&lines[..1], Warn, &["will be retried"]);
    only(&lines[1..], Warn, &["left unfinished"]);

    let lines = capture(|| {
        let queue = Queue::new();
        queue.add("a").unwrap();
        ThreadPool::builder(&queue).workers(1).run(|_, _| {
            queue.close();
            Err(Failure::retry_after("boom", HOUR))
        })
    });
    only(&lines, Warn, &["left unfinished"]);
}

#[test]
fn a_key_that_permanent_if_gives_up_is_an_error() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a");
        pool(&q).permanent_if(|_| true).run(|_, _| Err("boom".into()))
    });
    only(&about("boom", lines), Error, &["failed permanently"]);
}

#[test]
fn a_key_that_is_given_up_is_an_error_though_it_stays_or_the_list_keeps_none() {
    let lines = capture(|| {
        let q = Rig::with(|q| q.keep_failed(0));
        q.put("once periodic");
        let pool = ThreadPool::builder(&q).workers(1).max_retries(0).spawn(|key, ctx| {
            if *key == "periodic" {
                ctx.requeue_after(HOUR);
            }
            Err("boom".into())
        });
        q.wait_settled().unwrap();
        assert_eq!(q.held(), "periodic in 3600s");
        pool.unwrap().shutdown()
    });
    let errors = lines.iter().filter(|line| line.level == Error);
    let keys: Vec<_> = errors.map(|line| &line.values["key"]).collect();
    assert_eq!(keys, ["\"once\"", "\"periodic\""]);
}

#[test]
fn a_task_that_gives_up_logs_nothing_since_only_its_holder_knows_why() {
    assert_nothing_above(Info, &capture(|| uploads().start("a").give_up()));
}

#[test]
fn under_strict_backoff_an_interrupted_runs_own_error_is_still_a_warning() {
    let lines = capture(|| {
        let q = Rig::with(|q| q.strict_backoff());
        q.put("a");
        let pool = ThreadPool::builder(&q).workers(1).spawn(|key, ctx| {
            ctx.queue().add_with(key, plain().interrupt())?;
            Err("boom".into())
        });
        q.wait_settled().unwrap();
        pool.unwrap().shutdown()
    });
    only(&about("boom", lines), Warn, &["will be retried"]);
}

#[test]
fn a_line_shows_only_the_users_causes() {
    fn wrapped(failure: Failure) -> anyhow::Error {
        anyhow::Error::new(failure.into_error()).context("upload")
    }
    fn reset() -> anyhow::Error {
        anyhow::anyhow!("reset").context("send")
    }
    type Make = fn() -> anyhow::Error;
    let errors: [(Make, &str); 6] = [
        (|| wrapped(Failure::permanent(reset())), "upload: send: reset"),
        (|| wrapped(Failure::retry_after(reset(), HOUR)), "upload: send: reset"),
        (|| wrapped(Failure::postpone(reset(), HOUR)), "upload: send: reset"),
        (|| wrapped(Failure::postpone_group(reset(), HOUR)), "upload: send: reset"),
        (|| wrapped(TakeError::Closed.into()), "upload: the queue is closed"),
        (|| wrapped(TicketError::Closed.into()), "is closed, and the key will not run"),
    ];
    for (error, causes) in errors {
        let mut lines = capture(|| {
            let (singles, batches) = (uploads(), uploads());
            singles.enqueuer(move |(): &()| Err(error().into())).enqueue(&()).unwrap_err();
            for q in [&singles, &batches] {
                q.put("a");
                q.close();
            }
            drop(ThreadPool::builder(&singles).run(|_, _| Err(error().into())));
            drop(ThreadPool::builder(&batches).batches(2).run(|_, _| Err(error().into())));
            let q = uploads();
            ThreadPool::builder(&q).workers(1).run_init(|_| Err(error().into()), |(), _, _| Ok(()))
        });
        lines.retain(|line| line.message.contains("upload:"));
        assert!(lines.len() == 4 && lines.last().unwrap().level == Error, "{lines:#?}");
        assert!(lines.iter().all(|line| line.message.ends_with(causes)), "{lines:#?}");
    }
}

#[test]
fn the_last_line_counts_what_was_done_and_what_is_left() {
    let lines = capture(|| {
        let q = uploads();
        let tasks = ["r1", "r2"].map(|key| q.start(key));
        ["s1", "s2", "s3", "s4"].into_iter().for_each(|key| q.start(key).done());
        q.start("g").give_up();
        q.put("a b c");
        q.put_with("d e f h i j k", after(10));
        q.close_now();
        let report = ThreadPool::builder(&q).run(|_, _| Ok(()));
        tasks.into_iter().for_each(|task| task.done());
        report
    });
    let lines = about("stopped", lines);
    let values = ["succeeded", "given_up", "unfinished"].map(|name| &lines[0].values[name]);
    assert_eq!(values, ["4", "1", "12"]);
}

#[test]
fn a_key_that_is_given_up_for_its_group_says_so() {
    let lines = capture(|| {
        let q = uploads();
        q.put("first second");
        pool(&q).run(|_, _| Err(Failure::retry_group("refused"))).unwrap()
    });
    let says = |line: &&Line| line.message.contains("\"second\" was given up, since its group");
    assert_eq!(lines.iter().filter(says).map(|line| line.level).collect::<Vec<_>>(), [Error]);
}

#[test]
fn a_give_up_says_how_many_retries_there_were() {
    only(&lines_of(|_, _| Err("boom".into())), Error, &["was given up after 1 retries"]);
}

#[test]
fn a_run_that_was_told_to_stop_keeps_its_own_error() {
    let lines = lines_of(|key, ctx| {
        ctx.queue().cancel(key);
        assert!(ctx.should_stop());
        Err("boom".into())
    });
    only(&lines, Debug, &["removed", "boom"]);
}
