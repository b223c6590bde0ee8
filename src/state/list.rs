//! First-in, first-out lists of key ids, which a key can leave from the middle.

use super::Id;
use super::column::Column;

const NONE: Id = Id::MAX;

/// The ends of one list. Its links are in a [`Links`], which many lists can share.
#[derive(Clone, Copy)]
pub(super) struct List {
    first: Id,
    last: Id,
}

impl List {
    #[inline]
    pub fn first(self) -> Option<Id> {
        (self.first != NONE).then_some(self.first)
    }
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}

#[derive(Clone, Copy, Default)]
struct Node<T> {
    previous: Id,
    next: Id,
    value: T,
}

/// The neighbours of each listed key, and a value beside them.
#[derive(Default)]
pub(super) struct Links<T>(Column<Node<T>>);

impl<T: Copy + Default> Links<T> {
    pub fn value(&self, id: Id) -> T {
        self.0[id].value
    }

    /// `id`, and the keys after it in its list.
    pub fn starting_at(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |&id| Some(self.0[id].next).filter(|&next| next != NONE))
    }

    #[inline]
    pub fn push(&mut self, list: &mut List, id: Id, value: T) {
        let previous = list.last;
        self.0.set(id, Node { previous, next: NONE, value });
        *self.link_after(list, previous) = id;
        list.last = id;
    }

    #[inline]
    pub fn remove(&mut self, list: &mut List, id: Id) {
        let Node { previous, next, .. } = self.0[id];
        *self.link_after(list, previous) = next;
        *self.link_before(list, next) = previous;
    }

    pub fn renumber(&mut self, list: &mut List, from: Id, to: Id) {
        let Node { previous, next, .. } = self.0[from];
        self.0.renumber(from, to);
        *self.link_after(list, previous) = to;
        *self.link_before(list, next) = to;
    }

    pub fn shrink(&mut self, len: usize) {
        self.0.shrink(len);
    }

    #[inline]
    fn link_after<'a>(&'a mut self, list: &'a mut List, id: Id) -> &'a mut Id {
        if id == NONE { &mut list.first } else { &mut self.0[id].next }
    }

    #[inline]
    fn link_before<'a>(&'a mut self, list: &'a mut List, id: Id) -> &'a mut Id {
        if id == NONE { &mut list.last } else { &mut self.0[id].previous }
    }
}
