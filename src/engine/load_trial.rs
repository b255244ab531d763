//! Runs a model in a child process before it is first loaded here.
//!
//! llama.cpp checks a file's values with assertions, or not at all, so a damaged header can end the process that loads
//! it, or that computes the first token.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};

use super::store::Kind;
use super::{AutoConfig, Cause, Embedder, Engine, Reranker, Settings, backend, vision};
use claw_chat::{Model, RawPrompt, Request};
use claw_chat_format::child::{self, Failure, Limits};
use claw_gguf::Header;

/// Name of the hidden subcommand that runs [`serve`].
pub const COMMAND: &str = "try-model";
/// The time to read the weights from a slow disk.
const BYTES_A_SECOND: u64 = 10_000_000;
const LEAST_TIME: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
enum Trial {
    Model(Hardware),
    Projector { model: PathBuf },
}

/// The settings that decide which code computes the model.
#[derive(Serialize, Deserialize)]
struct Hardware {
    threads: Option<NonZeroUsize>,
    device: Option<String>,
    gpu_layers: Option<u32>,
    no_kernels: bool,
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    Runs,
    /// Loading gave an error, which it will give again in the parent.
    Refused,
    /// This assertion of llama.cpp failed.
    Aborted(String),
}

/// Returns an error if the model at `path` crashes. One that has run is not tried again until its file changes.
pub(super) fn check(path: &Path, fit: AutoConfig, settings: &Settings) -> Result<(), Cause> {
    let Settings { threads, gpu_layers, no_kernels, .. } = *settings;
    let hardware = Hardware { threads, device: settings.device.clone(), gpu_layers, no_kernels };
    try_once(path, &Trial::Model(hardware), fit, settings)
}

/// Returns an error if the projector at `path` crashes beside `model`.
pub(super) fn check_projector(model: &Path, path: &Path, fit: AutoConfig, settings: &Settings) -> Result<(), Cause> {
    try_once(path, &Trial::Projector { model: model.to_owned() }, fit, settings)
}

fn try_once(path: &Path, trial: &Trial, fit: AutoConfig, settings: &Settings) -> Result<(), Cause> {
    let mut disk_cache = settings.cache_dir.as_ref().and_then(|cache_dir| cache_dir.disk_cache_for(path, fit));
    if disk_cache.as_ref().is_some_and(|it| it.has_run()) {
        return Ok(());
    }
    let limits = Limits { time: LEAST_TIME + Duration::from_secs(fit.bytes / BYTES_A_SECOND), gives_way: false };
    let arguments = [COMMAND.as_ref(), "--".as_ref(), path.as_os_str()];
    let reason = match child::run(&arguments, trial, limits, &|| false) {
        Ok(Verdict::Runs) => {
            disk_cache.iter_mut().for_each(|it| it.record_run());
            return Ok(());
        }
        Ok(Verdict::Refused) | Err(Failure::NoProgram) => return Ok(()),
        Ok(Verdict::Aborted(assertion)) => assertion,
        Err(Failure::Ended) => "it crashes or hangs".to_owned(),
        Err(Failure::Start(cause)) => return Err(Cause::NoTrial { path: path.to_owned(), cause }),
    };
    Err(Cause::Crashed { path: path.to_owned(), reason })
}

/// Entry point of the child process. Runs the model or projector at `path`, and writes the verdict to stdout.
pub fn serve(path: &Path) -> std::io::Result<()> {
    // This only turns core dumps off. The parent limits the time.
    claw_util::os::limit_process(u64::MAX, Duration::from_secs(1 << 30));
    backend::report_aborts_to(|assertion| drop(child::answer(&Verdict::Aborted(assertion.to_owned()))));
    let outcome = match child::question()?.0 {
        Trial::Model(hardware) => futures_executor::block_on(run(path, hardware)),
        Trial::Projector { model } => vision::try_out(&model, path),
    };
    child::answer(&outcome.map_or(Verdict::Refused, |()| Verdict::Runs))
}

async fn run(path: &Path, Hardware { threads, device, gpu_layers, no_kernels }: Hardware) -> Option<()> {
    let window = NonZeroUsize::new(256);
    let settings = &Settings { threads, device, gpu_layers, no_kernels, window, no_draft: true, ..Settings::default() };
    // A vocabulary that has lost the token of a byte fails only on a text with that byte.
    let every_byte = (1..0x800).chain((0x800..=char::MAX as u32).step_by(0x801)).filter_map(char::from_u32).collect();
    let kind = Kind::of(&Header::read(path).ok()?);
    if kind == Kind::Reranker {
        drop(Reranker::load(path, settings).ok()?.rank(every_byte, vec![String::new()], 1).await);
    } else if kind == Kind::Embedding {
        drop(Embedder::load(path, settings).ok()?.embed(vec![every_byte], true).await);
    } else {
        let engine = Engine::load(path, settings).ok()?;
        drop(engine.tokenize(every_byte, true, true).await);
        let raw = Some(RawPrompt::Text("One, two".to_owned()));
        engine.chat(Request { raw, max_tokens: Some(2), ..Request::default() }).count().await;
    }
    Some(())
}
