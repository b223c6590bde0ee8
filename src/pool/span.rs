//! The `tracing` span around a run or a batch. It lasts until the result is dropped.

pub(super) use self::spans::enter;

#[cfg(feature = "tracing")]
mod spans {
    use std::fmt::Debug;

    use tracing::level_filters::LevelFilter;
    use tracing::{Dispatch, Id, Span, info_span};

    use crate::pool::announce::{Announcer, Subject};
    use crate::queue::Taken;
    use crate::util::contain::{Contained, catch_and_log};
    use crate::util::logging::Text;

    /// The span of a batch has its first key, and the highest retry count.
    #[inline(always)]
    pub fn enter<K: Debug>(
        at: &Announcer<'_, K>,
        is_batch: bool,
        taken: &Taken<K>,
    ) -> Option<Entered> {
        if LevelFilter::current() < LevelFilter::INFO {
            return None;
        }
        tell_subscriber(|| {
            let (queue, worker, key) =
                (Text(at.queue), at.worker, Text(Subject::Key(taken.keys.first())));
            let retries = taken.runs.iter().map(|run| run.retries).max();
            if is_batch {
                info_span!(target: "requeue", "batch", %queue, worker, %key, retries, keys = taken.keys.len())
            } else {
                info_span!(target: "requeue", "run", %queue, worker, %key, retries)
            }
        })
    }

    /// A subscriber is user code, so its panics are contained.
    fn tell_subscriber(span: impl FnOnce() -> Span) -> Option<Entered> {
        let entered = Entered(Contained::new(catch_and_log(SUBSCRIBER, span)?));
        entered.tell(Dispatch::enter);
        Some(entered)
    }

    const SUBSCRIBER: &str = "the tracing subscriber";

    /// Unlike `EnteredSpan`, it never closes the span while a panic of the subscriber unwinds. A second
    /// panic there would abort the process.
    pub struct Entered(Contained<Span>);

    impl Entered {
        fn tell(&self, step: fn(&Dispatch, &Id)) {
            catch_and_log(SUBSCRIBER, || self.0.with_subscriber(|(id, to)| step(to, id)));
        }
    }

    impl Drop for Entered {
        fn drop(&mut self) {
            self.tell(Dispatch::exit);
        }
    }
}

#[cfg(not(feature = "tracing"))]
mod spans {
    use crate::pool::announce::Announcer;
    use crate::queue::Taken;

    pub struct NoSpan;

    #[inline(always)]
    pub fn enter<K>(_: &Announcer<'_, K>, _is_batch: bool, _: &Taken<K>) -> NoSpan {
        NoSpan
    }
}
