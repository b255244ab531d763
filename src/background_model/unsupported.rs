//! Stands in for the background model on a system without Unix sockets. Each run loads its own model there.

use std::time::Duration;

use super::{Loaded, Status};
use claw_chat::Model;
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::Home;

pub async fn open(
    _: &Home,
    _: &ModelFile,
    _: &Settings,
    _: Duration,
) -> anyhow::Result<Option<(Box<dyn Model>, Loaded)>> {
    Ok(None)
}

pub async fn status(_: &Home) -> Option<Status> {
    None
}

pub async fn release(_: &Home) {}

pub async fn stop(_: &Home) -> anyhow::Result<bool> {
    Ok(false)
}

pub async fn serve(_: &Home) -> anyhow::Result<()> {
    anyhow::bail!("this system has no background model")
}
