//! Messages to the user, and signals from the user.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// The exit status that shells give to a program ended by Ctrl-C.
pub const INTERRUPTED: u8 = 130;

pub fn say(message: impl Display) {
    // `eprintln!` would panic if standard error is a closed pipe.
    let _ = writeln!(io::stderr(), "checksums: {message}");
}

/// Calls the next of `steps` at each Ctrl-C or SIGTERM. When none is left, exits at once.
///
/// SIGHUP is left alone: a handler for it would undo `nohup`.
pub fn on_signals(steps: Vec<impl FnOnce() + Send + 'static>) -> io::Result<()> {
    // One request can arrive as two signals: `timeout` signals its child and then the group.
    const ECHO: Duration = Duration::from_millis(500);

    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut requests = signals.forever();
        requests.next();
        for step in steps {
            step();
            let asked = Instant::now();
            requests.find(|_| asked.elapsed() > ECHO);
        }
        std::process::exit(INTERRUPTED.into());
    })?;
    Ok(())
}
