//! The prompt cache on disk. It stores prompts with the model's state after them, so that no process has to prefill
//! them again.
//!
//! Each combination of model and settings has a folder. An entry is llama.cpp's own state file, named by its hash,
//! since llama.cpp would trust the contents of a damaged one. Any failure here causes only a cache miss.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use llama_cpp_2::token::LlamaToken;
use serde::{Deserialize, Serialize};

use super::kernels::Isa;
use super::speculative::Costs;
use super::{AutoConfig, Tuning, features};
use claw_home::{Config, Format, Home, write_atomically};
use claw_util::os;

/// Default size limit. It holds a 4B model's state for 40,000 tokens, which is a long session of a coding agent.
const USUAL_BYTES: u64 = 6_000_000_000;
const LABEL: &str = "label.json";
const ENTRY: &str = "kv";
const DRAFT: &str = "part";
/// Age after which a partly written file is assumed to belong to a process that was killed.
const WRITING_TIME: Duration = Duration::from_secs(600);
/// Limit on the tokens read from an entry. No context window is longer.
const MAX_TOKENS: u32 = 1 << 24;

/// The prompt cache's folder and its size limit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PromptCacheDir {
    pub folder: PathBuf,
    pub bytes: u64,
}

/// The part of the prompt cache that belongs to one model with one set of settings.
pub struct DiskCache {
    cache_dir: PromptCacheDir,
    folder: PathBuf,
    label: EntryHeader,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct EntryHeader {
    version: Format,
    model: String,
    /// Measured batch costs, keyed by the number of threads.
    costs: BTreeMap<usize, Costs>,
    /// True if the model has computed a token without a crash.
    #[serde(default)]
    has_run: bool,
}

/// One saved state in the prompt cache.
pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    pub used: SystemTime,
}

impl PromptCacheDir {
    pub fn of(home: &Home, config: &Config) -> Self {
        Self { folder: home.join(claw_home::PROMPT_CACHE), bytes: config.cache_size.unwrap_or(USUAL_BYTES) }
    }

    /// Returns the disk cache for a model with these settings. Hashing a model would take longer than loading it, so
    /// its file is identified by metadata that changes with any write.
    pub(super) fn disk_cache_for(&self, model: &Path, fit: AutoConfig) -> Option<DiskCache> {
        let (model, file) = (model.canonicalize().ok()?, model.metadata().ok()?);
        let Tuning { flash_attention, kv_type, .. } = fit.tuning;
        let weights = (&model, os::fingerprint(&file));
        let kernels = fit.kernels.map(Isa::name);
        let engine = (env!("CARGO_PKG_VERSION"), features(), kernels, fit.gpu_layers, flash_attention, kv_type);
        Some(self.disk_cache(&model.to_string_lossy(), &format!("{weights:?} {engine:?}")))
    }

    fn disk_cache(&self, model: &str, identity: &str) -> DiskCache {
        let folder = self.folder.join(&blake3::hash(identity.as_bytes()).to_hex()[..32]);
        let label = EntryHeader { model: model.to_owned(), ..EntryHeader::of(&folder) };
        DiskCache { cache_dir: self.clone(), folder, label }
    }

    /// Returns the entries of all models, most recently used first.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = paths_in(&self.folder).flat_map(|disk_cache| files_in(&disk_cache, ENTRY)).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        entries
    }

    pub fn clear(&self) -> io::Result<()> {
        claw_home::clear_folder(&self.folder)
    }

    /// Evicts the least recently used entries until `bytes` more fit, and deletes abandoned partial files.
    fn make_room(&self, mut bytes: u64) {
        for entry in self.entries() {
            bytes = bytes.saturating_add(entry.bytes);
            if bytes > self.bytes {
                entry.remove();
            }
        }
        let drafts = paths_in(&self.folder).flat_map(|disk_cache| files_in(&disk_cache, DRAFT));
        drafts.filter(|draft| draft.used.elapsed().is_ok_and(|age| age > WRITING_TIME)).for_each(|it| it.remove());
    }
}

impl DiskCache {
    /// Returns the stored batch costs, and calls `measure` only if there are none. Returns `None` if the cache cannot
    /// be written, so that not every process measures them again.
    pub fn costs(&mut self, fit: AutoConfig, measure: impl FnOnce() -> Option<Costs>) -> Option<Costs> {
        let threads = fit.tuning.threads;
        if !self.label.costs.contains_key(&threads) {
            self.create().ok()?;
            self.label.costs.insert(threads, measure()?);
            drop(self.create());
        }
        self.label.costs.get(&threads).copied()
    }

    pub fn has_run(&self) -> bool {
        self.label.has_run
    }

    pub fn record_run(&mut self) {
        self.label.has_run = true;
        drop(self.create());
    }

    pub fn entries(&self) -> impl Iterator<Item = (Entry, Vec<LlamaToken>)> + use<> {
        files_in(&self.folder, ENTRY).filter_map(|entry| entry.tokens().ok().map(|tokens| (entry, tokens)))
    }

    /// Adds an entry of about `bytes` bytes, whose file `write` creates. Returns false if the entry was not stored.
    pub fn add(&self, bytes: u64, write: impl FnOnce(&Path) -> Option<usize>) -> bool {
        let add = || {
            if bytes > self.cache_dir.bytes {
                return Err(io::Error::other("it is larger than cache_size"));
            }
            self.create()?;
            // The cache must never be what fills a disk.
            if fs4::available_space(&self.folder)? / 4 < bytes {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.cache_dir.make_room(bytes);
            let draft = tempfile::Builder::new().suffix(&format!(".{DRAFT}")).tempfile_in(&self.folder)?;
            // llama.cpp does not notice if the last of its buffer cannot be written.
            if write(draft.path()).map(|bytes| bytes as u64) != Some(draft.path().metadata()?.len()) {
                return Err(io::ErrorKind::WriteZero.into());
            }
            let path = self.folder.join(name_of(draft.path())?);
            io::Result::Ok(draft.persist(path)?)
        };
        add().inspect_err(|error| tracing::info!("no prompt is kept: {error}")).is_ok()
    }

    fn create(&self) -> io::Result<()> {
        os::create_private_folder(&self.folder)?;
        write_atomically(&self.folder.join(LABEL), &serde_json::to_vec(&self.label)?).map_err(io::Error::other)
    }
}

impl EntryHeader {
    fn of(disk_cache: &Path) -> Self {
        fs::read(disk_cache.join(LABEL)).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }
}

impl Entry {
    /// Returns the path of the model file that this entry belongs to.
    pub fn model(&self) -> String {
        self.path.parent().map(EntryHeader::of).unwrap_or_default().model
    }

    /// Reads the entry's tokens. llama.cpp's file starts with a magic number, a version, the number of tokens, and the
    /// tokens.
    pub fn tokens(&self) -> io::Result<Vec<LlamaToken>> {
        let (mut file, mut head, mut tokens) = (File::open(&self.path)?, [[0; 4]; 3], Vec::new());
        file.read_exact(head.as_flattened_mut())?;
        file.take(u64::from(u32::from_ne_bytes(head[2]).min(MAX_TOKENS)) * 4).read_to_end(&mut tokens)?;
        Ok(tokens.as_chunks().0.iter().map(|&token| LlamaToken(i32::from_ne_bytes(token))).collect())
    }

    /// True if the entry's hash matches its name, in which case it is marked as used. An entry that is damaged, or was
    /// copied from another model's folder, is removed.
    pub(super) fn is_sound(&self) -> bool {
        let is_sound = name_of(&self.path).is_ok_and(|name| self.path.ends_with(name));
        match is_sound {
            true => drop(File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now()))),
            false => self.remove(),
        }
        is_sound
    }

    pub fn remove(&self) {
        drop(fs::remove_file(&self.path));
    }
}

/// Returns the name that an entry's file must have: a hash of its folder's name and its contents.
fn name_of(file: &Path) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(file.parent().and_then(Path::file_name).unwrap_or_default().as_encoded_bytes());
    Ok(format!("{}.{ENTRY}", &hasher.update_reader(File::open(file)?)?.finalize().to_hex()[..32]))
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn files_in(disk_cache: &Path, extension: &'static str) -> impl Iterator<Item = Entry> + use<> {
    paths_in(disk_cache).filter(move |path| path.extension().is_some_and(|it| it == extension)).filter_map(|path| {
        let facts = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Entry { bytes: facts.len(), used: facts.modified().ok()?, path })
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    fn add(disk_cache: &DiskCache, token: i32) -> bool {
        let file = [0, 0, 1, token].map(i32::to_ne_bytes).concat();
        disk_cache.add(16, |path| fs::write(path, &file).ok().map(|()| file.len()))
    }

    fn tokens(cache_dir: &PromptCacheDir) -> Vec<i32> {
        cache_dir.entries().iter().map(|entry| entry.tokens().unwrap()[0].0).collect()
    }

    #[test]
    fn all_models_share_one_size_limit_and_recently_used_entries_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache_dir = PromptCacheDir { folder: folder.path().join("prompts"), bytes: 50 };
        let caches = [cache_dir.disk_cache("a", "a"), cache_dir.disk_cache("b", "b")];
        assert!(add(&caches[0], 0));
        let first = cache_dir.entries().remove(0);
        for token in 1..200 {
            assert!(first.is_sound() && add(&caches[token as usize % 2], token));
            assert!(cache_dir.entries().len() <= 3);
        }
        assert!(tokens(&cache_dir).contains(&199));
        let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
        assert_eq!((mode(&first.path), mode(&cache_dir.folder), first.model().as_str()), (0o600, 0o700, "a"));
    }

    #[test]
    fn what_is_damaged_foreign_or_half_written_is_never_used() {
        let folder = tempfile::tempdir().unwrap();
        let cache_dir = PromptCacheDir { folder: folder.path().to_owned(), bytes: 999 };
        let (disk_cache, other) = (cache_dir.disk_cache("a", "a"), cache_dir.disk_cache("a", "other settings"));
        assert!(add(&disk_cache, 1) && !other.add(16, |path| fs::write(path, "short").ok().map(|()| 16)));
        let entry = cache_dir.entries().remove(0);
        fs::copy(&entry.path, other.folder.join(entry.path.file_name().unwrap())).unwrap();
        fs::write(&entry.path, [0, 0, 1, 2].map(i32::to_ne_bytes).concat()).unwrap();
        assert_eq!(cache_dir.entries().iter().map(Entry::is_sound).collect::<Vec<_>>(), [false, false]);
        assert_eq!((tokens(&cache_dir), paths_in(&other.folder).count()), (vec![], 1));
    }
}
