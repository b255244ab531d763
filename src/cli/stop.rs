//! `claw stop`: stops the background model and the running servers of this home folder, or makes them unload a model.

use std::process::ExitCode;
use std::time::Duration;

use anstream::eprintln;
use anyhow::ensure;
use serde_json::json;

use super::ps::{endpoint, loaded};
use crate::background_model;
use claw_engine::store::Store;
use claw_home::{Home, ServerInfo};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only unload this model, and leave the server running
    model: Option<String>,
    /// Act only on the server on this port
    #[arg(short, long)]
    port: Option<u16>,
}

pub async fn run(Args { model, port }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let mut servers = ServerInfo::running(home);
    servers.retain(|server| port.is_none_or(|port| server.url.ends_with(&format!(":{port}"))));
    let name = model.as_ref().map(|word| Store::new(home).locate(word).map_or_else(|_| word.clone(), |it| it.name));
    let has_stopped = port.is_none() && stop_background_model(name.as_deref(), home).await?;
    if let Some((word, name)) = model.zip(name) {
        let is_unloaded = unload(&name, &servers).await?;
        ensure!(is_unloaded || has_stopped, "{word} is not loaded; `claw ps` shows what is");
        return Ok(ExitCode::SUCCESS);
    }
    if servers.is_empty() && !has_stopped {
        eprintln!("No server is running{}.", port.map(|port| format!(" on port {port}")).unwrap_or_default());
    }
    for server in servers {
        // A server that is already stopping refuses the request, so an error here is not fatal.
        if let Err(error) = endpoint(&server)?.post("/stop", &json!({})).await {
            eprintln!("waiting for process {} to end; {error}", server.pid);
        }
        while ServerInfo::running(home).contains(&server) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        eprintln!("stopped {}", server.url);
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends the background model, unless it is another model than `name`. Returns true if it has done so.
async fn stop_background_model(name: Option<&str>, home: &Home) -> anyhow::Result<bool> {
    if let Some(name) = name
        && !background_model::status(home).await.is_some_and(|status| status.model.eq_ignore_ascii_case(name))
    {
        return Ok(false);
    }
    let has_stopped = background_model::stop(home).await?;
    if has_stopped {
        eprintln!("stopped the background model");
    }
    Ok(has_stopped)
}

/// Makes the servers unload the model. Returns false if none has it loaded.
async fn unload(name: &str, servers: &[ServerInfo]) -> anyhow::Result<bool> {
    let mut was_loaded = false;
    for server in servers {
        // Ask the server to resolve the name, because only it knows its aliases.
        let shown = endpoint(server)?.ask("/api/show", &json!({"model": name})).await.unwrap_or_default();
        let name = shown["details"]["parent_model"].as_str().filter(|parent| !parent.is_empty()).unwrap_or(name);
        if loaded(server).await?.iter().any(|model| model.name.eq_ignore_ascii_case(name)) {
            endpoint(server)?.post("/api/generate", &json!({"model": name, "keep_alive": 0})).await?;
            was_loaded = true;
        }
    }
    if was_loaded {
        eprintln!("{name} is unloaded, or will be once its requests are answered");
    }
    Ok(was_loaded)
}
