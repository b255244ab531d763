//! `claw stop`: stops the running servers of this home folder, or makes them unload a model.

use std::process::ExitCode;
use std::time::Duration;

use anstream::eprintln;
use anyhow::bail;
use serde_json::json;

use super::ps::{endpoint, loaded};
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
    if let Some(model) = model {
        return unload(&model, &servers, home).await;
    }
    if servers.is_empty() {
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

async fn unload(word: &str, servers: &[ServerInfo], home: &Home) -> anyhow::Result<ExitCode> {
    let name = Store::new(home).locate(word).map_or_else(|_| word.to_owned(), |model| model.name);
    let mut was_loaded = false;
    for server in servers {
        // Ask the server to resolve the name, because only it knows its aliases.
        let shown = endpoint(server)?.ask("/api/show", &json!({"model": name})).await.unwrap_or_default();
        let name = shown["details"]["parent_model"].as_str().filter(|parent| !parent.is_empty()).unwrap_or(&name);
        if loaded(server).await?.iter().any(|model| model.name.eq_ignore_ascii_case(name)) {
            endpoint(server)?.post("/api/generate", &json!({"model": name, "keep_alive": 0})).await?;
            was_loaded = true;
        }
    }
    if !was_loaded {
        bail!("{word} is not loaded; `claw ps` shows what is");
    }
    eprintln!("{name} is unloaded, or will be once its requests are answered");
    Ok(ExitCode::SUCCESS)
}
