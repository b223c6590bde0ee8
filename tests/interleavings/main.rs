//! Runs the library's own queue under shuttle, which picks the order in which threads take steps.
//!
//! The modules below are the shipped source files. Only `sync` and `limits` are this test's own.

// The pool, which uses the rest of these modules, is left out.
#![allow(dead_code, unused_imports)]

#[path = "../../src/failure/mod.rs"]
mod failure;
#[path = "../../src/queue/mod.rs"]
mod queue;
#[path = "../../src/signal/mod.rs"]
mod signal;
#[path = "../../src/state/mod.rs"]
mod state;
#[path = "../../src/time/mod.rs"]
mod time;
#[path = "../../src/util"]
mod util {
    pub mod contain;
    pub mod limits {
        /// Low enough for a model to reach.
        pub const MAX_KEYS: usize = 4;
    }
    pub mod logging;
    pub mod panic;
    pub mod setting;
    pub mod thread_name;
    pub mod wake_up;
}

mod batches;
mod models;
mod one_key;
#[path = "../support/setting.rs"]
mod overrides;
mod quiet;
mod sync;

use std::panic::catch_unwind;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner};

use crate::util::panic::Panic;
use crate::util::wake_up::WakeUp;

const SEED: u64 = 1;

fn schedules() -> usize {
    overrides::setting("REQUEUE_SCHEDULES", 150)
}

/// Runs `model` under two schedulers, with one kind of wake-up dropped if `muted`.
fn explore(model: fn(), schedules: usize, muted: Option<WakeUp>) {
    let mut config = Config::new();
    config.stack_size = 1 << 18;
    if muted.is_some() {
        config.failure_persistence = FailurePersistence::None;
    }
    let execution = move || {
        sync::reset(muted);
        model();
    };
    Runner::new(RandomScheduler::new_from_seed(SEED, schedules), config.clone()).run(execution);
    Runner::new(PctScheduler::new_from_seed(SEED, 3, schedules), config).run(execution);
}

macro_rules! models {
    ($($module:ident :: $name:ident,)*) => {
        const MODELS: &[fn()] = &[$($module::$name),*];
        $(
            #[test]
            fn $name() {
                explore($module::$name, schedules(), None);
            }
        )*
    };
}

models! {
    models::an_add_wakes_a_taker_that_is_falling_asleep,
    models::each_woken_taker_wakes_the_next,
    models::a_taker_that_times_out_loses_no_wake_up,
    models::an_add_that_races_a_finish_gets_one_exclusive_run,
    models::an_earlier_deadline_wakes_the_delay_thread,
    models::a_run_token_wakes_a_taker_while_draining,
    models::close_releases_takers_and_blocked_producers,
    models::close_leaves_takers_waiting_for_a_due_rerun,
    models::room_wakes_each_producer_in_turn,
    models::a_blocked_producer_merges_once_its_key_is_held,
    models::no_add_passes_the_limit_on_keys,
    models::lifting_the_capacity_releases_every_producer,
    models::every_idle_waiter_sees_a_moment_of_idleness,
    models::waiters_learn_that_a_closed_queue_is_over,
    models::finishing_loses_no_accepted_key,
    models::a_surplus_worker_leaves_and_passes_its_wake_up_on,
    models::the_last_handle_ends_the_delay_thread,
    batches::lingering_workers_make_one_batch_when_the_time_is_up,
    one_key::an_interruption_ends_the_sleep_of_its_run_and_of_no_later_one,
    one_key::a_halt_ends_every_sleep,
    one_key::a_ticket_waits_for_a_run_that_began_after_its_add,
    quiet::a_ready_key_wakes_one_taker,
    quiet::a_later_deadline_leaves_the_delay_thread_asleep,
    quiet::a_deadline_that_is_gone_wakes_nobody,
    quiet::a_run_token_that_no_key_waits_for_wakes_nobody,
    quiet::other_keys_wake_no_producer_and_no_watcher,
}

/// Lists the kinds, and does not compile if one is missing.
macro_rules! every_wake_up {
    ($($kind:ident),+) => {{
        let _ = |kind| match kind {
            $(WakeUp::$kind => ()),+
        };
        [$(WakeUp::$kind),+]
    }};
}

/// The models can fail: with any one kind of wake-up dropped, one of them deadlocks.
#[test]
fn every_wake_up_is_needed_by_some_model() {
    let kinds = every_wake_up![
        KeyCanStart,
        BatchIsDue,
        Drained,
        Surplus,
        Room,
        KeyIsHeld,
        Closed,
        WaitIsOver,
        Interrupted,
        Halted,
        Answered,
        AlarmIsWrong,
        Abandoned
    ];
    for kind in kinds {
        let deadlocks = |model, schedules| {
            let panic = catch_unwind(|| explore(model, schedules, Some(kind))).err();
            panic.is_some_and(|panic| Panic::from(panic).to_string().contains("deadlock"))
        };
        // A short look at every model first, which is nearly always enough.
        let caught_within = |schedules| MODELS.iter().any(|&model| deadlocks(model, schedules));
        assert!(caught_within(4) || caught_within(schedules()), "no model needs {kind:?}");
    }
}
