//! The side of a run: finds or starts the host, and uses its model as a [`Model`].

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::protocol::{Answer, Call, Connection, Spec};
use super::{COMMAND, Loaded, Status, socket};
use claw_chat::{Error, Event, Events, Model, Request};
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::Home;

/// Time in which a host answers a call. It does so at once, even while it loads or computes.
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// Time in which a host ends. It first finishes its current batch.
const ENDING_TIME: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// Number of hosts that one attempt starts before it gives up.
const MAX_STARTS: usize = 3;
const ENDED: &str = "the background model was stopped, or ran out of memory; try again";

struct BackgroundModel {
    wanted: Arc<Wanted>,
    loaded: Loaded,
    /// An idle connection, which keeps the model loaded between requests.
    _lease: Connection,
}

/// The model that a run wants from the host of its home.
struct Wanted {
    home: Home,
    spec: Value,
    keep: Duration,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Load(String),
    #[error("another claw run has taken over the background model; end that one, or start this one with --local")]
    InUse,
    #[error("cannot reach the background model: {0}; `claw stop` ends it, and --local does without it")]
    Unreachable(#[from] io::Error),
}

/// Returns the background model for `file`, which is loaded first if need be. Returns `None` if the caller has to load
/// the model itself: another run is using a different one, or the home cannot hold a socket.
pub async fn open(
    home: &Home,
    file: &ModelFile,
    settings: &Settings,
    keep: Duration,
) -> anyhow::Result<Option<(Box<dyn Model>, Loaded)>> {
    let spec = Spec::new(file, settings).ok().and_then(|spec| serde_json::to_value(spec).ok());
    let Some(spec) = spec else { return Ok(None) };
    let wanted = Arc::new(Wanted { home: home.clone(), spec, keep });
    match wanted.connect().await {
        Ok((lease, loaded)) => {
            Ok(Some((Box::new(BackgroundModel { wanted, loaded: loaded.clone(), _lease: lease }), loaded)))
        }
        Err(Failure::Load(reason)) => Err(anyhow::Error::msg(reason)),
        Err(Failure::InUse | Failure::Unreachable(_)) => Ok(None),
    }
}

pub async fn status(home: &Home) -> Option<Status> {
    call(&mut socket::connect(home).await.ok()?, &Call::Status).await.ok()?
}

/// Frees the memory of the background model for another model. If a run is using it, it ends with that run.
pub async fn release(home: &Home) {
    let Ok(mut connection) = socket::connect(home).await else { return };
    if let Ok(Some(Answer::Ending)) = call(&mut connection, &Call::Release).await {
        drop(timeout(ENDING_TIME, connection.incoming.hang_up()).await);
    }
}

/// Ends the background model, even in the middle of a reply. Returns false if there is none.
pub async fn stop(home: &Home) -> anyhow::Result<bool> {
    let Ok(mut connection) = socket::connect(home).await else { return Ok(false) };
    let pid = status(home).await.and_then(|status| Pid::from_raw(status.pid.cast_signed()));
    drop(connection.outgoing.send(&Call::Stop).await);
    if timeout(ENDING_TIME, connection.incoming.hang_up()).await.is_err() {
        let pid = pid.with_context(|| format!("the background model does not answer; kill `claw {COMMAND}`"))?;
        // The connection is still open, so the id is still the host's.
        kill_process(pid, Signal::KILL)?;
    }
    Ok(true)
}

/// Sends `call`, and returns its first answer. `None` means that the host has hung up.
async fn call<T: DeserializeOwned>(connection: &mut Connection, call: &Call) -> io::Result<Option<T>> {
    if connection.outgoing.send(call).await.is_err() {
        return Ok(None);
    }
    Ok(timeout(ANSWER_TIME, connection.incoming.receive()).await?)
}

impl Wanted {
    /// Returns a connection to a host that has this model loaded. One with another model is replaced if it is idle.
    async fn connect(&self) -> Result<(Connection, Loaded), Failure> {
        let deadline = Instant::now() + ENDING_TIME;
        let mut starts = 0;
        while Instant::now() < deadline {
            let Ok(mut connection) = socket::connect(&self.home).await else {
                if starts == MAX_STARTS {
                    return Err(io::Error::other("it ends as soon as it starts").into());
                } else if socket::start_host(&self.home)? {
                    starts += 1;
                } else {
                    sleep(RETRY_INTERVAL).await;
                }
                continue;
            };
            match call(&mut connection, &Call::Use { spec: self.spec.clone(), keep: self.keep }).await? {
                Some(Answer::Accepted) => {}
                Some(Answer::InUse) => return Err(Failure::InUse),
                _ => {
                    sleep(RETRY_INTERVAL).await;
                    continue;
                }
            }
            return match connection.incoming.receive().await {
                Some(Answer::Loaded(loaded)) => Ok((connection, loaded)),
                Some(Answer::Failed(reason)) => Err(Failure::Load(reason)),
                _ => Err(Failure::Load(ENDED.to_owned())),
            };
        }
        Err(io::Error::from(io::ErrorKind::TimedOut).into())
    }
}

impl Model for BackgroundModel {
    /// Each request has its own connection, so dropping the stream cancels it. A host that has ended is started again.
    fn chat(&self, request: Request) -> Events {
        let wanted = Arc::clone(&self.wanted);
        let events = async move {
            let (mut connection, _) = wanted.connect().await.map_err(|failure| Error::Failed(failure.to_string()))?;
            connection.outgoing.send(&request).await.map_err(|_| Error::Failed(ENDED.to_owned()))?;
            Ok::<_, Error>(events_on(connection))
        };
        stream::once(events).try_flatten().boxed()
    }

    fn window(&self) -> usize {
        self.loaded.window
    }

    fn is_steerable(&self) -> bool {
        self.loaded.is_steerable
    }

    fn sees_images(&self) -> bool {
        self.loaded.sees_images
    }
}

/// Returns the events that arrive on `connection`. If the host hangs up before the last one, that is an error.
fn events_on(connection: Connection) -> Events {
    let next = async |(mut connection, has_ended): (Connection, bool)| {
        let event: Option<Result<Event, Error>> = connection.incoming.receive().await;
        let event = event.or_else(|| (!has_ended).then(|| Err(Error::Failed(ENDED.to_owned()))))?;
        let has_ended = matches!(event, Ok(Event::Finish { .. }) | Err(_));
        Some((event, (connection, has_ended)))
    };
    stream::unfold((connection, false), next).boxed()
}
