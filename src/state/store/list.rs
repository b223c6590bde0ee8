//! First-in, first-out lists of ids, which an id can leave from the middle.

use super::column::{Id, NONE};

/// The neighbours of a listed id.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    previous: Id,
    next: Id,
}

impl Link {
    #[inline]
    pub fn next(self) -> Option<Id> {
        (self.next != NONE).then_some(self.next)
    }
}

/// Where the links are kept. Many lists can share one, if no id is in two of them.
pub(crate) trait Links {
    fn link(&mut self, id: Id) -> &mut Link;
}

/// The ends of one list.
#[derive(Clone, Copy)]
pub(crate) struct List {
    first: Id,
    last: Id,
}

impl List {
    #[inline]
    pub fn first(self) -> Option<Id> {
        (self.first != NONE).then_some(self.first)
    }

    /// Puts `id` at the end, and returns the link that the caller must store for it.
    #[inline]
    #[must_use]
    pub fn push(&mut self, links: &mut impl Links, id: Id) -> Link {
        let previous = self.last;
        *self.after(links, previous) = id;
        self.last = id;
        Link { previous, next: NONE }
    }

    #[inline]
    pub fn remove(&mut self, links: &mut impl Links, id: Id) {
        let Link { previous, next } = *links.link(id);
        *self.after(links, previous) = next;
        *self.before(links, next) = previous;
    }

    /// Tells the neighbours of a link that has been moved that it is now at `id`.
    pub fn relink(&mut self, links: &mut impl Links, id: Id) {
        let Link { previous, next } = *links.link(id);
        *self.after(links, previous) = id;
        *self.before(links, next) = id;
    }

    #[inline]
    fn after<'a>(&'a mut self, links: &'a mut impl Links, id: Id) -> &'a mut Id {
        if id == NONE { &mut self.first } else { &mut links.link(id).next }
    }

    #[inline]
    fn before<'a>(&'a mut self, links: &'a mut impl Links, id: Id) -> &'a mut Id {
        if id == NONE { &mut self.last } else { &mut links.link(id).previous }
    }
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}
