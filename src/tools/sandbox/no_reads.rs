//! A stub for systems that cannot report which files a command reads.

use std::path::Path;

pub enum ReadWatch {}

impl ReadWatch {
    pub fn start(_: &Path, _: &[String]) -> Option<Self> {
        None
    }

    pub fn read_paths(self) -> Vec<String> {
        match self {}
    }
}
