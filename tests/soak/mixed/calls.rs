//! The calls that producers make.

use std::thread;
use std::time::Duration;

use requeue::{AddError, AddOptions, DelayReason, GroupLimits, KeyInfo, Ticket, TicketError};

use super::Mixed;
use super::keys::History;
use super::settings::{LASTING_GROUPS, Pace};
use crate::ledger::{Key, removable_near};
use crate::traffic::short_delay;

/// Longer than any watchdog waits.
const UNTIL_RESUMED: Duration = Duration::from_secs(3600);

pub struct Tracked {
    key: Key,
    ticket: Ticket,
    history: History,
}

impl Mixed {
    /// Makes one random call, and returns false if an add found the queue closed.
    pub(super) fn call(&self, key: Key) -> bool {
        let (queue, ledger) = (&self.plain.queue, &self.plain.ledger);
        let mut refusal = None;
        match fastrand::u8(..100) {
            0 => self.pause_queue(),
            1..3 => self.control_group(),
            3..10 => self.remove(removable_near(key), fastrand::bool()),
            10..14 => _ = queue.set_priority(&key, fastrand::i32(-2..=2)),
            14..24 => self.interrupt(key),
            24..32 => refusal = self.add_tracked(key).err(),
            32..36 => refusal = ledger.add(key, || queue.restore(saved(key))).err(),
            36..40 => refusal = self.add_all(key).err(),
            40..43 => self.track(key),
            43 => queue.flush(),
            _ => refusal = ledger.add(key, || self.plain.add(key)).err(),
        }
        !matches!(refusal, Some(AddError::Closed(_)))
    }

    fn pause_queue(&self) {
        self.whole.pause(UNTIL_RESUMED, || self.plain.queue.pause());
        thread::sleep(short_delay());
        self.whole.resume(|| self.plain.queue.resume());
    }

    fn control_group(&self) {
        let Some(groups) = &self.groups else { return };
        let group = fastrand::u64(..LASTING_GROUPS);
        let (starts, time) = (&self.lasting[group as usize], short_delay() * 10);
        match fastrand::u8(..4) {
            0 => starts.pause(time, || groups.pause_for(&group, time)),
            1 => {
                starts.pause(UNTIL_RESUMED, || groups.pause(&group));
                thread::sleep(short_delay());
                starts.resume(|| groups.resume(&group));
            }
            2 => {
                let reset = || groups.set_limits(&group, GroupLimits::new()).unwrap();
                starts.set_limit(self.settings.max_running, reset);
            }
            _ => {
                let keys = fastrand::usize(1..=3);
                let limits = GroupLimits::new().max_running(keys).weight(fastrand::u32(1..=3));
                // Never faster than the default, which is what the account checks.
                let slower = |pace: Pace| Pace { every: pace.every * 3 / 2, burst: 1 }.rate();
                let rate = self.settings.group_rate.map(slower);
                let limits = rate.map_or(limits, |rate| limits.rate(rate));
                starts.set_limit(Some(keys), || groups.set_limits(&group, limits).unwrap());
            }
        }
    }

    fn remove(&self, key: Key, is_cancel: bool) {
        let queue = &self.plain.queue;
        let call = || if is_cancel { queue.cancel(&key) } else { queue.remove(&key) };
        self.keys.remove(key, is_cancel, || self.plain.ledger.remove(key, call));
    }

    fn interrupt(&self, key: Key) {
        let queue = &self.plain.queue;
        // Most keys have moved on by the time they run, so half of these pick one that does.
        let running = fastrand::bool().then(|| fastrand::choice(queue.running())).flatten();
        let key = running.map_or(key, |info| info.key);
        let add = || queue.add_with(key, AddOptions::new().interrupt().ignore_capacity());
        self.keys.interrupt(key, || self.plain.ledger.add(key, add).is_ok());
    }

    fn add_all(&self, first: Key) -> Result<(), AddError<Key>> {
        let keys: Vec<_> = (0..fastrand::u8(..6)).map(|_| first + fastrand::u64(..4)).collect();
        let options = AddOptions::new().priority(-1).wait_for_room(short_delay());
        self.plain.ledger.add_many(&keys, || {
            let mut rest = keys.iter().copied();
            match self.plain.queue.add_all_with(rest.by_ref(), options) {
                Ok(_) => (keys.len(), Ok(())),
                Err(error) => {
                    let accepted = keys.len() - rest.len() - 1;
                    assert_eq!(error.into_key(), keys[accepted], "of {keys:?}");
                    (accepted, Err(error))
                }
            }
        })
    }

    fn add_tracked(&self, key: Key) -> Result<(), AddError<Key>> {
        let options = AddOptions::new().priority(fastrand::i32(0..=3));
        let options = if fastrand::bool() { options.after(short_delay()) } else { options };
        let (ticket, history) = self.keys.track(key, || {
            self.plain.ledger.add_many(&[key], || {
                let ticket = self.plain.queue.add_tracked(key, options);
                (usize::from(ticket.is_ok()), ticket)
            })
        });
        let tracked = Tracked { key, ticket: ticket?, history };
        // An early answer shows only to someone who looks before the run has ended.
        let answer = match fastrand::u8(..8) {
            0 => tracked.ticket.wait(),
            1 => tracked.ticket.wait_timeout(short_delay()),
            _ => tracked.ticket.wait_timeout(Duration::ZERO),
        };
        let mut open = self.open_tickets.lock();
        open.retain(|other| self.stays_open(other, &other.ticket.wait_timeout(Duration::ZERO)));
        open.extend(self.stays_open(&tracked, &answer).then_some(tracked));
        Ok(())
    }

    /// A ticket for work that somebody else asked for must get an answer too.
    fn track(&self, key: Key) {
        let answer = self.plain.queue.track(&key).map(|ticket| ticket.wait());
        if matches!(answer, Some(Err(TicketError::GaveUp(None)))) {
            self.check(key, Err("has a ticket that does not say why it was given up"));
        }
    }

    /// Checks an answer. `Closed` is checked again at the end, since a later run would prove it wrong.
    fn stays_open(&self, tracked: &Tracked, answer: &Result<(), TicketError>) -> bool {
        if !matches!(answer, Err(TicketError::Timeout)) {
            self.check_answer(tracked, answer);
        }
        matches!(answer, Err(TicketError::Timeout | TicketError::Closed))
    }

    fn check_answer(&self, tracked: &Tracked, answer: &Result<(), TicketError>) {
        let is_early = matches!(answer, Err(TicketError::Closed)) && !self.plain.queue.is_closed();
        if is_early || !self.keys.justifies(tracked.key, &tracked.history, answer) {
            self.check(tracked.key, Err(&format!("has a ticket that says {answer:?}")));
        }
    }

    /// Once the pool has ended, every ticket must have its answer.
    pub(super) fn check_open_tickets(&self) {
        for tracked in self.open_tickets.lock().iter() {
            self.check_answer(tracked, &tracked.ticket.wait_timeout(Duration::ZERO));
        }
    }
}

/// A key as a report might have listed it.
fn saved(key: Key) -> KeyInfo<Key> {
    let reasons = [DelayReason::Retry, DelayReason::Postponed, DelayReason::Cooldown];
    let mut info = KeyInfo::new(key);
    info.retries = fastrand::u32(..2);
    info.priority = fastrand::i32(-2..=2);
    info.due_in = short_delay();
    info.delayed_by = fastrand::choice(reasons).filter(|_| fastrand::bool());
    info
}
