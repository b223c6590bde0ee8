//! The capacity of a group.

use std::sync::Arc;
use std::time::Duration;

use requeue::{AddError, AddOptions, Added, GroupLimits, Groups, Queue};

fn room_for(keys: usize) -> (Queue<u32>, Groups<u32, u32>) {
    let builder = Queue::builder().group_limits(GroupLimits::new().capacity(keys));
    builder.build_grouped(|key: &u32| key / 10).unwrap()
}

#[test]
fn a_full_group_refuses_only_its_own_new_keys() {
    let (queue, _) = room_for(2);
    queue.add_all([0, 1]).unwrap();
    let _running = queue.take().unwrap();
    assert_eq!(queue.try_add(2), Err(AddError::Full(2)));
    assert_eq!([1, 10].map(|key| queue.try_add(key)), [Ok(Added::Merged), Ok(Added::New)]);
    assert_eq!(queue.add_with(2, AddOptions::new().ignore_capacity()), Ok(Added::New));
}

#[test]
fn add_all_stops_at_the_first_full_group() {
    let (queue, _) = room_for(1);
    let at_once = AddOptions::new().wait_for_room(Duration::ZERO);
    assert_eq!(queue.add_all_with([0, 10, 1, 20], at_once), Err(AddError::Full(1)));
}

#[test]
fn lowering_it_removes_no_key_and_zero_is_an_error() {
    let (queue, groups) = room_for(3);
    queue.add_all([0, 1, 2]).unwrap();
    groups.set_limits(&0, GroupLimits::new().capacity(1)).unwrap();
    assert!(queue.len() == 3 && queue.remove(&0) && queue.try_add(0).is_err());
    let error = groups.set_limits(&0, GroupLimits::new().capacity(0)).unwrap_err();
    assert!(error.to_string().contains("capacity"), "{error}");
}

#[test]
fn a_producer_that_gave_up_waiting_does_not_keep_the_group() {
    let (group, limits) = (Arc::new(()), GroupLimits::new().capacity(1));
    let queue = Queue::builder().group_limits(limits).fair_by(|key: &(u32, Arc<()>)| key.1.clone());
    let queue = queue.build().unwrap();
    queue.add((0, Arc::clone(&group))).unwrap();
    let briefly = AddOptions::new().wait_for_room(Duration::from_millis(5));
    assert!(queue.add_with((1, Arc::clone(&group)), briefly).is_err());
    queue.take().unwrap().done();
    assert_eq!(Arc::strong_count(&group), 1);
}
