//! The models and conversations that completion offers, in a shell and in the chat.

use std::process::ExitCode;

use jiff::tz::TimeZone;

use super::output::size;
use super::{escape_control_chars, print};
use claw_agent::{History, Stored};
use claw_engine::store::{Catalog, Kind, Store};
use claw_home::Home;

/// Name of the hidden subcommand that a completion script calls.
pub const COMMAND: &str = "candidates";
const CONVERSATIONS: usize = 30;

pub struct Candidate {
    pub value: String,
    pub about: String,
}

/// Prints the candidates for the last word of a command `line`, each with a tab before its description.
pub fn run(line: &str, home: &Home) -> anyhow::Result<ExitCode> {
    let mut words: Vec<_> = line.split_whitespace().skip(1).collect();
    let typed = if line.ends_with(char::is_whitespace) { "" } else { words.pop().unwrap_or_default() };
    let given_home = words.iter().position(|&word| word == "--home").filter(|at| at + 1 < words.len());
    let given_home = given_home.map(|at| Home::at(claw_home::expanded(words.drain(at..at + 2).as_slice()[1].as_ref())));
    let home = given_home.as_ref().unwrap_or(home);
    let operands: Vec<_> = words.iter().copied().filter(|word| !word.starts_with('-')).collect();
    let candidates = match (words.last().copied().unwrap_or_default(), &operands[..]) {
        ("-m" | "--model" | "--draft-model", _) => installed(home, |kind| kind.serves(Kind::Chat)),
        ("-r" | "--resume", ["run" | "chat", ..]) => conversations(home),
        // What follows any other flag may be its value.
        (last, _) if last.starts_with('-') => Vec::new(),
        (_, ["run" | "chat" | "use" | "bench" | "probe"] | ["cache", "warm"]) => {
            installed(home, |kind| kind.serves(Kind::Chat))
        }
        (_, ["show" | "stop"] | ["rm" | "verify" | "export", ..]) => installed(home, |_| true),
        (_, ["pull"]) => unpulled(home, |_| true),
        (_, ["history", "show"] | ["history", "export" | "delete" | "rm", ..]) => conversations(home),
        _ => Vec::new(),
    };
    let plain = |text: &str| escape_control_chars(&text.replace(['\t', '\n'], " "));
    let matching = candidates.iter().filter(|candidate| candidate.value.starts_with(typed));
    print(&matching.map(|it| format!("{}\t{}\n", plain(&it.value), plain(&it.about))).collect::<String>())
}

/// Returns the chat models: the installed ones, and then the rest of the catalog.
pub fn models(home: &Home) -> Vec<Candidate> {
    let mut models = installed(home, |kind| kind.serves(Kind::Chat));
    models.extend(unpulled(home, |kind| kind == Kind::Chat));
    models
}

fn installed(home: &Home, is_wanted: fn(Kind) -> bool) -> Vec<Candidate> {
    let manifests = Store::new(home).installed().unwrap_or_default().into_iter().map(|model| model.manifest);
    let wanted = manifests.filter(|manifest| is_wanted(manifest.kind));
    wanted.map(|it| Candidate { value: it.name, about: format!("{}, installed", size(it.bytes)) }).collect()
}

fn unpulled(home: &Home, is_wanted: fn(Kind) -> bool) -> Vec<Candidate> {
    let Ok(catalog) = Catalog::load(home) else { return Vec::new() };
    let installed = installed(home, |_| true);
    let is_installed = |name: &str| installed.iter().any(|model| model.value.eq_ignore_ascii_case(name));
    let entries = catalog.entries().iter().filter(|entry| is_wanted(entry.kind) && !is_installed(&entry.name));
    let about = |bytes: Option<u64>| bytes.map_or("to download".to_owned(), |it| format!("{} to download", size(it)));
    entries.map(|entry| Candidate { value: entry.name.clone(), about: about(entry.size) }).collect()
}

fn conversations(home: &Home) -> Vec<Candidate> {
    let Ok(history) = home.database().map(History) else { return Vec::new() };
    let latest = history.own_ids(None).unwrap_or_default().into_iter().take(CONVERSATIONS);
    let candidate = |it: Stored| Candidate { value: it.id.to_string(), about: format!("{:.60}", it.name()) };
    latest.filter_map(|id| history.get(id).ok()?).map(candidate).collect()
}

pub fn last_used(stored: &Stored) -> String {
    stored.updated.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}
