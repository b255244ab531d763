//! `claw ps`: lists the background model and the running servers of this home folder, with their models.

use std::process::ExitCode;

use anstream::eprintln;
use jiff::Timestamp;
use serde::Deserialize;

use super::list::table;
use super::{escape_control_chars, output};
use crate::background_model::{self, Status};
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
    let mut rows = Vec::from_iter(background_model::status(home).await.map(background_row));
    for server in ServerInfo::running(home) {
        let row = |[model, memory, window, until]: [String; 4]| {
            [model, memory, window, until, format!("{}/v1", server.url), server.pid.to_string()]
        };
        let none = |state: &str| row([state, "-", "-", "-"].map(String::from));
        match loaded(&server).await {
            Ok(models) if models.is_empty() => rows.push(none("(none)")),
            Ok(models) => rows.extend(models.into_iter().map(|Loaded { name, size, context_length, expires_at }| {
                row([name, output::size(size), context_length.to_string(), until(&expires_at)])
            })),
            Err(_) => rows.push(none("(stopping)")),
        }
    }
    if rows.is_empty() {
        eprintln!("No server is running, and no model is loaded. `claw serve` starts one.");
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

fn background_row(Status { pid, model, loaded, time_left }: Status) -> [String; 6] {
    let (memory, window) = match loaded {
        Some(loaded) => (output::size(loaded.bytes), loaded.window.to_string()),
        None => ("(loading)".to_owned(), "-".to_owned()),
    };
    let until = time_left.map_or("(in use)".to_owned(), |time| after(time.as_secs().cast_signed()));
    [escape_control_chars(&model), memory, window, until, "(background)".to_owned(), pid.to_string()]
}

fn until(time: &str) -> String {
    after(time.parse().map_or(0, |time| Timestamp::now().duration_until(time).as_secs()))
}

fn after(seconds: i64) -> String {
    match seconds {
        ..120 => format!("in {} s", seconds.max(0)),
        120..31_536_000 => format!("in {} min", (seconds + 30) / 60),
        _ => "never".to_owned(),
    }
}
