//! Reads and changes single settings, and leaves the rest of `config.toml` as the user wrote it.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::error::HomeError;
use super::{Config, comments, parse_toml, read_text, write_atomically};
use claw_util::FileLock;

const LOCK: &str = "settings.lock";

/// The only way to write `config.toml` and `mcp.json`. It holds a lock that keeps other claw processes from writing
/// them.
pub struct SettingsWriter {
    config_file: PathBuf,
    _lock: FileLock,
}

/// `config.toml` with changes that have not been saved.
pub struct ConfigDraft {
    file: PathBuf,
    document: DocumentMut,
}

impl SettingsWriter {
    pub(super) fn lock(home: &Path, config_file: PathBuf) -> Result<Self, HomeError> {
        let path = home.join(LOCK);
        let lock = std::fs::create_dir_all(home).and_then(|()| File::create(&path));
        let lock = lock.and_then(FileLock::wait);
        Ok(Self { config_file, _lock: lock.map_err(|cause| HomeError::Write { path, cause })? })
    }

    /// Returns the file as it stands, for changes that are to be checked and saved together.
    pub fn draft(&self) -> Result<ConfigDraft, HomeError> {
        Ok(ConfigDraft { file: self.config_file.clone(), document: read_document(&self.config_file)? })
    }

    pub fn save(&self, ConfigDraft { file, document }: &ConfigDraft) -> Result<(), HomeError> {
        let old = if file.exists() { read_text(file)? } else { String::new() };
        self.write(file, &comments::carried_over(&old, &document.to_string()))
    }

    /// Applies [`ConfigDraft::set`], and saves the result.
    pub fn set(&self, key: &str, value: Option<&str>) -> Result<(), HomeError> {
        let mut draft = self.draft()?;
        draft.set(key, value)?;
        self.save(&draft)
    }

    /// Applies [`ConfigDraft::set_entry`], and saves the result.
    pub fn set_entry(&self, array: &str, id: &str, entry: Option<&impl Serialize>) -> Result<bool, HomeError> {
        let mut draft = self.draft()?;
        let has_changed = draft.set_entry(array, id, entry)?;
        self.save(&draft).map(|()| has_changed)
    }

    /// Replaces a settings file. Only the owner can read it, since it may hold keys.
    pub fn write(&self, file: &Path, text: &str) -> Result<(), HomeError> {
        write_atomically(file, text.as_bytes())
    }
}

impl ConfigDraft {
    pub fn text(&self) -> String {
        self.document.to_string()
    }

    /// Returns the settings that the file would hold if it were saved now.
    pub fn config(&self) -> Result<Config, HomeError> {
        parse_toml(&self.file, &self.text())
    }

    /// Changes a setting, or removes it if `value` is `None`. The value is parsed as TOML if the setting accepts the
    /// result, and is otherwise taken as a string.
    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), HomeError> {
        let value = value.map(|text| typed(key, text)).transpose()?;
        let (table, name) = entry(&mut self.document, key).ok_or_else(|| refusal(key, "its table is a value"))?;
        match (table.get(&name), value) {
            (_, Some(new)) => put(table, &name, new),
            // The key is not validated here, so that one that claw does not know can be removed too.
            (Some(_), None) => drop(table.remove(&name)),
            (None, None) => return check_key(key),
        }
        Ok(())
    }

    /// Adds a table to an array such as `[[agents]]`, replacing any with the same id, or removes it if `entry` is
    /// `None`. Returns false if there was nothing to remove.
    pub fn set_entry(&mut self, array: &str, id: &str, entry: Option<&impl Serialize>) -> Result<bool, HomeError> {
        let refused = |fault: &str| refusal(array, fault);
        if entry.is_some() && !regex!(r"(?i)^[a-z0-9][a-z0-9_-]{0,63}$").is_match(id) {
            return Err(refused("an id has only letters, digits, - and _"));
        }
        let text = entry.map(toml::to_string).transpose().map_err(|error| refused(&error.to_string()))?;
        let new = text.map(|text| text.parse::<DocumentMut>()).transpose().map_err(|error| refused(error.message()))?;
        let tables = self.document.entry(array).or_insert(toml_edit::array()).as_array_of_tables_mut();
        let tables = tables.ok_or_else(|| refused("write each entry under its own heading in double brackets"))?;
        let has_id =
            |table: &Table| table.get("id").and_then(Item::as_str).is_some_and(|it| it.eq_ignore_ascii_case(id));
        let place = tables.iter().position(has_id);
        let has_changed = new.is_some() || place.is_some();
        match (place.and_then(|place| tables.get_mut(place)), new.map(|it| it.into_table().into_inline_table())) {
            (Some(old), Some(new)) => {
                old.retain(|key, _| new.contains_key(key));
                new.into_iter().for_each(|(key, value)| put(old, &key, value));
            }
            (None, Some(new)) => tables.push(new.into_table()),
            (_, None) => tables.retain(|table| !has_id(table)),
        }
        Ok(has_changed)
    }
}

/// Reads one setting, or the whole file if there is no key.
pub fn setting(file: &Path, key: Option<&str>) -> Result<Option<String>, HomeError> {
    let mut document = read_document(file)?;
    let Some(key) = key else { return Ok(Some(document.to_string())) };
    check_key(key)?;
    let item = entry(&mut document, key).and_then(|(table, name)| table.remove(&name));
    Ok(item.map(|item| item.as_str().map_or_else(|| plain(&item), str::to_owned)))
}

fn read_document(path: &Path) -> Result<DocumentMut, HomeError> {
    let text = if path.exists() { read_text(path)? } else { "version = 1\n".to_owned() };
    parse_toml::<toml::Table>(path, &text)?;
    text.parse().map_err(|error: toml_edit::TomlError| HomeError::Toml {
        path: path.to_owned(),
        line: 1,
        fault: error.message().into(),
    })
}

/// Sets a value in a table. An existing value keeps its spacing, and a list keeps the lines of its remaining items.
fn put(table: &mut dyn TableLike, name: &str, mut new: Value) {
    let Some(Item::Value(old)) = table.get_mut(name) else { return drop(table.insert(name, Item::Value(new))) };
    if let Some((old, new)) = old.as_array_mut().zip(new.as_array()) {
        let is_in =
            |list: &toml_edit::Array, item: &Value| list.iter().any(|it| it.is_str() && it.as_str() == item.as_str());
        let mut edited = old.clone();
        edited.retain(|item| is_in(new, item));
        edited.extend(new.iter().filter(|item| !is_in(old, item)).cloned());
        if edited.iter().map(Value::as_str).eq(new.iter().map(Value::as_str)) {
            *old = edited;
            return;
        }
    }
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

/// Returns the table that a key belongs in, and the key's name there. If the file has the key, its spelling is used.
fn entry<'a>(document: &'a mut DocumentMut, key: &str) -> Option<(&'a mut dyn TableLike, String)> {
    let folded = |name: &str| name.to_lowercase().replace('-', "_");
    let (mut table, mut rest) = (document.as_table_mut() as &mut dyn TableLike, key);
    // Names under `providers` and `serve.aliases` are chosen by the user, and an alias may contain dots.
    for _ in 0..2 {
        let Some((name, inner)) = rest.split_once('.') else { break };
        let mut new = toml_edit::Table::new();
        new.set_implicit(true);
        let name = if key.starts_with("providers.") && rest != key { name.to_owned() } else { folded(name) };
        (table, rest) = (table.entry(&name).or_insert(Item::Table(new)).as_table_like_mut()?, inner);
    }
    let is_own = key.starts_with("serve.aliases.") || key.strip_prefix("providers.") == Some(rest);
    let usual = if is_own { rest.to_owned() } else { folded(rest) };
    let name = table
        .iter()
        .map(|(name, _)| name.to_owned())
        .find(|name| *name == usual || folded(name) == usual)
        .unwrap_or(usual);
    Some((table, name))
}

fn typed(key: &str, text: &str) -> Result<Value, HomeError> {
    let is_switch = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let as_toml = if is_switch { text.to_lowercase() } else { text.to_owned() }.parse::<Value>().ok();
    let readings =
        as_toml.into_iter().chain([text.into()]).chain((!text.starts_with('[')).then(|| Value::from_iter([text])));
    let tried: Vec<_> = readings.map(|value| fault(key, &value).map_or(Ok(value), Err)).collect();
    tried.iter().find(|it| it.is_ok()).unwrap_or(&tried[0]).clone().map_err(|fault| refusal(key, &fault))
}

/// Validates a config that has only this setting, and returns the error message, if any.
fn fault(key: &str, value: &Value) -> Option<String> {
    let mut document = DocumentMut::new();
    entry(&mut document, key).map(|(table, name)| table.insert(&name, Item::Value(value.clone())));
    match toml::from_str::<Config>(&document.to_string()) {
        Ok(config) if config.temperature.is_some_and(|it| !Config::TEMPERATURES.contains(&it)) => {
            Some("give one from 0 to 2".into())
        }
        Ok(_) => super::config::ended_setting(&document),
        Err(error) => Some(error.message().to_owned()),
    }
}

fn check_key(key: &str) -> Result<(), HomeError> {
    fault(key, &0.into()).filter(|it| it.starts_with("unknown field")).map_or(Ok(()), |it| Err(refusal(key, &it)))
}

fn plain(item: &Item) -> String {
    item.as_value().map_or_else(|| item.to_string(), |value| value.clone().decorated("", "").to_string())
}

fn refusal(key: &str, fault: &str) -> HomeError {
    HomeError::Setting { key: key.to_owned(), fault: fault.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;

    fn home_with(config: &str) -> (tempfile::TempDir, Home) {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        std::fs::write(home.config_file(), config).unwrap();
        (folder, home)
    }

    #[test]
    fn comments_and_spelling_are_kept() {
        let (_folder, home) = home_with("# small laptop\ngpu-layers = 1 # old card\n");
        home.set("GPU_layers", Some("9")).unwrap();
        home.set_default_model(Some("qwen3:4b")).unwrap();
        let text = home.setting(None).unwrap().unwrap();
        assert_eq!(text, "# small laptop\ngpu-layers = 9 # old card\nmodel = \"qwen3:4b\"\n");
        home.set_default_model(None).unwrap();
        assert_eq!(home.config().unwrap().model, None);
    }

    #[test]
    fn no_comment_goes_with_a_setting_that_is_cleared_or_an_entry_that_is_replaced() {
        let list = "[skills]\n# off for now\ndisabled = [\n  \"a\", # slow\n  \"b\", # noisy\n]\n";
        let agents = "# my helper\n[[agents]]\nid = \"x\" # short\nname = \"X\" # long\n\n[[agents]]\nid = \"y\"\n";
        let (_folder, home) = home_with(&format!("# My laptop\nthink = true # why\nctx = 512\n{list}{agents}"));
        home.set("think", None).unwrap();
        home.set("skills.disabled", Some(r#"["b", "c"]"#)).unwrap();
        assert_eq!(home.config().unwrap().skills.disabled, ["b", "c"]);
        home.set("skills.disabled", None).unwrap();
        home.set_entry("agents", "x", Some(&toml::toml! { id = "x" model = "m" })).unwrap();
        let text = home.setting(None).unwrap().unwrap();
        assert!(text.starts_with("# My laptop\n# why\nctx = 512\n"), "{text}");
        for comment in ["# off for now", "# slow", "# noisy", "# my helper", "# short", "# long"] {
            assert_eq!(text.matches(comment).count(), 1, "{comment} in {text}");
        }
        let agents = home.config().unwrap().agents;
        assert_eq!((agents[0].model.as_deref(), &agents[0].name, agents[1].id.as_str()), (Some("m"), &None, "y"));
    }

    #[test]
    fn settings_that_are_made_at_once_are_all_kept() {
        let (_folder, home) = home_with("");
        std::thread::scope(|threads| {
            let home = &home;
            (0..16).for_each(|n| {
                drop(threads.spawn(move || home.set(&format!("serve.aliases.m{n}"), Some("x")).unwrap()))
            });
        });
        assert_eq!(home.config().unwrap().serve.aliases.len(), 16);
    }

    #[test]
    fn a_value_takes_the_type_of_its_setting() {
        let (_folder, home) = home_with("");
        for (key, value) in
            [("model", "7"), ("serve.port", "7"), ("cache-size", "7 GB"), ("serve.aliases.GPT-4.1", "m")]
        {
            home.set(key, Some(value)).unwrap();
            assert_eq!(home.setting(Some(key)).unwrap().unwrap(), value);
        }
        home.set("think", Some("True")).unwrap();
        home.set("shell.env", Some("EDITOR")).unwrap();
        let Config { model, serve, think, shell, .. } = home.config().unwrap();
        assert_eq!(
            (model.unwrap(), serve.port, think, shell.env),
            ("7".into(), Some(7), Some(true), vec!["EDITOR".into()])
        );
        assert_eq!(serve.aliases["GPT-4.1"], "m");
    }

    #[test]
    fn a_fault_is_refused_and_one_in_the_file_can_be_mended() {
        let (_folder, home) = home_with("tempratur = 1\n");
        for (key, value, fault) in [
            ("ctx", "0", "nonzero"),
            ("serve.prot", "1", "`port`"),
            ("temperature", "5", "0 to 2"),
            ("shell.read", "[/a]", "sequence"),
        ] {
            assert!(home.set(key, Some(value)).unwrap_err().to_string().contains(fault), "{key}");
        }
        assert!(home.setting(Some("cxt")).is_err() && home.setting(Some("ctx")).unwrap().is_none());
        home.set("tempratur", None).unwrap();
        assert_eq!(home.config().unwrap(), Config::default());
    }
}
