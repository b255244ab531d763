//! Small helpers for all of claw, and what differs between operating systems.

mod control_chars;
mod file_lock;
mod macros;
pub mod os;

pub use control_chars::escape_control_chars;
pub use file_lock::FileLock;
#[doc(hidden)]
pub use regex::Regex;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex and ignores poisoning, so that a panic in one thread does not lock out the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the current time in milliseconds since the Unix epoch, the unit of every stored time.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the trimmed value of an environment variable, or `None` if it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
