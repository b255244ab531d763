//! `claw doctor`: checks this machine and claw's home folder, and suggests a fix for each problem.

mod finding;
mod hardware;
mod setup;

use std::process::ExitCode;

use console::Style;
use serde_json::json;

use super::list::table;
use super::print;
use claw_home::Home;
use finding::{Finding, Status};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let config = home.config().unwrap_or_default();
    let mut findings = vec![hardware::cpu(), hardware::gpu(&config), setup::memory(home), setup::disk(home)];
    findings.push(setup::config(home));
    findings.extend(setup::models(home, &config));
    findings.extend([setup::sandbox(home, &config), setup::port(home, &config).await, setup::database(home)]);
    let is_well = findings.iter().all(|finding| finding.status != Status::Error);
    if args.json {
        print(&format!("{}\n", json!({"version": 1, "ok": is_well, "findings": findings})))?;
    } else {
        super::output::print_styled(&table(&findings.into_iter().flat_map(rows).collect::<Vec<_>>()), style)?;
    }
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn rows(Finding { check, status, detail, fix }: Finding) -> impl Iterator<Item = [String; 3]> {
    let fix = fix.map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
    [[format!("{status:?}").to_lowercase(), check.to_owned(), detail]].into_iter().chain(fix)
}

fn style(line: &str) -> Style {
    match line.split(' ').next() {
        Some("error") => Style::new().red(),
        Some("warning") => Style::new().yellow(),
        _ => Style::new(),
    }
}
