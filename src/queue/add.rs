//! Adding keys.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::error::AddError;
use super::handle::Queue;
use super::identity::ThisThread;
use super::label::Labeller;
use super::lock::WaitFor;
use super::options::AddOptions;
use super::ticket::Ticket;
use crate::state::{AddRequest, Added, DelayReason, Id, KeyInfo, Label, Place, Refusal, State};
use crate::time::Timeout;
use crate::util::wake_up::WakeUp;

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Asks for a run of `key`, as soon as possible.
    ///
    /// A ready key keeps its place, a delayed one becomes ready, and a running one runs once more
    /// afterwards. A key that has just failed waits for its backoff or for one second, whichever is shorter.
    /// An add does not shorten a [postponement](crate::Task::postpone), a
    /// [`retry_after`](crate::Failure::retry_after) or a [cooldown](crate::QueueBuilder::cooldown).
    ///
    /// Of equal keys, the newest is the one that runs. So a key can [carry a value](crate::Keyed).
    ///
    /// The queue forgets a key that has finished, so a crawler needs its own set of seen pages.
    ///
    /// This blocks only for a new key, in a queue or a group that is at its
    /// [capacity](crate::QueueBuilder::capacity). Closing ends that wait.
    ///
    /// # Errors
    ///
    /// [`AddError::Closed`] hands the key back if the queue is closed.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// for key in ["foo", "bar", "foo"] {
    ///     queue.add(key)?;
    /// }
    /// assert_eq!(queue.stats().ready, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add(&self, key: K) -> Result<Added, AddError<K>> {
        let hash = self.shared.hash(&key);
        self.add_one(key, hash, &AddRequest::PLAIN, None, |_, _, added| added)
    }

    /// Like [`add`](Self::add), from a borrowed form of the key, which a merge does not copy.
    ///
    /// So a held key stays as it is. Only under [`merge_with`](crate::QueueBuilder::merge_with), where every
    /// add counts, is the key always copied.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    ///
    /// ```
    /// let queue = requeue::Queue::<String>::new();
    /// queue.add_ref("default/web")?;
    /// assert_eq!(queue.add_ref("default/web")?, requeue::Added::Merged);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_ref<Q>(&self, key: &Q) -> Result<Added, AddError<K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned + ?Sized,
        Q::Owned: Into<K>,
    {
        let hash = self.shared.hash(key);
        let mut locked = self.lock();
        let state = &locked.state;
        if let Some(id) =
            state.find(hash, key).filter(|&id| state.may_keep_key(id) && !state.is_closed())
        {
            return Ok(locked.state.merge(id, &AddRequest::PLAIN, &self.shared.clock.now()));
        }
        drop(locked);
        self.add(key.to_owned().into())
    }

    /// Like [`add`](Self::add), but the key becomes ready after `delay`, unless something makes it
    /// ready sooner. Either way it runs once.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// queue.add_after("reminder", 60 * second)?;
    /// assert!(queue.try_take().is_err());
    /// clock.advance(60 * second);
    /// assert_eq!(queue.try_take()?.key(), &"reminder");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_after(&self, key: K, delay: Duration) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().after(delay))
    }

    /// Like [`add`](Self::add), but the key waits for the backoff of its retry count (5 ms for a
    /// new key, by default) and for the [retry rate](crate::QueueBuilder::retry_rate).
    ///
    /// This does not raise the count: to back off further after a failure, use
    /// [`Task::retry`](crate::Task::retry). It merges into a pending retry, and never overtakes one.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let clock = ManualClock::new();
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// queue.add_rate_limited("a")?;
    /// assert!(queue.try_take().is_err());
    /// clock.advance(Duration::from_millis(5));
    /// assert_eq!(queue.try_take()?.retries(), 0);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_rate_limited(&self, key: K) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().rate_limited())
    }

    /// Like [`add`](Self::add), but never waits for room.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add), and [`AddError::Full`] where that would wait.
    ///
    /// ```
    /// # use requeue::{AddError, Queue};
    /// let queue = Queue::builder().capacity(1).build()?;
    /// queue.try_add("a")?;
    /// assert_eq!(queue.try_add("b"), Err(AddError::Full("b")));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn try_add(&self, key: K) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().wait_for_room(Duration::ZERO))
    }

    /// Like [`add`](Self::add), with any mix of [`AddOptions`].
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add), and [`AddError::Full`] if
    /// [`wait_for_room`](AddOptions::wait_for_room) runs out.
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::new();
    /// queue.add("backlog")?;
    /// queue.add_with("urgent", AddOptions::new().priority(1))?;
    /// assert_eq!(queue.try_take()?.key(), &"urgent");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_with(&self, key: K, options: AddOptions) -> Result<Added, AddError<K>> {
        let hash = self.shared.hash(&key);
        let request = self.request(&key, hash, &options);
        self.add_one(key, hash, &request, options.wait_for_room, |_, _, added| added)
    }

    /// [Adds](Self::add) each key, and returns how many of them were [new](Added::New).
    ///
    /// It adds each key before it reads the next, so it suits a channel or an endless iterator. It blocks
    /// where `add` would, and closing ends that wait.
    ///
    /// # Errors
    ///
    /// It stops at the first refusal, and hands that key back. To keep the later ones, pass the iterator
    /// [by reference](Iterator::by_ref).
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// assert_eq!(queue.add_all([1, 2, 1, 3])?, 3);
    /// queue.close();
    /// let mut keys = 4..7;
    /// assert_eq!(queue.add_all(keys.by_ref()).unwrap_err().into_key(), 4);
    /// assert_eq!(keys, 5..7);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) -> Result<usize, AddError<K>> {
        count_new(keys.into_iter().map(|key| self.add(key)))
    }

    /// Like [`add_all`](Self::add_all), with the same [`AddOptions`] for each key.
    ///
    /// # Errors
    ///
    /// As for [`add_all`](Self::add_all).
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{AddError, AddOptions, Queue};
    ///
    /// let queue = Queue::builder().capacity(2).build()?;
    /// let options = AddOptions::new().priority(-1).wait_for_room(Duration::ZERO);
    /// assert_eq!(queue.add_all_with(1..=4, options), Err(AddError::Full(3)));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_all_with(
        &self,
        keys: impl IntoIterator<Item = K>,
        options: AddOptions,
    ) -> Result<usize, AddError<K>> {
        count_new(keys.into_iter().map(|key| self.add_with(key, options.clone())))
    }

    /// Like [`add_with`](Self::add_with), and returns a [`Ticket`] to wait for the run that serves this
    /// add. A run that began earlier never answers it.
    ///
    /// # Errors
    ///
    /// As for [`add_with`](Self::add_with).
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{AddOptions, Queue};
    ///
    /// let queue = Queue::new();
    /// queue.add("file")?;
    /// let stale = queue.try_take()?;
    /// let ticket = queue.add_tracked("file", AddOptions::new())?;
    /// stale.done();
    /// assert!(ticket.wait_timeout(Duration::ZERO).is_err());
    /// queue.try_take()?.done();
    /// ticket.wait()?;
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_tracked(&self, key: K, options: AddOptions) -> Result<Ticket, AddError<K>> {
        let hash = self.shared.hash(&key);
        let request = self.request(&key, hash, &options);
        let track = |state: &mut State<K>, id, _| {
            Ticket::new(state.track_next_run(id), self.shared.identity)
        };
        self.add_one(key, hash, &request, options.wait_for_room, track)
    }

    /// Brings back a key that a snapshot or a [`Report`](crate::Report) listed, with its priority, its
    /// retry count and what was left of its delay. It ignores the capacity, so it never blocks.
    ///
    /// A retry counts when it comes due, and adds do not overtake a postponement. Any other `due_in`
    /// is a timer. Without one the key is ready, and is not debounced. Its `state` is ignored. If the
    /// key is held, this merges like an add with that delay, and never makes the key later. So
    /// restore before you add anything else, or a postponement is lost. Of the two keys, the restored one
    /// counts as the older.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    ///
    /// ```
    /// # use requeue::{ManualClock, Queue};
    /// # let clock = ManualClock::new();
    /// # let build = || Queue::builder().manual_clock(&clock).build();
    /// let (old, new) = (build()?, build()?);
    /// old.add("a")?;
    /// old.try_take()?.retry();
    ///
    /// for saved in old.snapshot() {
    ///     new.restore(saved)?;
    /// }
    /// assert_eq!(new.snapshot(), old.snapshot());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn restore(&self, info: KeyInfo<K>) -> Result<Added, AddError<K>> {
        let KeyInfo { key, retries, priority, due_in, delayed_by, .. } = info;
        let reason = match delayed_by {
            Some(reason @ (DelayReason::Retry | DelayReason::Postponed)) => reason,
            _ => DelayReason::Timer,
        };
        let (hash, delay) = (self.shared.hash(&key), Some((reason, due_in)));
        let request = AddRequest {
            delay,
            priority,
            retries,
            ignore_capacity: true,
            is_restored: true,
            ..AddRequest::PLAIN
        };
        self.add_one(key, hash, &request, None, |_, _, added| added)
    }

    /// Keeps a key that this queue has refused, so that it is reported.
    pub(super) fn keep_refused(&self, key: K, request: AddRequest) {
        let request = AddRequest { was_refused: true, ignore_capacity: true, ..request };
        let hash = self.shared.hash(&key);
        _ = self.add_one(key, hash, &request, None, |_, _, _| ());
    }

    fn request(&self, key: &K, hash: u32, options: &AddOptions) -> AddRequest {
        let AddOptions { after, priority, retries, reschedule, interrupt, ignore_capacity, .. } =
            *options;
        let delay = if options.rate_limited {
            // The backoff may be user code, so the count is read in a lock hold of its own.
            let locked = self.lock();
            let held = locked.state.find(hash, key).map_or(0, |id| locked.state.retries(id));
            drop(locked);
            let backoff = self.shared.backoff.delay(held.max(retries));
            Some((DelayReason::RateLimit, backoff.max(after.unwrap_or_default())))
        } else {
            after.map(|delay| (DelayReason::Timer, delay))
        };
        AddRequest {
            delay,
            priority,
            retries,
            reschedule,
            interrupt,
            ignore_capacity,
            ..AddRequest::PLAIN
        }
    }

    /// Every add of one key. It returns what `then` makes of the add, in the same lock hold.
    fn add_one<T>(
        &self,
        key: K,
        hash: u32,
        request: &AddRequest,
        wait_for_room: Option<Duration>,
        then: impl Fn(&mut State<K>, Id, Added) -> T,
    ) -> Result<T, AddError<K>> {
        match &self.shared.labeller {
            None => self.lock_and_add(key, hash, None, request, wait_for_room, then),
            Some(labeller) => {
                self.add_to_group(&**labeller, key, hash, request, wait_for_room, then)
            }
        }
    }

    #[inline(never)]
    fn add_to_group<T>(
        &self,
        labeller: &dyn Labeller<K>,
        key: K,
        hash: u32,
        request: &AddRequest,
        wait_for_room: Option<Duration>,
        then: impl Fn(&mut State<K>, Id, Added) -> T,
    ) -> Result<T, AddError<K>> {
        let mut result = None;
        labeller.with_label(key, &mut |key, label| {
            result = Some(self.lock_and_add(key, hash, Some(label), request, wait_for_room, &then));
        });
        result.expect("a labeller calls back")
    }

    #[inline(always)]
    fn lock_and_add<T>(
        &self,
        key: K,
        hash: u32,
        mut label: Option<&mut (dyn Label + 'static)>,
        request: &AddRequest,
        wait_for_room: Option<Duration>,
        then: impl Fn(&mut State<K>, Id, Added) -> T,
    ) -> Result<T, AddError<K>> {
        // Declared after the key, so that a panic in its `Eq` lets go of the lock before the key is dropped.
        let mut locked = self.lock();
        let (by_worker, mut timeout) = (|| ThisThread::is_worker_of(self.shared.identity), None);
        let place = loop {
            let room =
                match locked.state.admit(hash, &key, label.as_deref_mut(), request, by_worker) {
                    Ok(place) => break place,
                    Err(Refusal::NoRoom) => WaitFor::Room(hash),
                    Err(Refusal::NoRoomIn(group)) => WaitFor::RoomIn(group, hash),
                    Err(Refusal::AtLimit) => return Err(AddError::Full(key)),
                    Err(Refusal::Closed) => {
                        drop(locked);
                        ThisThread::refused(self.shared.identity, &key, request);
                        return Err(AddError::Closed(key));
                    }
                };
            let timeout = *timeout.get_or_insert_with(|| Timeout::after(wait_for_room));
            if timeout.has_passed() {
                return Err(AddError::Full(key));
            }
            locked.sleep(room, timeout);
        };
        if let (Place::New { group, .. }, false) = (place, locked.waiters.is_empty()) {
            // Producers that wait for room for this key can now merge into it.
            let in_group = group.map(|group| WaitFor::RoomIn(group, hash));
            for room in in_group.into_iter().chain([WaitFor::Room(hash)]) {
                locked.waiters.wake_those_waiting_for(room, WakeUp::KeyIsHeld);
            }
        }
        let (id, added) = locked.state.add(hash, key, place, request, &self.shared.clock.now());
        Ok(then(&mut locked.state, id, added))
    }
}

fn count_new<E>(mut adds: impl Iterator<Item = Result<Added, E>>) -> Result<usize, E> {
    adds.try_fold(0, |new, added| Ok(new + usize::from(added? == Added::New)))
}
