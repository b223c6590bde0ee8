//! The `tracing` span around a run or a batch. It lasts until the result is dropped.

pub(super) use self::spans::{enter_batch, enter_run};

#[cfg(feature = "tracing")]
mod spans {
    use std::fmt::Debug;

    use tracing::level_filters::LevelFilter;
    use tracing::{Dispatch, Id, Span, info_span};

    use crate::pool::announce::{Announcer, Subject};
    use crate::util::contain::{Contained, catch_and_log};
    use crate::util::logging::Text;

    #[inline(always)]
    pub fn enter_run<K: Debug>(
        at: &Announcer<'_, K>,
        key: Option<&K>,
        retries: u32,
    ) -> impl Sized + use<K> {
        enter(|| {
            let (queue, key) = (Text(at.queue), Text(Subject::Key(key)));
            info_span!(target: "requeue", "run", %queue, worker = at.worker, %key, retries)
        })
    }

    /// The span has the first key, and the highest retry count.
    pub fn enter_batch<K: Debug, R: Iterator<Item = u32>>(
        at: &Announcer<'_, K>,
        keys: &[K],
        retries: R,
    ) -> Option<Entered> {
        enter(|| {
            let (queue, key) = (Text(at.queue), Text(Subject::Key(keys.first())));
            let (worker, keys, retries) = (at.worker, keys.len(), retries.max());
            info_span!(target: "requeue", "batch", %queue, worker, %key, retries, keys)
        })
    }

    fn enter(span: impl FnOnce() -> Span) -> Option<Entered> {
        if LevelFilter::current() < LevelFilter::INFO { None } else { tell_subscriber(span) }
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

    pub struct NoSpan;

    #[inline(always)]
    pub fn enter_run<K>(_: &Announcer<'_, K>, _key: Option<&K>, _retries: u32) -> NoSpan {
        NoSpan
    }

    pub fn enter_batch<K>(_: &Announcer<'_, K>, _: &[K], _: impl Iterator<Item = u32>) -> NoSpan {
        NoSpan
    }
}
