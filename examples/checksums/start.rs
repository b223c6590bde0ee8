//! Builds the program in main.rs on Unix, and a message elsewhere.

#[cfg(unix)]
#[path = "main.rs"]
mod program;

#[cfg(unix)]
use program::main;

#[cfg(not(unix))]
fn main() -> std::process::ExitCode {
    eprintln!("checksums: this example needs Unix");
    std::process::ExitCode::FAILURE
}
