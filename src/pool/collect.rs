//! A job whose handler returns a value for each key.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::builder::PoolBuilder;
use super::context::{RunContext, Stopped};
use super::error::{PoolError, PoolErrorKind};
use crate::failure::{Failure, StopReason};
use crate::state::Failed;
use crate::sync::Mutex;
use crate::util::contain::{catch_and_log, discard};

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> PoolBuilder<'_, K> {
    /// Like [`until_idle`](Self::until_idle) and [`run`](Self::run), for a handler that returns a value.
    ///
    /// Every key that was accepted and not removed is in the map: with its last value, with the failure that it
    /// was given up for, or with [`Stopped`] if a token or a close cut the job short.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run), but never `KeysFailed`.
    ///
    /// ```
    /// use requeue::{Failure, Queue, ThreadPool};
    ///
    /// let queue = Queue::new();
    /// queue.add_all(["7", "seven"])?;
    /// let numbers = ThreadPool::builder(&queue).collect(|text, _| text.parse::<u32>().map_err(Failure::permanent))?;
    /// assert!(matches!(numbers["7"], Ok(7)));
    /// assert!(numbers["seven"].is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "map", alias = "par_map", alias = "results")]
    pub fn collect<T: Send>(
        self,
        handler: impl Fn(&K, &RunContext<K>) -> Result<T, Failure> + Send + Sync,
    ) -> Result<HashMap<K, Result<T, Arc<Failure>>>, PoolError> {
        let results = Mutex::new(HashMap::new());
        let store = |key: K, result| {
            let mut results = results.lock();
            // An insert alone would keep the older of two equal keys.
            let earlier = results.remove_entry(&key);
            results.insert(key, result);
            drop(results);
            if let Some((key, result)) = earlier {
                discard(key);
                discard(result);
            }
        };
        // The map must not lack a key, so a panic in its `Clone`, `Hash` or `Eq` is an error.
        let lacks_key = AtomicBool::new(false);
        let store_failure = |key: Option<&K>, failure: &Arc<Failure>| {
            let stored = catch_and_log("collecting a key", || {
                key.map(|key| store(key.clone(), Err(Arc::clone(failure))))
            });
            lacks_key.fetch_or(stored.flatten().is_none(), Ordering::Relaxed);
        };
        let mut builder: PoolBuilder<'_, K> = self.until_idle().allow_failures();
        builder.setup.policy.on_give_up = Some(Box::new(&store_failure));
        let report = builder.run(|key, context| {
            let value = handler(key, context)?;
            if !context.counts_as_stopped() {
                store(key.clone(), Ok(value));
            }
            Ok(())
        })?;
        report.failed.into_iter().for_each(Failed::discard);
        let stopped = Arc::new(Failure::from(Stopped(StopReason::Pool)));
        for info in report.unfinished {
            store_failure(Some(&info.key), &stopped);
            discard(info);
        }
        if lacks_key.into_inner() {
            let message = "a key panicked as its result was collected";
            return Err(PoolError::new(PoolErrorKind::Panic, message.to_owned()));
        }
        Ok(results.into_inner())
    }
}
