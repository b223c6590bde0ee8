//! When a backlog of over 2,048 keys shrinks below an eighth, the queue renumbers the keys that
//! are left in order to give memory back. Nothing that a caller can see may change.

use std::time::Duration;

use fastrand::Rng;
use requeue::KeyState::{Delayed, Ready, Running};

use crate::generate::{Dice, TICK};
use crate::pair::Pair;
use crate::reference::Kind;
use crate::script::{Curve, Key, Options, Pace, Settings, Step, Verdict, Via};

/// The keys below this number outlive a burst.
const SURVIVORS: Key = 4 * ROLES.len() as Key;
const FILLERS_PER_SURVIVOR: Key = 2100 / SURVIVORS;
const FILLER_PRIORITY: i32 = 10;

/// What a survivor is doing while the backlog shrinks.
#[derive(Clone, Copy, Debug)]
enum Role {
    Waits(Option<Kind>),
    Runs(Option<Kind>),
    RunsWithRerunDue,
    RunsRemoved,
}

const ROLES: [Role; 14] = [
    Role::Waits(None),
    Role::Waits(Some(Kind::Timer)),
    Role::Waits(Some(Kind::Debounce)),
    Role::Waits(None),
    Role::Waits(Some(Kind::RateLimited)),
    Role::Waits(Some(Kind::Retry)),
    Role::Waits(Some(Kind::Postponement)),
    Role::Waits(None),
    Role::Runs(None),
    Role::Runs(Some(Kind::Timer)),
    Role::Runs(Some(Kind::Debounce)),
    Role::Runs(Some(Kind::RateLimited)),
    Role::RunsWithRerunDue,
    Role::RunsRemoved,
];

/// How the keys that make up the bulk of a burst leave.
#[derive(Clone, Copy)]
enum Exit {
    Run,
    Removal,
}

#[test]
fn survivors_of_repeated_bursts_keep_their_state_and_turns() {
    let settings = Settings { groups: Some(3), ..settings() };
    bursts(&settings, &[Exit::Run, Exit::Removal]);
}

#[test]
fn survivors_of_a_burst_keep_their_age() {
    let settings = Settings { serve_oldest_every: Some(3), ..settings() };
    bursts(&settings, &[Exit::Removal]);
}

fn settings() -> Settings {
    Settings {
        backoff: Some(Curve::Exponential(TICK, TICK * 4)),
        retry_rate: Some(Pace { count: 1, per: TICK, burst: 2 }),
        run_rate: None,
        capacity: None,
        debounce: Some((TICK * 2, TICK * 3)),
        serve_oldest_every: None,
        groups: None,
    }
}

fn bursts(settings: &Settings, exits: &[Exit]) {
    let mut dice = Dice::new(crate::seed(), SURVIVORS);
    let mut pair = Pair::new(settings);
    for &exit in exits {
        let fillers = swell(&mut pair, &mut dice.rng);
        shrink(&mut pair, fillers, exit);
        pair.compare();
        assert_every_role_survived(&pair);

        for _ in 0..100 {
            pair.check(dice.step());
        }
        pair.drain();
        assert_eq!(pair.reference.wait_idle(), Ok(()));
    }
}

/// Builds a backlog with the survivors spread all through it, and returns the other keys.
fn swell(pair: &mut Pair, rng: &mut Rng) -> Vec<Key> {
    let mut fillers = Vec::new();
    let mut survivors = Vec::from_iter(0..SURVIVORS);
    rng.shuffle(&mut survivors);
    for survivor in survivors {
        for n in 0..FILLERS_PER_SURVIVOR {
            let filler = SURVIVORS + survivor * FILLERS_PER_SURVIVOR + n;
            pair.apply(add(filler, None, FILLER_PRIORITY, 0));
            fillers.push(filler);
        }
        cast(pair, survivor, rng.i32(-1..=1), rng.u32(1..=3));
    }
    assert!(pair.reference.stats().ready > 2048);
    fillers
}

fn shrink(pair: &mut Pair, fillers: Vec<Key>, exit: Exit) {
    for filler in fillers {
        match exit {
            Exit::Removal => pair.apply(Step::Remove(filler)),
            Exit::Run => {
                pair.apply(Step::TryTake);
                pair.apply(Step::End(0, Verdict::Done));
            }
        }
    }
}

fn role(survivor: Key) -> Role {
    ROLES[survivor as usize % ROLES.len()]
}

/// Puts a survivor into its role.
fn cast(pair: &mut Pair, key: Key, priority: i32, ticks: u32) {
    let request = |kind| add(key, kind, priority, ticks);
    match role(key) {
        Role::Waits(Some(Kind::Retry)) => {
            start(pair, key);
            pair.apply(Step::End(0, Verdict::RetryAfter(TICK * ticks)));
        }
        Role::Waits(Some(Kind::Postponement)) => {
            start(pair, key);
            pair.apply(Step::End(0, Verdict::Postpone(TICK * ticks)));
        }
        Role::Waits(kind) => pair.apply(request(kind)),
        Role::Runs(None) => start(pair, key),
        Role::Runs(kind) => {
            start(pair, key);
            pair.apply(request(kind));
        }
        Role::RunsWithRerunDue => {
            start(pair, key);
            pair.apply(request(None));
        }
        Role::RunsRemoved => {
            start(pair, key);
            pair.apply(Step::Remove(key));
        }
    }
}

/// Starts a run of the key ahead of the backlog. An older key that is served first goes back.
fn start(pair: &mut Pair, key: Key) {
    pair.apply(add(key, None, FILLER_PRIORITY + 1, 0));
    while pair.take().expect("the key is ready") != key {
        pair.apply(Step::End(0, Verdict::RequeueAfter(Duration::ZERO)));
    }
}

/// The add that makes this kind of request, or with `None` is due at once.
fn add(key: Key, kind: Option<Kind>, priority: i32, ticks: u32) -> Step {
    let options = Options {
        after: match kind {
            None => Some(Duration::ZERO),
            Some(Kind::Debounce) => None,
            Some(_) => Some(TICK * ticks),
        },
        rate_limited: kind == Some(Kind::RateLimited),
        priority,
        retries: ticks,
        ..Options::default()
    };
    Step::Add(key, Via::AddWith(options))
}

/// Guards the test itself: a survivor that had left its role would prove nothing.
fn assert_every_role_survived(pair: &Pair) {
    let reference = &pair.reference;
    let rows = reference.snapshot();
    assert_eq!(rows.len(), SURVIVORS as usize);
    for row in rows {
        let (state, kind, due) = match role(row.key) {
            Role::Waits(None) => (Ready, None, true),
            Role::Waits(kind) => (Delayed, kind, false),
            Role::Runs(kind) => (Running, kind, false),
            Role::RunsWithRerunDue => (Running, None, true),
            Role::RunsRemoved => (Running, None, false),
        };
        assert_eq!((row.state, reference.is_due(row.key)), (state, due));
        assert!(kind.is_none_or(|kind| reference.has_request(row.key, kind)));
    }
}
