//! The keys for one call of a batch handler.

use std::time::Duration;

use super::announce::EndedRun;
use super::context::Asked;
use crate::state::{Ending, RunId, Started};
use crate::util::contain::discard;

/// One key's run, through all the calls that it is in.
pub(super) struct Member {
    pub started: Started<()>,
    pub asked: Asked,
    has_timed_out: bool,
}

impl Member {
    #[inline]
    pub fn split<T>(handout: Started<T>) -> (T, Self) {
        let Started { run, key, retries, priority, waited, interruptions } = handout;
        let started = Started { run, key: (), retries, priority, waited, interruptions };
        (key, Self { started, asked: Asked::default(), has_timed_out: false })
    }

    /// A repeat from any call stands, but a requeue only from the last.
    #[inline]
    pub fn note(&mut self, asked: Asked) {
        self.asked = Asked { repeat: asked.repeat.or(self.asked.repeat), ..asked };
    }

    pub fn ended<'k, K>(&self, key: Option<&'k K>, elapsed: Option<Duration>) -> EndedRun<'k, K> {
        let Started { run: id, retries, waited, .. } = self.started;
        EndedRun { id, key, retries, waited, elapsed }
    }

    #[inline]
    pub fn ends(&self, ending: Ending) -> (RunId, Ending) {
        (self.started.run, Ending { repeat_at: self.asked.repeat_at(), ..ending })
    }
}

/// Two lists of one length, since the handler wants the keys as a slice.
pub(super) struct Part<K> {
    pub keys: Vec<K>,
    pub members: Vec<Member>,
}

impl<K> Part<K> {
    pub fn with_capacity(keys: usize) -> Self {
        Self { keys: Vec::with_capacity(keys), members: Vec::with_capacity(keys) }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn push(&mut self, key: K, member: Member) {
        self.keys.push(key);
        self.members.push(member);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &Member)> {
        self.keys.iter().zip(&self.members)
    }

    /// Returns how many of the runs had not timed out in an earlier call.
    pub fn mark_timed_out(&mut self) -> usize {
        let mark = |member: &mut Member| !std::mem::replace(&mut member.has_timed_out, true);
        self.members.iter_mut().map(mark).map(usize::from).sum()
    }

    /// Takes the keys out whose indexes pass a test.
    pub fn take_where(&mut self, test: impl Fn(usize) -> bool) -> Self {
        let mut taken = Self::with_capacity(0);
        let all = std::mem::take(&mut self.keys).into_iter().zip(std::mem::take(&mut self.members));
        for (index, (key, member)) in all.enumerate() {
            if test(index) { taken.push(key, member) } else { self.push(key, member) }
        }
        taken
    }

    /// Those of its two halves that have keys.
    pub fn halves(mut self) -> impl DoubleEndedIterator<Item = Self> {
        let middle = self.len() / 2;
        let second =
            Self { keys: self.keys.split_off(middle), members: self.members.split_off(middle) };
        [self, second].into_iter().filter(|half| half.len() > 0)
    }

    pub fn followed_by(mut self, mut next: Self) -> Self {
        self.keys.append(&mut next.keys);
        self.members.append(&mut next.members);
        self
    }
}

impl<K> Drop for Part<K> {
    fn drop(&mut self) {
        self.keys.drain(..).for_each(discard);
    }
}
