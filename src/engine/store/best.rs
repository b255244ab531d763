//! Chooses among the installed models when the user has named none.

use super::{Installed, Kind, ModelFile, Store, StoreError};

impl Store {
    /// Returns the largest undamaged model of a kind.
    pub fn best(&self, kind: Kind) -> Result<ModelFile, StoreError> {
        let largest = self.whole(kind)?.pop();
        self.file_of(largest.ok_or(StoreError::NoneOfKind(kind))?)
    }

    /// Returns the largest chat model that sees and whose files fit in `memory_bytes`, or the smallest if none fits.
    pub fn best_seeing(&self, memory_bytes: u64) -> Result<ModelFile, StoreError> {
        let mut seeing = self.whole(Kind::Chat)?;
        seeing.retain(|model| model.manifest.projector.is_some());
        let fitting = seeing.iter().rfind(|model| model.manifest.bytes <= memory_bytes);
        match fitting.or(seeing.first()) {
            Some(model) => self.file_of(model.clone()),
            None => Err(StoreError::NoneThatSees { lacking: self.lacking_projector()? }),
        }
    }

    /// Returns the undamaged models of a kind, smallest first.
    fn whole(&self, kind: Kind) -> Result<Vec<Installed>, StoreError> {
        let mut models = self.installed()?;
        models.retain(|model| model.manifest.kind == kind && model.is_whole());
        models.sort_by_key(|model| model.manifest.bytes);
        Ok(models)
    }

    /// Returns the name of an installed model that would see once `claw pull` has added its projector.
    fn lacking_projector(&self) -> Result<Option<String>, StoreError> {
        let catalog = super::Catalog::load(&self.home)?;
        let sees = |name: &String| catalog.entry(name).is_some_and(|entry| entry.projector.is_some());
        Ok(self.whole(Kind::Chat)?.into_iter().map(|model| model.manifest.name).find(sees))
    }
}
