//! `claw rm`: deletes models.

use std::process::ExitCode;

use anstream::eprintln;

use claw_engine::store::{Kind, Store};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Names from `claw list`, or names of unfinished pulls
    #[arg(required = true)]
    models: Vec<String>,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let store = Store::new(home);
    // A default model that is a file path is not managed by the store, so it is left alone.
    let is_installed = |word: &String| !matches!(store.find(word), Ok(None));
    let default = home.config()?.model.filter(is_installed);
    let mut code = ExitCode::SUCCESS;
    for word in &args.models {
        let users = users_of(word, home).unwrap_or_default();
        match store.remove(word) {
            Ok(name) if users.is_empty() => eprintln!("removed {name}"),
            Ok(name) => eprintln!("removed {name}, which was used by {}", users.join(", ")),
            Err(error) => {
                eprintln!("error: {error}");
                code = ExitCode::FAILURE;
            }
        }
    }
    if default.is_some_and(|word| !is_installed(&word)) {
        let next = store.best(Kind::Chat).ok().map(|model| model.name);
        home.set_default_model(next.as_deref())?;
        match next {
            Some(name) => eprintln!("the default model is now {name}"),
            None => eprintln!("there is no default model now; the next one you pull becomes it"),
        }
    }
    Ok(code)
}

/// Returns the settings that name an installed model.
fn users_of(word: &str, home: &Home) -> anyhow::Result<Vec<String>> {
    let (name, config) = (Store::new(home).require(word)?.manifest.name, home.config()?);
    Ok(claw_settings::users_of_model(home, &config, &name))
}
