//! `claw acp`: serves an editor over the Agent Client Protocol.

use std::process::ExitCode;
use std::sync::Arc;

use super::run::Nearest;
use super::signals::{interruption, termination};
use claw_acp::Settings;
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list`, a GGUF file, or provider/model
    #[arg(short, long)]
    model: Option<String>,
    /// An agent from `claw agents`
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

pub async fn run(Args { model, agent }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let settings = Settings { home: home.clone(), models: Arc::new(Nearest(home.clone())), model, agent };
    tokio::select! {
        outcome = claw_acp::serve(settings) => outcome?,
        () = interruption(termination()?) => {}
    }
    Ok(ExitCode::SUCCESS)
}
