//! Runs background work inside the server: the queue's worker, which uses the server's model pool, the scheduler and
//! the chat channels.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::ApiError;
use super::app::{Connection, chosen_model};
use super::pool::{Lease, Purpose};
use super::state::App;
use claw_agent::{Event, Goal};
use claw_assistant::{Hooks, Models};
use claw_background::{Host, Job, Queue, Scheduler, WarnOnce, Worker, now};
use claw_chat::{Events, Model, Request};
use claw_engine::PromptCacheDir;
use claw_home::ModelCapabilities;
use claw_mcp::Servers;
use claw_providers::Provider;

const TICK: Duration = Duration::from_secs(1);

/// Opens models from the server's pool or from a provider, and shows the queue's work on the page.
pub struct PoolModelProvider(pub App);

/// A leased model and the size of its context window. The model stays loaded until this is dropped.
struct PooledModel(Lease, usize);

/// Runs background work until the server has stopped, or until `cut` aborts the job in progress. If several servers
/// share a home directory, only the one that holds the queue's lock does this work.
pub async fn run(app: App, cut: CancellationToken) {
    let mut warn_once = WarnOnce::default();
    let (queue, _lock) = loop {
        let claim = app.state.queue().map_err(|failure| failure.message).and_then(|queue| {
            queue.claim().map(|lock| lock.map(|lock| (queue, lock))).map_err(|error| error.to_string())
        });
        if let Some(claim) = warn_once.about("the assistant cannot work", claim).flatten() {
            break claim;
        } else if app.stopping.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none() {
            return;
        }
    };
    app.state.runs_queue.store(true, Ordering::Relaxed);
    let worker =
        Worker { queue: queue.clone(), host: Arc::new(PoolModelProvider(app.clone())), stopping: app.stopping.clone() };
    // Both tasks block on disk I/O, so each gets its own thread.
    let working =
        tokio::task::spawn_blocking(move || Handle::current().block_on(cut.run_until_cancelled(worker.run())));
    let feeding = tokio::task::spawn_blocking(move || {
        let transcribe = async |recording| app.transcribe(recording).await.map_err(|failure| failure.message);
        let channels = claw_channels::serve(&queue, &app.state.faults, transcribe);
        Handle::current().block_on(app.stopping.run_until_cancelled(async {
            tokio::join!(run_scheduler(&queue), run_repairs(&queue, &app), channels, announce_channel_states(&app))
        }));
    });
    drop(tokio::join!(working, feeding));
}

async fn run_scheduler(queue: &Queue) {
    Hooks::of(&queue.home, json!({})).tell("start", json!({})).await;
    let mut warn_once = WarnOnce::default();
    warn_once.about("BOOT.md", Scheduler(queue).boot());
    loop {
        warn_once.about("the schedules", Scheduler(queue).tick(now()));
        tokio::time::sleep(TICK).await;
    }
}

async fn run_repairs(queue: &Queue, app: &App) {
    let (models, mut warn_once) = (PoolModelProvider(app.clone()), WarnOnce::default());
    loop {
        let news = queue.news();
        warn_once.about("the repairs", claw_repair::answer_chats(queue, &models).await);
        news.await;
    }
}

/// Tells the open pages whenever a channel connects, fails or recovers.
async fn announce_channel_states(app: &App) {
    let (faults, mut known) = (&app.state.faults, None);
    loop {
        let states = Some(claw_channels::SERVICES.map(|service| (faults.is_connected(service), faults.of(service))));
        if states != known {
            known = states;
            app.state.changes.announce();
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Models for PoolModelProvider {
    fn open<'a>(&'a self, name: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>> {
        let (app, plain) = (&self.0, |failure: ApiError| anyhow::Error::msg(failure.message));
        Box::pin(async move {
            let (home, name) =
                (&app.state.home, name.map_or_else(|| chosen_model(app), |it| Ok(it.into())).map_err(plain)?);
            if let Some((provider, model)) = Provider::of(&home.config()?, &name)? {
                let (remote, cache) = (provider.connect(&model).await?, PromptCacheDir::of(home, &home.config()?));
                let remote = if cache.bytes > 0 { remote.caching_in(&cache.folder) } else { remote };
                return Ok((Box::new(remote) as _, ModelCapabilities::of_remote(home, &name)));
            }
            let file = app.model_resolver.target(&name).map_err(plain)?;
            let (capabilities, lease) =
                (file.capabilities(home), app.pool.lease(file, Some(Purpose::Chat)).await.map_err(plain)?);
            let window = lease.model().map_err(plain)?.window();
            Ok((Box::new(PooledModel(lease, window)) as Box<dyn Model>, capabilities))
        })
    }
}

impl Host for PoolModelProvider {
    fn note_model(&self, name: Option<&str>, error: Option<&str>) {
        let (state, name) = (&self.0.state, name.map(str::to_owned).or_else(|| chosen_model(&self.0).ok()));
        let provided =
            state.home.config().ok().zip(name).and_then(|(config, name)| Provider::of(&config, &name).ok()?);
        if let Some((provider, _)) = provided {
            state.connections.note(Connection::Provider, &provider.name, error);
            state.changes.announce();
        }
    }

    fn note_tools(&self, warnings: &[String]) {
        let state = &self.0.state;
        for (name, _) in Servers::of(&state.home).unwrap_or_default().entries.iter().filter(|(_, it)| !it.disabled) {
            let error = warnings.iter().find(|warning| warning.starts_with(&format!("the MCP server {name} ")));
            state.connections.note(Connection::McpServer, name, error.map(String::as_str));
            state.changes.announce();
        }
    }

    fn begin(&self, job: &Job, goal: &Goal, window: usize) {
        self.0.state.progress.begin(job, goal, window);
    }

    fn show(&self, job: &Job, event: Event) {
        self.0.state.progress.show(job, event);
    }
}

impl Model for PooledModel {
    fn sees_images(&self) -> bool {
        self.0.model().is_ok_and(|model| model.sees_images())
    }

    fn is_steerable(&self) -> bool {
        self.0.model().is_ok_and(|model| model.is_steerable())
    }

    fn is_remote(&self) -> bool {
        self.0.model().is_ok_and(|model| model.is_remote())
    }

    fn chat(&self, request: Request) -> Events {
        self.0.model().expect("it has told its window").chat(request)
    }

    fn window(&self) -> usize {
        self.1
    }
}
