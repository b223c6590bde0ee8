//! A column against a map.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::store::by_key::{ByKey, columns};
use crate::store::column::{Column, Id};
use crate::store::trim;

const PAGE: Id = 256;

#[test]
fn a_column_has_the_values_of_a_map_and_only_the_pages_that_were_written() {
    let mut rng = Rng::with_seed(1);
    let (mut column, mut values) = (Column::<u8>::default(), BTreeMap::<Id, u8>::new());
    let mut pages = BTreeSet::new();
    for _ in 0..5000 {
        let (id, value) = (rng.u32(..12 * PAGE) & !0x7c, rng.u8(..3));
        match rng.u8(..20) {
            0..10 => {
                column.set(id, value);
                values.insert(id, value);
                pages.insert(id / PAGE);
            }
            10..13 => assert_eq!(column.take(id), values.remove(&id).unwrap_or(0)),
            13..17 => {
                let to = rng.u32(..12 * PAGE) & !0x7c;
                column.renumber(id, to);
                let moved = values.remove(&id).unwrap_or(0);
                values.insert(to, moved);
                pages.extend(pages.contains(&(id / PAGE)).then_some(to / PAGE));
            }
            17 | 18 => {
                let taken: Vec<_> =
                    column.take_page_of(id).filter(|&(_, value)| value != 0).collect();
                let on_page =
                    values.iter().filter(|&(at, &value)| at / PAGE == id / PAGE && value != 0);
                assert_eq!(taken, Vec::from_iter(on_page.map(|(&id, &value)| (id, value))));
                pages.remove(&(id / PAGE));
                assert_eq!(column.end(), pages.last().map_or(0, |last| (last + 1) * PAGE));
            }
            _ => {
                column.truncate(id);
                pages.retain(|page| page * PAGE < id);
            }
        }
        values.retain(|id, value| *value != 0 && pages.contains(&(id / PAGE)));
        assert_eq!(column.value(id), values.get(&id).copied().unwrap_or(0));
        assert_eq!(column.get(id).is_some(), pages.contains(&(id / PAGE)));
        if rng.u8(..20) == 0 {
            assert!(
                column
                    .iter()
                    .filter(|&(_, &value)| value != 0)
                    .eq(values.iter().map(|(&id, v)| (id, v)))
            );
            assert_eq!(column.iter().count(), pages.len() * PAGE as usize);
        }
    }
}

#[test]
fn every_field_of_a_struct_of_columns_follows_its_key() {
    columns! {
        struct Two {
            small: Column<u8>,
            large: Column<u64>,
        }
    }
    let mut two = Two::default();
    two.small.set(1000, 1);
    two.large.set(1000, 2);
    two.renumber(1000, 7);
    two.truncate(8);
    assert_eq!((two.small[7], two.large[7]), (1, 2));
    assert_eq!((two.small.end(), two.large.end()), (PAGE, PAGE));
}

#[test]
fn a_list_of_pages_is_trimmed_when_it_uses_less_than_a_quarter_of_its_room() {
    for (len, room, trimmed) in [(100, 400, 400), (100, 401, 200), (100, 5000, 200), (1, 32, 32)] {
        let mut pages = Vec::with_capacity(room);
        pages.resize(len, 0_u8);
        trim(&mut pages);
        assert_eq!(pages.capacity(), trimmed);
    }
}
