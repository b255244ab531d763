//! The page's one event stream. It says which kind of state has changed, and the page then reads again what it shows.
//! Only the progress of a run, which changes with every token, is sent itself.

use std::convert::Infallible;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::blocking::blocking;
use crate::state::App;

/// Minimum interval between events.
const FRAME: Duration = Duration::from_millis(60);
/// Interval at which changes by other processes are looked for.
const POLL: Duration = Duration::from_millis(400);
/// The folders of the home whose contents the page shows, each with the number of levels that are watched.
const WATCHED_FOLDERS: [(&str, usize); 3] = [("models", 1), ("memory", 1), ("skills", 2)];
const SETTINGS_EXTENSIONS: [&str; 3] = ["toml", "json", "md"];

/// Tells every open page of a change that neither the database nor a file in the home would show.
#[derive(Clone, Default)]
pub struct Changes(watch::Sender<u64>);

impl Changes {
    pub fn announce(&self) {
        self.0.send_modify(|count| *count += 1);
    }
}

/// For each topic, a value that changes whenever its state does.
#[derive(Clone, Copy)]
struct Versions {
    database: Option<(i64, u64)>,
    home: u64,
    server: u64,
}

impl Versions {
    fn topics_changed_since(&self, seen: Option<Self>) -> Vec<&'static str> {
        let topics = [
            ("database", seen.is_none_or(|seen| seen.database != self.database)),
            ("home", seen.is_none_or(|seen| seen.home != self.home)),
            ("server", seen.is_none_or(|seen| seen.server != self.server)),
        ];
        topics.into_iter().filter_map(|(topic, has_changed)| has_changed.then_some(topic)).collect()
    }
}

/// Streams events until the server stops. The first names every topic, so a page that reconnects misses nothing.
pub async fn stream(State(app): State<App>) -> impl IntoResponse {
    let event = |data: Value| Ok::<_, Infallible>(Event::default().data(data.to_string()));
    let events = async_stream::stream! {
        let (mut announced, mut progressed) = (app.state.changes.0.subscribe(), app.state.progress.subscribe());
        let mut sent_progress = *progressed.borrow();
        let mut seen: Option<Versions> = None;
        let mut scanned = Instant::now();
        while !app.stopping.is_cancelled() {
            let server = *announced.borrow_and_update();
            progressed.mark_unchanged();
            // The files are not looked at for every token.
            let home = seen.filter(|seen| seen.server == server && scanned.elapsed() < POLL).map(|seen| seen.home);
            if home.is_none() {
                scanned = Instant::now();
            }
            let own = app.clone();
            let look = move || {
                let queue = own.state.queue().ok();
                let news = queue.as_ref().map(|queue| queue.news());
                let database = queue.and_then(|queue| queue.database.change_mark().ok());
                let home = home.unwrap_or_else(|| home_version(&own.state.home.join("")));
                Ok((Versions { database, home, server }, news))
            };
            let Ok((versions, news)) = blocking(look).await else { break };
            for run in app.state.progress.since(sent_progress) {
                sent_progress = sent_progress.max(run.sequence);
                yield event(json!({"kind": "progress", "run": run}));
            }
            let topics = versions.topics_changed_since(seen.replace(versions));
            if !topics.is_empty() {
                yield event(json!({"kind": "changed", "topics": topics}));
            }
            tokio::time::sleep(FRAME).await;
            tokio::select! {
                Some(()) = futures_util::future::OptionFuture::from(news) => {}
                _ = announced.changed() => {}
                _ = progressed.changed() => {}
                _ = tokio::time::timeout(POLL, app.stopping.cancelled()) => {}
            }
        }
    };
    Sse::new(events).keep_alive(KeepAlive::default())
}

fn home_version(home: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    let holds_settings =
        |path: &Path| path.extension().is_some_and(|it| SETTINGS_EXTENSIONS.iter().any(|own| it == *own));
    for entry in home.read_dir().into_iter().flatten().flatten().filter(|entry| holds_settings(&entry.path())) {
        hash_tree(&entry.path(), 0, &mut hasher);
    }
    for (folder, levels) in WATCHED_FOLDERS {
        hash_tree(&home.join(folder), levels, &mut hasher);
    }
    hasher.finish()
}

/// Hashes the name, size and date of `path`, and of what is up to `levels` below it.
fn hash_tree(path: &Path, levels: usize, hasher: &mut DefaultHasher) {
    let stamp = |facts: Metadata| (facts.len(), facts.modified().ok());
    (path, path.metadata().ok().map(stamp)).hash(hasher);
    if levels > 0 {
        path.read_dir().into_iter().flatten().flatten().for_each(|entry| hash_tree(&entry.path(), levels - 1, hasher));
    }
}
