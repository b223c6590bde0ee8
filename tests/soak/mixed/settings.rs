//! Which controls a queue and its pool use.

use std::time::Duration;

use requeue::{GroupLimits, Groups, Queue, Rate};

use crate::ledger::Key;
use crate::traffic::{SHORT, backoff};

/// The groups below this number last, so their limits and rates are reached. The others come and go.
pub const LASTING_GROUPS: u64 = 3;

pub fn group_of(key: Key) -> u64 {
    match key % 5 {
        group @ 0..LASTING_GROUPS => group,
        _ => LASTING_GROUPS + key / 10,
    }
}

/// A rate, with its numbers open to the ledger.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub every: Duration,
    pub burst: u32,
}

impl Pace {
    pub fn rate(self) -> Rate {
        Rate::new(1, self.every).burst(self.burst)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub capacity: bool,
    pub debounce: bool,
    pub serve_oldest: bool,
    pub retry_rate: bool,
    pub run_rate: Option<Pace>,
    pub groups: bool,
    pub max_running: Option<usize>,
    pub group_rate: Option<Pace>,
    pub strict_backoff: bool,
    /// Whether hosts go down by `retry_group`, and whether workers lose their connections.
    pub dead_hosts: bool,
    pub dead_connections: bool,
    pub run_timeout: Option<Duration>,
    pub cooldown: Duration,
    pub batches: Option<usize>,
    pub linger: Duration,
    pub per_group: bool,
    pub group_capacity: bool,
    pub bisect: bool,
}

impl Settings {
    /// Turns on each control for which `choose` says so.
    pub fn chosen_by(choose: fn() -> bool) -> Self {
        let (groups, batches) = (choose() || choose(), choose());
        Self {
            capacity: choose(),
            debounce: choose(),
            serve_oldest: choose(),
            retry_rate: choose(),
            run_rate: choose().then_some(Pace { every: SHORT / 2, burst: 2 }),
            groups,
            max_running: (groups && choose()).then_some(2),
            group_rate: (groups && choose()).then_some(Pace { every: SHORT * 2, burst: 3 }),
            strict_backoff: choose(),
            dead_hosts: choose(),
            dead_connections: choose(),
            run_timeout: choose().then_some(SHORT * 5),
            cooldown: if choose() { SHORT * 5 } else { Duration::ZERO },
            batches: batches.then_some(4),
            per_group: groups && batches && choose(),
            group_capacity: groups && choose(),
            bisect: choose(),
            linger: if choose() { SHORT } else { Duration::ZERO },
        }
    }

    pub fn build(&self) -> (Queue<Key>, Option<Groups<u64, Key>>) {
        let mut builder = Queue::builder().backoff(backoff()).cooldown(self.cooldown);
        if self.capacity {
            builder = builder.capacity(64);
        }
        if self.debounce {
            builder = builder.debounce(SHORT / 10, SHORT);
        }
        if self.serve_oldest {
            builder = builder.serve_oldest_every(5);
        }
        if self.retry_rate {
            builder = builder.retry_rate(Rate::new(20, SHORT).burst(4));
        }
        if let Some(pace) = self.run_rate {
            builder = builder.run_rate(pace.rate());
        }
        if self.strict_backoff {
            builder = builder.strict_backoff();
        }
        if !self.groups {
            return (builder.build().expect("the settings are valid"), None);
        }
        let mut limits = GroupLimits::new();
        limits = self.max_running.map_or(limits, |keys| limits.max_running(keys));
        limits = self.group_rate.map_or(limits, |pace| limits.rate(pace.rate()));
        limits = if self.group_capacity { limits.capacity(6) } else { limits };
        let built = builder.group_limits(limits).build_grouped(|&key| group_of(key));
        let (queue, groups) = built.expect("the settings are valid");
        (queue, Some(groups))
    }
}
