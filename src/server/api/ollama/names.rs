//! Reads the model's name in a request that describes, pulls or deletes it.

use claw_chat::{Error, Field};
use claw_engine::store::{Catalog, Entry};

/// Reads `model`, or else the older `name`. ollama's CLI sends both, and leaves one of them empty.
pub fn optional(body: &Field) -> Result<String, Error> {
    let model = body.get("model").text()?;
    if model.is_empty() { body.get("name").text() } else { Ok(model) }
}

/// Reads the name like [`optional`], and returns it without `:latest`. An empty one is an error.
pub fn required(body: &Field) -> Result<String, Error> {
    untagged(&optional(body)?).ok_or_else(|| body.get("model").fault("is missing"))
}

/// Returns `name` without `:latest`, which is ollama's name for no tag, or `None` if nothing is left.
pub fn untagged(name: &str) -> Option<String> {
    Some(name.strip_suffix(":latest").unwrap_or(name).to_owned()).filter(|name| !name.is_empty())
}

/// Returns the catalog's entry named `name`, or else all those named `name:TAG`.
pub fn in_catalog<'a>(catalog: &'a Catalog, name: &str) -> Vec<&'a Entry> {
    let entries = catalog.entries().iter();
    let has_stem = |entry: &&Entry| entry.name.rsplit_once(':').is_some_and(|(stem, _)| same(stem, name));
    match entries.clone().find(|entry| same(&entry.name, name)) {
        Some(entry) => vec![entry],
        None => entries.filter(has_stem).collect(),
    }
}

/// True if `name` is that of a repository on the hub. The store checks the rest of it, and never takes it for a path.
pub fn is_on_hub(name: &str) -> bool {
    regex!(r"(?i-u)^(hf|huggingface)\.co/").is_match(name)
}

fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
