//! Checks that this machine has the memory and disk space for a model, before the download starts.

use std::path::Path;

use super::StoreError;
use crate::machine;

/// Memory that the program and the smallest useful context window take besides the weights.
const WORKING_BYTES: u64 = 256 << 20;

/// Checks that the model fits in total memory, since the memory that is free during a pull says little about when the
/// model runs.
pub fn check_memory(name: &str, weights: u64) -> Result<(), StoreError> {
    let (needed, total) = (weights.saturating_add(WORKING_BYTES), machine::memory().total);
    if needed > total { Err(StoreError::Memory { name: name.to_owned(), needed, total }) } else { Ok(()) }
}

pub fn check_disk(folder: &Path, needed: u64) -> Result<(), StoreError> {
    let free = fs4::available_space(folder).map_err(StoreError::at(folder))?;
    if needed > free { Err(StoreError::Disk { folder: folder.to_owned(), needed, free }) } else { Ok(()) }
}
