//! Numbers that the environment may override.

use std::fmt::Display;
use std::str::FromStr;

pub fn setting<T: FromStr<Err: Display>>(variable: &str, default: T) -> T {
    let Some(text) = std::env::var_os(variable) else {
        return default;
    };
    let parsed = text.to_string_lossy().trim().replace('_', "").parse();
    parsed.unwrap_or_else(|error| panic!("{variable} is {text:?}, not a whole number: {error}"))
}
