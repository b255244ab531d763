//! `claw doctor`: checks this machine and claw's home folder, and suggests a fix for each problem.

mod hardware;
mod setup;

use std::process::ExitCode;

use console::Style;
use serde::Serialize;
use serde_json::json;

use super::list::table;
use super::{print, print_text};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// claw works, but not as well as it could.
    Warning,
    Error,
}

impl Finding {
    fn ok(check: &'static str, detail: impl ToString) -> Self {
        Self { check, status: Status::Ok, detail: detail.to_string(), fix: None }
    }

    fn warning(check: &'static str, detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Warning, fix: Some(fix.to_string()), ..Self::ok(check, detail) }
    }

    /// Builds an error finding. claw's error messages end with a suggested fix after "; ", which is split off. `fix` is
    /// used if the message has none.
    fn error(check: &'static str, error: impl ToString, fix: &str) -> Self {
        let error = error.to_string();
        let (detail, fix) = error.split_once("; ").unwrap_or((&error, fix));
        Self { status: Status::Error, ..Self::warning(check, detail, fix) }
    }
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
        print_text(&table(&findings.into_iter().flat_map(rows).collect::<Vec<_>>()), style)?;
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
