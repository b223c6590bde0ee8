//! Backlogs large enough for the queue's storage to grow and shrink. Nothing that a caller can see
//! may change.
//!
//! The index of keys splits above 1,770, and merges again. When under a sixteenth of over 2,048 slots
//! are used, each key that leaves moves a few others to lower slots. The records of runs and of
//! groups give back all but their first few pages.

mod roles;

use std::ops::Range;
use std::time::Duration;

use self::roles::{ROLES, assert_role_survived, begin_role, complete_role};
use crate::generate::{Dice, TICK};
use crate::pair::Pair;
use crate::script::{Curve, Key, Limits, Options, Pace, Settings, Step, Verdict};

/// These keys outlive a burst, each in a role that nothing disturbs.
const SURVIVORS: Range<Key> = 0..3 * ROLES.len() as Key;
/// These are added, changed and removed at random while the storage shrinks.
const RESTLESS: Range<Key> = 100..124;
/// These make up the bulk of a burst, and all leave.
const FILLERS: Range<Key> = 1000..3100;
const FILLER_PRIORITY: i32 = 10;

/// How many fillers are left when random steps begin and end. Compacting falls between the two.
const RESTLESS_WHILE_LEFT: Range<usize> = 1..200;

/// Shorter than any delay of a survivor.
const COOLDOWN: Duration = Duration::from_millis(2);

/// How the fillers leave.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Removal,
    /// They run one after another. With a cooldown, their slots are freed when that is over.
    Run,
    /// They all run at once, and end in a random order.
    Verdict,
}

#[test]
fn survivors_of_repeated_bursts_keep_their_state_and_turns() {
    let group_limits = Some(Limits { weight: Some(2), ..Limits::default() });
    let settings = Settings { groups: Some(5), group_limits, ..settings() };
    bursts(&settings, &[Exit::Run, Exit::Removal]);
}

#[test]
fn survivors_of_a_burst_keep_their_age() {
    let settings = Settings { serve_oldest_every: Some(3), time_waits: true, ..settings() };
    bursts(&settings, &[Exit::Removal]);
}

#[test]
fn survivors_of_a_burst_keep_their_cooldown_and_strict_backoff() {
    let settings =
        Settings { groups: Some(5), cooldown: Some(COOLDOWN), strict_backoff: true, ..settings() };
    bursts(&settings, &[Exit::Run, Exit::Removal]);
}

#[test]
fn survivors_of_a_burst_of_runs_and_groups_keep_theirs() {
    let settings = Settings { groups: Some(1901), strict_backoff: true, ..settings() };
    bursts(&settings, &[Exit::Verdict, Exit::Verdict]);
}

#[test]
fn a_long_add_all_and_a_flood_of_due_keys_keep_their_order() {
    let settings = Settings { groups: Some(3), capacity: Some(700), ..settings() };
    let mut pair = Pair::new(&settings);
    let mut rng = fastrand::Rng::with_seed(crate::seed());
    // Several times as many come due as the 256 that one hold of the lock deals with.
    let keys: Vec<_> = (0..1500).map(|_| rng.u32(..1000)).collect();
    pair.add_all(&keys[..512], None);
    pair.add_all(&keys, Some(Options { priority: 1, ..Options::default() }));
    pair.check(Step::Advance(TICK * 2));
    pair.drain();
}

fn settings() -> Settings {
    Settings {
        backoff: Some(Curve::Exponential(TICK, TICK * 4)),
        retry_rate: Some(Pace { count: 1, per: TICK, burst: 1 }),
        debounce: Some((TICK * 2, TICK * 3)),
        ..Settings::default()
    }
}

fn bursts(settings: &Settings, exits: &[Exit]) {
    let mut restless = Dice::new(crate::seed(), RESTLESS, settings.group_count());
    let mut pair = Pair::new(settings);
    for &exit in exits {
        swell(&mut pair, exit, &mut restless);
        shrink(&mut pair, exit, &mut restless);
        pair.compare();
        let rows = pair.reference.snapshot();
        assert!(rows.iter().all(|row| !FILLERS.contains(&row.key)));
        SURVIVORS.for_each(|key| assert_role_survived(&pair, settings, key, &rows));

        let mut dice = Dice::new(restless.rng.u64(..), SURVIVORS, settings.group_count());
        for _ in 0..100 {
            pair.check(dice.step());
        }
        pair.drain();
        assert_eq!(pair.reference.wait_idle(), Ok(()));
        roles::reset_groups(&mut pair, settings);
    }
}

/// Builds a backlog with the survivors spread all through it.
fn swell(pair: &mut Pair, exit: Exit, restless: &mut Dice) {
    roles::spend_retry_token(pair, FILLERS.end);
    let mut survivors = Vec::from_iter(SURVIVORS);
    restless.rng.shuffle(&mut survivors);
    let fillers = Vec::from_iter(FILLERS);
    let mut shares = fillers.chunks(FILLERS.len() / SURVIVORS.len());
    let now =
        Options { after: Some(Duration::ZERO), priority: FILLER_PRIORITY, ..Options::default() };
    let add_fillers = |pair: &mut Pair, share: &[Key]| {
        pair.add_all(share, Some(now));
        if exit == Exit::Verdict {
            share
                .iter()
                .for_each(|_| assert!(pair.take().is_some_and(|key| FILLERS.contains(&key))));
        }
    };
    for survivor in survivors {
        add_fillers(pair, shares.next().expect("each survivor has a share"));
        begin_role(pair, survivor, &mut restless.rng);
    }
    shares.for_each(|share| add_fillers(pair, share));
    RESTLESS.for_each(|_| pair.apply(change_of_one_key(restless)));
}

fn shrink(pair: &mut Pair, exit: Exit, restless: &mut Dice) {
    let mut fillers = Vec::from_iter(FILLERS);
    if exit == Exit::Verdict {
        restless.rng.shuffle(&mut fillers);
    }
    for (left, filler) in (0..FILLERS.len()).rev().zip(fillers) {
        match exit {
            Exit::Removal => pair.apply(Step::Remove(filler)),
            Exit::Verdict => pair.end(filler, Verdict::Done),
            Exit::Run => {
                // A restless key may come first.
                while pair.take().is_some_and(|key| RESTLESS.contains(&key)) {
                    pair.apply(Step::End(0, Verdict::Done));
                }
                pair.apply(Step::End(0, Verdict::Done));
            }
        }
        // Fillers that have run may keep their slots for the cooldown, so that comes last for them.
        let is_time_for_roles = if exit == Exit::Run { left == 0 } else { left == 600 };
        if is_time_for_roles {
            pair.apply(Step::Advance(COOLDOWN / 2));
            SURVIVORS.for_each(|key| complete_role(pair, key));
        }
        if RESTLESS_WHILE_LEFT.contains(&left) {
            pair.apply(change_of_one_key(restless));
            if left % 50 == 0 {
                pair.compare();
            }
        }
    }
    pair.apply(Step::Advance(COOLDOWN / 2));
}

/// A step that leaves all other keys as they are.
fn change_of_one_key(dice: &mut Dice) -> Step {
    loop {
        let step = dice.step();
        if let Step::Add(..)
        | Step::AddAll(..)
        | Step::Restore(..)
        | Step::Remove(_)
        | Step::Cancel(_)
        | Step::SetPriority(..) = step
        {
            return step;
        }
    }
}
