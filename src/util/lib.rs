//! Small helpers for all of claw, and what differs between operating systems.

mod macros;
pub mod os;

#[doc(hidden)]
pub use regex::Regex;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Work that panics must not lock the rest out.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In milliseconds since 1970, as every stored time is.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One that is blank counts as unset.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
