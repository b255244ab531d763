//! A model's projector: the second GGUF file, which turns an image into input for the model.

use std::path::Path;

use super::catalog::Source;
use super::fetch::Fetch;
use super::listing::{Listing, SourceFile, files_in};
use super::local::link_or_copy;
use super::manifest::Projector;
use super::supply::Supply;
use super::{Installed, Local, StoreError, companions, sum_of_file};
use crate::whole_weights;
use claw_gguf::{Header, Value};

/// The projector's name in a model's folder.
pub const FILE: &str = "mmproj.gguf";

/// Projector types from before llama.cpp's converter, whose `projection_dim` is not the width of their output.
const OLDER_TYPES: [&str; 6] = ["mlp", "mlp_norm", "ldp", "ldpv2", "resampler", "adapter"];

/// The outcome of looking for the projector of an installed model.
pub enum Search {
    Added(Box<Installed>),
    /// No source has one.
    Absent,
    /// A source that may have one did not answer.
    Unanswered(StoreError),
}

impl Fetch<'_> {
    /// Returns the projector to take from a source, for the model at the path `model` in it.
    pub(super) fn projector_in(&self, supply: &Supply, listing: &Listing, model: &str) -> Option<SourceFile> {
        if !self.target.wants_projector {
            return None;
        }
        let found = listing.projector(model, self.target.projector_quant.as_deref())?;
        // A repository holds what belongs together, whereas a folder may hold anything.
        if matches!(supply, Supply::Folder(_)) && !listing.pairs(model, &found.path) {
            let advice = "`claw import MODEL --mmproj FILE` takes it";
            self.progress.note(&format!("{} is left out, since it may be another model's; {advice}", found.path));
            return None;
        }
        Some(found.clone())
    }

    /// Says so if the catalog names a projector and none was found.
    pub(super) fn note_missing_projector(&self) {
        if self.target.projector_quant.is_some() {
            self.progress.note(&format!("found no projector for {}, so it cannot see images", self.target.name));
        }
    }

    /// Stages the projector that was obtained at `from`. Returns false if it does not suit `model`, which then works
    /// without it.
    pub(super) fn stage_projector(&self, supply: &Supply, from: &Path, model: &Path) -> Result<bool, StoreError> {
        if let Err(fault) = check(from, model) {
            self.progress.note(&format!("the projector is left out, since {fault}"));
            return Ok(false);
        }
        supply.place(from, &self.staged.join(FILE), self.progress).map(|()| true)
    }

    /// Stages the projector that was named for a local GGUF file, or else the one that lies beside it. Returns whether
    /// there is one.
    pub(super) fn link_projector(&self, local: &Local, model: &Path) -> Result<bool, StoreError> {
        let link = |from: &Path| link_or_copy(from, &self.staged.join(FILE), local.will_stay, self.progress);
        if let Some(named) = local.projector.as_ref().filter(|_| self.target.wants_projector) {
            check(named, model).map_err(|fault| StoreError::BadProjector { file: named.clone(), fault })?;
            return link(named).map(|()| true);
        }
        let folder = local.path.parent().unwrap_or(&local.path);
        let listing = Listing::new(companions::without_companions(files_in(folder).unwrap_or_default()));
        let name = local.path.file_name().unwrap_or_default().to_string_lossy();
        let Some(beside) = self.projector_in(&Supply::Folder(folder.to_owned()), &listing, &name) else {
            return Ok(false);
        };
        let path = folder.join(&beside.path);
        if let Err(fault) = check(&path, model) {
            self.progress.note(&format!("{} is left out, since {fault}", beside.path));
            return Ok(false);
        }
        self.progress.note(&format!("taking {} as its projector", beside.path));
        link(&path).map(|()| true)
    }

    /// Adds a projector to an installed model, from the first source that has one. The weights are not touched.
    pub(super) async fn add_projector(&self, model: &Installed) -> Result<Search, StoreError> {
        let mut search = Search::Absent;
        for source in &self.target.sources {
            self.clear()?;
            let (supply, listing) = match Supply::open(source, self.progress).await {
                Ok(opened) => opened,
                Err(error) => {
                    search = Search::Unanswered(error);
                    continue;
                }
            };
            let weights = model.manifest.files.first().map_or("", String::as_str);
            let Some(file) = self.projector_in(&supply, &listing, weights) else { continue };
            if self.obtain_projector(source, &supply, file, model).await? {
                return self.attach(model.clone()).map(|model| Search::Added(model.into()));
            }
        }
        Ok(search)
    }

    async fn obtain_projector(
        &self,
        source: &Source,
        supply: &Supply,
        file: SourceFile,
        model: &Installed,
    ) -> Result<bool, StoreError> {
        let mut files = [file];
        let bytes = supply.measure(&mut files, self.progress).await?;
        self.check_room(supply, &files, model.manifest.weight_bytes().saturating_add(bytes), 0)?;
        self.progress.note(&format!("adding the projector of {} from {source}", model.manifest.name));
        let paths = self.obtain(supply, &files).await?;
        self.stage_projector(supply, &paths[0], &model.path())
    }

    /// Moves the staged projector into a model's folder. The manifest comes last, so that an interruption leaves the
    /// model as it was.
    fn attach(&self, mut model: Installed) -> Result<Installed, StoreError> {
        let (staged, place) = (self.staged.join(FILE), model.folder.join(FILE));
        let projector = describe(&staged)?;
        let sum = sum_of_file(&staged, self.progress)?;
        std::fs::rename(&staged, &place).map_err(StoreError::at(&place))?;
        let manifest = &mut model.manifest;
        manifest.bytes = manifest.weight_bytes().saturating_add(projector.bytes);
        // Without the sums of the weights, one for the projector would make `claw verify` claim too much.
        if !manifest.sums.is_empty() {
            manifest.sums.insert(FILE.into(), sum);
        }
        manifest.projector = Some(projector);
        manifest.text_only = false;
        manifest.write(&model.folder)?;
        Ok(model)
    }
}

/// Puts a staged projector safely on disk, and returns its description for the manifest.
pub fn describe(path: &Path) -> Result<Projector, StoreError> {
    claw_util::os::sync(path).map_err(StoreError::at(path))?;
    Ok(Projector { file: FILE.into(), bytes: path.metadata().map_err(StoreError::at(path))?.len() })
}

/// Checks that a file is a whole projector for images whose output fits `model`. The error says why it is not.
fn check(projector: &Path, model: &Path) -> Result<(), String> {
    let header = Header::read(projector).map_err(|error| error.to_string())?;
    if header.architecture() != "clip" {
        return Err("it is no projector".into());
    }
    whole_weights(projector, &header).map_err(|error| error.to_string())?;
    if header.metadata.get("clip.has_vision_encoder") != Some(&Value::Bool(true)) {
        return Err("it takes no images".into());
    }
    let kind = header.text("clip.projector_type").or(header.text("clip.vision.projector_type"));
    let gives =
        header.count("clip.vision.projection_dim").filter(|_| kind.is_some_and(|it| !OLDER_TYPES.contains(&it)));
    let takes = Header::read(model).ok().and_then(|model| model.setting("embedding_length")?.as_count());
    match gives.zip(takes) {
        Some((gives @ 1.., takes)) if gives != takes => {
            Err(format!("it was made for a model of width {gives}, and this one has {takes}"))
        }
        _ => Ok(()),
    }
}
