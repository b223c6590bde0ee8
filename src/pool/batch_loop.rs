//! The worker loop for batches: take one, call the handler, give a verdict for each key.

use std::fmt::Debug;
use std::time::Duration;

use super::announce::{EndedRun, Subject};
use super::batch_context::BatchContext;
use super::report::Outcome;
use super::span;
use super::worker::Worker;
use crate::failure::Failure;
use crate::queue::Handout;
use crate::state::{Ending, RunId};
use crate::util::contain::discard;
use crate::util::panic::catch;

/// Between batches, a worker keeps room for no more keys than this.
const KEPT: usize = 1024;

pub(super) fn run_batches<K: Clone + Debug>(
    worker: &mut Worker<'_, K>,
    mut handler: impl FnMut(&[K], &BatchContext<K>) -> Result<(), Failure>,
) {
    let dispatcher = &worker.control.dispatcher;
    let mut context = BatchContext::new(dispatcher.queue(), worker.number);
    let (mut handouts, mut endings) = (Vec::new(), Vec::new());
    loop {
        dispatcher.exchange(
            worker.number,
            endings,
            || worker.wants_keys(),
            |run| handouts.push(run),
        );
        if handouts.is_empty() {
            return;
        }
        endings = run_batch(worker, &mut handouts, &mut context, &mut handler);
        handouts.shrink_to(KEPT);
        context.shrink_to(KEPT);
    }
}

fn run_batch<K: Clone + Debug>(
    worker: &mut Worker<'_, K>,
    handouts: &mut Vec<Handout<K>>,
    context: &mut BatchContext<K>,
    handler: impl FnOnce(&[K], &BatchContext<K>) -> Result<(), Failure>,
) -> Vec<(RunId, Ending)> {
    let mut endings = Vec::with_capacity(handouts.len());
    let (mut keys, mut runs) =
        (Vec::with_capacity(handouts.len()), Vec::with_capacity(handouts.len()));
    let stopwatch = worker.start_stopwatch();
    context.begin(stopwatch.deadline);
    for handout in handouts.drain(..) {
        let Handout { run: id, retries, waited, .. } = handout;
        let run = EndedRun { id, key: None, retries, waited, elapsed: None };
        if handout.key.is_ok() {
            context.push(&handout);
        }
        match handout.key {
            Ok(key) => {
                keys.push(key);
                runs.push(run);
            }
            // A key that cannot be cloned fails alone, and the handler does not see it.
            Err(payload) => {
                let failure = worker.panicked(Subject::Key(None), 1, payload.into());
                endings.push((id, worker.fail(&run, &worker.examine(Subject::Key(None), failure))));
            }
        }
    }
    if !keys.is_empty() {
        let _span = span::enter_batch(&worker.announcer, &keys, &runs);
        let result = catch(|| handler(&keys, context));
        let elapsed = worker.stop_stopwatch(&stopwatch, keys.len());
        let failures = context.take_failures();
        let unmarked = keys.len() - failures.len();
        let result = result.unwrap_or_else(|panic| {
            Err(worker.panicked(Subject::Batch(keys.len()), unmarked, panic))
        });
        let runs = runs.into_iter().zip(&keys).map(|(run, key)| ended(run, key, elapsed));
        conclude(worker, runs, failures, result, context, &mut endings);
        worker.end_call();
    }
    keys.into_iter().for_each(discard);
    endings
}

fn ended<'k, K>(run: EndedRun<'k, K>, key: &'k K, elapsed: Option<Duration>) -> EndedRun<'k, K> {
    EndedRun { key: Some(key), elapsed, ..run }
}

/// Gives each key the failure that it was marked with, or else the handler's result.
fn conclude<'k, K: Clone + Debug + 'k>(
    worker: &mut Worker<'_, K>,
    runs: impl ExactSizeIterator<Item = EndedRun<'k, K>>,
    marked: Vec<(usize, Failure)>,
    result: Result<(), Failure>,
    context: &mut BatchContext<K>,
    endings: &mut Vec<(RunId, Ending)>,
) {
    let shared =
        result.err().map(|failure| worker.examine_result(Subject::Batch(runs.len()), failure));
    let (mut marked, mut judged) = (marked.into_iter().peekable(), Vec::new());
    for (index, run) in runs.enumerate() {
        let (id, asked) = (run.id, context.asked_by(index));
        let ending = match (marked.next_if(|(at, _)| *at == index), &shared) {
            (Some((_, failure)), _) => {
                worker.fail(&run, &worker.examine(Subject::Key(run.key), failure))
            }
            (None, None) => worker.succeed(&run, asked.requeue),
            (None, Some(examined)) => {
                let (judgement, ending) = worker.judge(&run, examined);
                worker
                    .announcer
                    .call_hooks(&run, Outcome::of(judgement.outcome, &examined.failure));
                judged.push((run, judgement));
                ending
            }
        };
        endings.push((id, Ending { repeat_at: asked.repeat_at(), ..ending }));
    }
    if let Some(examined) = shared {
        worker.announcer.log_batch_failure(&judged, &examined.failure);
    }
}
