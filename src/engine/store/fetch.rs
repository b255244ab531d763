//! Gets a model's GGUF files out of one source: as they are, or converted from safetensors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::catalog::Source;
use super::download::partial_name;
use super::listing::{Gguf, Listing, SourceFile};
use super::supply::Supply;
use super::target::Target;
use super::{Progress, PullOptions, StoreError, remove_folder, space_check};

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
    /// True if a projector is staged too.
    pub has_projector: bool,
    pub licences: Vec<String>,
    pub quant: Option<String>,
    /// Expected checksums that have not been verified yet, by file name.
    pub promised: BTreeMap<String, String>,
}

impl Fetch<'_> {
    pub async fn from(&self, source: &Source) -> Result<Fetched, StoreError> {
        self.clear()?;
        if let Source::File(local) = source {
            return self.link(local);
        }
        let (supply, listing) = Supply::open(source, self.progress).await?;
        let mut fetched = match listing.gguf(self.target.quant()) {
            Ok(gguf) => self.take(source, &supply, &listing, gguf).await,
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

    /// Empties the folders for intermediate files and for the result.
    pub(super) fn clear(&self) -> Result<(), StoreError> {
        for folder in [self.work, self.staged] {
            remove_folder(folder)?;
            std::fs::create_dir_all(folder).map_err(StoreError::at(folder))?;
        }
        Ok(())
    }

    /// Copies or downloads a small file, such as a licence, into the staged model's folder.
    async fn keep(&self, supply: &Supply, file: SourceFile) -> Result<(), StoreError> {
        let (to, mut files) = (self.staged.join(&file.path), [file]);
        supply.measure(&mut files, self.progress).await?;
        match supply {
            Supply::Hub(it) => {
                it.downloader(self.options.limit_rate, &NotesOnly(self.progress)).fetch(&files[0], &to).await
            }
            Supply::Folder(it) => std::fs::copy(it.join(&files[0].path), &to).map(drop).map_err(StoreError::at(&to)),
        }
    }

    async fn take(
        &self,
        source: &Source,
        supply: &Supply,
        listing: &Listing,
        gguf: Gguf,
    ) -> Result<Fetched, StoreError> {
        let files: Vec<_> = gguf.parts.iter().map(|part| part.name().to_owned()).collect();
        let projector = self.projector_in(supply, listing, &gguf.parts[0].path);
        let mut wanted: Vec<_> = gguf.parts.into_iter().chain(projector).collect();
        let bytes = supply.measure(&mut wanted, self.progress).await?;
        self.check_room(supply, &wanted, bytes, 0)?;
        self.progress.note(&format!("pulling {} from {source}", self.target.name));
        // Nothing is moved until everything has arrived, since only the downloads outlive a failure.
        let paths = self.obtain(supply, &wanted).await?;
        for (file, from) in files.iter().zip(&paths) {
            supply.place(from, &self.staged.join(file), self.progress)?;
        }
        let has_projector = match paths.get(files.len()) {
            Some(from) => self.stage_projector(supply, from, &self.staged.join(&files[0]))?,
            None => false,
        };
        Ok(Fetched { files, has_projector, quant: gguf.quant, ..Fetched::default() })
    }

    /// Checks that there is enough memory and disk space. `written` is the number of bytes that the pull writes besides
    /// its downloads.
    pub(super) fn check_room(
        &self,
        supply: &Supply,
        files: &[SourceFile],
        weights: u64,
        written: u64,
    ) -> Result<(), StoreError> {
        let to_download = |file: &SourceFile| match supply {
            Supply::Hub(_) => file.size.saturating_sub(length(&self.path_of(supply, file))),
            Supply::Folder(_) => 0,
        };
        if !self.options.force {
            space_check::check_memory(&self.target.name, weights)?;
        }
        space_check::check_disk(self.partials, files.iter().map(to_download).fold(written, u64::saturating_add))
    }

    /// Returns the local paths of `files`, after downloading them if the source is the hub.
    pub(super) async fn obtain(&self, supply: &Supply, files: &[SourceFile]) -> Result<Vec<PathBuf>, StoreError> {
        let paths: Vec<_> = files.iter().map(|file| self.path_of(supply, file)).collect();
        let Supply::Hub(repository) = supply else { return Ok(paths) };
        let downloader = repository.downloader(self.options.limit_rate, self.progress);
        for (file, path) in files.iter().zip(&paths) {
            if file.sha256.is_none() {
                self.progress.note(&format!("the hub gives no SHA-256 for {}; only its size is checked", file.name()));
            }
            downloader.fetch(file, path).await?;
        }
        Ok(paths)
    }

    fn path_of(&self, supply: &Supply, file: &SourceFile) -> PathBuf {
        match supply {
            Supply::Hub(repository) => self.partials.join(partial_name(&repository.id, file)),
            Supply::Folder(folder) => folder.join(&file.path),
        }
    }
}

/// Forwards only notes, for files that are too small to deserve a progress step each.
pub struct NotesOnly<'a>(pub &'a dyn Progress);

impl Progress for NotesOnly<'_> {
    fn begin(&self, _step: &str, _done: u64, _total: u64) {}

    fn advance(&self, _done: u64) {}

    fn note(&self, text: &str) {
        self.0.note(text);
    }
}

pub fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |facts| facts.len())
}
