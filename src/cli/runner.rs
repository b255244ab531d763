//! `claw runner`: chooses the model for a jsclaw container, and reports every failure to the host as an output.

use std::process::ExitCode;

use anstream::eprintln;

use super::run::Source;
use super::signals::unless_interrupted;
use crate::jsclaw::{self, Input};
use claw_home::Home;
use claw_providers::Provider;

pub async fn run(home: &Home) -> anyhow::Result<ExitCode> {
    let work = async {
        let input = Input::read(std::io::stdin())?;
        let (model, capabilities) = source(&input, home)?.open_quietly(home).await?;
        jsclaw::run(home, input, model.as_ref(), capabilities).await
    };
    let Err(error) = unless_interrupted(work).await.flatten() else { return Ok(ExitCode::SUCCESS) };
    jsclaw::report(&jsclaw::failure(&format!("{error:#}")))?;
    Ok(ExitCode::FAILURE)
}

/// Chooses the model. A jsclaw host may name a hosted model by default; if it gives no key for that provider, the
/// default model is used.
fn source(input: &Input, home: &Home) -> anyhow::Result<Source> {
    let mut config = home.config()?;
    let (given, Some(name)) = (input.add_providers(&mut config), input.model()) else {
        return Source::nearest(home, &config, None);
    };
    let local = Source::nearest(home, &config, Some(name.clone()));
    match (local, given.and_then(|provider| Provider::named(&config, provider))) {
        (Ok(source), _) => Ok(source),
        (Err(_), Some(provider)) => Ok(Source::Provided(provider, name)),
        (Err(error), None) => {
            eprintln!("warning: the default model is used: {error:#}");
            Source::nearest(home, &config, None)
        }
    }
}
