//! `StopToken`.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvError, TryRecvError, select};
use requeue::StopToken;

use crate::kit::*;
use crate::stack::REFUSED_STACK;

#[test]
fn it_stops_once_and_for_all_its_clones() {
    let _watchdog = Watchdog::start();
    let token = StopToken::default();
    let clone = token.clone();
    assert!(!token.is_stopped() && !token.wait_timeout(ZERO));
    clone.stop();
    clone.stop();
    token.wait();
    assert!(token.is_stopped() && token.wait_timeout(ZERO) && token.clone().is_stopped());
    assert!(!StopToken::new().is_stopped());
}

#[test]
fn dropping_a_clone_stops_nothing() {
    let token = StopToken::new();
    drop(token.clone());
    let start = Instant::now();
    assert!(!token.wait_timeout(ms(5)) && start.elapsed() >= ms(5));
    assert_eq!(token.receiver().try_recv(), Err(TryRecvError::Empty));
}

#[test]
fn it_wakes_every_kind_of_waiter() {
    let _watchdog = Watchdog::start();
    let token = StopToken::new();
    let (_events, event) = crossbeam_channel::unbounded::<()>();
    thread::scope(|scope| {
        scope.spawn(|| token.wait());
        scope.spawn(|| assert!(token.wait_timeout(Duration::MAX)));
        scope.spawn(|| {
            select! {
                recv(token.receiver()) -> stop => assert_eq!(stop, Err(RecvError)),
                recv(event) -> _ => panic!("there is no event"),
            }
            assert!(token.is_stopped());
        });
        assert!(!token.wait_timeout(ms(5)));
        token.stop();
    });
}

#[test]
fn one_token_has_closed_the_queues_of_many_pools_when_stop_returns() {
    let (queues, token) = ([Rig::new(), Rig::new()], StopToken::new());
    let spawn = |q| solo(q).stop_on(&token).spawn(succeed).unwrap();
    let pools = queues.each_ref().map(spawn);
    token.stop();
    assert!(queues.iter().all(|q| q.is_closed()));
    assert_eq!(pools.map(|pool| left(pool.join())), ["", ""]);
}

#[test]
fn any_of_a_pools_tokens_stops_it_and_no_other_token_fires() {
    for which in [0, 1] {
        let (q, tokens) = (Rig::new(), [StopToken::new(), StopToken::new()]);
        let pool = solo(&q).stop_on(&tokens[0]).stop_on(&tokens[1]);
        let pool = pool.spawn(succeed).unwrap();
        tokens[which].stop();
        assert_eq!(left(pool.join()), "");
        assert!(!tokens[1 - which].is_stopped());
    }
}

#[test]
fn a_pool_can_stop_on_another_pools_stopping() {
    let (first, second) = (Rig::new(), Rig::new());
    let upstream = solo(&first).spawn(succeed).unwrap();
    let downstream = solo(&second).stop_on(upstream.stopping()).spawn(succeed);
    assert_eq!(left(upstream.finish()), "");
    assert_eq!(left(downstream.unwrap().join()), "");
}

#[test]
fn a_pool_that_never_started_is_not_stopped() {
    let (q, token) = (Rig::new(), StopToken::new());
    let pool = solo(&q).stop_on(&token).stack_size(REFUSED_STACK);
    pool.spawn(succeed).unwrap_err();
    token.stop();
    assert!(!q.is_closed());
}

#[test]
fn a_handler_may_stop_its_own_pool_and_its_success_still_counts() {
    let (q, token) = (Rig::new(), StopToken::new());
    q.put("a b");
    let ended = solo(&q).stop_on(&token).run(|_, _| {
        token.stop();
        Ok(())
    });
    assert_eq!(left(ended), "b ready");
}
