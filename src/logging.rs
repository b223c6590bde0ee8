//! Logging that survives a panicking logger, and keeps users' text on one line.

use std::error::Error;
use std::fmt::{self, Display, Write};

use crate::contain::catch;

/// Like `log::log!`, but a panic in the logger is swallowed. Never call it under the queue's lock.
macro_rules! emit {
    ($level:ident, $($record:tt)+) => {
        if $crate::logging::enabled(log::Level::$level) {
            let _ = $crate::contain::catch(|| log::log!(log::Level::$level, $($record)+));
        }
    };
}
pub(crate) use emit;

/// Whether `level` passes the global filter. Unlike `log_enabled!`, this calls no user code.
#[inline]
pub(crate) fn enabled(level: log::Level) -> bool {
    level <= log::STATIC_MAX_LEVEL && level <= log::max_level()
}

/// Shows a user's value with its control characters escaped, or a note if formatting it fails.
pub(crate) struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(text) = catch(|| self.0.to_string()) else {
            return f.write_str("(unprintable)");
        };
        text.chars().try_for_each(|c| {
            if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Shows an error and then its sources, as `outer: inner: root`.
pub(crate) struct Chain<'a>(pub &'a (dyn Error + 'static));

impl Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = self.0.to_string();
        for source in chain(self.0).skip(1) {
            let cause = format!(": {source}");
            // Some errors print their source themselves.
            if !line.ends_with(&cause) {
                line += &cause;
            }
        }
        f.write_str(&line)
    }
}

/// An error and then its sources. The length is bounded, because a faulty chain can be a loop.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source()).take(256)
}
