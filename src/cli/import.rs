//! `claw import`: installs a model from this machine or from a removable drive.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::list::table;
use super::meter::Meter;
use super::pull::announce;
use super::{escape_control_chars, print};
use claw_engine::store::{Local, PullOptions, Store, cached, is_bundle};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A bundle (- for stdin), a GGUF file, a folder of safetensors, or the name of a model cached by ollama, LM Studio
    /// or Hugging Face. Omit it to list the cached models
    source: Option<PathBuf>,
    /// Look for cached models in this folder instead of the default ones
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
    /// Install the model under this name
    #[arg(long, requires = "source")]
    name: Option<String>,
    /// Quantisation to convert safetensors to, or to pick from a folder [default: Q4_K_M, Q8_0 below 1B]
    #[arg(long, requires = "source", value_parser = NonEmptyStringValueParser::new())]
    quant: Option<String>,
    /// The projector with which a GGUF file's model sees images [default: one that lies beside the file]
    #[arg(long, requires = "source", value_name = "FILE")]
    mmproj: Option<PathBuf>,
    /// Leave out a projector that lies beside the GGUF file
    #[arg(long, requires = "source", conflicts_with = "mmproj")]
    no_mmproj: bool,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let Args { source, from, name, quant, mmproj, no_mmproj } = args;
    let Some(source) = source else { return list(&cached(from.as_deref())) };
    let store = Store::new(home);
    if is_bundle(&source) {
        ensure!(name.is_none() && quant.is_none(), "a bundle is installed as it is; leave out --name and --quant");
        ensure!(mmproj.is_none() && !no_mmproj, "a bundle is installed as it is, with any projector that it has");
        let models = claw_engine::store::unpack(&store, &source, &Meter::new())?;
        models.iter().for_each(announce);
        return Ok(ExitCode::SUCCESS);
    }
    let mut local = locate(&source, from.as_deref())?;
    ensure!(quant.is_none() || local.path.is_dir(), "a GGUF file is installed as it is; leave out --quant");
    ensure!(mmproj.is_none() || !local.path.is_dir(), "--mmproj goes with a GGUF file; name one in that folder");
    local.projector = mmproj.or(local.projector);
    // Skip the memory check, since this machine may only be used to put a bundle together.
    let options = PullOptions { name, quant, force: true, no_projector: no_mmproj, ..PullOptions::default() };
    let pulled = claw_engine::store::import_local(&store, local, &options, &Meter::new()).await?;
    announce(&pulled);
    Ok(ExitCode::SUCCESS)
}

fn locate(source: &Path, from: Option<&Path>) -> anyhow::Result<Local> {
    let (word, is_there) = (source.to_string_lossy(), source.exists() && from.is_none());
    let is_weights =
        |file: std::fs::DirEntry| file.path().extension().is_some_and(|it| it == "gguf" || it == "safetensors");
    if is_there && source.read_dir().map_or(true, |files| files.flatten().any(is_weights)) {
        return Ok(Local::at(source.to_owned()));
    }
    let all = cached(if is_there { Some(source) } else { from });
    let found = if is_there { all.iter().collect() } else { Local::matching(&word, &all) };
    match found[..] {
        [model] => Ok(model.clone()),
        [] if is_there => Ok(Local::at(source.to_owned())),
        [] => bail!("there is no file or cached model {word}; `claw import` lists the cached ones"),
        _ => {
            let names: Vec<_> = found.into_iter().map(full_name).collect();
            let from = if is_there { format!(", with --from {word}") } else { String::new() };
            bail!("{word} could be {}; give one of these{from}, or the path of its file", names.join(", "))
        }
    }
}

fn full_name(model: &Local) -> String {
    format!("{}:{}", model.program.unwrap_or_default(), model.name)
}

fn list(models: &[Local]) -> anyhow::Result<ExitCode> {
    if models.is_empty() {
        eprintln!("ollama, LM Studio and Hugging Face have cached no model here. `claw import FILE` takes a file.");
        return Ok(ExitCode::SUCCESS);
    }
    let rows = models.iter().map(|model| [full_name(model), escape_control_chars(&model.path.to_string_lossy())]);
    print(&table(&[["NAME", "PLACE"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>()))?;
    eprintln!("`claw import NAME` installs one.");
    Ok(ExitCode::SUCCESS)
}
