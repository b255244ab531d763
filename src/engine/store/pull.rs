//! A pull from start to end: the lock, each source in turn, and the rename that installs the model.

use std::io;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use super::catalog::Source;
use super::fetch::{Fetch, Fetched};
use super::hub::HubError;
use super::manifest::Manifest;
use super::projector::{self, Search};
use super::target::Target;
use super::{
    Catalog, Installed, Kind, ModelPaths, Progress, Store, StoreError, companions, name, remove_folder, sum_of_file,
};
use claw_gguf::{GgufError, Header};
use claw_util::FileLock;

#[derive(Debug, Clone, Default)]
pub struct PullOptions {
    pub quant: Option<String>,
    /// Another name to install the model under.
    pub name: Option<String>,
    /// Download rate limit in bytes per second.
    pub limit_rate: Option<NonZeroU64>,
    /// Pulls a model that is too large for this machine's memory.
    pub force: bool,
    /// Leaves out the projector that is published beside a GGUF model.
    pub no_projector: bool,
}

/// The outcome of a pull or an import.
#[derive(Debug)]
pub struct Pulled {
    pub model: Installed,
    pub was_installed: bool,
    pub became_default: bool,
}

/// Installs what `word` names: a catalog entry, a repository on the hub, or a folder.
pub async fn pull(
    store: &Store,
    word: &str,
    options: &PullOptions,
    progress: &dyn Progress,
) -> Result<Pulled, StoreError> {
    // The configuration is checked first, so that an error in it does not come after an hour's download.
    store.home.config()?;
    let catalog = Catalog::load(&store.home)?;
    let (model, was_installed) = match Target::resolve(word, options, &catalog) {
        Ok(target) => ensure_installed(store, &target, options, &catalog, progress).await?,
        // An import, or a model pulled with --name, is known by its name alone.
        Err(unknown @ StoreError::Unknown { .. }) if options.quant.is_none() && options.name.is_none() => {
            (store.find(word)?.filter(Installed::is_whole).ok_or(unknown)?, true)
        }
        Err(error) => return Err(error),
    };
    finish_install(store, model, was_installed)
}

/// Finishes an installation, and makes a chat model the default if there is none.
pub(super) fn finish_install(store: &Store, model: Installed, was_installed: bool) -> Result<Pulled, StoreError> {
    let became_default = model.manifest.kind == Kind::Chat && store.home.config()?.model.is_none();
    if became_default {
        store.home.set_default_model(Some(&model.manifest.name))?;
    }
    Ok(Pulled { model, was_installed, became_default })
}

/// Installs the target if necessary. Returns the model, and whether it was already installed.
pub(super) async fn ensure_installed(
    store: &Store,
    target: &Target,
    options: &PullOptions,
    catalog: &Catalog,
    progress: &dyn Progress,
) -> Result<(Installed, bool), StoreError> {
    let paths = store.paths(&target.name)?;
    let is_complete = |model: &Installed| !lacks_projector(model, target);
    if let Some(model) = existing(store, target, &paths, options)?.filter(is_complete) {
        return Ok((model, true));
    }
    let _lock = wait_for_lock(&paths, &target.name, progress).await?;
    let (work, staged) = (paths.download.join("work"), paths.download.join("model"));
    let fetch = Fetch { target, options, progress, partials: &paths.download, work: &work, staged: &staged };
    let outcome = match existing(store, target, &paths, options)? {
        Some(model) if is_complete(&model) => return Ok((model, true)),
        Some(model) => complete(&fetch, model, &paths, catalog).await,
        None => install(&fetch, &paths, catalog).await,
    };
    // Only downloads are worth keeping for a retry. Whatever cannot be deleted here is deleted by the next pull.
    let spent = if matches!(outcome, Ok((_, false))) { vec![&paths.download] } else { vec![&work, &staged] };
    spent.into_iter().for_each(|folder| drop(remove_folder(folder)));
    let _ = std::fs::remove_dir(&paths.download);
    outcome
}

async fn install(fetch: &Fetch<'_>, paths: &ModelPaths, catalog: &Catalog) -> Result<(Installed, bool), StoreError> {
    let (source, fetched) = first_that_serves(fetch).await?;
    let manifest = seal(fetch, source, fetched, catalog)?;
    swap_in(fetch.staged, &paths.model, &fetch.work.join("replaced")).map_err(StoreError::at(&paths.model))?;
    Ok((Installed { manifest, folder: paths.model.clone() }, false))
}

/// True if the model's projector is damaged, or if it has none and the target may.
fn lacks_projector(model: &Installed, target: &Target) -> bool {
    let Manifest { kind, projector, text_only, .. } = &model.manifest;
    let is_on_hub = matches!(target.sources[..], [Source::Repository(_)]);
    let may_have_one = target.projector_quant.is_some() || !(is_on_hub && *text_only);
    match projector {
        Some(_) => !model.is_whole(),
        None => target.wants_projector && kind.serves(Kind::Chat) && may_have_one,
    }
}

/// Adds the projector to a model whose weights are installed. If none is to be had, the model stays as it is.
async fn complete(
    fetch: &Fetch<'_>,
    mut model: Installed,
    paths: &ModelPaths,
    catalog: &Catalog,
) -> Result<(Installed, bool), StoreError> {
    match fetch.add_projector(&model).await? {
        Search::Added(model) => return Ok((*model, false)),
        Search::Unanswered(error) if !model.is_whole() => return Err(error),
        // The damaged projector was converted together with the weights.
        Search::Absent if !model.is_whole() => return install(fetch, paths, catalog).await,
        Search::Unanswered(error) => fetch.progress.note(&format!("cannot look for its projector: {error}")),
        Search::Absent => {
            fetch.note_missing_projector();
            model.manifest.text_only = true;
            model.manifest.write(&model.folder)?;
        }
    }
    Ok((model, true))
}

/// Returns the installed model that has the weights of this pull, if there is one.
fn existing(
    store: &Store,
    target: &Target,
    paths: &ModelPaths,
    options: &PullOptions,
) -> Result<Option<Installed>, StoreError> {
    let is_target = |model: &Installed| name::same(&model.manifest.origin, &target.origin);
    let model = match Installed::read(paths.model.clone())? {
        Some(other) if !is_target(&other) => {
            return Err(StoreError::NameTaken { name: other.manifest.name, origin: other.manifest.origin });
        }
        // `hf.co/OWNER/REPO` and `hf.co/OWNER/REPO:QUANT` may be the same file.
        None if options.name.is_none() => store.find(&target.name).ok().flatten().filter(is_target),
        model => model,
    };
    let has_quant = |model: &Installed| target.asked_quant.as_ref().is_none_or(|asked| model.manifest.has_quant(asked));
    // A local file is always imported again, since another file of the same name may have replaced it.
    let is_file = matches!(target.sources[..], [Source::File(_)]);
    Ok(model.filter(|_| !is_file).filter(has_quant).filter(Installed::has_weights))
}

async fn wait_for_lock(paths: &ModelPaths, name: &str, progress: &dyn Progress) -> Result<FileLock, StoreError> {
    let mut told = false;
    loop {
        if let Some(lock) = paths.try_lock()? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut told, true) {
            progress.note(&format!("waiting for another claw that is pulling {name}"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Fetches from the first source that has the model. The next source is tried only if one refuses, lacks the model or
/// is unavailable in offline mode, since other errors would affect the next one too.
async fn first_that_serves(fetch: &Fetch<'_>) -> Result<(String, Fetched), StoreError> {
    let mut failures = Vec::new();
    for source in &fetch.target.sources {
        match fetch.from(source).await {
            Ok(fetched) => return Ok((source.to_string(), fetched)),
            Err(error @ (StoreError::Lacks { .. } | StoreError::NoFolder(_))) => failures.push(error),
            // A later source may be a folder.
            Err(error @ StoreError::Hub(HubError::Offline(_))) => failures = vec![error],
            Err(error) if error.is_refusal() => failures.push(error),
            Err(error) => return Err(error),
        }
    }
    let name = fetch.target.name.clone();
    Err(match failures.len() {
        0 => StoreError::NoSources(name),
        1 => failures.remove(0),
        _ => StoreError::Unavailable { name, failures },
    })
}

/// Checks that the staged files are a GGUF model, puts them safely on disk, and writes their manifest.
fn seal(fetch: &Fetch, source: String, fetched: Fetched, catalog: &Catalog) -> Result<Manifest, StoreError> {
    let Fetch { target, staged, progress, .. } = *fetch;
    let (mut bytes, mut kind) = (0, None);
    for file in &fetched.files {
        let path = staged.join(file);
        let header = Header::read(&path).map_err(|error| match error {
            GgufError::Read { path, cause } => StoreError::Io { path, cause },
            _ => StoreError::NotGguf { file: file.clone(), place: source.clone() },
        })?;
        if let Some(kind) = companions::kind_of(&header) {
            return Err(StoreError::Companion { file: file.clone(), place: source, kind });
        }
        claw_util::os::sync(&path).map_err(StoreError::at(&path))?;
        kind.get_or_insert_with(|| Kind::of(&header));
        bytes += header.file_bytes;
    }
    let (name, origin) = (target.name.clone(), target.origin.clone());
    // claw has templates of its own for the catalog's chat models.
    let is_listed = [&origin, &name].into_iter().filter_map(|name| catalog.entry(name)).any(|it| it.kind == Kind::Chat);
    let kind = kind.filter(|&kind| !(kind == Kind::Base && is_listed)).unwrap_or(Kind::Chat);
    let Fetched { files, has_projector, licences, quant, promised } = fetched;
    let mut manifest = Manifest { name, origin, source, quant, kind, files, bytes, licences, ..Manifest::default() };
    if has_projector {
        let projector = projector::describe(&staged.join(projector::FILE))?;
        manifest.bytes += projector.bytes;
        manifest.projector = Some(projector);
    } else if target.wants_projector {
        fetch.note_missing_projector();
        manifest.text_only = true;
    }
    let summed = |file: &String| Ok((file.clone(), sum_of_file(&staged.join(file), progress)?));
    manifest.sums = manifest.all_files().map(summed).collect::<Result<_, StoreError>>()?;
    if promised.iter().any(|(file, sum)| manifest.sums.get(file) != Some(sum)) {
        return Err(StoreError::Misnamed(manifest.source));
    }
    manifest.write(staged)?;
    Ok(manifest)
}

/// Moves `staged` to `place`. Anything already there is moved to `aside`, and moved back on failure.
pub(super) fn swap_in(staged: &Path, place: &Path, aside: &Path) -> io::Result<()> {
    place.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    if place.exists() {
        std::fs::rename(place, aside)?;
    }
    std::fs::rename(staged, place).inspect_err(|_| drop(std::fs::rename(aside, place)))
}
