//! What is stored by a key's id, and so has to follow the key when the table moves it.

use super::column::{Column, Id};

pub(crate) trait ByKey {
    /// Moves what is stored for one id to another, which has nothing.
    fn renumber(&mut self, from: Id, to: Id);
    /// Gives back the memory for the ids from `end` on, of which none is in use.
    fn truncate(&mut self, end: Id);
}

impl<T: Default> ByKey for Column<T> {
    fn renumber(&mut self, from: Id, to: Id) {
        match self.get_mut(from).map(std::mem::take) {
            Some(value) => self.set(to, value),
            None => drop(self.take(to)),
        }
    }

    fn truncate(&mut self, end: Id) {
        self.drop_pages_from(end);
    }
}

impl<T: ByKey, const N: usize> ByKey for [T; N] {
    fn renumber(&mut self, from: Id, to: Id) {
        self.iter_mut().for_each(|each| each.renumber(from, to));
    }

    fn truncate(&mut self, end: Id) {
        self.iter_mut().for_each(|each| each.truncate(end));
    }
}

/// Declares a struct whose fields are all [`ByKey`]. A new field follows its key with no further code.
macro_rules! columns {
    (struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Default)]
        struct $name {
            $($(#[$doc])* $field: $type,)*
        }

        impl ByKey for $name {
            fn renumber(&mut self, from: Id, to: Id) {
                $(self.$field.renumber(from, to);)*
            }

            fn truncate(&mut self, end: Id) {
                $(self.$field.truncate(end);)*
            }
        }
    };
}
pub(crate) use columns;
