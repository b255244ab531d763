//! A source that has been opened: a repository on the hub, or a folder.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use super::catalog::Source;
use super::companions::without_companions;
use super::download::Downloader;
use super::hub::Hub;
use super::listing::{Listing, SourceFile, files_in};
use super::local::link_or_copy;
use super::{Progress, StoreError};

pub enum Supply {
    Hub(Box<Repository>),
    Folder(PathBuf),
}

pub struct Repository {
    hub: Hub,
    pub id: String,
}

impl Supply {
    /// Opens a repository or a folder, and lists its files.
    pub async fn open(source: &Source, progress: &dyn Progress) -> Result<(Self, Listing), StoreError> {
        match source {
            Source::Repository(id) => {
                let hub = Hub::from_environment()?;
                let listing = hub.list(id, progress).await?;
                Ok((Self::Hub(Repository { hub, id: id.clone() }.into()), listing))
            }
            Source::Folder(folder) if folder.is_dir() => {
                let files = files_in(folder).map_err(StoreError::at(folder))?;
                Ok((Self::Folder(folder.clone()), Listing::new(without_companions(files))))
            }
            Source::Folder(path) => Err(StoreError::NoFolder(path.clone())),
            Source::File(local) => Err(StoreError::IsFile(local.path.clone())),
        }
    }

    /// Returns the total size of `files`, after asking the hub for any size or checksum that its listing left out.
    pub async fn measure(&self, files: &mut [SourceFile], progress: &dyn Progress) -> Result<u64, StoreError> {
        if let Self::Hub(repository) = self {
            for file in &mut *files {
                repository.hub.describe(&repository.id, file, progress).await?;
            }
        }
        Ok(files.iter().map(|file| file.size).fold(0, u64::saturating_add))
    }

    /// Puts a file of this source at `to`. A download is moved, and a folder's file is left where it is.
    pub fn place(&self, from: &Path, to: &Path, progress: &dyn Progress) -> Result<(), StoreError> {
        match self {
            Self::Hub(_) => std::fs::rename(from, to).map_err(StoreError::at(to)),
            Self::Folder(_) => link_or_copy(from, to, false, progress),
        }
    }
}

impl Repository {
    pub fn downloader<'a>(&'a self, limit_rate: Option<NonZeroU64>, progress: &'a dyn Progress) -> Downloader<'a> {
        Downloader { hub: &self.hub, repository: &self.id, limit_rate, progress }
    }
}
