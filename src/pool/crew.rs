//! Starting and joining a pool's threads.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::thread::{self, Scope, ScopedJoinHandle};

use crossbeam_channel::Sender;

use super::PoolError;
use super::control::{Control, Event};
use super::routine::Routine;
use crate::contain::catch;
use crate::thread_name::thread_name;

/// A thread that runs no user code until it is released.
struct Member<'scope> {
    thread: ScopedJoinHandle<'scope, ()>,
    /// `None` once released. Dropping it instead sends the thread home.
    gate: Option<Sender<()>>,
}

impl Member<'_> {
    fn release(&mut self) {
        if let Some(gate) = self.gate.take() {
            let _ = gate.send(());
        }
    }

    /// Unlike the end of its scope, this also waits for the thread's thread-local destructors.
    fn join(self) {
        drop(self.gate);
        // It has caught its own panics.
        let _ = self.thread.join();
    }
}

pub(super) struct Crew<'scope, 'env, K> {
    scope: &'scope Scope<'scope, 'env>,
    control: &'scope Control<K>,
    stack_size: Option<usize>,
    work: &'scope (dyn Fn(usize) + Sync),
    workers: BTreeMap<usize, Member<'scope>>,
    routines: BTreeMap<usize, Member<'scope>>,
    /// Threads whose work is over, to be joined last.
    ended: Vec<Member<'scope>>,
}

impl<'scope, 'env, K: Send> Crew<'scope, 'env, K> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        control: &'scope Control<K>,
        stack_size: Option<usize>,
        work: &'scope (dyn Fn(usize) + Sync),
    ) -> Self {
        Self {
            scope,
            control,
            stack_size,
            work,
            workers: BTreeMap::new(),
            routines: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    /// Sets the number of workers, and starts those that are missing. If one is refused, nothing
    /// changes.
    pub fn resize(&mut self, workers: usize) -> Result<(), PoolError> {
        let mut new = Vec::new();
        for number in (0..workers).filter(|number| !self.workers.contains_key(number)) {
            let work = self.work;
            match self.spawn(&number.to_string(), move || work(number), Event::WorkerEnded(number))
            {
                Ok(member) => new.push((number, member)),
                Err(error) => {
                    new.into_iter().for_each(|(_, member)| member.join());
                    return Err(error);
                }
            }
        }
        self.workers.extend(new);
        self.control.workers.store(workers, Ordering::Relaxed);
        self.control.queue.shared().recall_workers();
        Ok(())
    }

    pub fn add_routine(&mut self, routine: Routine<'scope>) -> Result<(), PoolError> {
        let (control, name, number) = (self.control, routine.name.clone(), self.routines.len());
        let member =
            self.spawn(&name, move || routine.run(control), Event::RoutineEnded(number))?;
        self.routines.insert(number, member);
        Ok(())
    }

    pub fn release_workers(&mut self) {
        self.workers.values_mut().for_each(Member::release);
    }

    pub fn release_routines(&mut self) {
        self.routines.values_mut().for_each(Member::release);
    }

    pub fn worker_ended(&mut self, number: usize) {
        let member = self.workers.remove(&number);
        self.see_off(member);
    }

    pub fn routine_ended(&mut self, number: usize) {
        let member = self.routines.remove(&number);
        self.see_off(member);
    }

    /// A join lasts as long as the thread's destructors, so it must not hold up a shutdown's timing.
    fn see_off(&mut self, member: Option<Member<'scope>>) {
        self.ended.extend(member);
        if !self.control.is_stopping() {
            self.ended.drain(..).for_each(Member::join);
        }
    }

    /// Joins workers that were never released.
    pub fn dismiss_workers(&mut self) {
        std::mem::take(&mut self.workers).into_values().for_each(Member::join);
    }

    pub fn has_ended(&self) -> bool {
        self.workers.is_empty() && self.routines.is_empty()
    }

    fn spawn(
        &self,
        role: &str,
        body: impl FnOnce() + Send + 'scope,
        ended: Event,
    ) -> Result<Member<'scope>, PoolError> {
        let control = self.control;
        let mut builder = thread::Builder::new().name(thread_name(control.queue.name(), role));
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        let (gate, released) = crossbeam_channel::bounded(1);
        let thread = builder.spawn_scoped(self.scope, move || {
            control.adopt_thread();
            if released.recv().is_ok() {
                if let Err(panic) = catch(body) {
                    control.fail(PoolError::panic("a thread of the pool", &panic));
                }
                control.send(ended);
            }
        });
        Ok(Member { thread: thread.map_err(PoolError::spawn)?, gate: Some(gate) })
    }
}

/// Joins the threads that have ended, or that were started before another was refused.
impl<K> Drop for Crew<'_, '_, K> {
    fn drop(&mut self) {
        let members = [&mut self.workers, &mut self.routines].map(std::mem::take);
        members
            .into_iter()
            .flat_map(BTreeMap::into_values)
            .chain(self.ended.drain(..))
            .for_each(Member::join);
    }
}
