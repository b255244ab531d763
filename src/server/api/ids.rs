//! The id and the time that a response is stamped with.

/// Returns a random id that starts with `prefix` and that other clients cannot guess.
pub(super) fn new_id(prefix: &str) -> String {
    let half = || getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
    format!("{prefix}{:016x}{:016x}", half(), half())
}

pub(super) fn unix_time() -> i64 {
    jiff::Timestamp::now().as_second()
}
