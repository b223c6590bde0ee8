//! An account of the limit, the rate and the pauses of one group, or of the whole queue.
//!
//! Nobody outside sees a hand-out, and a thread can be held up for any time. But a hand-out comes
//! after the worker's last hook, and before its handler. So a rule counts as broken only if it is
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
    /// Keys between the start of their handler and their hook. At least these are running.
    running: usize,
    limit: Option<usize>,
    limit_since: Instant,
    /// The fastest rate that there ever is.
    pace: Option<Pace>,
    /// The earliest possible moment of each recent hand-out.
    recent: VecDeque<Instant>,
    /// A time throughout which there is a pause for certain, unless it is resumed.
    pause: Option<(Instant, Instant)>,
    resumes: u64,
}

/// A pause that begins with a verdict, which the worker has not given yet.
pub struct ComingPause {
    until: Instant,
    resumes: u64,
}

impl Starts {
    pub fn new(limit: Option<usize>, pace: Option<Pace>) -> Self {
        Self(Mutex::new(Account {
            running: 0,
            limit,
            limit_since: Instant::now(),
            pace,
            recent: VecDeque::new(),
            pause: None,
            resumes: 0,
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
        } else if account.pause.is_some_and(|(since, until)| since < earliest && now < until) {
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
        account.pause_from_now(until);
    }

    pub fn resume(&self, call: impl FnOnce()) {
        let mut account = self.0.lock();
        account.pause = None;
        account.resumes += 1;
        call();
    }

    /// For the hook of a run that asked for `postpone_group`.
    pub fn expect_pause(&self, time: Duration) -> ComingPause {
        ComingPause { until: Instant::now() + time, resumes: self.0.lock().resumes }
    }

    /// For that worker's next run, when the verdict has been given. Returns whether the pause has
    /// held ever since.
    pub fn confirm(&self, pause: &ComingPause) -> bool {
        let mut account = self.0.lock();
        let holds = account.resumes == pause.resumes && Instant::now() < pause.until;
        if holds {
            account.pause_from_now(pause.until);
        }
        holds
    }
}

impl Account {
    fn pause_from_now(&mut self, until: Instant) {
        let now = Instant::now();
        self.pause = Some(match self.pause {
            Some((since, end)) if now <= end => (since, end.max(until)),
            _ => (now, until),
        });
    }

    /// Whether some stretch of time up to now has had more hand-outs than tokens.
    fn is_too_fast(&self, now: Instant) -> bool {
        let Some(Pace { every, burst }) = self.pace else { return false };
        let mut stretches: Vec<_> = self.recent.iter().map(|&earliest| now - earliest).collect();
        stretches.sort_unstable();
        (1_u32..).zip(stretches).any(|(count, time)| time < every * count.saturating_sub(burst))
    }
}
