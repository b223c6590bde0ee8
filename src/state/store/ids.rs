//! Which ids are in use, and which is the lowest that is not.

use super::column::{Id, bad_id, trim};

/// The ids that one word of bits stands for.
pub(crate) const WORD: usize = u64::BITS as usize;

/// It always hands out the lowest free id. So what is added together lies together in memory, and the
/// highest ids fall out of use, which lets their pages go.
#[derive(Default)]
pub(crate) struct Ids {
    /// One bit for each id, set if it is in use.
    words: Vec<u64>,
    /// The first word with a free id. It may be the one after the last.
    first_open: usize,
    /// The words that are full, as ids in use. Each level of this is 64 times smaller.
    full: Option<Box<Ids>>,
}

impl Ids {
    #[inline]
    pub fn take_lowest(&mut self) -> Id {
        let number = self.first_open;
        if number == self.words.len() {
            self.words.push(0);
        }
        let word = self.words.get_mut(number).unwrap_or_else(|| bad_id());
        let bit = word.trailing_ones();
        // This sets the lowest bit that is clear.
        *word |= *word + 1;
        if *word == u64::MAX {
            self.find_next_open();
        }
        (number * WORD) as Id + bit
    }

    /// Returns its word, which has a bit for each id that is still in use.
    #[inline]
    pub fn give_back(&mut self, id: Id) -> u64 {
        let number = id as usize / WORD;
        let word = self.words.get_mut(number).unwrap_or_else(|| bad_id());
        let old = *word;
        *word &= !(1 << (id as usize % WORD));
        let left = *word;
        if old == u64::MAX {
            self.reopen(number);
        }
        left
    }

    /// Given that no id from `end` on is in use, returns a lower such end if there is one. It looks at
    /// one word only.
    pub fn lower_end(&self, end: Id) -> Id {
        let number = (end as usize - 1) / WORD;
        ((number + 1) * WORD) as Id - self.words[number].leading_zeros()
    }

    /// Gives back the memory for the ids from `end` on, of which none is in use.
    pub fn truncate(&mut self, end: Id) {
        let words = (end as usize).div_ceil(WORD);
        self.words.truncate(words);
        trim(&mut self.words);
        if let Some(full) = &mut self.full {
            full.truncate(words as Id);
        }
    }

    #[cold]
    fn find_next_open(&mut self) {
        let full = self.full.get_or_insert_default();
        // The word that has just filled was the lowest that was not full.
        full.take_lowest();
        self.first_open = full.lowest() as usize;
    }

    #[cold]
    fn reopen(&mut self, number: usize) {
        self.full.as_mut().unwrap_or_else(|| bad_id()).give_back(number as Id);
        self.first_open = self.first_open.min(number);
    }

    fn lowest(&self) -> Id {
        let bit = self.words.get(self.first_open).map_or(0, |word| word.trailing_ones());
        (self.first_open * WORD) as Id + bit
    }
}
