//! Functions that differ between Unix and Windows. Both platforms have the same set, documented in the Unix files.

#[cfg_attr(unix, path = "unix_files.rs")]
#[cfg_attr(windows, path = "windows_files.rs")]
mod files;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use files::*;
pub use system::*;

/// A process group that is killed when this value is dropped, as happens when its work is cancelled, or when claw is
/// killed.
pub struct Group {
    leader: u32,
    guard: Option<std::process::Child>,
}

impl Group {
    pub fn led_by(leader: u32) -> Self {
        Self { leader, guard: guard_group(leader) }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        kill_group(self.leader);
        if let Some(guard) = &mut self.guard {
            drop(guard.kill());
            drop(guard.wait());
        }
    }
}
