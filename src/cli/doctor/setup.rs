//! Checks the home folder and the system resources that claw needs. The checks change nothing.

use std::path::Path;

use rusqlite::{Row, Transaction};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::finding::Finding;
use crate::cli::output::size;
use crate::cli::run::Flags;
use claw_agent::Goal;
use claw_assistant::Toolbox;
use claw_background::{Job, OutgoingMessage, Schedule};
use claw_engine::store::{Catalog, Installed, Store};
use claw_engine::{AutoConfig, machine};
use claw_gguf::Header;
use claw_home::{Config, Home, HomeError, ServerInfo, json_column};
use claw_server::address;
use claw_tools::Confinement;

/// Free disk space, in bytes, needed to pull the recommended model.
const LEAST_DISK: u64 = 3_000_000_000;

pub fn memory(home: &Home) -> Finding {
    let memory = machine::memory();
    let state = format!("{} of {} is available", size(memory.available), size(memory.total));
    if !ServerInfo::running(home).is_empty() {
        return Finding::ok("memory", format!("{state}, beside a running server"));
    }
    let default = Flags::local(None).local_plan(home).ok();
    match default.and_then(|(file, plan)| Some((Header::read(&file.path).ok()?, file, plan))) {
        Some((header, file, plan)) => match AutoConfig::new(&file.path, &header, &plan.settings) {
            Ok(fit) => Finding::ok("memory", format!("{state}; {} takes {} ({fit})", file.name, size(fit.bytes))),
            Err(error) => Finding::error("memory", error, "choose another model with `claw use`"),
        },
        None if Catalog::load(home).is_ok_and(|catalog| catalog.starters(memory.available).is_empty()) => {
            Finding::warning("memory", format!("{state}, which is too little for any model"), "close other programs")
        }
        None => Finding::ok("memory", state),
    }
}

pub fn disk(home: &Home) -> Finding {
    let (root, elsewhere) = (home.join(""), "free some disk space, or set CLAW_HOME to another folder");
    let folder = root.ancestors().find(|folder| folder.exists()).unwrap_or(&root);
    let state = |free| format!("{} is free in {}", size(free), root.display());
    match tempfile::tempfile_in(folder).and_then(|_| fs4::available_space(folder)) {
        Ok(free @ LEAST_DISK..) => Finding::ok("disk", state(free)),
        Ok(free) => Finding::warning("disk", format!("only {}", state(free)), elsewhere),
        Err(cause) => Finding::error("disk", format!("cannot write in {}: {cause}", folder.display()), elsewhere),
    }
}

pub fn config(home: &Home) -> Finding {
    let check = || {
        let faults = claw_settings::faults(home, &home.config()?);
        Catalog::load(home)?;
        claw_mcp::Servers::of(home)?;
        anyhow::Ok(faults.iter().map(ToString::to_string).collect::<Vec<_>>())
    };
    match check() {
        Ok(faults) if !faults.is_empty() => {
            Finding::warning("config", faults.join(". "), "mend that; `claw config check` checks again")
        }
        Ok(_) if home.config_file().exists() => Finding::ok("config", home.config_file().display()),
        Ok(_) => Finding::ok("config", "the defaults hold"),
        Err(error) => Finding::error("config", error, "fix that line; `claw config unset KEY` removes a setting"),
    }
}

pub fn models(home: &Home, config: &Config) -> Vec<Finding> {
    let (store, again) = (Store::new(home), "pull or import it again");
    let check = |model: Installed| model.check_size().and_then(|()| Ok(Header::read(&model.path()).map(drop)?));
    let all = store.survey().unwrap_or_else(|error| vec![Err(error)]);
    let count = all.len();
    let faults = all.into_iter().filter_map(|model| model.and_then(check).err());
    let mut findings: Vec<_> = faults.map(|error| Finding::error("models", error, again)).collect();
    let default = config.model.as_deref().map(|name| store.locate(name));
    match default {
        _ if !findings.is_empty() => {}
        Some(Ok(model)) => {
            findings.push(Finding::ok("models", format!("{count} installed; the default is {}", model.name)))
        }
        Some(Err(error)) => findings.push(Finding::error("models", error, "choose another with `claw use`")),
        None if count == 0 => findings.push(Finding::warning(
            "models",
            "none is installed",
            "`claw pull qwen3:4b`, or `claw import FILE`",
        )),
        None => findings.push(Finding::warning("models", "none is the default", "`claw use NAME`")),
    }
    findings
}

pub fn sandbox(home: &Home, config: &Config) -> Finding {
    let sandbox = |folder: &Path| Some(Toolbox::ephemeral(home, folder, config.shell.clone()).ok()?.sandbox());
    let Some(sandbox) = sandbox(Path::new(".")).or_else(|| sandbox(&std::env::temp_dir())) else {
        return Finding::warning("sandbox", "this folder cannot be read", "run this in a project's own folder");
    };
    match (sandbox.confinement(), sandbox.unavailable_reason()) {
        (Confinement::Whole(means), _) => Finding::ok("sandbox", format!("the kernel confines commands, by {means}")),
        (Confinement::Partial(reason), None) => Finding::warning(
            "sandbox",
            format!("only Landlock and seccomp confine commands, as shell.landlock_only allows: {reason}"),
            "allow user namespaces; docs/safety.md tells how",
        ),
        (confinement, unavailable_reason) => Finding::warning(
            "sandbox",
            format!("{}, so each needs a person's approval", unavailable_reason.unwrap_or_default()),
            match confinement {
                Confinement::Partial(_) => {
                    "allow user namespaces, or `claw config set shell.landlock_only true`; docs/safety.md tells how"
                }
                _ => "read each command before you approve it, or use a container",
            },
        ),
    }
}

pub async fn port(home: &Home, config: &Config) -> Finding {
    let (host, port) = address(&config.serve);
    match tokio::net::TcpListener::bind((host, port)).await {
        Ok(_) => Finding::ok("port", format!("{port} is free")),
        Err(_) if ServerInfo::running(home).iter().any(|server| server.url.ends_with(&format!(":{port}"))) => {
            Finding::ok("port", format!("claw serves on {port}"))
        }
        Err(cause) => Finding::warning(
            "port",
            format!("`claw serve` cannot listen on {host}, port {port}: {cause}"),
            "stop the program that uses it, or `claw config set serve.port NUMBER`",
        ),
    }
}

pub fn database(home: &Home) -> Finding {
    match home.check_database().and_then(|exists| exists.then(|| damaged_rows(home)).transpose()) {
        Ok(None) => Finding::ok("database", "there is none yet"),
        Ok(Some(rows)) if rows.is_empty() => Finding::ok("database", "it is whole"),
        Ok(Some(rows)) => Finding::warning(
            "database",
            format!("this is damaged: {:.500}", rows.join("; ")),
            "all else can be read, and `claw history delete ID` removes a conversation",
        ),
        Err(error) => Finding::error("database", error, "then run this again"),
    }
}

fn damaged_rows(home: &Home) -> Result<Vec<String>, HomeError> {
    fn unreadable<T: DeserializeOwned>(database: &Transaction, query: &str) -> rusqlite::Result<Vec<String>> {
        let name = |row: &Row| json_column::<T>(row, 0).err().map(|_| row.get(1)).transpose();
        database.prepare(query)?.query_map([], name)?.filter_map(Result::transpose).collect()
    }
    home.database()?.read(|database| {
        let rows = [
            unreadable::<Goal>(
                database,
                "SELECT goal, format('turn %d of conversation %d', number + 1, conversation) FROM goals",
            )?,
            unreadable::<Value>(database, "SELECT cuts, 'the window of conversation ' || id FROM conversations")?,
            unreadable::<Job>(database, "SELECT job, 'task ' || id FROM jobs")?,
            unreadable::<Schedule>(database, "SELECT schedule, 'schedule ' || id FROM schedules")?,
            unreadable::<OutgoingMessage>(database, "SELECT letter, 'outgoing message ' || id FROM letters")?,
        ];
        Ok(rows.concat())
    })
}
