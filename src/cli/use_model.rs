//! `claw use`: sets the default model.

use std::process::ExitCode;

use anstream::eprintln;

use crate::gguf::Header;
use crate::home::Home;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list`, or the path of a GGUF file
    model: String,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let model = Store::new(home).locate(&args.model)?;
    Header::read(&model.path)?;
    let default = match model.source {
        Some(_) => model.name,
        None => std::path::absolute(&model.path)?.display().to_string(),
    };
    home.set_default_model(Some(&default))?;
    eprintln!("the default model is now {default}");
    Ok(ExitCode::SUCCESS)
}
