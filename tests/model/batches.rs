//! Random sequences with a pool: batches, lingering, halving, periodic work, drains and reports.

use crate::driver::Driver;
use crate::generate::{Dice, TICK};
use crate::pair::Pair;
use crate::reach::{Reached, Rule};
use crate::script::{Batching, Curve, Ending, Purpose, Retries, Settings, Step, Verdict, Via};
use crate::watchdog::Watchdog;

#[test]
fn batches_follow_the_rules() {
    let reached = sequences(4, |seed| {
        let (mut dice, settings) = Dice::with_settings(seed);
        let batching = dice.batching(&settings);
        let mut pair = Pair::traced(&settings);
        let least = if batching.purpose == Purpose::UntilIdle { 10 } else { 0 };
        for _ in 0..dice.pick([least, 10, 20]) {
            pair.check(dice.step());
        }
        let mut driver = Driver::start(pair, batching);
        let closes_at = dice.rng.u8(20..120);
        for step in 0..70 {
            match (driver.batch_size(), dice.rng.u8(..100)) {
                _ if step == closes_at => driver.step(Step::Close),
                (keys @ 1.., 0..35) => end_call(&mut driver, &mut dice, keys),
                (keys @ 1.., 35..45) => driver.act(dice.act(keys)),
                _ => driver.step(dice.step_or_close()),
            }
        }
        wind_up(driver, &mut dice)
    });
    reached.assert_has(&[
        Rule::GivenUpWithProbe,
        Rule::SlotsStayFixed,
        Rule::KeptRequeueAfterGivingUp,
        Rule::JobEndsRepeat,
        Rule::RetryInDrain,
        Rule::HandlerAddsInDrain,
        Rule::EditAtEndOfDrain,
        Rule::DrainGivesNoKeyUp,
        Rule::FailedListOverflows,
        Rule::AddTakesKeyOffFailedList,
        Rule::JobFailsAloud,
        Rule::OkCountsAsStopped,
        Rule::TimedOutRunYields,
        Rule::HaltedRunIsReady,
        Rule::HalvedByTest,
        Rule::HalvedByPanic,
        Rule::HalvedByPermanentFailure,
        Rule::HalvedAtLimit,
        Rule::MarkLimitsBatch,
    ]);
}

#[test]
fn a_sink_that_fails_nearly_every_call_is_halved_by_the_rules() {
    let reached = sequences(60, |seed| {
        let mut dice = Dice::new(seed, 0..64, 2);
        let settings = outage_settings(&mut dice);
        let (max_keys, retries) =
            (dice.pick([7, 20, 64]), dice.pick([Retries::AtMost(1), Retries::Forever]));
        let batching = Batching { max_keys, retries, ..dice.batching(&settings) };
        outage(&mut dice, &settings, batching, |dice| match dice.rng.u8(..100) {
            0 => Verdict::Done,
            1 => Verdict::GiveUp,
            _ => Verdict::Retry,
        })
    });
    reached.assert_has(&[Rule::DeadSinkIsSpared, Rule::HalvedWithNoLimit]);
}

#[test]
fn a_long_outage_of_a_host_ends_a_job_but_not_a_service() {
    let reached = sequences(60, |seed| {
        let mut dice = Dice::new(seed, 0..12, 2);
        let settings = outage_settings(&mut dice);
        let batching = Batching { retries: Retries::Default, ..dice.batching(&settings) };
        outage(&mut dice, &settings, batching, |dice| match dice.rng.u8(..100) {
            0 => Verdict::Done,
            1..4 => Verdict::Panic,
            _ => Verdict::RetryGroup,
        })
    });
    reached.assert_has(&[Rule::JobGivesHostUp, Rule::ServiceWaits]);
}

/// Runs one sequence for every so many cases.
fn sequences(every: u32, sequence: impl Fn(u64) -> Reached) -> Reached {
    let (mut seeds, mut reached) = (fastrand::Rng::with_seed(crate::seed()), Reached::default());
    for _ in 0..crate::cases().div_ceil(every) {
        let _watchdog = Watchdog::start();
        reached.add(&sequence(seeds.u64(..)));
    }
    reached
}

fn outage_settings(dice: &mut Dice) -> Settings {
    Settings {
        backoff: Some(Curve::Constant(TICK)),
        groups: dice.percent(50).then_some(2),
        merges: dice.percent(50),
        ..Settings::default()
    }
}

/// Keys keep coming, and every call fails as a whole.
fn outage(
    dice: &mut Dice,
    settings: &Settings,
    batching: Batching,
    verdict: fn(&mut Dice) -> Verdict,
) -> Reached {
    let mut pair = Pair::traced(settings);
    (0..100).for_each(|_| pair.apply(Step::Add(dice.key(), Via::Add)));
    let mut driver = Driver::start(pair, Batching { linger: Default::default(), ..batching });
    for _ in 0..150 {
        match driver.batch_size() {
            _ if dice.percent(15) => driver.step(Step::Add(dice.key(), Via::Add)),
            0 => driver.step(Step::Advance(TICK)),
            keys => {
                let (own, shared) = (vec![Verdict::Done; keys], verdict(dice));
                driver.end_call(Ending { own, shared, blames_a_row: false });
            }
        }
    }
    wind_up(driver, dice)
}

fn end_call(driver: &mut Driver, dice: &mut Dice, keys: usize) {
    dice.last_acts(keys).into_iter().for_each(|act| driver.act(act));
    driver.end_call(dice.ending(keys));
}

/// Ends the pool by a drain or a halt.
fn wind_up(mut driver: Driver, dice: &mut Dice) -> Reached {
    driver.step(dice.pick([Step::Close, Step::Close, Step::CloseNow]));
    for round in 0.. {
        match driver.batch_size() {
            // A drain can go on for good, with retries that have no delay or keys that wait for a rate.
            _ if round == 20 => driver.step(Step::CloseNow),
            0 if driver.is_over() => break,
            0 => driver.step(Step::End(0, dice.verdict())),
            keys => end_call(&mut driver, dice, keys),
        }
    }
    driver.into_reached()
}
