//! What the survivors of a burst are doing while the storage shrinks around them.

use std::time::Duration;

use fastrand::Rng;
use requeue::DelayReason;
use requeue::KeyState::{Delayed, Ready, Running};

use super::FILLER_PRIORITY;
use crate::generate::TICK;
use crate::pair::Pair;
use crate::script::{GroupStep, Key, Limits, Options, Saved, Settings, Step, Verdict, Via};
use crate::view::Row;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It waits for this, or with `None` is ready.
    Waits(Option<DelayReason>),
    WaitsForRetryToken,
    WaitsInPausedGroup,
    /// Without a cooldown, it is ready.
    WaitsOutCooldown,
    /// It is not held, but its last run ended lately.
    OnlyCools,
    Runs(Option<DelayReason>),
    RunsWithRerunDue,
    RunsRemoved,
    RunsInterrupted,
    RunsRescheduled,
    RunsWithNewPriority,
}

pub const ROLES: [Role; 21] = [
    Role::Waits(None),
    Role::Waits(Some(DelayReason::Timer)),
    Role::Waits(Some(DelayReason::Debounce)),
    Role::Waits(None),
    Role::Waits(Some(DelayReason::RateLimit)),
    Role::Waits(Some(DelayReason::Retry)),
    Role::Waits(Some(DelayReason::Postponed)),
    Role::Waits(None),
    Role::WaitsForRetryToken,
    Role::WaitsInPausedGroup,
    Role::WaitsOutCooldown,
    Role::OnlyCools,
    Role::Runs(None),
    Role::Runs(Some(DelayReason::Timer)),
    Role::Runs(Some(DelayReason::Debounce)),
    Role::Runs(Some(DelayReason::RateLimit)),
    Role::RunsWithRerunDue,
    Role::RunsRemoved,
    Role::RunsInterrupted,
    Role::RunsRescheduled,
    Role::RunsWithNewPriority,
];

fn role(survivor: Key) -> Role {
    ROLES[survivor as usize % ROLES.len()]
}

/// Runs a key as a retry, so that the next retries have to wait for a token.
pub fn spend_retry_token(pair: &mut Pair, key: Key) {
    let retry = Saved { delayed_by: Some(DelayReason::Retry), ..Saved::default() };
    pair.apply(Step::Restore(key, retry));
    assert_eq!(pair.take(), Some(key));
    pair.end(key, Verdict::Done);
}

/// Takes back the limits that random steps have set, since they could hold up the next burst.
pub fn reset_groups(pair: &mut Pair, settings: &Settings) {
    for group in 0..settings.group_count() {
        pair.apply(Step::Group(group, GroupStep::SetLimits(Limits::default())));
    }
}

/// Puts a survivor into the queue, with a ticket, and as far into its role as can be done early.
pub fn begin_role(pair: &mut Pair, key: Key, rng: &mut Rng) {
    let (priority, ticks) = (rng.i32(-1..=1), rng.u32(1..=3));
    let ask = |kind| Options { priority, retries: ticks, ..options(kind, ticks) };
    match role(key) {
        Role::Waits(Some(DelayReason::Retry)) => run(pair, key, Verdict::RetryAfter(TICK * ticks)),
        Role::Waits(Some(DelayReason::Postponed)) => {
            run(pair, key, Verdict::Postpone(TICK * ticks))
        }
        Role::WaitsForRetryToken => run(pair, key, Verdict::RetryAfter(Duration::ZERO)),
        Role::Waits(kind) => pair.apply(add(key, ask(kind))),
        Role::WaitsInPausedGroup => pair.apply(add(key, ask(None))),
        role => {
            start(pair, key);
            pair.apply(match role {
                Role::Runs(kind @ Some(_)) => add(key, ask(kind)),
                Role::RunsWithRerunDue => add(key, ask(None)),
                Role::RunsRemoved => Step::Remove(key),
                Role::RunsInterrupted => add(key, Options { interrupt: true, ..ask(None) }),
                Role::RunsRescheduled => {
                    add(key, Options { reschedule: true, ..ask(Some(DelayReason::Timer)) })
                }
                Role::RunsWithNewPriority => Step::SetPriority(key, priority),
                _ => return,
            });
        }
    }
}

/// The rest of a role: a pause would have held back the fillers, and a cooldown would be over.
pub fn complete_role(pair: &mut Pair, key: Key) {
    match role(key) {
        Role::WaitsInPausedGroup => {
            pair.apply(Step::Group(pair.reference.group_of(key), GroupStep::PauseFor(TICK)));
        }
        Role::OnlyCools => pair.end(key, Verdict::Done),
        Role::WaitsOutCooldown => {
            pair.end(key, Verdict::Done);
            pair.apply(add(key, options(None, 0)));
        }
        _ => {}
    }
}

/// Guards the test itself: a survivor that had left its role would prove nothing.
pub fn assert_role_survived(pair: &Pair, settings: &Settings, key: Key, rows: &[Row]) {
    let expected = match role(key) {
        Role::OnlyCools => (None, None, false),
        Role::WaitsOutCooldown if settings.cooldown.is_some() => {
            (Some(Delayed), Some(DelayReason::Cooldown), false)
        }
        Role::Waits(None) | Role::WaitsInPausedGroup | Role::WaitsOutCooldown => {
            (Some(Ready), None, true)
        }
        Role::Waits(kind) => (Some(Delayed), kind, false),
        Role::WaitsForRetryToken => (Some(Delayed), Some(DelayReason::Retry), false),
        Role::Runs(kind) => (Some(Running), kind, false),
        Role::RunsRescheduled => (Some(Running), Some(DelayReason::Timer), false),
        Role::RunsWithRerunDue | Role::RunsInterrupted => (Some(Running), None, true),
        Role::RunsRemoved | Role::RunsWithNewPriority => (Some(Running), None, false),
    };
    let state = rows.iter().find(|row| row.key == key).map(|row| row.state);
    let kind = pair.reference.waits_for(key);
    assert_eq!((state, kind, pair.reference.is_due(key)), expected, "{:?}", role(key));
}

fn run(pair: &mut Pair, key: Key, verdict: Verdict) {
    start(pair, key);
    pair.apply(Step::End(0, verdict));
}

/// Starts a run of the key ahead of the backlog. An older key that is served first goes back.
fn start(pair: &mut Pair, key: Key) {
    pair.apply(add(key, Options { priority: FILLER_PRIORITY + 1, ..options(None, 0) }));
    while pair.take().expect("the key is ready") != key {
        pair.apply(Step::End(0, Verdict::RequeueAfter(Duration::ZERO)));
    }
}

fn add(key: Key, options: Options) -> Step {
    Step::Add(key, Via::AddTracked(options))
}

/// The options that make a key wait for this, or with `None` are due at once.
fn options(kind: Option<DelayReason>, ticks: u32) -> Options {
    Options {
        after: match kind {
            None => Some(Duration::ZERO),
            Some(DelayReason::Debounce) => None,
            Some(_) => Some(TICK * ticks),
        },
        rate_limited: kind == Some(DelayReason::RateLimit),
        ..Options::default()
    }
}
