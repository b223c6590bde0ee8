//! The worker loop for single keys: take one, call the handler, give the verdict.

use std::fmt::Debug;

use super::announce::{EndedRun, Subject};
use super::context::RunContext;
use super::span;
use super::worker::Worker;
use crate::failure::Failure;
use crate::queue::Handout;
use crate::state::{Ending, Incident};
use crate::util::contain::Contained;
use crate::util::panic::{Panic, catch};

pub(super) fn run_keys<K: Clone + Debug>(
    worker: &mut Worker<'_, K>,
    mut handler: impl FnMut(&K, &RunContext<K>) -> Result<(), Failure>,
) {
    let dispatcher = &worker.control.dispatcher;
    let mut context = RunContext::new(dispatcher.queue(), worker.number);
    let mut ended = None;
    loop {
        let mut next = None;
        dispatcher.exchange(
            worker.number,
            ended.as_slice(),
            || worker.wants_keys(),
            |run| next = Some(run),
        );
        let Some(handout) = next else { return };
        ended = Some((handout.run, run_key(worker, handout, &mut context, &mut handler)));
    }
}

fn run_key<K: Clone + Debug>(
    worker: &mut Worker<'_, K>,
    handout: Handout<K>,
    context: &mut RunContext<K>,
    handler: impl FnOnce(&K, &RunContext<K>) -> Result<(), Failure>,
) -> Ending {
    let stopwatch = worker.start_stopwatch();
    context.begin(&handout, stopwatch.deadline);
    let Handout { run: id, retries, waited, .. } = handout;
    let (key, clone_panic) = match handout.key {
        Ok(key) => (Some(Contained::new(key)), None),
        Err(payload) => (None, Some(Panic::from(payload))),
    };
    let key = key.as_deref();
    let _span = span::enter_run(&worker.announcer, key, retries);

    let result = match key {
        Some(key) => catch(|| handler(key, context)),
        None => Err(clone_panic.expect("there is a key or a panic")),
    };
    let run = EndedRun { id, key, retries, waited, elapsed: stopwatch.elapsed() };
    if stopwatch.is_overdue() {
        worker.control.dispatcher.count(Incident::Timeout(1));
    }
    let subject = Subject::Key(key);
    let ending = match result.unwrap_or_else(|panic| Err(worker.panicked(subject, 1, panic))) {
        Ok(()) => worker.succeed(&run, context.asked().requeue),
        Err(failure) => {
            let examined = worker.examine_result(subject, failure);
            worker.fail(&run, &examined)
        }
    };
    worker.end_call();
    Ending { repeat_at: context.asked().repeat_at(), ..ending }
}
