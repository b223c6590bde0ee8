//! Playing a tour again and again, with a panic in another call of user code each time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::scene::{INJECTED, Scene, Site, scenario};

/// The state after each call, and the number of panics that reached the caller.
pub type Toured = (Vec<String>, usize);

/// A call whose panic reaches the caller must have changed nothing, and is made again.
pub fn make_calls<T>(mut on: T, calls: &[fn(&mut T)], state: fn(&T) -> String) -> Toured {
    let (mut states, mut panics) = (Vec::new(), 0);
    for call in calls {
        let before = state(&on);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| call(&mut on))) {
            assert_eq!(panic.downcast_ref(), Some(&INJECTED));
            assert_eq!(state(&on), before);
            panics += 1;
            call(&mut on);
        }
        states.push(state(&on));
    }
    (states, panics)
}

/// Panics in each call of `site` in turn. Every tour must go as it does with no fault.
pub fn panic_in_each_call(
    tour: fn(&Scene) -> Toured,
    site: Site,
    panics_that_reach_the_caller: usize,
) {
    let (expected, _) = scenario(tour);
    for nth in 0.. {
        let ((states, panics), strikes) = scenario(move |scene| {
            scene.panic_at(site, move |call| call == nth);
            (tour(scene), scene.strikes())
        });
        if strikes == 0 {
            return assert!(nth > 0, "the tour never calls {site:?}");
        }
        assert_eq!(panics, panics_that_reach_the_caller, "in call {nth}");
        assert_eq!(states, expected, "after a panic in call {nth}");
    }
}
