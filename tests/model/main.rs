//! The real queue against a small reference of its rules, on a manual clock.
//!
//! `REQUEUE_MODEL_CASES` sets the number of random sequences, and `REQUEUE_MODEL_SEED` their seed.
//! In a failed comparison, the left side is the queue's and the right side is the reference's.

mod batches;
mod bursts;
mod convert;
mod driver;
mod generate;
mod handler;
mod pair;
mod reach;
mod reference;
mod script;
#[path = "../support/setting.rs"]
mod setting;
mod sums;
mod trace;
mod view;
#[path = "../support/watchdog.rs"]
mod watchdog;

use std::cell::RefCell;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::pair::Pair;
use crate::reach::{Reached, Rule};
use crate::setting::setting;

const CASES: u32 = 900;

fn seed() -> u64 {
    setting("REQUEUE_MODEL_SEED", 1)
}

fn cases() -> u32 {
    setting("REQUEUE_MODEL_CASES", CASES)
}

#[test]
fn random_sequences_follow_the_rules() {
    let mut runner = TestRunner::new(Config {
        cases: cases(),
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_iters: 10_000,
        ..Config::default()
    });
    let reached = RefCell::new(Reached::default());
    let outcome = runner.run(&generate::cases(), |(settings, steps)| {
        let mut pair = Pair::new(&settings);
        let is_abandoned = steps.len() % 8 == 0;
        for step in steps {
            pair.check(step);
        }
        reached.borrow_mut().add(&pair.reference.reached);
        if is_abandoned {
            pair.abandon();
        } else {
            pair.drain();
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    reached.borrow().assert_has(&[
        Rule::EditWaitsASecond,
        Rule::AddAfterRemoveIsNewKey,
        Rule::ValueShownAgain,
        Rule::ValuesJoinAfterFailure,
        Rule::SecondProbe,
        Rule::StreakEndsAfterAnHour,
        Rule::ResumeLeavesPostponement,
    ]);
}
