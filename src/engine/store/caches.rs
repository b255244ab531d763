//! Finds the models that ollama, LM Studio and the Hugging Face cache hold on this machine.

use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::companions::is_companion;
use super::listing::is_model;
use super::{Local, name};
use claw_gguf::parts;
use claw_home::read_text;

const OLLAMA_WEIGHTS: &str = "application/vnd.ollama.image.model";
const OLLAMA_PROJECTOR: &str = "application/vnd.ollama.image.projector";
const OLLAMA_LICENCE: &str = "application/vnd.ollama.image.license";

/// Returns the models in each program's default folders. If `folder` is given, searches only that, in every program's
/// layout.
pub fn cached(folder: Option<&Path>) -> Vec<Local> {
    let home = env::home_dir().unwrap_or_default();
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let roots = |usual: Vec<PathBuf>| folder.map_or(usual, |it| vec![it.into(), it.join("models"), it.join("hub")]);
    let ollama = variable("OLLAMA_MODELS")
        .map_or(vec![home.join(".ollama/models"), "/usr/share/ollama/.ollama/models".into()], |root| vec![root]);
    let studio = vec![home.join(".lmstudio/models"), home.join(".cache/lm-studio/models")];
    let hub = vec![variable("HF_HUB_CACHE").unwrap_or_else(|| hf_hub::hf_home().join("hub"))];

    let mut models = Vec::new();
    for root in roots(ollama) {
        models.extend(below(&root.join("manifests"), 4).iter().filter_map(|manifest| of_ollama(&root, manifest)));
    }
    let studio = if folder.and_then(of_hub).is_some() { Vec::new() } else { roots(studio) };
    models.extend(studio.iter().flat_map(|root| below(root, 3)).filter_map(|file| of_gguf("lmstudio", file)));
    let repositories = roots(hub).into_iter().flat_map(|root| below(&root, 1)).chain(folder.map(Path::to_owned));
    models.extend(repositories.filter_map(|repository| of_hub(&repository)).flatten());
    models.into_iter().map(|model| Local { will_stay: folder.is_none(), ..model }).collect()
}

/// Returns the paths that are exactly `depth` levels below `root`, sorted.
fn below(root: &Path, depth: usize) -> Vec<PathBuf> {
    let Some(rest) = depth.checked_sub(1) else { return vec![root.to_owned()] };
    let mut entries: Vec<_> = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries.iter().flat_map(|entry| below(entry, rest)).collect()
}

/// Reads an ollama model. Its `manifests/HOST/OWNER/MODEL/TAG` lists layers, which are stored in `blobs/sha256-SUM`.
fn of_ollama(root: &Path, manifest: &Path) -> Option<Local> {
    #[derive(Deserialize)]
    struct Manifest {
        layers: Vec<Layer>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Layer {
        media_type: String,
        digest: String,
    }
    let Manifest { layers } = serde_json::from_str(&read_text(manifest).ok()?).ok()?;
    let blob = |kind: &str| {
        let sum = layers.iter().find(|layer| layer.media_type == kind)?.digest.strip_prefix("sha256:")?;
        sum.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| root.join(format!("blobs/sha256-{sum}")))
    };
    let place = manifest.strip_prefix(root.join("manifests")).ok()?.to_str()?.replace('\\', "/");
    let (model, tag) = place.rsplit_once('/')?;
    let model = model.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/");
    let name = if tag == "latest" { model.to_owned() } else { format!("{model}:{tag}") };
    let (path, licence) = (blob(OLLAMA_WEIGHTS).filter(|path| path.is_file())?, blob(OLLAMA_LICENCE));
    let projector = blob(OLLAMA_PROJECTOR);
    name::is_valid(&name).then_some(Local { name, path, licence, projector, program: Some("ollama"), will_stay: false })
}

fn of_gguf(program: &'static str, path: PathBuf) -> Option<Local> {
    let file = path.file_name()?.to_str()?;
    (is_model(file) && !is_companion(file) && parts(file)[0] == file && path.is_file()).then_some(())?;
    Some(Local { program: Some(program), ..Local::at(path) })
}

/// Returns the models in a Hugging Face cache folder, `models--OWNER--REPO`, which has a folder of links for each
/// revision.
fn of_hub(repository: &Path) -> Option<Vec<Local>> {
    let name = repository.file_name()?.to_str()?.strip_prefix("models--")?.replacen("--", "/", 1);
    let (snapshots, main) = (below(&repository.join("snapshots"), 1), read_text(&repository.join("refs/main")));
    let is_main = |snapshot: &&PathBuf| main.as_ref().is_ok_and(|main| snapshot.ends_with(main.trim()));
    let path = snapshots.iter().find(is_main).or(snapshots.last())?.clone();
    let files = [below(&path, 1), below(&path, 2)].concat();
    let has_weights = files.iter().any(|file| file.extension().is_some_and(|ending| ending == "safetensors"));
    let is_convertible = has_weights && path.join("tokenizer.json").is_file() && name::is_valid(&name);
    let whole = is_convertible.then_some(Local { name, program: Some("huggingface"), ..Local::at(path) });
    Some(files.into_iter().filter_map(|file| of_gguf("huggingface", file)).chain(whole).collect())
}
