//! Turns what a script says into the library's own types.

use std::time::Duration;

use requeue::{
    AddError, AddOptions, Backoff, GroupLimits, Groups, KeyInfo, KeyState, ManualClock, Queue, Rate,
};

use crate::script::{Curve, GroupName, Item, Key, Limits, Options, Pace, Saved, Settings, Value};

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
) -> (Queue<Item>, Option<Groups<GroupName, Item>>) {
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
    if let Some(keys) = settings.keep_failed {
        builder = builder.keep_failed(keys);
    }
    if settings.merges {
        builder = builder.merge_with(|older: &mut Item, newer| {
            older.value = Value { sum: older.value.sum + newer.value.sum, ..newer.value };
        });
    }
    let Some(count) = settings.groups else {
        return (builder.build().expect("the settings are valid"), None);
    };
    let built = builder.build_grouped(move |item: &Item| item.key % count);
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

pub fn key_info(key: Key, value: Value, saved: Saved) -> KeyInfo<Item> {
    let mut info = KeyInfo::new(Item::new(key, value));
    (info.priority, info.retries) = (saved.priority, saved.retries);
    (info.due_in, info.delayed_by) = (saved.due_in, saved.delayed_by);
    // `restore` must ignore this.
    info.state = [KeyState::Ready, KeyState::Delayed, KeyState::Running][key as usize % 3];
    info
}

/// A refusal as the reference gives it. It must hand back the value that was offered.
pub fn refusal(error: AddError<Item>, offered: Value) -> AddError<Key> {
    let is_full = matches!(error, AddError::Full(_));
    let Item { key, value } = error.into_key();
    assert_eq!(value, offered);
    if is_full { AddError::Full(key) } else { AddError::Closed(key) }
}

/// Unwinds without a word on the terminal.
pub fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("the script says so"))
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
