//! Adding one key.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::error::AddError;
use super::handle::Queue;
use super::identity::ThisThread;
use super::lock::Locked;
use super::options::AddOptions;
use super::shared::Shared;
use super::ticket::Ticket;
use super::waiters::Wish;
use crate::state::{
    Added, DelayReason, GroupId, Id, KeyInfo, Label, Place, Refusal, Request, TicketLatch, When,
};
use crate::time::Timeout;
use crate::util::wake_up::WakeUp;

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Asks for a run of `key`, as soon as possible.
    ///
    /// A ready key keeps its place, a delayed one becomes ready, and a running one runs once more
    /// afterwards. It does not shorten a [postponement](crate::Task::postpone), a
    /// [cooldown](crate::QueueBuilder::cooldown) or a [strict](crate::QueueBuilder::strict_backoff) retry.
    ///
    /// This blocks only for a new key, in a queue that is at its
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
        Ok(self.add_one((self.shared.hash(&key), key), &Request::PLAIN, None)?.added)
    }

    /// Like [`add`](Self::add), from a borrowed form of the key, which a merge does not copy.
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
        if let Ok(Place::Held(id)) = admit(&locked, (key, hash), &Request::PLAIN) {
            return Ok(locked.state.merge(id, &Request::PLAIN, &self.shared.clock.now()));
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
        Ok(self.add_one((hash, key), &request, options.wait_for_room)?.added)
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
        let request = Request { wants_ticket: true, ..self.request(&key, hash, &options) };
        let latch = self.add_one((hash, key), &request, options.wait_for_room)?.ticket;
        Ok(Ticket::new(latch.expect("it was asked for"), self.shared.identity))
    }

    /// Brings back a key that a snapshot or a [`Report`](crate::Report) listed, with its priority, its
    /// retry count and what was left of its delay. It ignores the capacity, so it never blocks.
    ///
    /// A retry counts when it comes due, and adds do not overtake a postponement. Any other `due_in`
    /// is a timer. Without one the key is ready, and is not debounced. Its `state` is ignored. If the
    /// key is held, this merges like an add with that delay, and never makes the key later. So
    /// restore before you add anything else, or a postponement is lost.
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
        let when = match delayed_by {
            Some(DelayReason::Retry) => When::Retry(due_in),
            Some(DelayReason::Postponed) => When::Postponed(due_in),
            _ => When::After(due_in),
        };
        let request = Request { when, priority, retries, ignore_capacity: true, ..Request::PLAIN };
        Ok(self.add_one((self.shared.hash(&key), key), &request, None)?.added)
    }

    pub(super) fn request(&self, key: &K, hash: u32, options: &AddOptions) -> Request {
        let AddOptions { after, priority, retries, reschedule, interrupt, ignore_capacity, .. } =
            *options;
        let when = if options.rate_limited {
            // The backoff may be user code, so the count is read in a lock hold of its own.
            let locked = self.lock();
            let held = locked.state.find(hash, key).map_or(0, |id| locked.state.retries(id));
            drop(locked);
            let backoff = self.shared.backoff.delay(held.max(retries));
            When::RateLimited(backoff.max(after.unwrap_or_default()))
        } else {
            after.map_or(When::Soon, When::After)
        };
        Request {
            when,
            priority,
            retries,
            reschedule,
            interrupt,
            ignore_capacity,
            wants_ticket: false,
        }
    }

    fn add_one(
        &self,
        (hash, key): (u32, K),
        request: &Request,
        wait_for_room: Option<Duration>,
    ) -> Result<Accepted, AddError<K>> {
        match &self.shared.labeller {
            Some(labeller) => labeller.add(&self.shared, (key, hash), request, wait_for_room),
            None => add_labelled(&self.shared, (key, hash), None, request, wait_for_room),
        }
    }
}

/// What an add did, and its ticket if it wanted one.
pub(super) struct Accepted {
    added: Added,
    ticket: Option<TicketLatch>,
}

/// The whole of an add, once user code has given the key's hash and its group.
pub(super) fn add_labelled<K: Eq>(
    shared: &Shared<K>,
    (key, hash): (K, u32),
    label: Option<Label<'_>>,
    request: &Request,
    wait_for_room: Option<Duration>,
) -> Result<Accepted, AddError<K>> {
    // Declared after the key, so that a panic lets go of the lock before the key is dropped.
    let mut locked = Locked::new(shared);
    match wait_for_place(&mut locked, (&key, hash), label, request, wait_for_room) {
        Ok(place) => {
            let (id, added) = place_key(&mut locked, (key, hash), place, request);
            let ticket = request.wants_ticket.then(|| locked.state.track(id));
            Ok(Accepted { added, ticket })
        }
        Err(refusal) => Err(refusal.with_key(key)),
    }
}

/// The first half of an add: it waits, and calls the `Eq` of the key and of its group. It borrows the
/// key, so that a panic there does not drop it under the lock.
pub(super) fn wait_for_place<K: Eq>(
    locked: &mut Locked<'_, K>,
    (key, hash): (&K, u32),
    label: Option<Label<'_>>,
    request: &Request,
    wait_for_room: Option<Duration>,
) -> Result<(Place, Option<GroupId>), AddError<()>> {
    let place = match admit(locked, (key, hash), request) {
        Ok(place) => place,
        Err(_) => wait_or_refuse(locked, (key, hash), request, wait_for_room)?,
    };
    let label = label.filter(|_| !matches!(place, Place::Held(_)));
    Ok((place, label.map(|label| locked.state.group_for(label))))
}

fn admit<K: Borrow<Q>, Q: Eq + ?Sized>(
    locked: &Locked<'_, K>,
    (key, hash): (&Q, u32),
    request: &Request,
) -> Result<Place, Refusal> {
    locked.state.admit(hash, key, request, || ThisThread::is_worker_of(locked.shared.identity))
}

fn wait_or_refuse<K: Eq>(
    locked: &mut Locked<'_, K>,
    (key, hash): (&K, u32),
    request: &Request,
    wait_for_room: Option<Duration>,
) -> Result<Place, AddError<()>> {
    let timeout = Timeout::after(wait_for_room);
    loop {
        match admit(locked, (key, hash), request) {
            Ok(place) => return Ok(place),
            Err(Refusal::NoRoom) if !timeout.has_passed() => {
                locked.sleep(Wish::Room(hash), timeout)
            }
            Err(Refusal::NoRoom | Refusal::AtLimit) => return Err(AddError::Full(())),
            Err(Refusal::Closed) => {
                return Err(ThisThread::closed(locked.shared.identity, AddError::Closed(())));
            }
        }
    }
}

/// The second half of an add, which calls no user code.
pub(super) fn place_key<K>(
    locked: &mut Locked<'_, K>,
    (key, hash): (K, u32),
    (place, group): (Place, Option<GroupId>),
    request: &Request,
) -> (Id, Added) {
    let now = locked.shared.clock.now();
    let cooling = match place {
        Place::Held(id) => {
            locked.state.outbox.drop_key(key);
            return (id, locked.state.merge(id, request, &now));
        }
        Place::Cooling(id) => Some(id),
        Place::New => None,
    };
    // Producers that wait for room for this key can now merge into it.
    if locked.waiters.has_producers() {
        locked.waiters.wake_those_with(Wish::Room(hash), WakeUp::KeyIsHeld);
    }
    (locked.state.insert((key, hash), cooling, group, request, &now), Added::New)
}
