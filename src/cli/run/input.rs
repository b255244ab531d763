//! Text that is piped in.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;

use crate::home::decode_text;

/// After this long, a user whose pipe never closes is told what claw waits for.
const PATIENCE: Duration = Duration::from_secs(3);

/// All of stdin, unless that is a terminal or blank.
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
