//! The worker loop for batches: take one, call the handler, give a verdict for each key.
//!
//! With `bisect_if`, one batch may take several calls. Each decides some keys, or none.

use std::fmt::Debug;
use std::time::Duration;

use super::announce::Subject;
use super::batch_context::BatchContext;
use super::batch_part::{Member, Part};
use super::context::Stopped;
use super::report::Outcome;
use super::span;
use super::worker::{Examined, Worker};
use crate::failure::Failure;
use crate::queue::Handout;
use crate::state::{Ending, Incident, RunId};
use crate::util::panic::{Panic, catch};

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
        let mut batch = Batch::new(worker, &mut handouts);
        batch.run(&mut context, &mut handler);
        endings = batch.endings;
        handouts.shrink_to(KEPT);
        context.shrink_to(KEPT);
    }
}

/// One hand-out, on its way to its verdicts.
struct Batch<'b, 'w, K> {
    worker: &'b mut Worker<'w, K>,
    /// The keys that wait for a call. The last part is next.
    undecided: Vec<Part<K>>,
    endings: Vec<(RunId, Ending)>,
}

impl<'b, 'w, K: Clone + Debug> Batch<'b, 'w, K> {
    fn new(worker: &'b mut Worker<'w, K>, handouts: &mut Vec<Handout<K>>) -> Self {
        let mut whole = Part::with_capacity(handouts.len());
        let mut endings = Vec::with_capacity(handouts.len());
        for handout in handouts.drain(..) {
            match Member::split(handout) {
                (Ok(key), member) => whole.push(key, member),
                // A key that cannot be cloned fails alone, and the handler does not see it.
                (Err(payload), member) => {
                    let failure = worker.panicked(Subject::Key(None), 1, payload.into());
                    let examined = worker.examine(Subject::Key(None), failure);
                    endings.push(member.ends(worker.fail(&member.ended(None, None), &examined)));
                }
            }
        }
        Self { worker, undecided: Vec::from_iter((whole.len() > 0).then_some(whole)), endings }
    }

    fn run(
        &mut self,
        context: &mut BatchContext<K>,
        handler: &mut impl FnMut(&[K], &BatchContext<K>) -> Result<(), Failure>,
    ) {
        while let Some(part) = self.undecided.pop() {
            self.call(part, context, &mut *handler);
            self.worker.end_call();
            let Some(next) = self.undecided.last() else { return };
            if !self.worker.control.dispatcher.wait_for_tokens(next.members[0].started.run) {
                let rest = self.take_undecided(Part::with_capacity(0));
                let subject = Subject::Batch(rest.len());
                let stopped = self.worker.examine(subject, Stopped::by_halt().into());
                self.conclude(&rest, Vec::new(), Some(&stopped), Some(Duration::ZERO));
            }
        }
    }

    /// Calls the handler. Each of the keys is then decided, or back in a smaller part.
    fn call(
        &mut self,
        mut part: Part<K>,
        context: &mut BatchContext<K>,
        handler: impl FnOnce(&[K], &BatchContext<K>) -> Result<(), Failure>,
    ) {
        let (size, stopwatch) = (part.len(), self.worker.start_stopwatch());
        context.begin(part.members.iter().map(|member| &member.started), stopwatch.deadline);
        let retries = part.members.iter().map(|member| member.started.retries);
        let _span = span::enter_batch(&self.worker.announcer, &part.keys, retries);
        let result = catch(|| handler(&part.keys, context));
        let elapsed = stopwatch.elapsed();
        if stopwatch.is_overdue() {
            self.worker.control.dispatcher.count(Incident::Timeout(part.mark_timed_out()));
        }
        part.members.iter_mut().zip(context.asked()).for_each(|(member, asked)| member.note(asked));

        let marked = context.take_failures();
        let failure = self.examine(result, size, size - marked.len());
        let passes = |failure| self.worker.should_bisect(Subject::Batch(size), failure);
        let goes_on = (size > 1 || !self.undecided.is_empty()) && failure.iter().any(passes);
        if goes_on && size > 1 {
            let is_marked = |index| marked.binary_search_by_key(&index, |&(at, _)| at).is_ok();
            let decided = part.take_where(is_marked);
            let marked = marked.into_iter().map(|(_, failure)| failure).enumerate().collect();
            self.conclude(&decided, marked, None, elapsed);
            self.undecided.extend(part.halves().rev());
        } else {
            let decided =
                if failure.is_none() || goes_on { part } else { self.take_undecided(part) };
            self.conclude(&decided, marked, failure.as_ref(), elapsed);
        }
    }

    /// The failure of a call of `size` keys, if it has one.
    fn examine(
        &mut self,
        result: Result<Result<(), Failure>, Panic>,
        size: usize,
        unmarked: usize,
    ) -> Option<Examined> {
        let runs = unmarked + self.undecided.iter().map(Part::len).sum::<usize>();
        let panicked = |panic| Err(self.worker.panicked(Subject::Batch(size), runs, panic));
        let failure = result.unwrap_or_else(panicked).err()?;
        Some(self.worker.examine_result(Subject::Batch(size), failure))
    }

    /// Gives each key the failure that it was marked with, or else the `shared` one, which is logged
    /// once. With neither, it has succeeded.
    fn conclude(
        &mut self,
        part: &Part<K>,
        marked: Vec<(usize, Failure)>,
        shared: Option<&Examined>,
        elapsed: Option<Duration>,
    ) {
        let (worker, mut marked) = (&*self.worker, marked.into_iter().peekable());
        let mut judged = Vec::new();
        for (index, (key, member)) in part.iter().enumerate() {
            let run = member.ended(Some(key), elapsed);
            let ending = match (marked.next_if(|(at, _)| *at == index), shared) {
                (Some((_, own)), _) => {
                    worker.fail(&run, &worker.examine(Subject::Key(run.key), own))
                }
                (None, None) => worker.succeed(&run, member.asked.requeue),
                (None, Some(examined)) => {
                    let (judgement, ending) = worker.judge(&run, examined);
                    let outcome = Outcome::of(judgement.outcome, &examined.failure);
                    worker.announcer.call_hooks(&run, outcome);
                    judged.push((run, judgement));
                    ending
                }
            };
            self.endings.push(member.ends(ending));
        }
        if let Some(examined) = shared {
            worker.announcer.log_batch_failure(&judged, &examined.failure);
        }
    }

    /// Ends the halving, and returns `first` with all the keys that waited for a call.
    fn take_undecided(&mut self, first: Part<K>) -> Part<K> {
        self.undecided.drain(..).rev().fold(first, Part::followed_by)
    }
}
