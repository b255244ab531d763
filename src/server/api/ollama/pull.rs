//! ollama's `/api/pull`. As in ollama, a pull ends when its client hangs up, and the next one resumes the download.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::names;
use crate::ApiError;
use crate::blocking::blocking;
use crate::body::Body;
use crate::error::Api;
use crate::middleware::MayChangeModels;
use crate::model_resolver::not_found;
use crate::state::App;
use claw_engine::store::{self, Catalog, Progress, PullOptions, Store, StoreError};
use claw_util::locked;

const ADVICE: &str = "pull a name from `claw list --all`, or hf.co/OWNER/REPO";
/// Shortest time between two reports on one step.
const REPORT_TIME: Duration = Duration::from_millis(100);
/// Longest silence before the last line is sent again, since clients and proxies give up on a silent stream.
const REPEAT_TIME: Duration = Duration::from_secs(2);

/// Lets one pull run at a time, since each checks the free disk space only before it starts.
#[derive(Clone, Default)]
pub struct Turn(Arc<tokio::sync::Mutex<()>>);

pub async fn pull(
    State(app): State<App>,
    Extension(turn): Extension<Turn>,
    _: MayChangeModels,
    body: Body,
) -> Result<Response, ApiError> {
    let (word, streams) = (names::required(&body.root())?, body.root().get("stream").optional()?.unwrap_or(true));
    let source = blocking({
        let app = app.clone();
        move || Ok(source(&app, word))
    })
    .await?;
    // Like ollama, claw reports an unknown name in the stream. Codex shows only the status of a refused request.
    if let Err(refusal) = &source
        && refusal.status != StatusCode::NOT_FOUND
    {
        return Err(refusal.clone());
    }
    let (sender, mut lines) = unbounded_channel();
    let (stop, place) = (app.stopping.child_token(), body.place);
    let stop_on_hang_up = stop.clone().drop_guard();
    // The store hashes and converts files without yielding, so the pull needs a thread of its own.
    let outcome = blocking(move || {
        let (Some(name), _place) = (source?, place) else { return Ok(()) };
        let reporter = Reporter { lines: sender, step: Mutex::default() };
        let pulling = stop.run_until_cancelled(install(&app, &turn, &name, &reporter));
        Ok(Handle::current().block_on(pulling).ok_or_else(|| {
            let message = "the server is stopping; pull again to resume";
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "server_stopping", message)
        })??)
    });
    let success = json!({"status": "success"});
    if !streams {
        drop(lines);
        return outcome.await.map(|()| Json(success).into_response());
    }
    let lines = async_stream::stream! {
        let _stop_on_hang_up = stop_on_hang_up;
        let mut outcome = std::pin::pin!(outcome);
        let mut line = json!({"status": "pulling manifest"});
        let outcome = loop {
            yield line.clone();
            tokio::select! {
                biased;
                Some(next) = lines.recv() => line = next,
                outcome = &mut outcome => break outcome,
                () = tokio::time::sleep(REPEAT_TIME) => {}
            }
        };
        yield outcome.map_or_else(|failure| failure.json(Api::Ollama), |()| success);
    };
    let body = axum::body::Body::from_stream(lines.map(|line| Ok::<_, Infallible>(format!("{line}\n"))));
    let headers = [(CONTENT_TYPE, "application/x-ndjson"), (CACHE_CONTROL, "no-cache")];
    Ok((headers, [("x-accel-buffering", "no")], body).into_response())
}

/// Returns the catalog name or the repository to pull for `word`, or `None` if the server has that model already. The
/// store would take any other word for a path, so no other word may reach it.
fn source(app: &App, word: String) -> Result<Option<String>, ApiError> {
    let catalog = Catalog::load(&app.state.home)?;
    match names::in_catalog(&catalog, &word)[..] {
        _ if app.model_resolver.is_configured(&word) => app.model_resolver.resolve(&word).map(|_| None),
        [entry] => Ok(Some(entry.name.clone())),
        _ if names::is_on_hub(&word) => Ok(Some(word)),
        _ if !word.contains("://") && app.model_resolver.resolve(&word).is_ok() => Ok(None),
        [] if word.contains(['/', '\\']) => {
            Err(ApiError::invalid(format!("\"{word:.100}\" is a path, a URL or a name in another registry; {ADVICE}")))
        }
        [] => Err(not_found(format!("model \"{word:.100}\" not found; {ADVICE}"))),
        ref entries => {
            let names = entries.iter().map(|entry| entry.name.clone()).collect();
            Err(not_found(StoreError::Ambiguous { word, names }.to_string()))
        }
    }
}

async fn install(app: &App, turn: &Turn, name: &str, reporter: &Reporter) -> Result<(), StoreError> {
    let _turn = match turn.0.try_lock() {
        Ok(turn) => turn,
        Err(_) => {
            reporter.note("waiting for another pull");
            turn.0.lock().await
        }
    };
    store::pull(&Store::new(&app.state.home), name, &PullOptions::default(), reporter).await?;
    reporter.finish_step();
    Ok(())
}

/// Turns the store's progress into the lines of the response.
struct Reporter {
    lines: UnboundedSender<Value>,
    step: Mutex<Option<Step>>,
}

struct Step {
    status: String,
    total: u64,
    reported_at: Instant,
}

impl Step {
    fn line(&self, completed: u64) -> Value {
        // Clients draw one bar for each digest, so it only has to tell the steps apart.
        let digest = format!("sha256:{}", claw_util::hex(&Sha256::digest(&self.status)));
        json!({"status": self.status, "digest": digest, "total": self.total, "completed": completed})
    }
}

impl Reporter {
    /// Fills the bar of the current step, whose last report may have been skipped.
    fn finish_step(&self) {
        if let Some(step) = locked(&self.step).take() {
            drop(self.lines.send(step.line(step.total)));
        }
    }
}

impl Progress for Reporter {
    fn begin(&self, status: &str, done: u64, total: u64) {
        self.finish_step();
        // ollama's CLI shows only the digest beside a bar, so the step's name gets a line of its own.
        self.note(status);
        let step = Step { status: status.to_owned(), total, reported_at: Instant::now() };
        drop(self.lines.send(step.line(done)));
        *locked(&self.step) = Some(step);
    }

    fn advance(&self, done: u64) {
        if let Some(step) = locked(&self.step).as_mut().filter(|step| step.reported_at.elapsed() >= REPORT_TIME) {
            step.reported_at = Instant::now();
            drop(self.lines.send(step.line(done)));
        }
    }

    fn note(&self, text: &str) {
        drop(self.lines.send(json!({"status": text})));
    }
}
