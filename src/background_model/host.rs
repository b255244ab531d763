//! The process that holds the background model. It loads the model that the first run asks for, and never another.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{SetOnce, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::protocol::{Answer, Call, Connection, Spec};
use super::{Loaded, Status, socket};
use claw_chat::Model;
use claw_engine::{Engine, machine};
use claw_home::Home;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a new host waits for its first run.
const FIRST_CALL_TIME: Duration = Duration::from_secs(10);
/// Time in which the host notices that a run has hung up. A run that changes its model calls again at once.
const HANG_UP_TIME: Duration = Duration::from_millis(300);
/// An idle host gives way to other programs when less memory than this is available.
const SCARCE_BYTES: u64 = 250_000_000;

struct Host {
    /// The first run's spec, as it was sent and as it was understood.
    spec: OnceLock<(Value, Spec)>,
    engine: SetOnce<Result<Engine, String>>,
    demand: watch::Sender<Demand>,
    ending: CancellationToken,
}

#[derive(Clone, Copy)]
struct Demand {
    /// Number of open connections that use the model.
    users: usize,
    last_used: Instant,
    keep: Duration,
    /// True if the host ends with its last user.
    is_released: bool,
}

/// Counts as a user of the host until it is dropped.
struct User<'a>(&'a Host);

/// Entry point of the host. Returns when the model is no longer wanted.
pub async fn serve(home: &Home) -> anyhow::Result<()> {
    let listener = socket::inherited_listener().context("only `claw run` can start the background model")?;
    let demand = Demand { users: 0, last_used: Instant::now(), keep: FIRST_CALL_TIME, is_released: false };
    let host = Arc::new(Host {
        spec: OnceLock::new(),
        engine: SetOnce::new(),
        demand: watch::Sender::new(demand),
        ending: CancellationToken::new(),
    });
    let socket = socket::path(home);
    let inode = || socket.metadata().ok().map(|facts| std::os::unix::fs::MetadataExt::ino(&facts));
    let own_inode = inode().context("the socket is gone")?;
    let mut termination = std::pin::pin!(claw_util::os::termination()?);
    let mut checks = tokio::time::interval(CHECK_INTERVAL);
    let mut connections = JoinSet::new();
    while !host.ending.is_cancelled() {
        tokio::select! {
            accepted = listener.accept() => {
                if let Ok(connection) = Connection::new(accepted?.0) {
                    connections.spawn(Arc::clone(&host).answer(connection));
                }
            }
            Some(_) = connections.join_next() => {
                host.end_if(Host::is_unwanted);
            }
            // Without its socket, as when the home has been deleted, nobody could reach or stop the host.
            _ = checks.tick() => {
                host.end_if(|host, demand| host.is_unwanted(demand) || inode() != Some(own_inode));
            }
            () = host.ending.cancelled() => {}
            () = &mut termination => break,
        }
    }
    if inode() == Some(own_inode) {
        drop(std::fs::remove_file(&socket));
    }
    connections.shutdown().await;
    Ok(())
}

impl Host {
    async fn answer(self: Arc<Self>, mut connection: Connection) -> Option<()> {
        match connection.incoming.receive().await? {
            Call::Status => connection.outgoing.send(&self.status()?).await.ok(),
            Call::Use { spec, keep } if self.is_for(&spec) => {
                let _user = self.admit(keep)?;
                self.lend(connection).await
            }
            Call::Use { .. } => self.give_way(connection).await,
            Call::Release => {
                self.demand.send_modify(|demand| demand.is_released = true);
                self.give_way(connection).await
            }
            Call::Stop => {
                std::mem::forget(connection);
                self.ending.cancel();
                None
            }
        }
    }

    /// True if this host has the model that `wanted` describes, in working order. The first call starts to load it.
    fn is_for(self: &Arc<Self>, wanted: &Value) -> bool {
        if let Ok(spec) = Spec::deserialize(wanted)
            && self.spec.set((wanted.clone(), spec)).is_ok()
        {
            let host = Arc::clone(self);
            tokio::task::spawn_blocking(move || host.load());
        }
        self.spec.get().is_some_and(|(own, _)| own == wanted)
    }

    fn load(&self) {
        let Some((_, Spec { path, settings, .. })) = self.spec.get() else { return };
        let load = std::panic::AssertUnwindSafe(|| Engine::load(path, settings));
        let engine = match std::panic::catch_unwind(load) {
            Ok(engine) => engine.map_err(|error| format!("{:#}", anyhow::Error::new(error))),
            Err(_) => Err(format!("loading {} broke down; -v shows more", path.display())),
        };
        drop(self.engine.set(engine));
    }

    /// Counts a new user, unless the host is ending.
    fn admit(&self, keep: Duration) -> Option<User<'_>> {
        let is_admitted = self.demand.send_if_modified(|demand| {
            if self.ending.is_cancelled() {
                return false;
            }
            demand.users += 1;
            demand.keep = keep;
            true
        });
        is_admitted.then(|| User(self))
    }

    /// Tells the run about the model once it is loaded, and answers the request that may follow.
    async fn lend(&self, Connection { mut incoming, mut outgoing }: Connection) -> Option<()> {
        outgoing.send(&Answer::Accepted).await.ok()?;
        let engine = tokio::select! {
            engine = self.engine.wait() => engine,
            () = incoming.hang_up() => return None,
        };
        let engine = match engine {
            Ok(engine) => engine,
            Err(reason) => return outgoing.send(&Answer::Failed(reason.clone())).await.ok(),
        };
        outgoing.send(&Answer::Loaded(Loaded::of(engine))).await.ok()?;
        let mut events = engine.chat(incoming.receive().await?);
        loop {
            tokio::select! {
                event = events.next() => outgoing.send(&event?).await.ok()?,
                () = incoming.hang_up() => return None,
            }
        }
    }

    /// Ends the host to make room for another model, unless a run is using it.
    async fn give_way(&self, mut connection: Connection) -> Option<()> {
        let mut demand = self.demand.subscribe();
        drop(timeout(HANG_UP_TIME, async { demand.wait_for(|demand| demand.users == 0).await.map(drop) }).await);
        if self.demand.borrow().users > 0 {
            return connection.outgoing.send(&Answer::InUse).await.ok();
        }
        drop(connection.outgoing.send(&Answer::Ending).await);
        // The caller waits for the connection to close, which the end of the process does once the memory is free.
        if self.end_if(|_, _| true) {
            std::mem::forget(connection);
        }
        None
    }

    /// Ends the host if it has no user and `is_due`. No user is admitted in between.
    fn end_if(&self, is_due: impl FnOnce(&Self, &Demand) -> bool) -> bool {
        let demand = self.demand.borrow();
        if demand.users == 0 && is_due(self, &demand) {
            self.ending.cancel();
        }
        self.ending.is_cancelled()
    }

    fn is_unwanted(&self, demand: &Demand) -> bool {
        demand.is_released
            || demand.last_used.elapsed() >= demand.keep
            || self.spec.get().is_some_and(|(_, spec)| spec.is_outdated())
            || self.engine.get().is_some_and(|engine| engine.as_ref().map_or(true, Engine::is_stuck))
            || machine::memory().available < SCARCE_BYTES
    }

    fn status(&self) -> Option<Status> {
        let Demand { users, last_used, keep, .. } = *self.demand.borrow();
        Some(Status {
            pid: std::process::id(),
            model: self.spec.get()?.1.name.clone(),
            loaded: self.engine.get().and_then(|engine| engine.as_ref().ok()).map(Loaded::of),
            time_left: (users == 0).then(|| keep.saturating_sub(last_used.elapsed())),
        })
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        self.0.demand.send_modify(|demand| {
            demand.users -= 1;
            demand.last_used = Instant::now();
        });
    }
}

impl Loaded {
    fn of(engine: &Engine) -> Self {
        let fit = engine.fit();
        Self {
            description: fit.to_string(),
            window: engine.window(),
            threads: fit.tuning.threads,
            bytes: fit.bytes,
            is_steerable: engine.is_steerable(),
            sees_images: engine.sees_images(),
        }
    }
}
