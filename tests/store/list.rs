//! Lists that share their links, against a `Vec` each.

use fastrand::Rng;

use crate::store::by_key::ByKey;
use crate::store::column::{Column, Id};
use crate::store::list::{Link, List};

#[test]
fn lists_keep_their_order_as_ids_join_at_either_end_leave_and_move() {
    let mut rng = Rng::with_seed(1);
    let (mut links, mut free) = (Column::<Link>::default(), Vec::from_iter(0..16));
    let mut lists: [(List, Vec<Id>); 3] = Default::default();
    for _ in 0..20_000 {
        rng.shuffle(&mut free);
        let (list, ids) = &mut lists[rng.usize(..3)];
        let place = (!ids.is_empty()).then(|| rng.usize(..ids.len()));
        match (rng.u8(..7), place, free.last().copied()) {
            (0, _, Some(new)) => {
                list.push(&mut links, new);
                ids.extend(free.pop());
            }
            (end @ (1 | 2), _, Some(new)) => {
                list.insert(&mut links, new, end == 1);
                ids.insert(if end == 1 { 0 } else { ids.len() }, free.pop().unwrap());
            }
            (3, Some(place), Some(new)) => {
                links.renumber(ids[place], new);
                list.relink(&mut links, ids[place], new);
                std::mem::swap(&mut ids[place], free.last_mut().unwrap());
            }
            (_, Some(place), _) => {
                list.remove(&mut links, ids[place]);
                free.push(ids.remove(place));
            }
            _ => {}
        }
        for (list, ids) in &lists {
            let walked = std::iter::successors(list.first(), |&id| links[id].next());
            assert_eq!(&Vec::from_iter(walked.take(100)), ids);
        }
    }
}
