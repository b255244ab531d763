//! Gets a model's GGUF files out of one source: as they are, or converted from safetensors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::catalog::Source;
use super::companions::without_companions;
use super::download::{Downloader, partial_name};
use super::hub::Hub;
use super::import::{self, Import, ImportError};
use super::listing::{Gguf, Listing, SourceFile, files_in};
use super::local::link_or_copy;
use super::target::Target;
use super::{Progress, PullOptions, StoreError, name, remove_folder, space_check};
use crate::convert::{Quant, quantize};

/// Models with fewer parameters default to `Q8_0`, since four bits per weight would cost too much quality and save too
/// little memory.
const SMALL_MODEL_PARAMETERS: u64 = 1_000_000_000;

/// The settings and folders of one pull.
pub struct Fetch<'a> {
    pub target: &'a Target,
    pub options: &'a PullOptions,
    pub progress: &'a dyn Progress,
    /// The folder for downloads, which are kept after a failure.
    pub partials: &'a Path,
    /// The folder for intermediate files.
    pub work: &'a Path,
    /// The folder for the result.
    pub staged: &'a Path,
}

#[derive(Default)]
pub struct Fetched {
    /// Names of the GGUF files in [`Fetch::staged`].
    pub files: Vec<String>,
    pub licences: Vec<String>,
    pub quant: Option<String>,
    /// Expected checksums that have not been verified yet, by file name.
    pub promised: BTreeMap<String, String>,
}

/// A source that has been opened.
enum OpenSource<'a> {
    Hub(Downloader<'a>),
    Folder(&'a Path),
}

impl Fetch<'_> {
    pub async fn from(&self, source: &Source) -> Result<Fetched, StoreError> {
        for folder in [self.work, self.staged] {
            remove_folder(folder)?;
            std::fs::create_dir_all(folder).map_err(StoreError::at(folder))?;
        }
        let hub;
        let (listing, supply) = match source {
            Source::Repository(repository) => {
                hub = Hub::from_environment()?;
                let (limit_rate, progress) = (self.options.limit_rate, self.progress);
                (
                    hub.list(repository, progress).await?,
                    OpenSource::Hub(Downloader { hub: &hub, repository, limit_rate, progress }),
                )
            }
            Source::File(local) => return self.link(local),
            Source::Folder(folder) if !folder.is_dir() => return Err(StoreError::NoFolder(folder.clone())),
            Source::Folder(folder) => {
                let files = files_in(folder).map_err(StoreError::at(folder))?;
                (Listing::new(without_companions(files)), OpenSource::Folder(folder))
            }
        };
        let mut fetched = match listing.gguf(self.target.quant()) {
            Ok(gguf) => self.take(source, &supply, gguf).await,
            Err(_) if listing.has_safetensors() => self.import(source, &supply, &listing).await,
            Err(lack) => Err(StoreError::Lacks { place: source.to_string(), lack }),
        }?;
        for file in listing.licences() {
            match self.keep(&supply, file.clone()).await {
                Ok(()) => fetched.licences.push(file.path.clone()),
                Err(error) => self.progress.note(&format!("{} is not kept: {error}", file.path)),
            }
        }
        Ok(fetched)
    }

    /// Copies or downloads a small file, such as a licence, into the staged model's folder.
    async fn keep(&self, supply: &OpenSource<'_>, file: SourceFile) -> Result<(), StoreError> {
        let (to, mut files) = (self.staged.join(&file.path), [file]);
        supply.measure(&mut files).await?;
        match supply {
            OpenSource::Hub(it) => {
                Downloader { progress: &NotesOnly(self.progress), ..*it }.fetch(&files[0], &to).await
            }
            OpenSource::Folder(it) => {
                std::fs::copy(it.join(&files[0].path), &to).map(drop).map_err(StoreError::at(&to))
            }
        }
    }

    async fn take(&self, source: &Source, supply: &OpenSource<'_>, mut gguf: Gguf) -> Result<Fetched, StoreError> {
        let bytes = supply.measure(&mut gguf.parts).await?;
        self.check_room(supply, &gguf.parts, bytes, 0)?;
        self.progress.note(&format!("pulling {} from {source}", self.target.name));
        for (part, from) in gguf.parts.iter().zip(self.obtain(supply, &gguf.parts).await?) {
            let to = self.staged.join(part.name());
            match supply {
                OpenSource::Hub(_) => std::fs::rename(&from, &to).map_err(StoreError::at(&to))?,
                OpenSource::Folder(_) => link_or_copy(&from, &to, false, self.progress)?,
            }
        }
        let files = gguf.parts.iter().map(|part| part.name().to_owned()).collect();
        Ok(Fetched { files, quant: gguf.quant, ..Fetched::default() })
    }

    async fn import(&self, source: &Source, supply: &OpenSource<'_>, listing: &Listing) -> Result<Fetched, StoreError> {
        let failed = |cause| StoreError::Import { place: source.to_string(), cause: Box::new(cause) };
        let asked = self.target.quant().map(makeable).transpose()?;
        self.progress.note(&format!("importing {} from the safetensors in {source}", self.target.name));
        let settings = self.settings(source, supply, listing).await?;
        let shard = |name: String| listing.file(&name).cloned().ok_or(ImportError::Missing(format!("file {name:?}")));
        let (title, folder, work) =
            (name::of_folder(source.to_string().as_ref()), settings.clone(), self.work.to_owned());
        let import = in_background(move || Import::prepare(&folder, &title, &work)).await.map_err(failed)?;
        let shards = import::shard_names(&settings).and_then(|names| names.into_iter().map(shard).collect());
        let mut shards: Vec<_> = shards.map_err(failed)?;

        let parameters = import.parameters();
        let usual = if parameters < SMALL_MODEL_PARAMETERS { "Q8_0" } else { "Q4_K_M" };
        let quant = asked.map_or_else(|| makeable(usual), Ok)?;
        let (unquantised, quantised) =
            (supply.measure(&mut shards).await?, (parameters as f64 * quant.bits / 8.0) as u64);
        self.check_room(supply, &shards, quantised, unquantised.saturating_add(quantised))?;

        let shards = self.obtain(supply, &shards).await?;
        let (whole, file) = (self.work.join("unquantised.gguf"), format!("model-{}.gguf", quant.name));
        self.watch("converting", &whole, unquantised, move |to| import.convert(&shards, to)).await.map_err(failed)?;
        let (step, to) = (format!("quantising to {}", quant.name), self.staged.join(&file));
        let outcome = self.watch(&step, &to, quantised, move |to| quantize(&whole, to, quant)).await;
        outcome.map_err(|error| failed(error.into()))?;
        Ok(Fetched { files: vec![file], quant: Some(quant.name.into()), ..Fetched::default() })
    }

    /// Returns a folder with the model's configuration and tokenizer files, downloading them if necessary.
    async fn settings(
        &self,
        source: &Source,
        supply: &OpenSource<'_>,
        listing: &Listing,
    ) -> Result<PathBuf, StoreError> {
        let downloader = match supply {
            OpenSource::Hub(downloader) => Downloader { progress: &NotesOnly(self.progress), ..*downloader },
            OpenSource::Folder(folder) => return Ok(folder.to_path_buf()),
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

    /// Checks that there is enough memory and disk space. `written` is the number of bytes that the pull writes besides
    /// its downloads.
    fn check_room(
        &self,
        supply: &OpenSource<'_>,
        files: &[SourceFile],
        weights: u64,
        written: u64,
    ) -> Result<(), StoreError> {
        let to_download = |file: &SourceFile| match supply {
            OpenSource::Hub(_) => file.size.saturating_sub(length(&self.path_of(supply, file))),
            OpenSource::Folder(_) => 0,
        };
        if !self.options.force {
            space_check::check_memory(&self.target.name, weights)?;
        }
        space_check::check_disk(self.partials, files.iter().map(to_download).fold(written, u64::saturating_add))
    }

    /// Returns the local paths of `files`, after downloading them if the source is the hub.
    async fn obtain(&self, supply: &OpenSource<'_>, files: &[SourceFile]) -> Result<Vec<PathBuf>, StoreError> {
        let paths: Vec<_> = files.iter().map(|file| self.path_of(supply, file)).collect();
        let OpenSource::Hub(downloader) = supply else { return Ok(paths) };
        for (file, path) in files.iter().zip(&paths) {
            if file.sha256.is_none() {
                self.progress.note(&format!("the hub gives no SHA-256 for {}; only its size is checked", file.name()));
            }
            downloader.fetch(file, path).await?;
        }
        Ok(paths)
    }

    fn path_of(&self, supply: &OpenSource<'_>, file: &SourceFile) -> PathBuf {
        match supply {
            OpenSource::Hub(downloader) => self.partials.join(partial_name(downloader.repository, file)),
            OpenSource::Folder(folder) => folder.join(&file.path),
        }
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

impl OpenSource<'_> {
    /// Returns the total size of `files`, after asking the hub for any size or checksum that its listing left out.
    async fn measure(&self, files: &mut [SourceFile]) -> Result<u64, StoreError> {
        if let Self::Hub(downloader) = self {
            for file in &mut *files {
                downloader.hub.describe(downloader.repository, file, downloader.progress).await?;
            }
        }
        Ok(files.iter().map(|file| file.size).fold(0, u64::saturating_add))
    }
}

/// Forwards only notes, for files that are too small to deserve a progress step each.
struct NotesOnly<'a>(&'a dyn Progress);

impl Progress for NotesOnly<'_> {
    fn begin(&self, _step: &str, _done: u64, _total: u64) {}

    fn advance(&self, _done: u64) {}

    fn note(&self, text: &str) {
        self.0.note(text);
    }
}

fn makeable(name: &str) -> Result<Quant, StoreError> {
    Quant::named(name)
        .ok_or_else(|| StoreError::UnknownQuant(name.into(), Quant::ALL.map(|quant| quant.name).join(", ")))
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |facts| facts.len())
}

async fn in_background<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(job).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
