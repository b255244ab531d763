//! `claw verify`: checks installed models against their checksums.

use std::process::ExitCode;

use anstream::eprintln;

use super::meter::Meter;
use super::print;
use claw_engine::store::Store;
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Names from `claw list` [default: all]
    models: Vec<String>,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let store = Store::new(home);
    let models = match &args.models[..] {
        [] => store.survey()?,
        words => words.iter().map(|word| store.require(word)).collect(),
    };
    if models.is_empty() {
        eprintln!("No model is installed.");
    }
    let mut code = ExitCode::SUCCESS;
    for model in models {
        match model.and_then(|model| Ok((model.verify(&Meter::new())?, model.manifest.name))) {
            Ok((true, name)) => drop(print(&format!("{name}: ok\n"))?),
            Ok((false, name)) => drop(print(&format!("{name}: its size is right; it was installed without sums\n"))?),
            Err(error) => {
                eprintln!("error: {error}");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
