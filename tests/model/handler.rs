//! A pool of one worker, whose handler shows each batch to the test and then does as it is told.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use requeue::{
    AddError, Added, BatchContext, Failure, PoolError, Queue, Report, StopToken, ThreadPool,
};

use crate::convert::{add_options, panic_quietly, refusal};
use crate::script::{Act, Batching, Ending, Item, Key, Purpose, Retries, Value, Verdict};
use crate::view::{Handout, Told};

const BAD_ROW: &str = "a bad row";

pub enum Order {
    /// The value is for an add.
    Act(Act, Value),
    End(Ending),
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Batch(Vec<Handout>),
    Added(Result<Added, AddError<Key>>),
    ShouldStop(bool),
    Asked,
}

pub struct Puppet {
    pub orders: Sender<Order>,
    pub replies: Receiver<Reply>,
    pub hook_calls: Receiver<(Key, Told)>,
    /// Begins a drain that real time does not end.
    pub drain: StopToken,
    /// `None` once it has been joined.
    pub pool: Option<JoinHandle<Result<Report<Item>, PoolError>>>,
}

/// Returns once the pool has started.
pub fn spawn(queue: &Queue<Item>, batching: Batching) -> Puppet {
    let ((orders, inbox), (reply, replies)) = (mpsc::channel(), mpsc::channel());
    let ((hook, hook_calls), drain) = (mpsc::channel(), StopToken::new());
    let mut pool = ThreadPool::builder(queue).workers(1);
    pool = pool.stop_on(&drain).grace_period(Duration::from_secs(86_400));
    let (started, has_started) = mpsc::channel();
    pool = pool.routine("start", move |stop| {
        started.send(())?;
        stop.wait();
        Ok(())
    });
    pool = match batching.retries {
        Retries::Default => pool,
        Retries::AtMost(retries) => pool.max_retries(retries),
        Retries::Forever => pool.retry_forever(),
    };
    pool = match batching.purpose {
        Purpose::Service => pool,
        Purpose::UntilIdle => pool.until_idle(),
        Purpose::Feed => pool.feed(|stop| {
            stop.wait();
            Ok(())
        }),
    };
    if batching.times_out {
        pool = pool.run_timeout(Duration::from_nanos(1));
    }
    if batching.has_hook {
        pool = pool.on_finish(move |run| _ = hook.send((run.key.key, Told::from(run.outcome))));
    }
    let mut pool = pool.batches(batching.max_keys).linger(batching.linger);
    if batching.per_group {
        pool = pool.per_group();
    }
    if batching.bisects {
        pool = pool.bisect_if(|failure| failure.to_string() == BAD_ROW);
    }
    let inbox = Mutex::new(inbox);
    let handler = move |items: &[Item], context: &BatchContext<Item>| {
        let handout = |(index, item): (usize, &Item)| {
            let (run, Item { key, value }) = (context.context_of(index), item.clone());
            Handout { key, value, retries: run.retries(), priority: run.priority() }
        };
        reply.send(Reply::Batch(items.iter().enumerate().map(handout).collect()))?;
        loop {
            let order = inbox.lock().expect("nothing panics with it").recv()?;
            match order {
                Order::Act(act, value) => reply.send(perform(act, value, context))?,
                Order::End(ending) => return end(&ending, context),
            }
        }
    };
    let pool = thread::spawn(move || pool.run(handler));
    has_started.recv().expect("the pool starts");
    Puppet { orders, replies, hook_calls, drain, pool: Some(pool) }
}

fn perform(act: Act, value: Value, context: &BatchContext<Item>) -> Reply {
    match act {
        Act::Add(key, options) => {
            let added = context.queue().add_with(Item::new(key, value), add_options(options));
            return Reply::Added(added.map_err(|error| refusal(error, value)));
        }
        Act::ShouldStop(None) => return Reply::ShouldStop(context.should_stop()),
        Act::ShouldStop(Some(index)) => {
            return Reply::ShouldStop(context.context_of(index).should_stop());
        }
        Act::RequeueAfter(index, delay) => context.context_of(index).requeue_after(delay),
        Act::RepeatEvery(index, period) => context.context_of(index).repeat_every(period),
    }
    Reply::Asked
}

fn end(ending: &Ending, context: &BatchContext<Item>) -> Result<(), Failure> {
    for (index, &verdict) in ending.own.iter().enumerate() {
        let run = context.context_of(index);
        let failure = match verdict {
            Verdict::RequeueAfter(delay) => {
                run.requeue_after(delay);
                continue;
            }
            Verdict::Stopped => run.check().err().map(Failure::from),
            _ => None,
        };
        let failure = failure.or_else(|| result(verdict, "failed").err());
        failure.into_iter().for_each(|failure| context.fail(index, failure));
    }
    if let Verdict::Stopped = ending.shared {
        context.check()?;
    }
    result(ending.shared, if ending.blames_a_row { BAD_ROW } else { "failed" })
}

fn result(verdict: Verdict, text: &'static str) -> Result<(), Failure> {
    Err(match verdict {
        Verdict::Done | Verdict::RequeueAfter(_) => return Ok(()),
        Verdict::Retry | Verdict::Dropped | Verdict::Stopped => text.into(),
        Verdict::RetryAfter(delay) => Failure::retry_after(text, delay),
        Verdict::RetryGroup => Failure::retry_group(text),
        Verdict::GiveUp => Failure::permanent(text),
        Verdict::Postpone(delay) => Failure::postpone(text, delay),
        Verdict::PostponeGroup(delay) => Failure::postpone_group(text, delay),
        Verdict::Panic => panic_quietly(),
    })
}
