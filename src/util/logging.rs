//! Logging that survives a panicking logger, and keeps users' text on one line.

use std::fmt::{self, Display, Write};

use super::panic::catch;

/// Like `log::log!`, but a panic in the logger is swallowed. Never call it under the queue's lock.
macro_rules! emit_at {
    ($level:expr, $($record:tt)+) => {
        if $crate::util::logging::enabled($level) {
            let _ = $crate::util::panic::catch(|| log::log!($level, $($record)+));
        }
    };
}

/// [`emit_at`], with the name of a level.
macro_rules! emit {
    ($level:ident, $($record:tt)+) => {
        $crate::util::logging::emit_at!(log::Level::$level, $($record)+)
    };
}
pub(crate) use {emit, emit_at};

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
