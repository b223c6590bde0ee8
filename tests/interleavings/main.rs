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
        pub const KEYS_PER_LOCK: usize = 3;
    }
    pub mod logging;
    pub mod panic;
    pub mod setting;
    pub mod thread_name;
    pub mod wake_up;
}

mod batches;
mod drains;
mod groups;
mod halves;
mod leaving;
mod models;
mod one_key;
mod outages;
#[path = "../support/setting.rs"]
mod overrides;
mod quiet;
mod sync;
mod tenants;
mod tickets;
mod unlocks;
mod worker;

use std::panic::catch_unwind;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner};

use crate::util::panic::Panic;
use crate::util::wake_up::WakeUp;

const SEED: u64 = 1;

fn schedules(default: usize) -> usize {
    overrides::setting("REQUEUE_SCHEDULES", default)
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
    ($($count:literal schedules { $($module:ident :: $name:ident,)* })*) => {
        const MODELS: &[fn()] = &[$($($module::$name,)*)*];
        $($(
            #[test]
            fn $name() {
                explore($module::$name, schedules($count), None);
            }
        )*)*
    };
}

models! {
    150 schedules {
        models::an_add_wakes_a_taker_that_is_falling_asleep,
        models::each_woken_taker_wakes_the_next,
        models::the_taker_that_became_idle_last_is_woken_first,
        models::a_taker_that_times_out_loses_no_wake_up,
        models::an_add_that_races_a_finish_gets_one_exclusive_run,
        models::an_earlier_deadline_wakes_the_delay_thread,
        models::an_add_brings_a_retry_forward_to_a_second_after_the_failure,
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
        quiet::an_add_that_finds_a_run_token_wakes_only_the_taker,
        quiet::other_keys_wake_no_producer_and_no_watcher,
    }
    // Fewer for these, which keeps the whole test quick.
    40 schedules {
        batches::add_all_wakes_a_taker_before_it_waits_for_room,
        batches::add_all_that_waits_for_room_lets_a_blocked_producer_merge,
        batches::a_close_makes_add_all_hand_back_the_first_key_that_it_did_not_add,
        batches::each_full_batch_wakes_a_lingering_worker,
        batches::a_plain_taker_does_not_wait_for_a_lingering_worker,
        batches::a_plain_taker_passes_a_full_batch_on,
        batches::the_key_that_a_plain_taker_leaves_lingers_only_for_its_time,
        batches::of_two_lingering_pools_the_one_that_is_due_first_wakes,
        batches::a_full_queue_ends_the_lingering,
        batches::finishing_or_a_close_ends_the_lingering,
        batches::a_resumed_group_fills_a_batch,
        batches::a_surplus_lingering_worker_passes_its_batch_on,
        one_key::a_worker_wakes_a_tickets_waiter_before_it_sleeps,
        one_key::an_interruption_before_the_first_look_is_seen_exactly_if_the_run_had_begun,
        one_key::a_look_that_races_two_interruptions_does_not_hide_its_own,
        one_key::a_cancel_that_races_a_verdict_reaches_no_other_key,
        one_key::the_end_of_a_cooldown_wakes_a_taker,
        one_key::an_add_that_races_the_sweep_of_its_key_runs_once,
        one_key::a_close_ends_a_cooldown_whenever_the_run_ends,
        tickets::tickets_wait_through_a_retry_and_all_their_waiters_wake,
        tickets::a_ticket_waits_through_an_interruption,
        tickets::a_removal_answers_a_ticket_unless_its_run_has_begun,
        tickets::a_cancel_that_races_a_failure_answers_every_ticket,
        tickets::a_close_answers_the_tickets_of_keys_that_the_drain_leaves,
        tickets::a_close_in_several_holds_leaves_no_debounced_key_or_ticket_behind,
        tickets::a_ticket_that_races_a_close_is_refused_or_answered,
        tickets::a_pause_of_the_queue_after_a_close_answers_tickets,
        tickets::a_pause_of_a_group_after_a_close_answers_its_tickets_alone,
        tickets::a_halt_answers_every_ticket_but_that_of_a_run_in_progress,
        tickets::dropping_the_last_handle_answers_tickets,
        groups::each_place_that_a_group_frees_wakes_a_taker,
        groups::a_raised_limit_wakes_a_taker_for_each_key,
        groups::a_drain_waits_for_a_groups_limit,
        groups::a_groups_token_wakes_a_taker_while_draining,
        groups::a_faster_rate_brings_the_next_token_forward,
        groups::the_end_of_a_groups_pause_wakes_its_takers,
        groups::a_key_that_is_added_as_its_groups_pause_ends_needs_no_sweep,
        groups::resuming_a_group_wakes_its_takers,
        groups::a_resumed_group_gets_the_tokens_of_the_retry_rate,
        groups::resuming_the_queue_wakes_its_takers,
        groups::the_end_of_the_queues_pause_wakes_its_takers,
        groups::a_paused_queue_settles_when_its_runs_have_ended,
        groups::pausing_the_last_group_with_keys_settles_the_queue,
        groups::a_close_does_not_wait_for_paused_keys,
        groups::a_pause_during_a_drain_releases_the_takers,
        outages::a_close_or_a_halt_ends_every_workers_rest,
        outages::a_surplus_workers_rest_ends_and_no_others,
        outages::the_last_pool_to_lose_its_workers_halts_the_queue,
        outages::the_end_of_a_breakers_pause_wakes_one_probe_and_its_success_the_rest,
        outages::a_probe_that_hangs_holds_the_others_back_for_thirty_seconds,
        outages::a_key_that_is_added_during_a_probe_sets_the_alarm_for_its_end,
        outages::a_close_that_races_a_failed_host_leaves_no_taker_or_ticket_waiting,
        outages::a_ticket_that_races_the_verdict_of_its_run_is_refused_or_answered,
        tenants::room_in_a_group_wakes_each_of_its_producers_in_turn,
        tenants::a_producer_that_needs_room_twice_gets_both,
        tenants::groups_take_turns_at_the_room_of_a_full_queue,
        tenants::a_raised_or_lifted_capacity_or_a_close_releases_a_groups_producers,
        tenants::a_groups_producer_merges_once_its_key_is_held,
        tenants::other_groups_work_wakes_no_producer,
        tenants::each_group_wakes_a_worker_when_its_own_time_is_up,
        tenants::a_flush_a_finish_or_a_full_group_ends_any_lingering,
        tenants::a_flush_that_races_a_verdict_reaches_the_rerun,
        drains::a_drain_waits_for_a_retry_or_a_postponement_and_then_ends,
        drains::a_drain_waits_for_a_pause_that_a_run_began_and_then_ends,
        drains::a_drain_waits_for_a_groups_timed_pause_and_for_no_longer_one,
        drains::a_drain_waits_for_no_timer_and_for_no_retry_after_its_two_seconds,
        drains::removing_the_key_that_a_drain_waits_for_ends_the_drain,
        drains::a_drains_two_seconds_begin_when_the_runs_from_before_the_close_have_ended,
        drains::the_end_of_a_drain_answers_tickets_though_every_worker_is_busy,
        drains::a_deadline_takes_the_place_of_the_two_seconds,
        drains::an_earlier_deadline_brings_the_end_of_a_drain_forward_and_a_later_one_does_not_move_it,
        drains::what_came_due_during_a_drain_runs_however_late_the_delay_thread_is,
        drains::the_end_of_a_drain_makes_a_cooling_key_ready,
        drains::a_worker_rests_through_a_drain_only_if_there_is_time_for_another_init,
        drains::the_end_of_a_drain_ends_every_workers_rest,
        halves::each_half_wakes_a_worker_and_does_not_linger,
        halves::each_half_waits_for_a_token,
        halves::a_close_that_races_a_halving_waits_for_both_halves,
        unlocks::a_key_is_dropped_outside_the_lock_and_what_it_adds_wakes_a_taker,
        leaving::a_drain_halts_when_no_pool_that_stays_has_workers,
        leaving::groups_stop_lingering_when_the_last_pool_leaves,
        leaving::a_pool_that_comes_and_goes_does_not_move_the_time_of_a_batch,
        quiet::keys_that_a_limit_or_a_pause_holds_back_wake_nobody,
        quiet::a_groups_token_wakes_one_taker_however_many_keys_wait,
        quiet::only_the_producer_of_a_key_that_is_now_held_wakes,
        quiet::only_the_surplus_workers_of_one_pool_are_recalled,
        quiet::keys_that_do_not_fill_a_batch_wake_no_worker,
        quiet::an_interruption_wakes_only_its_own_handler,
        quiet::cooldowns_pauses_and_tokens_are_swept_in_one_wake_up,
    }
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
        RestIsOver,
        Room,
        RoomInGroup,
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
        assert!(caught_within(4) || caught_within(schedules(150)), "no model needs {kind:?}");
    }
}
