//! Finds the folders that the host has mounted.

use std::path::PathBuf;

use claw_util::variable;

pub(super) fn folder(name: &str, usual: &str) -> PathBuf {
    variable(name).unwrap_or_else(|| usual.to_owned()).into()
}
