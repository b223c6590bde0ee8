//! The capacity of a group.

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
    let at_once = AddOptions::new().wait_for_room(std::time::Duration::ZERO);
    assert_eq!(queue.add_all_with([0, 10, 1, 20], at_once), Err(AddError::Full(vec![1, 20])));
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
