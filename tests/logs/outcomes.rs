//! The levels of the less common outcomes, and which causes a line shows.

use log::Level::{Debug, Error, Info, Warn};
use requeue::{Failure, TakeError, ThreadPool, TicketError};

use crate::logger::{Line, capture};
use crate::rig::*;
use crate::{lines_of, only, uploads};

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
        Err("boom".into())
    });
    only(&lines, Warn, &["unfinished", "boom"]);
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
        let q = crate::uploads();
        q.put("first second");
        crate::pool(&q).run(|_, _| Err(Failure::retry_group("refused"))).unwrap()
    });
    let says =
        |line: &&crate::Line| line.message.contains("\"second\" was given up, since its group");
    assert_eq!(
        lines.iter().filter(says).map(|line| line.level).collect::<Vec<_>>(),
        [log::Level::Error]
    );
}

#[test]
fn an_init_that_will_be_tried_again_is_a_warning_with_its_cause() {
    let inits = std::sync::atomic::AtomicUsize::new(0);
    let lines = capture(|| {
        let q = crate::uploads();
        q.put("a");
        let init = |_| match inits.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            1 => Err("no route\nto host".into()),
            number => Ok(number),
        };
        let pool = crate::pool(&q).reinit_if(|_| true);
        pool.run_init(init, |number, _, _| if *number == 0 { Err("lost".into()) } else { Ok(()) })
            .unwrap()
    });
    let about_init: Vec<_> =
        lines.into_iter().filter(|line| line.message.contains("init")).collect();
    crate::only(&about_init, log::Level::Warn, &["worker 0", "no route\\nto host"]);
}
