//! `claw ps`: lists the running servers of this home folder and their loaded models.

use std::process::ExitCode;

use anstream::eprintln;
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;

use super::list::table;
use claw_home::{Home, ServerInfo};
use claw_providers::Endpoint;

#[derive(Deserialize)]
pub struct Loaded {
    pub name: String,
    size: u64,
    context_length: usize,
    expires_at: String,
}

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let mut rows = Vec::new();
    for server in ServerInfo::running(home) {
        let row = |[model, memory, window, until]: [String; 4]| {
            [model, memory, window, until, format!("{}/v1", server.url), server.pid.to_string()]
        };
        let none = |state: &str| row([state, "-", "-", "-"].map(String::from));
        match loaded(&server).await {
            Ok(models) if models.is_empty() => rows.push(none("(none)")),
            Ok(models) => rows.extend(models.into_iter().map(|Loaded { name, size, context_length, expires_at }| {
                row([name, ByteSize(size).display().si().to_string(), context_length.to_string(), until(&expires_at)])
            })),
            Err(_) => rows.push(none("(stopping)")),
        }
    }
    if rows.is_empty() {
        eprintln!("No server is running. `claw serve` starts one.");
        return Ok(ExitCode::SUCCESS);
    }
    rows.insert(0, ["MODEL", "MEMORY", "WINDOW", "UNLOADS", "SERVER", "PID"].map(String::from));
    super::print(&table(&rows))
}

pub fn endpoint(server: &ServerInfo) -> anyhow::Result<Endpoint> {
    Ok(Endpoint::new(&server.url, Some(&server.token))?)
}

pub async fn loaded(server: &ServerInfo) -> anyhow::Result<Vec<Loaded>> {
    Ok(Vec::deserialize(&endpoint(server)?.get("/api/ps").await?["models"])?)
}

fn until(time: &str) -> String {
    match time.parse().map_or(0, |time| Timestamp::now().duration_until(time).as_secs()) {
        seconds @ ..120 => format!("in {} s", seconds.max(0)),
        seconds @ ..31_536_000 => format!("in {} min", (seconds + 30) / 60),
        _ => "never".to_owned(),
    }
}
