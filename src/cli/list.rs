//! `claw list`: lists the installed models, and optionally the rest of the catalog.

use std::process::ExitCode;

use anstream::eprintln;
use console::{Alignment, measure_text_width, pad_str};

use super::output::size;
use claw_engine::store::{Catalog, Kind, Store};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also show the catalog's models that are not installed
    #[arg(short, long)]
    all: bool,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let store = Store::new(home);
    let default = home.config()?.model.and_then(|word| store.find(&word).ok()?).map(|model| model.manifest.name);
    let mut rows = Vec::new();
    for model in store.survey()? {
        let Ok(model) = model.inspect_err(|error| eprintln!("warning: {error}")) else { continue };
        let (whole, model) = (model.is_whole(), model.manifest);
        let status = match whole {
            true if default.as_ref() == Some(&model.name) => "default",
            true => "installed",
            false => "damaged",
        };
        let (quant, kind) = (model.quant.unwrap_or_default(), label(model.kind, model.projector.is_some()));
        rows.push([model.name, quant, size(model.bytes), status.into(), kind, model.source]);
    }
    if args.all {
        for entry in Catalog::load(home)?.entries() {
            if !rows.iter().any(|[name, ..]| name.eq_ignore_ascii_case(&entry.name)) {
                let (quant, bytes) =
                    (entry.quant.clone().unwrap_or_default(), entry.size.map(size).unwrap_or_default());
                let source = entry.sources.first().map(ToString::to_string).unwrap_or_default();
                let kind = label(entry.kind, entry.projector.is_some());
                rows.push([entry.name.clone(), quant, bytes, "-".into(), kind, source]);
            }
        }
    }
    if rows.is_empty() {
        eprintln!("No model is installed. `claw pull qwen3:4b` fetches one, and `claw list --all` shows the others.");
        return Ok(ExitCode::SUCCESS);
    }
    rows.insert(0, ["NAME", "QUANT", "SIZE", "STATUS", "KIND", "SOURCE"].map(String::from));
    super::print(&table(&rows))
}

/// Says what a model is for, in one word.
pub fn label(kind: Kind, sees: bool) -> String {
    if sees { format!("{kind}+vision") } else { kind.to_string() }
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .filter(|&(_, width)| width > 0)
            .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
