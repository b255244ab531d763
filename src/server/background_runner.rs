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
use super::pool::{Lease, Purpose};
use super::state::App;
use claw_agent::{Event, Goal};
use claw_assistant::{Hooks, Models};
use claw_background::{Host, Job, Queue, Scheduler, WarnOnce, Worker, now};
use claw_chat::{Events, Model, Request};
use claw_engine::PromptCacheDir;
use claw_home::ModelCapabilities;
use claw_providers::Provider;

const TICK: Duration = Duration::from_secs(1);

struct PoolModelProvider(App);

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
        let channels = claw_channels::serve(&queue, &app.state.faults);
        Handle::current()
            .block_on(app.stopping.run_until_cancelled(async { tokio::join!(run_scheduler(&queue), channels) }));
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

impl Models for PoolModelProvider {
    fn open<'a>(&'a self, name: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>> {
        let (app, plain) = (&self.0, |failure: ApiError| anyhow::Error::msg(failure.message));
        Box::pin(async move {
            let (home, name) = (
                &app.state.home,
                name.map_or_else(|| super::app::chosen_model(app), |it| Ok(it.into())).map_err(plain)?,
            );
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
    fn begin(&self, job: &Job, goal: &Goal, window: usize) {
        self.0.state.progress.begin(job, goal, window);
    }

    fn show(&self, job: &Job, event: Event) {
        self.0.state.progress.show(job, event);
    }
}

impl Model for PooledModel {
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
