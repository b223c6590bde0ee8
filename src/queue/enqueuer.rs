//! Adding objects by their keys.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::error::EnqueueError;
use super::handle::Queue;
use super::options::AddOptions;
use crate::failure::{BoxError, Causes};
use crate::state::Added;
use crate::util::logging::{Text, emit};

type KeyOf<T, K> = dyn Fn(&T) -> Result<Option<K>, BoxError> + Send + Sync;

/// A queue together with the function that turns a `T` into its key, from [`Queue::enqueuer`].
///
/// Give a clone to each source of events.
pub struct Enqueuer<T: ?Sized, K> {
    queue: Queue<K>,
    key_of: Arc<KeyOf<T, K>>,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Makes a handle that adds objects. `key_of` returns an object's key, `None` to skip the
    /// object, or an error.
    ///
    /// ```
    /// let queue = requeue::Queue::<u32>::new();
    /// let lines = queue.enqueuer(|line: &str| match line {
    ///     "" => Ok(None),
    ///     id => Ok(Some(id.parse()?)),
    /// });
    /// assert!(lines.enqueue("17")?.is_some());
    /// assert!(lines.enqueue("")?.is_none());
    /// assert!(lines.enqueue("seventeen").is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "KeyFunc", alias = "MetaNamespaceKeyFunc")]
    pub fn enqueuer<T: ?Sized>(
        &self,
        key_of: impl Fn(&T) -> Result<Option<K>, BoxError> + Send + Sync + 'static,
    ) -> Enqueuer<T, K> {
        Enqueuer { queue: self.clone(), key_of: Arc::new(key_of) }
    }
}

impl<T: ?Sized, K: Hash + Eq + Clone + Send + Sync + 'static> Enqueuer<T, K> {
    /// [Adds](Queue::add) the object's key. Returns `None` if the key function skipped the object.
    /// It blocks where `add` would.
    ///
    /// # Errors
    ///
    /// If the key function fails, which is also logged as a warning, or the queue refuses the key.
    ///
    /// ```
    /// # use requeue::{Added, Queue};
    /// let queue = Queue::<String>::new();
    /// let words = queue.enqueuer(|word: &str| Ok(Some(word.to_lowercase())));
    /// assert_eq!(words.enqueue("Hello")?, Some(Added::New));
    /// assert_eq!(words.enqueue("HELLO")?, Some(Added::Merged));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn enqueue(&self, object: &T) -> Result<Option<Added>, EnqueueError<K>> {
        self.enqueue_with(object, AddOptions::new())
    }

    /// Like [`enqueue`](Self::enqueue), with any mix of [`AddOptions`].
    ///
    /// # Errors
    ///
    /// As for [`enqueue`](Self::enqueue).
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::<u32>::new();
    /// let lines = queue.enqueuer(|line: &str| Ok(Some(line.parse()?)));
    /// lines.enqueue_with("17", AddOptions::new().priority(5))?;
    /// assert_eq!(queue.try_take()?.priority(), 5);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn enqueue_with(
        &self,
        object: &T,
        options: AddOptions,
    ) -> Result<Option<Added>, EnqueueError<K>> {
        let key = (self.key_of)(object).map_err(|error| {
            let (queue, cause) = (Text(self.queue.name()), Text(Causes(&*error)));
            emit!(Warn, queue:%; "{queue}: the key function failed: {cause}");
            EnqueueError::Key(error)
        })?;
        Ok(key.map(|key| self.queue.add_with(key, options)).transpose()?)
    }
}

impl<T: ?Sized, K> Clone for Enqueuer<T, K> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), key_of: Arc::clone(&self.key_of) }
    }
}

impl<T: ?Sized, K> fmt::Debug for Enqueuer<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueuer").field("queue", &self.queue).finish_non_exhaustive()
    }
}
