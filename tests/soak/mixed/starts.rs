//! An account of the limit, the rate and the pauses of one group, or of the whole queue.
//!
//! Nobody outside sees a hand-out, and a thread can be held up for any time. But a hand-out comes
//! after the worker's last call and hooks, and before its handler. So a rule counts as broken only if it is
//! broken wherever between those two moments the hand-out was.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::settings::Pace;

/// How many hand-outs the rate is checked over.
const RECENT: usize = 32;

/// Calls that change the rules are made under its lock, so it knows their order.
pub struct Starts(Mutex<Account>);

struct Account {
    /// Keys between the start of their handler and their hook or halving. At least these are running.
    running: usize,
    limit: Option<usize>,
    limit_since: Instant,
    /// The fastest rate that there ever is.
    pace: Option<Pace>,
    /// The earliest possible moment of each recent hand-out.
    recent: VecDeque<Instant>,
    /// The pause that `resume` ends, and that of `postpone_group`, which it does not.
    pause: Pause,
    postponement: Pause,
}

/// A time throughout which there is a pause for certain.
#[derive(Default)]
struct Pause(Option<(Instant, Instant)>);

impl Starts {
    pub fn new(limit: Option<usize>, pace: Option<Pace>) -> Self {
        Self(Mutex::new(Account {
            running: 0,
            limit,
            limit_since: Instant::now(),
            pace,
            recent: VecDeque::new(),
            pause: Pause::default(),
            postponement: Pause::default(),
        }))
    }

    /// Notes a hand-out that was made after `earliest`, and names the rule that it broke.
    pub fn started(&self, earliest: Instant) -> Result<(), &'static str> {
        let mut account = self.0.lock();
        let now = Instant::now();
        account.running += 1;
        account.recent.truncate(RECENT - 1);
        account.recent.push_front(earliest);

        let limit = account.limit.filter(|_| account.limit_since < earliest);
        if limit.is_some_and(|limit| account.running > limit) {
            Err("ran beyond a limit")
        } else if account.pause.covers(earliest, now) || account.postponement.covers(earliest, now)
        {
            Err("started during a pause")
        } else if account.is_too_fast(now) {
            Err("started beyond a rate")
        } else {
            Ok(())
        }
    }

    pub fn ended(&self) {
        self.0.lock().running -= 1;
    }

    pub fn set_limit(&self, limit: Option<usize>, call: impl FnOnce()) {
        let mut account = self.0.lock();
        call();
        (account.limit, account.limit_since) = (limit, Instant::now());
    }

    pub fn pause(&self, time: Duration, call: impl FnOnce()) {
        let mut account = self.0.lock();
        let until = Instant::now() + time;
        call();
        account.pause.extend(until);
    }

    pub fn resume(&self, call: impl FnOnce()) {
        let mut account = self.0.lock();
        account.pause = Pause::default();
        call();
    }

    /// Notes a `postpone_group` whose verdict has been given, and returns whether it still holds.
    pub fn postponed(&self, until: Instant) -> bool {
        let mut account = self.0.lock();
        let holds = Instant::now() < until;
        if holds {
            account.postponement.extend(until);
        }
        holds
    }
}

impl Pause {
    fn extend(&mut self, until: Instant) {
        let now = Instant::now();
        self.0 = Some(match self.0 {
            Some((since, end)) if now <= end => (since, end.max(until)),
            _ => (now, until),
        });
    }

    fn covers(&self, from: Instant, to: Instant) -> bool {
        self.0.is_some_and(|(since, until)| since < from && to < until)
    }
}

impl Account {
    /// Whether some stretch of time up to now has had more hand-outs than tokens.
    fn is_too_fast(&self, now: Instant) -> bool {
        let Some(Pace { every, burst }) = self.pace else { return false };
        let mut stretches: Vec<_> = self.recent.iter().map(|&earliest| now - earliest).collect();
        stretches.sort_unstable();
        (1_u32..).zip(stretches).any(|(count, time)| time < every * count.saturating_sub(burst))
    }
}
