//! The pool of loaded models. A model is loaded on demand, and unloaded when it is idle or another needs its memory.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use super::blocking::blocking;
use super::{ApiError, locked};
use claw_chat::Model;
use claw_engine::store::{Kind, ModelFile, WrongKind};
use claw_engine::{AutoConfig, Embedder, Engine, LoadError, Reranker, Settings, machine};
use claw_gguf::Header;
use claw_home::Home;

/// How long a load waits for memory that a busy model holds, and a shutdown for the models to end.
const PATIENCE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(200);

pub struct Pool {
    home: Home,
    settings: Settings,
    /// Path of the model that the draft model and the projector in the settings belong to.
    pub drafted: Option<PathBuf>,
    idle: Duration,
    residents: Mutex<Vec<Arc<Resident>>>,
    /// Held while a model is loaded or unloaded, since each load must know how much memory the other models leave.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Bytes of memory that were available with no model loaded. The current figure is not enough, because the
    /// operating system counts memory-mapped weights as available.
    budget: AtomicU64,
    /// Held with a [`Reservation`], whose bytes are in `reserved`.
    reserving: tokio::sync::Mutex<()>,
    reserved: AtomicU64,
}

/// Memory that is set aside until this is dropped, for a model that does not stay loaded.
pub struct Reservation<'a> {
    pool: &'a Pool,
    _only_one: tokio::sync::MutexGuard<'a, ()>,
}

struct Resident {
    file: ModelFile,
    worker: Worker,
    /// When the model was last used, and how long it stays loaded after that.
    stay: Mutex<(Instant, Duration)>,
}

enum Worker {
    Chat(Engine),
    Embeddings(Embedder),
    Rerank(Reranker),
    #[cfg(test)]
    Other(Arc<dyn Model>, AutoConfig),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Chat,
    Embeddings,
    Rerank,
}

/// A handle that keeps a model loaded until it is dropped.
pub struct Lease(Arc<Resident>);

impl Pool {
    pub fn new(home: Home, settings: Settings, idle: Duration) -> Self {
        let budget = machine::memory().available.into();
        Self {
            home,
            settings,
            drafted: None,
            idle,
            residents: Mutex::default(),
            turn: Arc::default(),
            budget,
            reserving: Default::default(),
            reserved: AtomicU64::new(0),
        }
    }

    /// Returns a lease on a model, and loads it if necessary. A model that cannot serve `purpose` is rejected before it
    /// is loaded.
    pub async fn lease(self: &Arc<Self>, file: ModelFile, purpose: Option<Purpose>) -> Result<Lease, ApiError> {
        // A pull may have added the projector since the model was loaded.
        let is_outdated = |it: &Arc<Resident>| it.file.path == file.path && it.file.projector != file.projector;
        if file.projector.is_some() && locked(&self.residents).iter().any(|it| is_outdated(it) && !is_busy(it)) {
            self.remove(|it| is_outdated(it) && !is_busy(it)).await;
        }
        if let Some(lease) = self.resident(&file.path) {
            return Ok(lease);
        }
        // The load continues if the client disconnects, and holds the lock until it has finished.
        let (pool, turn) = (Arc::clone(self), Arc::clone(&self.turn).lock_owned().await);
        blocking(move || (pool.resident(&file.path).map_or_else(|| pool.load(file, purpose), Ok), turn).0).await
    }

    /// Makes room for `bytes`, once the reservation before this one has ended.
    pub async fn reserve(self: &Arc<Self>, name: &str, bytes: u64) -> Result<Reservation<'_>, ApiError> {
        let reservation = Reservation { pool: self, _only_one: self.reserving.lock().await };
        let (pool, name, turn) = (Arc::clone(self), name.to_owned(), Arc::clone(&self.turn).lock_owned().await);
        let _turn = blocking(move || pool.evict_for(&name, || Ok(bytes)).map(|()| turn)).await?;
        self.reserved.store(bytes, Ordering::Relaxed);
        Ok(reservation)
    }

    /// Returns the configuration that a model runs with, or would run with if it were loaded.
    pub fn fit(&self, file: &ModelFile, header: &Header) -> Result<AutoConfig, LoadError> {
        let loaded = locked(&self.residents).iter().find(|it| it.file.path == file.path).map(|it| it.worker.fit());
        let budget = self.budget.load(Ordering::Relaxed);
        loaded.map_or_else(|| AutoConfig::within(budget, &file.path, header, &self.settings_for(file, header)), Ok)
    }

    /// Returns each loaded model with its configuration and the time until it is unloaded if nobody uses it.
    pub fn loaded(&self) -> Vec<(ModelFile, AutoConfig, Duration)> {
        locked(&self.residents).iter().map(|it| (it.file.clone(), it.worker.fit(), time_left(it))).collect()
    }

    /// Unloads a model now, or as soon as its requests are answered.
    pub async fn unload(self: &Arc<Self>, file: &ModelFile) {
        self.resident(&file.path).inspect(|lease| lease.stay_for(Duration::ZERO));
        self.sweep().await;
    }

    /// Unloads a model now. If it is answering a request, returns false and changes nothing.
    pub async fn unload_unless_busy(self: &Arc<Self>, file: &ModelFile) -> bool {
        let is_loaded = || locked(&self.residents).iter().any(|resident| resident.file.path == file.path);
        if is_loaded() {
            self.remove(|resident| resident.file.path == file.path && !is_busy(resident)).await;
        }
        !is_loaded()
    }

    /// Periodically unloads models whose idle time has run out. Never returns.
    pub async fn unload_idle(self: &Arc<Self>) {
        loop {
            tokio::time::sleep(TICK * 5).await;
            self.sweep().await;
        }
    }

    /// Returns the name of a model whose thread is stuck, if there is one.
    pub fn stuck(&self) -> Option<String> {
        locked(&self.residents).iter().find(|resident| is_stuck(resident)).map(|resident| resident.file.name.clone())
    }

    /// Unloads all models, and gives up on a thread that does not end.
    pub async fn close(self: &Arc<Self>) {
        drop(tokio::time::timeout(PATIENCE, self.remove(|_| true)).await);
    }

    async fn sweep(self: &Arc<Self>) {
        let is_spent = |resident: &Arc<Resident>| !is_busy(resident) && time_left(resident).is_zero();
        if locked(&self.residents).iter().any(is_spent) {
            self.remove(is_spent).await;
        }
    }

    async fn remove(self: &Arc<Self>, goes: impl Fn(&Arc<Resident>) -> bool + Send) {
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let gone: Vec<_> = locked(&self.residents).extract_if(.., |resident| goes(resident)).collect();
        drop(tokio::task::spawn_blocking(|| drop((gone, turn))).await);
    }

    fn resident(&self, path: &Path) -> Option<Lease> {
        locked(&self.residents).iter().find(|resident| resident.file.path == path).cloned().map(Lease)
    }

    /// Returns the settings that a model is loaded with.
    pub fn settings_for(&self, file: &ModelFile, header: &Header) -> Settings {
        let window = self.settings.window.filter(|_| !header.embeds());
        let is_given = self.drafted.as_ref() == Some(&file.path);
        let draft_model = self.settings.draft_model.clone().filter(|_| is_given);
        let projector = self.settings.projector.clone().filter(|_| is_given);
        file.settings(
            &self.home,
            Settings {
                window,
                window_grows: window.is_none() && !header.embeds(),
                draft_model,
                projector,
                ..self.settings.clone()
            },
        )
    }

    fn load(&self, file: ModelFile, purpose: Option<Purpose>) -> Result<Lease, ApiError> {
        let header = Header::read(&file.path).map_err(ApiError::internal)?;
        let kind = Kind::of(&header);
        let own = [Purpose::Chat, Purpose::Embeddings, Purpose::Rerank].into_iter().find(|it| kind.serves(it.kind()));
        let wanted = purpose.or(own).unwrap_or(Purpose::Chat);
        if own != Some(wanted) {
            return Err(unfit(&file, kind, wanted));
        }
        self.evict_for(&file.name, || Ok(self.fit(&file, &header).map_err(ApiError::internal)?.bytes))?;
        let settings = self.settings_for(&file, &header);
        drop(header);
        let loaded = match wanted {
            Purpose::Chat => Engine::load(&file.path, &settings).map(Worker::Chat),
            Purpose::Embeddings => Embedder::load(&file.path, &settings).map(Worker::Embeddings),
            Purpose::Rerank => Reranker::load(&file.path, &settings).map(Worker::Rerank),
        };
        let worker = loaded.map_err(ApiError::internal)?;
        tracing::info!("{}: {}", file.name, worker.fit());
        Ok(self.add(file, worker))
    }

    fn add(&self, file: ModelFile, worker: Worker) -> Lease {
        let resident = Arc::new(Resident { file, worker, stay: Mutex::new((Instant::now(), self.idle)) });
        locked(&self.residents).push(Arc::clone(&resident));
        Lease(resident)
    }

    /// Unloads the least recently used models until this one fits in memory with the rest, or no other is left.
    fn evict_for(&self, name: &str, bytes: impl Fn() -> Result<u64, ApiError>) -> Result<(), ApiError> {
        let started = Instant::now();
        loop {
            let (available, others) = (machine::memory().available, self.loaded());
            if others.is_empty() {
                self.budget.store(available, Ordering::Relaxed);
                return Ok(());
            }
            let budget = self.budget.fetch_max(available, Ordering::Relaxed).max(available);
            let taken = others.iter().map(|(_, fit, _)| fit.bytes).sum::<u64>() + self.reserved.load(Ordering::Relaxed);
            if bytes()? <= budget.saturating_sub(taken).min(available) {
                return Ok(());
            }
            if self.take_least_used().is_none() {
                if started.elapsed() > PATIENCE {
                    let message = format!("{name} needs the memory that a busy model holds; try again shortly");
                    return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "model_unavailable", message));
                }
                std::thread::sleep(TICK);
            }
        }
    }

    fn take_least_used(&self) -> Option<Arc<Resident>> {
        let mut residents = locked(&self.residents);
        let idle = (0..residents.len()).filter(|&index| !is_busy(&residents[index]));
        let index = idle.min_by_key(|&index| locked(&residents[index].stay).0)?;
        Some(residents.remove(index))
    }

    /// Registers `model` as if it were loaded from `file` and used `bytes` of memory.
    #[cfg(test)]
    pub fn pretend(&self, file: ModelFile, model: Arc<dyn Model>, bytes: u64) -> Lease {
        let window = model.window();
        let fit = AutoConfig {
            window,
            first_window: window,
            max_window: window,
            bytes,
            ..AutoConfig::likely("", 0, &self.settings).unwrap()
        };
        self.add(file, Worker::Other(model, fit))
    }
}

impl Purpose {
    fn kind(self) -> Kind {
        match self {
            Self::Chat => Kind::Chat,
            Self::Embeddings => Kind::Embedding,
            Self::Rerank => Kind::Reranker,
        }
    }
}

impl Worker {
    fn kind(&self) -> Kind {
        match self {
            Self::Embeddings(_) => Kind::Embedding,
            Self::Rerank(_) => Kind::Reranker,
            _ => Kind::Chat,
        }
    }

    fn fit(&self) -> AutoConfig {
        match self {
            Self::Chat(engine) => engine.fit(),
            Self::Embeddings(embedder) => embedder.fit(),
            Self::Rerank(reranker) => reranker.fit(),
            #[cfg(test)]
            Self::Other(_, fit) => *fit,
        }
    }
}

fn is_stuck(resident: &Resident) -> bool {
    matches!(&resident.worker, Worker::Chat(engine) if engine.is_stuck())
}

/// A model whose thread is stuck counts as busy, since unloading it would wait for that thread.
fn is_busy(resident: &Arc<Resident>) -> bool {
    Arc::strong_count(resident) > 1 || is_stuck(resident)
}

fn time_left(resident: &Arc<Resident>) -> Duration {
    let (used, stay) = *locked(&resident.stay);
    if is_busy(resident) { stay } else { stay.saturating_sub(used.elapsed()) }
}

fn unfit(file: &ModelFile, is: Kind, wanted: Purpose) -> ApiError {
    let error = WrongKind { name: file.name.clone(), is, wanted: wanted.kind() };
    ApiError::invalid(format!("the model {error}")).in_field("model")
}

impl Lease {
    pub fn name(&self) -> &str {
        &self.0.file.name
    }

    pub fn model(&self) -> Result<&dyn Model, ApiError> {
        #[cfg(test)]
        if let Worker::Other(model, _) = &self.0.worker {
            return Ok(model.as_ref());
        }
        Ok(self.engine()?)
    }

    pub fn engine(&self) -> Result<&Engine, ApiError> {
        let Worker::Chat(engine) = &self.0.worker else { return Err(self.unfit(Purpose::Chat)) };
        Ok(engine)
    }

    pub fn embedder(&self) -> Result<&Embedder, ApiError> {
        let Worker::Embeddings(embedder) = &self.0.worker else { return Err(self.unfit(Purpose::Embeddings)) };
        Ok(embedder)
    }

    pub fn reranker(&self) -> Result<&Reranker, ApiError> {
        let Worker::Rerank(reranker) = &self.0.worker else { return Err(self.unfit(Purpose::Rerank)) };
        Ok(reranker)
    }

    fn unfit(&self, wanted: Purpose) -> ApiError {
        unfit(&self.0.file, self.0.worker.kind(), wanted)
    }

    /// Sets how long the model stays loaded once it is idle.
    pub fn stay_for(&self, time: Duration) {
        locked(&self.0.stay).1 = time;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.pool.reserved.store(0, Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        locked(&self.0.stay).0 = Instant::now();
    }
}
