//! Limits that are refused, and those that are just allowed.

use requeue::{GroupLimits, Queue, Rate, TakeError};

use crate::grouped::*;
use crate::rig::*;

fn senseless() -> [(GroupLimits, &'static str); 5] {
    [
        (limits().max_running(0), "max_running"),
        (limits().weight(0), "weight"),
        (limits().rate(Rate::new(0, HOUR)), "rate"),
        (limits().rate(Rate::new(1, ZERO)), "rate"),
        (limits().rate(Rate::new(1, HOUR).burst(0)), "rate"),
    ]
}

#[test]
fn a_senseless_limit_is_an_error_that_names_it() {
    for (limits, setting) in senseless() {
        let builder = || Queue::builder().group_limits(limits);
        for error in [
            builder().fair_by(initial).build().unwrap_err(),
            builder().build_grouped(initial).unwrap_err(),
            grouped().1.set_limits(&'a', limits).unwrap_err(),
        ] {
            assert!(error.to_string().contains(setting), "{setting}: {error}");
        }
    }
}

#[test]
fn group_limits_without_groups_is_an_error_that_names_it() {
    let error = Queue::<Key>::builder().group_limits(limits()).build().unwrap_err();
    assert!(error.to_string().contains("group_limits"), "{error}");
}

#[test]
fn refused_limits_leave_the_old_ones_in_force() {
    let (q, groups) = grouped();
    groups.set_limits(&'a', limits().max_running(1)).unwrap();
    groups.set_limits(&'a', limits().max_running(2).weight(0)).unwrap_err();
    q.put("a1 a2");
    let _a1 = q.next("a1");
    assert_eq!(q.refusal(), TakeError::Empty);
}

#[test]
fn the_largest_limits_work() {
    let rate = Rate::new(u32::MAX, NANO).burst(u32::MAX);
    let (q, _) = grouped_within(limits().max_running(usize::MAX).weight(u32::MAX).rate(rate));
    q.put("a1 b1 a2 a3");
    let _running = ["a1", "a2", "a3", "b1"].map(|key| q.next(key));
}
