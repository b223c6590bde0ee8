//! Turns what a script says into the library's own types.

use std::time::Duration;

use requeue::{
    AddOptions, Backoff, GroupLimits, Groups, KeyInfo, KeyState, ManualClock, Queue, Rate,
};

use crate::script::{Curve, GroupName, Key, Limits, Options, Pace, Saved, Settings};

pub fn add_options(given: Options) -> AddOptions {
    let mut options = AddOptions::new().priority(given.priority).retries(given.retries);
    if let Some(delay) = given.after {
        options = options.after(delay);
    }
    if given.rate_limited {
        options = options.rate_limited();
    }
    if given.reschedule {
        options = options.reschedule();
    }
    if given.interrupt {
        options = options.interrupt();
    }
    if given.ignore_capacity {
        options.ignore_capacity()
    } else {
        options.wait_for_room(Duration::ZERO)
    }
}

pub fn queue(
    settings: &Settings,
    clock: &ManualClock,
) -> (Queue<Key>, Option<Groups<GroupName, Key>>) {
    let mut builder = Queue::builder().manual_clock(clock);
    if let Some(curve) = settings.backoff {
        builder = builder.backoff(backoff(curve));
    }
    if let Some(pace) = settings.retry_rate {
        builder = builder.retry_rate(rate(pace));
    }
    if let Some(pace) = settings.run_rate {
        builder = builder.run_rate(rate(pace));
    }
    if let Some(keys) = settings.capacity {
        builder = builder.capacity(keys);
    }
    if let Some((quiet, max_wait)) = settings.debounce {
        builder = builder.debounce(quiet, max_wait);
    }
    if let Some(n) = settings.serve_oldest_every {
        builder = builder.serve_oldest_every(n);
    }
    if let Some(limits) = settings.group_limits {
        builder = builder.group_limits(group_limits(limits));
    }
    if settings.strict_backoff {
        builder = builder.strict_backoff();
    }
    if let Some(gap) = settings.cooldown {
        builder = builder.cooldown(gap);
    }
    if settings.time_waits {
        builder = builder.time_waits();
    }
    let Some(count) = settings.groups else {
        return (builder.build().expect("the settings are valid"), None);
    };
    let built = builder.build_grouped(move |key: &Key| key % count);
    let (queue, groups) = built.expect("the settings are valid");
    (queue, Some(groups))
}

pub fn group_limits(given: Limits) -> GroupLimits {
    let mut limits = GroupLimits::new();
    if let Some(keys) = given.max_running {
        limits = limits.max_running(keys);
    }
    if let Some(pace) = given.rate {
        limits = limits.rate(rate(pace));
    }
    if let Some(weight) = given.weight {
        limits = limits.weight(weight);
    }
    if let Some(keys) = given.capacity {
        limits = limits.capacity(keys);
    }
    limits
}

pub fn key_info(key: Key, saved: Saved) -> KeyInfo<Key> {
    let mut info = KeyInfo::new(key);
    (info.priority, info.retries) = (saved.priority, saved.retries);
    (info.due_in, info.delayed_by) = (saved.due_in, saved.delayed_by);
    // `restore` must ignore this.
    info.state = [KeyState::Ready, KeyState::Delayed, KeyState::Running][key as usize % 3];
    info
}

fn rate(pace: Pace) -> Rate {
    Rate::new(pace.count, pace.per).burst(pace.burst)
}

fn backoff(curve: Curve) -> Backoff {
    match curve {
        Curve::Exponential(base, max) => Backoff::exponential(base, max),
        Curve::Constant(delay) => Backoff::constant(delay),
        Curve::FastSlow(fast, slow, fast_retries) => Backoff::fast_slow(fast, slow, fast_retries),
        Curve::Cycle(delays) => Backoff::from_fn(move |n| delays[n as usize % delays.len()]),
    }
}
