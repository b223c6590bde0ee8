//! Signals, messages and the exit status.

use std::io::{self, Write};
use std::process::ExitCode;

/// Writes a line in one piece. Unlike `println!`, it does not panic if the reader has gone.
pub fn print_line(mut stream: impl Write, line: &str) {
    let _ = stream.write_all(format!("{line}\n").as_bytes());
}

/// Prints an error with its causes on one line, and makes it exit status 1.
pub fn exit_code(program: &str, result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    print_line(io::stderr(), &format!("{program}: {error:#}"));
    ExitCode::FAILURE
}

/// Calls `stop` at Ctrl-C or SIGTERM. A second signal ends the program even if it is stuck.
///
/// SIGHUP is left as it was inherited, so that `nohup` works.
#[cfg(unix)]
pub fn on_stop_signal(stop: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    use std::thread;
    use std::time::Duration;

    use signal_hook::consts::{SIGINT, SIGTERM};

    /// Longer than an orderly stop takes. One request can arrive as two signals (`timeout` signals
    /// its child and then the group), and that must not cut the stop short.
    const TIME_TO_STOP: Duration = Duration::from_secs(5);

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        stop();
        if let Some(second) = signals.next() {
            thread::sleep(TIME_TO_STOP);
            // It fails only for a signal that it does not know.
            let _ = signal_hook::low_level::emulate_default_handler(second);
        }
    })?;
    Ok(())
}

/// Calls `stop` at Ctrl-C.
#[cfg(not(unix))]
pub fn on_stop_signal(stop: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    Ok(ctrlc::set_handler(stop)?)
}
