//! An array in pages.

use std::ops::{Index, IndexMut};

/// A place in a container.
pub(crate) type Id = u32;

/// One value for each id. A page exists only once it is written, so a control that is not used
/// takes no memory.
pub(crate) struct Column<T, const PAGE: usize = 256> {
    pages: Vec<Option<Box<[T; PAGE]>>>,
}

impl<T: Default, const PAGE: usize> Column<T, PAGE> {
    pub fn get(&self, id: Id) -> Option<&T> {
        let page = self.pages.get(id as usize / PAGE)?.as_ref()?;
        Some(&page[id as usize % PAGE])
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        let page = self.pages.get_mut(id as usize / PAGE)?.as_mut()?;
        Some(&mut page[id as usize % PAGE])
    }

    /// The value, or the default if none was set.
    pub fn value(&self, id: Id) -> T
    where
        T: Copy,
    {
        self.get(id).copied().unwrap_or_default()
    }

    /// The place of a value. Its page is made if there is none.
    #[inline(always)]
    pub fn get_or_insert(&mut self, id: Id) -> &mut T {
        let number = id as usize / PAGE;
        if number >= self.pages.len() {
            return self.add_page(id);
        }
        &mut self.pages[number].get_or_insert_with(Self::new_page)[id as usize % PAGE]
    }

    #[inline(always)]
    pub fn set(&mut self, id: Id, value: T) {
        *self.get_or_insert(id) = value;
    }

    /// Returns the value, and leaves the default.
    pub fn take(&mut self, id: Id) -> T {
        self.get_mut(id).map(std::mem::take).unwrap_or_default()
    }

    /// The values of the pages that exist.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        let pages = (0..).step_by(PAGE).zip(&self.pages);
        pages.filter_map(|(first, page)| Some((first..).zip(page.as_deref()?))).flatten()
    }

    /// No page has an id from this one on.
    pub fn end(&self) -> Id {
        (self.pages.len() * PAGE) as Id
    }

    /// Gives back the page that an id is in, and returns its values.
    pub fn take_page_of(&mut self, id: Id) -> impl Iterator<Item = (Id, T)> + use<T, PAGE> {
        let page = self.pages.get_mut(id as usize / PAGE).and_then(Option::take);
        self.keep_pages(self.pages.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        (id - id % PAGE as Id..).zip(page.map_or(Vec::new(), |page| Vec::from(page as Box<[T]>)))
    }

    /// Gives back the pages that hold only ids from `end` on.
    pub fn drop_pages_from(&mut self, end: Id) {
        let pages = (end as usize).div_ceil(PAGE);
        if pages < self.pages.len() {
            self.keep_pages(pages);
        }
    }

    #[cold]
    fn add_page(&mut self, id: Id) -> &mut T {
        self.pages.resize_with(id as usize / PAGE, || None);
        self.pages.push(Some(Self::new_page()));
        &mut self[id]
    }

    /// It is built on the heap, since a page of large keys might not fit a small stack.
    #[cold]
    fn new_page() -> Box<[T; PAGE]> {
        let page: Box<[T]> = (0..PAGE).map(|_| T::default()).collect();
        page.try_into().unwrap_or_else(|_| bad_id())
    }

    #[cold]
    fn keep_pages(&mut self, pages: usize) {
        self.pages.truncate(pages);
        trim(&mut self.pages);
    }
}

/// The panic of every look-up that must not fail.
#[cold]
pub(super) fn bad_id() -> ! {
    unreachable!("the queue used an id that its storage does not have")
}

/// Gives back the room of a list of pages that has become much shorter.
pub(super) fn trim<T>(pages: &mut Vec<T>) {
    if pages.capacity() > 4 * pages.len().max(8) {
        pages.shrink_to(2 * pages.len());
    }
}

impl<T, const PAGE: usize> Default for Column<T, PAGE> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T: Default, const PAGE: usize> Index<Id> for Column<T, PAGE> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).unwrap_or_else(|| bad_id())
    }
}

impl<T: Default, const PAGE: usize> IndexMut<Id> for Column<T, PAGE> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.get_mut(id).unwrap_or_else(|| bad_id())
    }
}
