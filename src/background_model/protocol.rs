//! What a run and the host say to each other, as lines of JSON.
//!
//! A connection starts with a [`Call`]. After `Use` has been answered with `Loaded`, the run may send one request, and
//! gets its events until the host hangs up. The model stays loaded while such a connection is open.
//!
//! The two sides may be different versions of claw, so `Call` and `Answer` must stay readable by both. Only the same
//! binary gets as far as a request.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::Loaded;
use claw_engine::store::ModelFile;
use claw_engine::{Settings, machine};

/// Size limit of a line. A request with many images is far smaller.
const MAX_LINE_BYTES: u64 = 1 << 30;
/// Prefixes of the environment variables by which llama.cpp and the GPU drivers choose how to compute.
const ENGINE_VARIABLES: [&str; 8] = ["GGML_", "LLAMA_", "OMP_", "CUDA_", "HIP_", "HSA_", "ROCR_", "VK_"];

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Asks for the model that a [`Spec`] describes, and to keep it for this long afterwards.
    Use { spec: Value, keep: Duration },
    /// Asks for a [`Status`](super::Status).
    Status,
    /// Asks the host to end as soon as no run uses it.
    Release,
    /// Asks the host to end now.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The host has this model, or is loading it. `Loaded` or `Failed` follows.
    Accepted,
    Loaded(Loaded),
    /// The model cannot be loaded, for this reason.
    Failed(String),
    /// Another run uses the host, so it stays as it is.
    InUse,
    /// The host ends. It hangs up when its memory is free.
    Ending,
}

/// Everything that decides how a model is loaded. A host serves only the runs whose spec equals its own.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub name: String,
    pub path: PathBuf,
    pub settings: Settings,
    /// The binary and the model's files, each with a value that changes when the file does.
    files: Vec<(PathBuf, String)>,
    variables: Vec<(String, String)>,
    threads: usize,
}

/// One end of a connection.
pub struct Connection {
    pub incoming: Incoming,
    pub outgoing: Outgoing,
}

pub struct Incoming(BufReader<OwnedReadHalf>);

pub struct Outgoing(OwnedWriteHalf);

impl Spec {
    /// Describes `file` with absolute paths, since the host does not run in the caller's folder.
    pub fn new(file: &ModelFile, settings: &Settings) -> io::Result<Self> {
        let path = std::path::absolute(&file.path)?;
        let mut settings = settings.clone();
        let mut files = vec![std::env::current_exe()?, path.clone()];
        for file in [&mut settings.draft_model, &mut settings.projector, &mut settings.template].into_iter().flatten() {
            *file = std::path::absolute(&*file)?;
            files.push(file.clone());
        }
        let files = files.into_iter().map(|file| fingerprint(&file).map(|fingerprint| (file, fingerprint)));
        let mut variables: Vec<_> = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| ENGINE_VARIABLES.iter().any(|prefix| name.starts_with(prefix)))
            .collect();
        variables.sort();
        let files = files.collect::<io::Result<_>>()?;
        Ok(Self { name: file.name.clone(), path, settings, files, variables, threads: machine::threads() })
    }

    /// True if the binary or one of the model's files has been replaced or removed.
    pub fn is_outdated(&self) -> bool {
        self.files.iter().any(|(file, known)| fingerprint(file).ok().as_ref() != Some(known))
    }
}

fn fingerprint(file: &Path) -> io::Result<String> {
    Ok(claw_util::os::fingerprint(&file.metadata()?))
}

impl Connection {
    /// Fails if the other end belongs to another user.
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        if stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the other end belongs to another user"));
        }
        let (incoming, outgoing) = stream.into_split();
        Ok(Self { incoming: Incoming(BufReader::new(incoming)), outgoing: Outgoing(outgoing) })
    }
}

impl Incoming {
    /// Returns the next message, or `None` if the other end has hung up or has sent something else.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.ok()?;
        serde_json::from_slice(&line).ok()
    }

    /// Completes when the other end hangs up.
    pub async fn hang_up(&mut self) {
        drop(tokio::io::copy_buf(&mut self.0, &mut tokio::io::sink()).await);
    }
}

impl Outgoing {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.write_all(&line).await
    }
}
