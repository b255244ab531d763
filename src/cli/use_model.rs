//! `claw use`: sets the default model.

use std::process::ExitCode;

use anstream::eprintln;

use claw_engine::store::{Kind, Store};
use claw_gguf::Header;
use claw_home::Home;
use claw_providers::Provider;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list` or `claw providers`, or the path of a GGUF file
    model: String,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let default = if Provider::of(&home.config()?, &args.model)?.is_some() {
        args.model.clone()
    } else {
        local(&args.model, home)?
    };
    home.set_default_model(Some(&default))?;
    eprintln!("the default model is now {default}");
    Ok(ExitCode::SUCCESS)
}

fn local(name: &str, home: &Home) -> anyhow::Result<String> {
    let model = Store::new(home).locate(name)?;
    Kind::of(&Header::read(&model.path)?).require(Kind::Chat, &model.name)?;
    Ok(match model.source {
        Some(_) => model.name,
        None => std::path::absolute(&model.path)?.display().to_string(),
    })
}
