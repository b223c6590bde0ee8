//! A user's error, kept so that its type can be found again.

use std::error::Error;
use std::fmt;

/// Any error that can cross threads.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// The error of a `Failure`.
///
/// It is an error itself only to be the source of a `TicketError`. There it marks where the chain
/// crosses into the failure of another run.
pub(crate) enum Wrapped {
    Boxed(BoxError),
    /// Boxing this would hide the type of the error that it holds.
    #[cfg(feature = "anyhow")]
    Anyhow(anyhow::Error),
}

impl Wrapped {
    pub fn new<E: Into<BoxError> + 'static>(error: E) -> Self {
        // In an `Option`, so that it can be moved out through a reference.
        let error = &mut Some(error);
        #[cfg(feature = "anyhow")]
        if let Some(whole) = (error as &mut dyn std::any::Any).downcast_mut().and_then(Option::take)
        {
            return Self::Anyhow(whole);
        }
        Self::Boxed(error.take().expect("it has not been taken").into())
    }

    pub fn get(&self) -> &(dyn Error + Send + Sync + 'static) {
        match self {
            Self::Boxed(error) => &**error,
            #[cfg(feature = "anyhow")]
            Self::Anyhow(error) => &**error,
        }
    }
}

impl fmt::Debug for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.get(), f)
    }
}

impl fmt::Display for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(in the run of that key)")
    }
}

impl Error for Wrapped {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.get().source()
    }
}
