//! Finds or starts a server that has the model, and asks it for the model's context window.

use std::net::{IpAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anstream::eprintln;
use anyhow::{Context, bail};
use serde::Deserialize;

use super::backend::{Backend, KEY_VARIABLE, NO_KEY};
use crate::cli::engine_flags::EngineFlags;
use claw_engine::store::{ModelFile, Store};
use claw_home::{Config, Home, ServeConfig, ServerInfo, network};
use claw_providers::Endpoint;
use claw_server::{Options, Server};
use claw_util::os;

/// The file in the home that gets the output of a server that `claw launch` started.
const LOG_FILE: &str = "launch.log";
/// Stands for the server's API key in printed settings.
const KEY_TO_FILL_IN: &str = "YOUR_CLAW_API_KEY";
/// A large window is rounded down to a multiple of this. It varies with the free memory, and Claude Code's preamble
/// varies with it, which would spoil the prompt cache.
const WINDOW_STEP: usize = 8192;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An entry of `/v1/models`.
#[derive(Deserialize)]
struct Listed {
    id: String,
    context_length: Option<usize>,
    task: String,
}

/// Returns a running server that has the model. One that had to be started stays running, since other sessions may
/// come to use it.
pub async fn find_or_start(asked: Option<&str>, home: &Home) -> anyhow::Result<Backend> {
    let config = home.config()?;
    if let Some(backend) = find(asked, &config, home).await? {
        return Ok(backend);
    }
    let (word, file) = locate(asked, &config, home)?;
    eprintln!("starting a server for {}", file.name);
    let server = start(word, &config.serve, home).await?;
    eprintln!("claw serves {}/v1 until `claw stop`", server.url);
    describe(&server, &file.name).await?.context("the server does not list its model")
}

/// Returns the settings of a running server that has the model, or else those that `claw serve` would have. The
/// result holds no secret.
pub async fn find_or_predict(asked: Option<&str>, home: &Home) -> anyhow::Result<Backend> {
    let config = home.config()?;
    let (backend, needs_key) = match find(asked, &config, home).await? {
        Some(backend) => {
            let needs_key = backend.key != NO_KEY;
            (backend, needs_key)
        }
        None => (predict(locate(asked, &config, home)?.1, &config, home).await?, will_have_key(&config.serve)),
    };
    if !needs_key {
        return Ok(backend);
    }
    eprintln!("Put the server's API key in place of {KEY_TO_FILL_IN}.");
    Ok(Backend { key: KEY_TO_FILL_IN.into(), ..backend })
}

/// True if `claw serve` would take a key from the environment, or would not start without one.
fn will_have_key(config: &ServeConfig) -> bool {
    let (host, _) = claw_server::address(config);
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback());
    given_key().is_some() || !is_loopback || config.mcp
}

/// Returns the API key in the environment, as `claw serve` reads it.
fn given_key() -> Option<String> {
    std::env::var(KEY_VARIABLE).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
}

async fn find(asked: Option<&str>, config: &Config, home: &Home) -> anyhow::Result<Option<Backend>> {
    let word = asked.or(config.model.as_deref());
    let file = word.and_then(|word| Store::new(home).locate(word).ok());
    let path = file.as_ref().and_then(|file| file.path.canonicalize().ok());
    let name = match &file {
        Some(file) if file.source.is_some() || asked.is_none() => Some(file.name.as_str()),
        // A request cannot name a file, so only a server that was started with this one has it.
        Some(_) => None,
        None => word,
    };
    for server in ServerInfo::running(home) {
        let own = server.model.as_ref().filter(|(_, its_path)| asked.is_none() || path.as_ref() == Some(its_path));
        if let Some(name) = own.map(|(name, _)| name.as_str()).or(name)
            && let Some(backend) = describe(&server, name).await?
        {
            return Ok(Some(backend));
        }
    }
    Ok(None)
}

/// Returns the model's file, and the name or path by which it was found.
fn locate<'a>(asked: Option<&'a str>, config: &'a Config, home: &Home) -> anyhow::Result<(&'a str, ModelFile)> {
    let missing = "there is no default model; name one from `claw list`, or fetch one with `claw pull qwen3:4b`";
    let word = asked.or(config.model.as_deref()).context(missing)?;
    let word = config.serve.aliases.get(word).map_or(word, String::as_str);
    Ok((word, Store::new(home).locate(word)?))
}

/// Returns what a client needs to use the model on this server, or `None` if the server is stopping or lacks the model.
async fn describe(server: &ServerInfo, name: &str) -> anyhow::Result<Option<Backend>> {
    // The owner's token can also stop the server, so a program gets it only if no other key is accepted.
    let given = given_key();
    for key in [NO_KEY, given.as_deref().unwrap_or(&server.token), &server.token] {
        let Ok(list) = Endpoint::new(&server.url, Some(key))?.get("/v1/models").await else { continue };
        let models = Vec::<Listed>::deserialize(&list["data"])?;
        let Some(Listed { id, context_length, task }) = models.into_iter().find(|it| it.id.eq_ignore_ascii_case(name))
        else {
            return Ok(None);
        };
        if task != "chat" {
            bail!("{id} is a model for {task}; name a chat model");
        }
        let window =
            context_length.with_context(|| format!("{id} cannot run on this machine; `claw show {id}` says why"))?;
        let window = if window > WINDOW_STEP * 3 { window / WINDOW_STEP * WINDOW_STEP } else { window };
        return Ok(Some(Backend { url: server.url.clone(), key: key.to_owned(), model: id, window }));
    }
    Ok(None)
}

/// Starts `claw serve` in a process group of its own, so that it outlives the program and its Ctrl-C. Returns once the
/// model is loaded.
async fn start(model: &str, config: &ServeConfig, home: &Home) -> anyhow::Result<ServerInfo> {
    let log = home.join(LOG_FILE);
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.arg("serve").arg(format!("--model={model}")).arg("--home").arg(home.join(""));
    command.args(network::is_forbidden().then_some("--offline"));
    if TcpListener::bind(claw_server::address(config)).is_err() {
        command.arg("--port=0");
    }
    let output = new_log(&log).with_context(|| format!("cannot write {}", log.display()))?;
    os::new_process_group(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(output));
    let mut process = command.spawn().context("cannot start the server")?;
    loop {
        if let Some(server) = ServerInfo::running(home).into_iter().find(|it| Some(it.pid) == process.id()) {
            return Ok(server);
        }
        if let Ok(status) = tokio::time::timeout(POLL_INTERVAL, process.wait()).await {
            bail!("the server ended with {}, and said:\n{}", status?, claw_home::read_text(&log)?.trim_end());
        }
    }
}

/// Replaces the log by an empty one. Only its owner can read it, since the server prints its login link.
fn new_log(path: &Path) -> std::io::Result<std::fs::File> {
    path.parent().map(os::create_private_folder).transpose()?;
    drop(std::fs::remove_file(path));
    os::create_private_file(path)
}

/// Asks a short-lived server in this process, which loads no model, what `claw serve` would report.
async fn predict(file: ModelFile, config: &Config, home: &Home) -> anyhow::Result<Backend> {
    let flag = if file.source.is_some() { String::new() } else { format!(" --model {}", file.path.display()) };
    let name = file.name.clone();
    let options = Options {
        config: ServeConfig { port: Some(0), slots: config.serve.slots, ..ServeConfig::default() },
        key: None,
        model: Some(file),
        settings: EngineFlags::default().settings(None, config, home)?,
        tools: None,
        is_assistant: false,
    };
    let server = Server::bind(home, options).await?;
    let server_info = server.server_info().clone();
    let mut described = Ok(None);
    server.run(async { described = describe(&server_info, &name).await }).await;
    let backend = described?.with_context(|| format!("{name} cannot be read; `claw show` says why"))?;
    eprintln!("No running server has {name}; start one with `claw serve{flag}`.");
    let url = match claw_server::address(&config.serve) {
        ("0.0.0.0" | "::", port) => format!("http://localhost:{port}"),
        (host, port) if host.contains(':') => format!("http://[{host}]:{port}"),
        (host, port) => format!("http://{host}:{port}"),
    };
    Ok(Backend { url, ..backend })
}
