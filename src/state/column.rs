//! Per-key data that lives outside the key table.

use std::ops::{Index, IndexMut};

use super::Id;

/// One value per key id. It grows when written, so a feature that is never used takes no memory.
#[derive(Default)]
pub(super) struct Column<T>(Vec<T>);

impl<T: Default> Column<T> {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&T> {
        self.0.get(id as usize)
    }

    #[inline]
    pub fn set(&mut self, id: Id, value: T) {
        if self.0.len() <= id as usize {
            self.grow_past(id);
        }
        self[id] = value;
    }

    /// Returns the value, and leaves the default.
    #[inline]
    pub fn take(&mut self, id: Id) -> T {
        self.0.get_mut(id as usize).map(std::mem::take).unwrap_or_default()
    }

    /// Moves a value to a lower id.
    pub fn renumber(&mut self, from: Id, to: Id) {
        if (to as usize) < self.0.len() {
            self[to] = self.take(from);
        }
    }

    /// Gives back the memory of all ids from `len` on.
    pub fn shrink(&mut self, len: usize) {
        self.0.truncate(len);
        self.0.shrink_to_fit();
    }

    /// Grows a little ahead, so that a run of new ids seldom comes here.
    #[cold]
    fn grow_past(&mut self, id: Id) {
        self.0.resize_with((id as usize + 1).next_multiple_of(64), T::default);
    }
}

impl<T> Index<Id> for Column<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.0[id as usize]
    }
}

impl<T> IndexMut<Id> for Column<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[id as usize]
    }
}
