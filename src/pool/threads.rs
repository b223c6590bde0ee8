//! Starting and joining a pool's threads.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::thread::{self, Scope, ScopedJoinHandle};

use crossbeam_channel::Sender;

use super::control::{Control, Event};
use super::error::PoolError;
use super::routine::Routine;
use crate::util::panic::catch;
use crate::util::thread_name::{distinct_name, thread_name};

type Thread<'scope> = ScopedJoinHandle<'scope, ()>;

/// A new thread runs no user code until this is sent. If it is dropped instead, the thread ends.
type StartSignal = Sender<()>;

pub(super) struct Threads<'scope, 'env, K> {
    scope: &'scope Scope<'scope, 'env>,
    control: &'scope Control<K>,
    stack_size: Option<usize>,
    work: &'scope (dyn Fn(usize) + Sync),
    worker_gates: Vec<StartSignal>,
    routine_gates: Vec<StartSignal>,
    workers: BTreeMap<usize, Thread<'scope>>,
    routines: BTreeMap<usize, Thread<'scope>>,
    /// The numbers that have had a worker are below this. Those in `vacant` have none now.
    numbers_used: usize,
    vacant: BTreeSet<usize>,
    names: BTreeSet<String>,
    /// Threads whose work is over, and that nobody is joining yet.
    ended: Vec<Thread<'scope>>,
    joiner: Option<Thread<'scope>>,
}

impl<'scope, 'env, K: Hash + Eq + Clone + Send + Sync + 'static> Threads<'scope, 'env, K> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        control: &'scope Control<K>,
        stack_size: Option<usize>,
        work: &'scope (dyn Fn(usize) + Sync),
    ) -> Self {
        let own_names = ["delay", "pool", "grace", "join", "log"];
        Self {
            scope,
            control,
            stack_size,
            work,
            worker_gates: Vec::new(),
            routine_gates: Vec::new(),
            workers: BTreeMap::new(),
            routines: BTreeMap::new(),
            numbers_used: 0,
            vacant: BTreeSet::new(),
            names: own_names.iter().map(|role| thread_name(control.queue().name(), role)).collect(),
            ended: Vec::new(),
            joiner: None,
        }
    }

    /// Sets the number of workers, and starts those that are missing. If one is refused, nothing
    /// changes.
    pub fn resize(&mut self, workers: usize) -> Result<(), PoolError> {
        let (work, mut new) = (self.work, Vec::new());
        for number in self.vacant.range(..workers).copied().chain(self.numbers_used..workers) {
            let name = thread_name(self.control.queue().name(), &number.to_string());
            match self.spawn(name, move || work(number), Event::WorkerEnded(number)) {
                Ok((thread, gate)) => new.push((number, thread, gate)),
                Err(error) => {
                    let threads: Vec<_> =
                        new.into_iter().map(|(_, thread, _gate)| thread).collect();
                    threads.into_iter().for_each(join);
                    return Err(error);
                }
            }
        }
        for (number, thread, gate) in new {
            self.vacant.remove(&number);
            self.workers.insert(number, thread);
            self.worker_gates.push(gate);
        }
        self.numbers_used = self.numbers_used.max(workers);
        self.control.workers.store(workers, Ordering::Relaxed);
        self.control.dispatcher.recall_workers(workers);
        Ok(())
    }

    pub fn add_routine(&mut self, routine: Routine<'scope>) -> Result<(), PoolError> {
        let (control, number) = (self.control, self.routines.len());
        let name = distinct_name(control.queue().name(), &routine.name, &mut self.names);
        let (thread, gate) =
            self.spawn(name, move || routine.run(control), Event::RoutineEnded(number))?;
        self.routines.insert(number, thread);
        self.routine_gates.push(gate);
        Ok(())
    }

    pub fn release_workers(&mut self) {
        open(&mut self.worker_gates);
    }

    pub fn release_routines(&mut self) {
        open(&mut self.routine_gates);
    }

    /// Joins workers that were never released.
    pub fn dismiss_workers(&mut self) {
        self.worker_gates.clear();
        std::mem::take(&mut self.workers).into_values().for_each(join);
    }

    pub fn worker_ended(&mut self, number: usize, may_be_replaced: bool) {
        self.vacant.extend(may_be_replaced.then_some(number));
        self.ended.extend(self.workers.remove(&number));
        self.join_in_background();
    }

    pub fn routine_ended(&mut self, number: usize) {
        self.ended.extend(self.routines.remove(&number));
        self.join_in_background();
    }

    pub fn joiner_ended(&mut self) {
        self.joiner.take().into_iter().for_each(join);
        self.join_in_background();
    }

    pub fn has_workers(&self) -> bool {
        !self.workers.is_empty()
    }

    pub fn have_ended(&self) -> bool {
        self.workers.is_empty() && self.routines.is_empty()
    }

    /// Gives back the stacks of threads that end while the pool runs on.
    ///
    /// A join lasts as long as the thread's thread-local destructors, and the supervisor has to stay
    /// free to answer. So another thread joins them. If that one is refused, they wait for the next.
    fn join_in_background(&mut self) {
        let control = self.control;
        if self.ended.is_empty() || self.joiner.is_some() || control.dispatcher.is_drained() {
            return;
        }
        let (hand_over, handed) = crossbeam_channel::bounded::<Vec<Thread<'scope>>>(1);
        let builder = thread::Builder::new().name(thread_name(control.queue().name(), "join"));
        let joiner = builder.spawn_scoped(self.scope, move || {
            handed.recv().into_iter().flatten().for_each(join);
            control.send(Event::JoinerEnded);
        });
        if let Ok(joiner) = joiner {
            self.joiner = Some(joiner);
            hand_over.send(std::mem::take(&mut self.ended)).expect("the joiner waits for them");
        }
    }

    fn spawn(
        &self,
        name: String,
        body: impl FnOnce() + Send + 'scope,
        ended: Event,
    ) -> Result<(Thread<'scope>, StartSignal), PoolError> {
        let control = self.control;
        let mut builder = thread::Builder::new().name(name);
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        let (gate, opened) = crossbeam_channel::bounded(1);
        let thread = builder.spawn_scoped(self.scope, move || {
            control.dispatcher.adopt_thread();
            if opened.recv().is_ok() {
                if let Err(panic) = catch(body) {
                    control.fail(PoolError::panic("a thread of the pool", &panic));
                }
                control.send(ended);
            }
        });
        Ok((thread.map_err(PoolError::spawn)?, gate))
    }
}

/// Joins the threads that have ended, or that were started before another was refused.
impl<K> Drop for Threads<'_, '_, K> {
    fn drop(&mut self) {
        self.worker_gates.clear();
        self.routine_gates.clear();
        let started = [&mut self.workers, &mut self.routines].map(std::mem::take);
        let started = started.into_iter().flat_map(BTreeMap::into_values);
        started.chain(self.ended.drain(..)).chain(self.joiner.take()).for_each(join);
    }
}

fn open(gates: &mut Vec<StartSignal>) {
    for gate in std::mem::take(gates) {
        gate.send(()).expect("a new thread waits at its gate");
    }
}

/// Unlike the end of its scope, this also waits for the thread's thread-local destructors.
fn join(thread: Thread<'_>) {
    // It has caught its own panics.
    let _ = thread.join();
}
