//! Reads piped input.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;

use claw_home::decode_text;

/// Time after which claw tells the user that it is still waiting for the piped input to end.
const PATIENCE: Duration = Duration::from_secs(3);

/// Reads all of stdin. Returns `None` if stdin is a terminal or the text is blank.
pub async fn piped() -> anyhow::Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let mut reading = tokio::task::spawn_blocking(|| decode_text(io::stdin()));
    let text = match tokio::time::timeout(PATIENCE, &mut reading).await {
        Ok(text) => text?,
        Err(_) => {
            eprintln!("waiting for the end of the piped input; if there is none, add </dev/null");
            reading.await?
        }
    };
    let text = text.context("cannot use the piped input")?.replace("\r\n", "\n");
    Ok((!text.trim().is_empty()).then(|| text.trim_matches('\n').to_owned()))
}
