//! A large value that only some keys have.

use std::num::NonZero;

use super::by_key::ByKey;
use super::column::{Column, Id};
use super::slab::Slab;

/// The values lie close together, so a few scattered keys do not each take a page of them.
pub(crate) struct Sparse<T> {
    /// Each key's place among the values, plus one.
    places: Column<Option<NonZero<Id>>>,
    values: Slab<T>,
}

impl<T> Sparse<T> {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        Some(&self.values[self.places.value(id)?.get() - 1])
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        Some(&mut self.values[self.places.value(id)?.get() - 1])
    }

    pub fn get_or_insert_with(&mut self, id: Id, make: impl FnOnce() -> T) -> &mut T {
        let place = self.places.get_or_insert(id);
        let place = place
            .get_or_insert_with(|| NonZero::<Id>::MIN.saturating_add(self.values.insert(make())));
        &mut self.values[place.get() - 1]
    }

    pub fn set(&mut self, id: Id, value: T) {
        self.take(id);
        self.get_or_insert_with(id, || value);
    }

    #[inline]
    pub fn take(&mut self, id: Id) -> Option<T> {
        Some(self.values.remove(self.places.take(id)?.get() - 1))
    }
}

impl<T> ByKey for Sparse<T> {
    fn renumber(&mut self, from: Id, to: Id) {
        self.places.renumber(from, to);
    }

    fn truncate(&mut self, end: Id) {
        self.places.truncate(end);
    }
}

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self { places: Column::default(), values: Slab::default() }
    }
}
