//! Checks the results of raw system calls.

use std::io;

/// Converts the return value of a call that fails by returning -1 and setting `errno`.
pub fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
