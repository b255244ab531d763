//! Imports a bundle. All of it is checked in a staging folder before the first model is moved into the store.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::contents::{self, Contents, Packed, is_inside};
use super::parts::Parts;
use super::{BundleError, is_stream};
use crate::store::checksums::{Summing, sum_of_file};
use crate::store::local::link_or_copy;
use crate::store::manifest::{Manifest, Projector};
use crate::store::pull::finish_install;
use crate::store::pull::swap_in;
use crate::store::{Installed, ModelPaths, Progress, Pulled, Store, StoreError, name, remove_folder, space_check};
use claw_gguf::Header;
use claw_home::read_text;

/// Name of the staging folder. No model's folder can have it, since `@` stands for `:` and no name starts with that.
const STAGE: &str = "@bundle";
const TAR_BLOCK: usize = 512;

/// True if `path` can only mean a bundle: a stream, a part, an unpacked bundle, or a file that is not GGUF.
pub fn is_bundle(path: &Path) -> bool {
    let mut magic = [0; 4];
    match File::open(path) {
        _ if is_stream(path) => true,
        _ if path.is_dir() => path.join(contents::FILE).is_file(),
        Ok(mut file) => file.read_exact(&mut magic).is_err() || magic != *b"GGUF",
        Err(_) => !Parts::find(path).is_empty() || path.with_added_extension("002").exists(),
    }
}

struct Import<'a> {
    store: &'a Store,
    from: &'a Path,
    stage: PathBuf,
    progress: &'a dyn Progress,
}

/// Installs all models of the bundle at `from`, or none.
pub fn unpack(store: &Store, from: &Path, progress: &dyn Progress) -> Result<Vec<Pulled>, StoreError> {
    store.home.config()?;
    let paths = ModelPaths::of(&store.home, STAGE);
    let _lock = paths.try_lock()?.ok_or_else(|| StoreError::Busy("a bundle".into()))?;
    let import = Import { store, from, stage: paths.download, progress };
    remove_folder(&import.stage)?;
    fs::create_dir_all(&import.stage).map_err(StoreError::at(&import.stage))?;
    let staged = if from.is_dir() { import.stage_folder() } else { import.stage_tar() };
    let installed = staged.and_then(|contents| import.install(&contents));
    // Whatever cannot be deleted here is deleted by the next import.
    drop(remove_folder(&import.stage));
    installed?.into_iter().map(|model| finish_install(store, model, false)).collect()
}

impl Import<'_> {
    fn stage_folder(&self) -> Result<Contents, StoreError> {
        let text = |name| read_text(&self.from.join(name));
        let contents = Contents::parse(&text(contents::FILE)?, &text(contents::SUMS)?)?;
        self.check_names(&contents)?;
        for file in &contents.files {
            let Some(path) = self.place_of(file, &contents)? else { continue };
            let original = self.from.join(&file.path);
            let real = |path: &Path| path.canonicalize().map_err(StoreError::at(path));
            if !real(&original)?.starts_with(real(self.from)?) || !original.is_file() {
                return Err(BundleError::Escapes(file.path.clone()).into());
            }
            link_or_copy(&original, &path, false, self.progress)?;
            check(file, &sum_of_file(&path, self.progress)?)?;
        }
        Ok(contents)
    }

    fn stage_tar(&self) -> Result<Contents, StoreError> {
        let parts = (!is_stream(self.from)).then(|| Parts::find(self.from));
        let source: Box<dyn Read> = match &parts {
            Some(parts) if parts.is_empty() => return Err(parts.shortfall(None).into()),
            Some(parts) => Box::new(parts.reader()),
            None => Box::new(io::stdin().lock()),
        };
        let (mut tar, mut part_bytes) = (tar::Archive::new(Ending { source, has_ended: false }), None);
        let outcome = self.stage_entries(&mut tar, parts.as_ref(), &mut part_bytes);
        let mut rest = tar.into_inner();
        // A tar ends in two empty blocks, of which one has been read.
        let outcome = outcome.and_then(|it| rest.read_exact(&mut [0; TAR_BLOCK]).map(|()| it).map_err(unreadable));
        match (outcome, parts) {
            (Err(foreign @ StoreError::Bundle(BundleError::Foreign(_))), _) => Err(foreign),
            (Err(_), Some(parts)) if rest.has_ended => Err(parts.shortfall(part_bytes).into()),
            (Err(_), None) if rest.has_ended => Err(BundleError::Truncated("the stream".into()).into()),
            (outcome, _) => outcome,
        }
    }

    fn stage_entries(
        &self,
        tar: &mut tar::Archive<impl Read>,
        parts: Option<&Parts>,
        part_bytes: &mut Option<u64>,
    ) -> Result<Contents, StoreError> {
        let mut entries = tar.entries().map_err(unreadable)?;
        let first =
            entries.next().and_then(Result::ok).filter(|entry| *entry.path_bytes() == *contents::FILE.as_bytes());
        let first = first.ok_or_else(|| BundleError::Foreign(self.from.to_owned()))?;
        let text = |entry: tar::Entry<_>| io::read_to_string(entry.take(contents::MAX_BYTES)).map_err(unreadable);
        let manifest = text(first)?;
        let sums = entries.next().transpose().map_err(unreadable)?.map(text).transpose()?;
        let contents = Contents::parse(&manifest, &sums.unwrap_or_default())?;
        *part_bytes = contents.part_bytes;
        if let Some(parts) = parts.filter(|parts| parts.bytes(contents.part_bytes) < contents.bytes()) {
            return Err(parts.shortfall(contents.part_bytes).into());
        }
        self.check_names(&contents)?;
        space_check::check_disk(&self.stage, contents.bytes())?;

        let mut awaited: HashSet<_> = contents.files.iter().map(|file| file.path.as_str()).collect();
        for entry in entries {
            let entry = entry.map_err(unreadable)?;
            let (path, kind) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header().entry_type());
            if !is_inside(&path) || kind.is_symlink() || kind.is_hard_link() {
                return Err(BundleError::Escapes(path).into());
            }
            let is_listed = |file: &&Packed| kind.is_file() && entry.size() == file.bytes;
            match contents.find(&path).filter(is_listed).filter(|_| awaited.remove(&*path)) {
                Some(file) => self.stage_file(file, &contents, entry)?,
                None => {
                    return Err(BundleError::Altered(format!("{path} is not as {} lists it", contents::FILE)).into());
                }
            }
        }
        match awaited.into_iter().next() {
            Some(path) => Err(BundleError::Altered(format!("it lacks {path}")).into()),
            None => Ok(contents),
        }
    }

    fn stage_file(&self, file: &Packed, contents: &Contents, source: impl Read) -> Result<(), StoreError> {
        let source = Summing::new(source, &format!("reading {}", file.path), file.bytes, self.progress);
        let read = match self.place_of(file, contents)? {
            Some(path) => File::create(&path).and_then(|mut it| source.pour(&mut it)).map_err(StoreError::at(&path))?,
            None => source.pour(&mut io::sink()).map_err(StoreError::at(self.from))?,
        };
        check(file, &read.sum())
    }

    /// Returns the staging path for `file` and creates its folder. Returns `None` for a file that is not to be
    /// installed.
    fn place_of(&self, file: &Packed, contents: &Contents) -> Result<Option<PathBuf>, StoreError> {
        let (folder, name) = file.path.rsplit_once('/').unwrap_or_default();
        let owns = |model: &Manifest| {
            contents::folder_of(&model.name).as_deref() == Some(folder) && model.all_files().any(|own| own == name)
        };
        let Some(path) = contents.models.iter().any(owns).then(|| self.stage.join(&file.path)) else { return Ok(None) };
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(StoreError::at(&path))?;
        Ok(Some(path))
    }

    /// Checks that each model replaces only an installed model with the same origin or the same weights.
    fn check_names(&self, contents: &Contents) -> Result<(), StoreError> {
        for model in &contents.models {
            let Some(Installed { manifest: old, .. }) = Installed::read(self.store.paths(&model.name)?.model)? else {
                continue;
            };
            let new = described(model, contents);
            let sums = |it: &Manifest| it.files.iter().map(|file| it.sums.get(file).cloned()).collect::<Vec<_>>();
            if !name::same(&old.origin, &new.origin) && sums(&old) != sums(&new) {
                return Err(StoreError::Occupied { name: old.name, origin: old.origin });
            }
        }
        Ok(())
    }

    fn install(&self, contents: &Contents) -> Result<Vec<Installed>, StoreError> {
        let (mut moves, mut models, mut locks) = (Vec::new(), Vec::new(), Vec::new());
        for (number, model) in contents.models.iter().enumerate() {
            let (manifest, paths) = (described(model, contents), self.store.paths(&model.name)?);
            locks.push(paths.try_lock()?.ok_or_else(|| StoreError::Busy(model.name.clone()))?);
            let staged = self.stage.join(contents::folder_of(&model.name).unwrap_or_default());
            for file in manifest.ggufs() {
                let path = staged.join(file);
                Header::read(&path).map_err(|_| BundleError::Altered(format!("{file} is no GGUF file")))?;
                claw_util::os::sync(&path).map_err(StoreError::at(&path))?;
            }
            let manifest = manifest.upgraded(&staged);
            manifest.write(&staged)?;
            moves.push((staged, paths.model.clone(), self.stage.join(format!("replaced-{number}"))));
            models.push(Installed { manifest, folder: paths.model });
        }
        self.check_names(contents)?;
        for (done, (staged, place, aside)) in moves.iter().enumerate() {
            if let Err(cause) = swap_in(staged, place, aside) {
                for (staged, place, aside) in &moves[..done] {
                    drop(fs::rename(place, staged).and_then(|()| fs::rename(aside, place)));
                }
                return Err(StoreError::at(place)(cause));
            }
        }
        Ok(models)
    }
}

/// Returns the manifest to install `model` with, taking its checksums and size from the bundle's contents.
fn described(model: &Manifest, contents: &Contents) -> Manifest {
    let folder = contents::folder_of(&model.name).unwrap_or_default();
    let packed = |file: &String| contents.find(&format!("{folder}/{file}"));
    let sums = model.all_files().filter_map(|file| Some((file.clone(), packed(file)?.sha256.clone()))).collect();
    let size = |file: &String| packed(file).map_or(0, |packed| packed.bytes);
    let bytes = model.ggufs().map(size).fold(0, u64::saturating_add);
    let projector = model.projector.as_ref().map(|it| Projector { file: it.file.clone(), bytes: size(&it.file) });
    Manifest { sums, bytes, projector, ..model.clone() }
}

fn check(file: &Packed, sum: &str) -> Result<(), StoreError> {
    let altered = || BundleError::Altered(format!("{} fails its SHA-256 checksum", file.path)).into();
    (sum == file.sha256).then_some(()).ok_or_else(altered)
}

/// Converts a read error. Its text is escaped and shortened, since the tar crate quotes the bytes that it cannot parse.
fn unreadable(error: io::Error) -> StoreError {
    BundleError::Altered(format!("it cannot be read ({:.100})", error.to_string().escape_debug().to_string())).into()
}

/// A reader that records whether it has reached the end of its input, which then explains whatever fails next.
struct Ending<R> {
    source: R,
    has_ended: bool,
}

impl<R: Read> Read for Ending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&count| self.has_ended |= count == 0 && !buffer.is_empty())
    }
}
