//! Gives an installed model a second name.

use std::path::Path;

use super::local::link_or_copy;
use super::manifest::Manifest;
use super::name::canonical;
use super::pull::swap_in;
use super::{Installed, Quiet, Store, StoreError, remove_folder};

/// Installs `model` again as `name`, with hard links to its files, so that the weights are stored once and either name
/// can be removed. Only a file system without hard links gets a second copy. Another model is never replaced.
pub fn copy(store: &Store, model: &Installed, name: &str) -> Result<(), StoreError> {
    let name = canonical(name);
    let paths = store.paths(&name)?;
    let _lock = paths.try_lock()?.ok_or_else(|| StoreError::Busy(name.clone()))?;
    model.check_size()?;
    match Installed::read(paths.model.clone())? {
        Some(other) if !has_same_weights(&other.manifest, &model.manifest) => {
            return Err(StoreError::Occupied { name: other.manifest.name, origin: other.manifest.origin });
        }
        Some(earlier) if earlier.is_whole() => return Ok(()),
        _ => {}
    }
    let (staged, replaced) = (paths.download.join("model"), paths.download.join("replaced"));
    let outcome = remove_folder(&replaced)
        .and_then(|()| stage(model, &name, &staged))
        .and_then(|()| swap_in(&staged, &paths.model, &replaced).map_err(StoreError::at(&paths.model)));
    // The folder stays if it also holds an unfinished pull.
    drop((remove_folder(&staged), remove_folder(&replaced), std::fs::remove_dir(&paths.download)));
    outcome
}

fn has_same_weights(one: &Manifest, other: &Manifest) -> bool {
    (&one.origin, &one.files, one.bytes, &one.sums) == (&other.origin, &other.files, other.bytes, &other.sums)
}

fn stage(model: &Installed, name: &str, staged: &Path) -> Result<(), StoreError> {
    remove_folder(staged)?;
    std::fs::create_dir_all(staged).map_err(StoreError::at(staged))?;
    for file in model.manifest.all_files() {
        let from = model.folder.join(file);
        // A symlink leads out of the store, to a file that removing the model leaves alone.
        link_or_copy(&from, &staged.join(file), from.is_symlink(), &Quiet)?;
    }
    Manifest { name: name.to_owned(), ..model.manifest.clone() }.write(staged)
}
