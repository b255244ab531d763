//! The steps of a pull that converts safetensors: from the settings, through the weights, to the staged GGUF files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::catalog::Source;
use super::fetch::{Fetch, Fetched, NotesOnly, length};
use super::import::{self, Import, ImportError, Whisper};
use super::listing::{Listing, SourceFile};
use super::supply::Supply;
use super::{StoreError, name, projector};
use crate::convert::{Quant, quantize};

/// Models with fewer parameters default to `Q8_0`, since four bits per weight would cost too much quality and save too
/// little memory.
const SMALL_MODEL_PARAMETERS: u64 = 1_000_000_000;

impl Fetch<'_> {
    pub(super) async fn import(
        &self,
        source: &Source,
        supply: &Supply,
        listing: &Listing,
    ) -> Result<Fetched, StoreError> {
        let failed = failed(source);
        let asked = self.target.quant().map(makeable).transpose()?;
        self.progress.note(&format!("importing {} from the safetensors in {source}", self.target.name));
        let settings = self.settings(source, supply, listing).await?;
        if import::is_whisper(&settings) {
            return self.import_whisper(source, supply, listing, &settings).await;
        }
        let (title, folder, work) =
            (name::of_folder(source.to_string().as_ref()), settings.clone(), self.work.to_owned());
        let import = in_background(move || Import::prepare(&folder, &title, &work)).await.map_err(failed)?;
        let mut shards = shards_of(&settings, listing).map_err(failed)?;

        let parameters = import.parameters();
        let usual = if parameters < SMALL_MODEL_PARAMETERS { "Q8_0" } else { "Q4_K_M" };
        let quant = asked.map_or_else(|| makeable(usual), Ok)?;
        let unquantised = supply.measure(&mut shards, self.progress).await?;
        let quantised = (parameters as f64 * quant.bits / 8.0) as u64;
        let projector_bytes = import.projector_bytes(quant);
        let kept = quantised + projector_bytes.unwrap_or(0);
        self.check_room(supply, &shards, kept, unquantised.saturating_add(kept))?;

        let (import, shards) = (Arc::new(import), self.obtain(supply, &shards).await?);
        if let Some(bytes) = projector_bytes {
            let (import, shards) = (Arc::clone(&import), shards.clone());
            let write = move |to: &Path| import.convert_projector(&shards, quant, to);
            let to = self.staged.join(projector::FILE);
            self.watch("converting the projector", &to, bytes, write).await.map_err(failed)?;
        }
        let (whole, file) = (self.work.join("unquantised.gguf"), format!("model-{}.gguf", quant.name));
        self.watch("converting", &whole, unquantised, move |to| import.convert(&shards, to)).await.map_err(failed)?;
        let (step, to) = (format!("quantising to {}", quant.name), self.staged.join(&file));
        let outcome = self.watch(&step, &to, quantised, move |to| quantize(&whole, to, quant)).await;
        outcome.map_err(|error| failed(error.into()))?;
        let has_projector = projector_bytes.is_some();
        Ok(Fetched { files: vec![file], has_projector, quant: Some(quant.name.into()), ..Fetched::default() })
    }

    async fn import_whisper(
        &self,
        source: &Source,
        supply: &Supply,
        listing: &Listing,
        settings: &Path,
    ) -> Result<Fetched, StoreError> {
        let (failed, quant) = (failed(source), makeable("Q8_0")?);
        if let Some(other) = self.target.quant().filter(|asked| !asked.eq_ignore_ascii_case(quant.name)) {
            return Err(StoreError::UnknownQuant(format!("{other} of Whisper"), quant.name.into()));
        }
        let whisper = Whisper::prepare(settings, &name::of_folder(source.to_string().as_ref())).map_err(failed)?;
        let mut shards = shards_of(settings, listing).map_err(failed)?;
        supply.measure(&mut shards, self.progress).await?;
        let bytes = (whisper.parameters() as f64 * quant.bits / 8.0) as u64;
        self.check_room(supply, &shards, bytes, bytes)?;

        let shards = self.obtain(supply, &shards).await?;
        let file = format!("model-{}.gguf", quant.name);
        let write = move |to: &Path| whisper.convert(&shards, to);
        self.watch("converting", &self.staged.join(&file), bytes, write).await.map_err(failed)?;
        Ok(Fetched { files: vec![file], quant: Some(quant.name.into()), ..Fetched::default() })
    }

    /// Returns a folder with the model's configuration and tokenizer files, downloading them if necessary.
    async fn settings(&self, source: &Source, supply: &Supply, listing: &Listing) -> Result<PathBuf, StoreError> {
        let notes = NotesOnly(self.progress);
        let downloader = match supply {
            Supply::Hub(repository) => repository.downloader(self.options.limit_rate, &notes),
            Supply::Folder(folder) => return Ok(folder.to_path_buf()),
        };
        for mut file in import::SETTINGS_FILES.iter().filter_map(|name| listing.file(name).cloned()) {
            if file.size == 0 {
                downloader.hub.describe(downloader.repository, &mut file, self.progress).await?;
            }
            if file.size > import::MAX_SETTINGS_BYTES {
                let lack = format!("has a {} over the limit of {} MiB", file.path, import::MAX_SETTINGS_BYTES >> 20);
                return Err(StoreError::Lacks { place: source.to_string(), lack });
            }
            let path = self.work.join(&file.path);
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(StoreError::at(&path))?;
            downloader.fetch(&file, &path).await?;
        }
        Ok(self.work.to_owned())
    }

    /// Runs a job that writes about `total` bytes to `output`, and reports how far that file has grown.
    async fn watch<T, F>(&self, step: &str, output: &Path, total: u64, job: F) -> T
    where
        T: Send + 'static,
        F: FnOnce(&Path) -> T + Send + 'static,
    {
        self.progress.begin(step, 0, total);
        let path = output.to_owned();
        let mut job = std::pin::pin!(in_background(move || job(&path)));
        loop {
            match tokio::time::timeout(Duration::from_millis(200), &mut job).await {
                Ok(outcome) => return outcome,
                Err(_) => self.progress.advance(length(output).min(total)),
            }
        }
    }
}

fn failed(source: &Source) -> impl Fn(ImportError) -> StoreError + Copy + '_ {
    move |cause| StoreError::Import { place: source.to_string(), cause: Box::new(cause) }
}

/// Returns the files of a source that hold the weights.
fn shards_of(settings: &Path, listing: &Listing) -> Result<Vec<SourceFile>, ImportError> {
    let shard = |name: String| listing.file(&name).cloned().ok_or(ImportError::Missing(format!("file {name:?}")));
    import::shard_names(settings)?.into_iter().map(shard).collect()
}

fn makeable(name: &str) -> Result<Quant, StoreError> {
    Quant::named(name)
        .ok_or_else(|| StoreError::UnknownQuant(name.into(), Quant::ALL.map(|quant| quant.name).join(", ")))
}

async fn in_background<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(job).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
