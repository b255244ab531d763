//! Offers to pull the model that a run needs and does not have.

use bytesize::ByteSize;

use super::source::NoModel;
use super::{Flags, Plan};
use crate::cli::pull::pull;
use crate::cli::quickstart;
use claw_engine::store::Store;
use claw_home::{Home, network};
use claw_terminal::confirm;

/// Returns the plan for `flags`. If its model is missing, and a person at the terminal agrees, that is pulled first.
pub async fn plan_or_pull(flags: &mut Flags, home: &Home) -> anyhow::Result<Plan> {
    let error = match flags.clone().plan(home) {
        Ok(plan) => return Ok(plan),
        Err(error) if network::is_forbidden() => return Err(error),
        Err(error) => error,
    };
    let named = flags.prompt.model.clone().or(home.config()?.model);
    let pulled = match named.and_then(|name| Store::new(home).unpulled(&name).ok()?) {
        Some(entry) if is_agreed(&format!("{} is not installed.", entry.name), entry.size).await => {
            pull(home, &entry.name).await?.model.manifest.name
        }
        None if error.is::<NoModel>() => {
            let Ok(starters) = quickstart::starters(home) else { return Err(error) };
            let best = format!("No model is installed. {} is the best that fits this machine.", starters[0].name);
            if !is_agreed(&best, starters[0].size).await {
                return Err(error);
            }
            quickstart::pull_first(&starters, home).await?
        }
        _ => return Err(error),
    };
    flags.prompt.model = Some(pulled);
    flags.clone().plan(home)
}

async fn is_agreed(reason: &str, bytes: Option<u64>) -> bool {
    let size = bytes.map(|bytes| format!(" ({})", ByteSize(bytes).display().si())).unwrap_or_default();
    confirm(&format!("{reason} Download it{size}?"), true).await == Some(true)
}
