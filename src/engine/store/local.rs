//! Installs a model that is already on this machine, by linking it into the store where possible.

use std::path::{Path, PathBuf};

use super::catalog::Source;
use super::checksums::Summing;
use super::fetch::{Fetch, Fetched};
use super::pull::{ensure_installed, finish_install};
use super::target::Target;
use super::{Catalog, Progress, PullOptions, Pulled, Store, StoreError, name, space_check};
use crate::convert::Quant;
use crate::whole_weights;
use claw_gguf::{Header, parts};

/// A local model: a GGUF file, or a folder of GGUF or safetensors files.
#[derive(Debug, Clone, PartialEq)]
pub struct Local {
    pub name: String,
    pub path: PathBuf,
    pub licence: Option<PathBuf>,
    /// The projector of a GGUF file. If it is `None`, one is looked for beside that file.
    pub projector: Option<PathBuf>,
    /// The program in whose cache the model was found.
    pub program: Option<&'static str>,
    /// True if the model is in that program's default folder, and so not on removable storage.
    pub will_stay: bool,
}

impl Local {
    pub fn at(path: PathBuf) -> Self {
        let name = name::of_folder(&path.canonicalize().ok().filter(|it| it.is_dir()).unwrap_or(path.clone()));
        let (name, is_split) = (name.to_lowercase(), parts(&name).len() > 1);
        let name = name.trim_end_matches(".gguf");
        let name = if is_split { &name[..name.len() - "-00001-of-00002".len()] } else { name };
        Self { name: name.to_owned(), path, licence: None, projector: None, program: None, will_stay: false }
    }

    /// Returns the models that `word` names. The tag and a `PROGRAM:` prefix are both optional.
    pub fn matching<'a>(word: &str, all: &'a [Self]) -> Vec<&'a Self> {
        let of =
            |program: &str| all.iter().filter(|it| it.program.is_some_and(|own| name::same(own, program))).collect();
        match word.split_once(':').map(|(program, rest)| (of(program), rest)) {
            Some((own, rest)) if !Vec::is_empty(&own) => name::matching(rest, own, |model| &model.name),
            _ => name::matching(word, all, |model| &model.name),
        }
    }
}

pub async fn import_local(
    store: &Store,
    mut local: Local,
    options: &PullOptions,
    progress: &dyn Progress,
) -> Result<Pulled, StoreError> {
    store.home.config()?;
    local.path = std::path::absolute(&local.path).map_err(StoreError::at(&local.path))?;
    let name = options.name.clone().unwrap_or(local.name.clone());
    let source = if local.path.is_dir() { Source::Folder(local.path) } else { Source::File(local) };
    let mut target = Target::single(name, source, options.quant.as_deref());
    target.wants_projector = !options.no_projector;
    let (model, was_installed) =
        ensure_installed(store, &target, options, &Catalog::load(&store.home)?, progress).await?;
    finish_install(store, model, was_installed)
}

impl Fetch<'_> {
    pub(super) fn link(&self, local: &Local) -> Result<Fetched, StoreError> {
        let originals = parts(&local.path.to_string_lossy());
        let names = match originals.len() {
            1 => vec!["model.gguf".to_owned()],
            count => parts(&format!("model-00001-of-{count:05}.gguf")),
        };
        let mut fetched = Fetched::default();
        for (original, file) in originals.iter().map(Path::new).zip(names) {
            let header = Header::read(original)?;
            whole_weights(original, &header)?;
            let quant = header.count("general.file_type").and_then(Quant::numbered);
            fetched.quant = fetched.quant.or(quant.map(|quant| quant.name.to_owned()));
            let real = original.canonicalize().map_err(StoreError::at(original))?;
            // Both ollama and the hub's cache name a file by its checksum.
            let named = real.file_name().unwrap_or_default().to_string_lossy().replace("sha256-", "");
            let is_sum = named.len() == 64 && named.bytes().all(|byte| byte.is_ascii_hexdigit());
            fetched.promised.extend(is_sum.then(|| (file.clone(), named)));
            link_or_copy(&real, &self.staged.join(&file), local.will_stay, self.progress)?;
            fetched.files.push(file);
        }
        fetched.has_projector = self.link_projector(local, &self.staged.join(&fetched.files[0]))?;
        if let Some(Ok(_)) = local.licence.as_ref().map(|file| std::fs::copy(file, self.staged.join("LICENSE"))) {
            fetched.licences.push("LICENSE".into());
        }
        Ok(fetched)
    }
}

/// Makes `to` a hard link, a symlink or a copy of `from`, in that order of preference. A hard link outlives its
/// original. A symlink is used only for a file that `will_stay`, unlike one on removable storage.
pub fn link_or_copy(from: &Path, to: &Path, will_stay: bool, progress: &dyn Progress) -> Result<(), StoreError> {
    let from = from.canonicalize().map_err(StoreError::at(from))?;
    if std::fs::hard_link(&from, to).is_ok() {
        return Ok(());
    }
    if will_stay && claw_util::os::symlink(&from, to).is_ok() {
        progress.note(&format!("{} is used where it is, and has to stay there", from.display()));
        return Ok(());
    }
    let original = std::fs::File::open(&from).map_err(StoreError::at(&from))?;
    let bytes = original.metadata().map_err(StoreError::at(&from))?.len();
    space_check::check_disk(to.parent().unwrap_or(to), bytes)?;
    let step = format!("copying {}", from.file_name().unwrap_or_default().display());
    let copy = |mut copy| Summing::new(original, &step, bytes, progress).pour(&mut copy).map(drop);
    std::fs::File::create(to).and_then(copy).map_err(StoreError::at(to))
}
