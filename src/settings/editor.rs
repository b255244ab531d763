//! Changes `config.toml`, and refuses a change that is faulty, stale, or would overwrite or break something.

use std::fmt::Debug;

use super::{Fault, SettingsError, faults, rules, users_of_agent, users_of_provider};
use claw_assistant::AgentPermissions;
use claw_background::{Queue, check_chat};
use claw_home::{AgentConfig, Config, ConfigDraft, Home, ProviderConfig, SettingsWriter, WebhookConfig};

type Result<T = (), E = SettingsError> = std::result::Result<T, E>;

/// Makes checked changes to the settings. No other process can change them for as long as it exists, so what it has
/// read stays true until it has written.
pub struct Editor<'a> {
    home: &'a Home,
    writer: SettingsWriter,
}

/// Returns a short text that changes whenever the value does. A change names the revision that its author saw.
pub fn revision(value: &impl Debug) -> String {
    blake3::hash(format!("{value:?}").as_bytes()).to_hex()[..16].to_owned()
}

impl<'a> Editor<'a> {
    pub fn open(home: &'a Home) -> Result<Self> {
        Ok(Self { home, writer: home.settings_writer()? })
    }

    /// Changes one setting, or removes it if `value` is `None`.
    pub fn set(&self, key: &str, value: Option<&str>) -> Result {
        match value {
            Some(_) => self.change(key, |draft| Ok(draft.set(key, value)?)),
            // A faulty setting can always be removed, whatever its default then lacks.
            None => Ok(self.writer.set(key, None)?),
        }
    }

    /// Like [`Self::set`], but only if the setting still has the revision `seen`.
    pub fn set_if_unchanged(&self, key: &str, value: Option<&str>, seen: &str) -> Result {
        check_revision(key, Some(&self.home.setting(Some(key))?), seen)?;
        self.set(key, value)
    }

    /// Adds an agent, or replaces the one that has its id and the revision `seen`.
    pub fn save_agent(&self, agent: &AgentConfig, seen: Option<&str>) -> Result {
        let old =
            AgentPermissions::all(&self.home.config()?).into_iter().find(|it| it.id.eq_ignore_ascii_case(&agent.id));
        check_place("agents", &agent.id, old.as_ref(), seen)?;
        self.change(&format!("agents.{}", agent.id), |draft| {
            Ok(draft.set_entry("agents", &agent.id, Some(agent)).map(drop)?)
        })
    }

    /// Removes an agent. If anything depends on it, that takes `is_forced`.
    pub fn remove_agent(&self, id: &str, seen: Option<&str>, is_forced: bool) -> Result {
        let (config, name) = (self.home.config()?, format!("the agent {id}"));
        check_removal(&name, config.agents.iter().find(|it| it.id.eq_ignore_ascii_case(id)), seen)?;
        check_unused(name, users_of_agent(&Queue::of(self.home)?, &config, id)?, is_forced)?;
        Ok(self.writer.set_entry("agents", id, None::<&()>).map(drop)?)
    }

    /// Adds a provider, or replaces the one that has this name and the revision `seen`.
    pub fn save_provider(&self, name: &str, provider: &ProviderConfig, seen: Option<&str>) -> Result {
        let config = self.home.config()?;
        let old = config.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        check_place("providers", name, old.map(|(_, old)| old), seen)?;
        let name = old.map_or_else(|| name.to_lowercase(), |(known, _)| known.clone());
        let table = format!("providers.{name}");
        let quoted = |text: &Option<String>| text.as_deref().map(|text| toml::Value::from(text).to_string());
        let fields = [
            ("url", quoted(&provider.url)),
            ("key", quoted(&provider.key)),
            ("key_env", quoted(&provider.key_env)),
            ("api", provider.api.and_then(|api| toml::Value::try_from(api).ok()).map(|api| api.to_string())),
            ("ctx", provider.ctx.map(|tokens| tokens.to_string())),
        ];
        self.change(&table, |draft| {
            fields.iter().try_for_each(|(field, value)| draft.set(&format!("{table}.{field}"), value.as_deref()))?;
            // A provider that claw knows needs only its empty table.
            if !draft.config()?.providers.contains_key(&name) {
                draft.set(&table, Some("{}"))?;
            }
            Ok(())
        })
    }

    /// Removes a provider. If anything depends on it, that takes `is_forced`.
    pub fn remove_provider(&self, name: &str, seen: Option<&str>, is_forced: bool) -> Result {
        let (config, title) = (self.home.config()?, format!("the provider {name}"));
        let old = config.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        check_removal(&title, old.map(|(_, old)| old), seen)?;
        check_unused(title, users_of_provider(&config, name), is_forced)?;
        self.set(&format!("providers.{}", old.map_or(name, |(known, _)| known)), None)
    }

    /// Adds a webhook, or replaces the one that has its id and the revision `seen`.
    pub fn save_webhook(&self, webhook: &WebhookConfig, seen: Option<&str>) -> Result {
        let (config, id) = (self.home.config()?, &webhook.id);
        check_place("webhooks", id, config.webhooks.iter().find(|it| it.id.eq_ignore_ascii_case(id)), seen)?;
        let to = webhook.to.clone().map(|chat| check_chat(&chat).unwrap_or(chat));
        let webhook = WebhookConfig { to, ..webhook.clone() };
        self.change(&format!("webhooks.{id}"), |draft| Ok(draft.set_entry("webhooks", id, Some(&webhook)).map(drop)?))
    }

    pub fn remove_webhook(&self, id: &str, seen: Option<&str>) -> Result {
        let config = self.home.config()?;
        check_removal(
            &format!("the webhook {id}"),
            config.webhooks.iter().find(|it| it.id.eq_ignore_ascii_case(id)),
            seen,
        )?;
        Ok(self.writer.set_entry("webhooks", id, None::<&()>).map(drop)?)
    }

    /// Saves a change unless it leaves a fault in the setting `key`, or makes a new one elsewhere.
    fn change(&self, key: &str, change: impl FnOnce(&mut ConfigDraft) -> Result) -> Result {
        let mut draft = self.writer.draft()?;
        let faults_of = |config: Config| faults(self.home, &config);
        let old = draft.config().ok().map(faults_of);
        change(&mut draft)?;
        // A file that does not parse has no faults to compare, and has to stay open to being mended.
        let new = draft.config().map(faults_of).unwrap_or_default();
        let is_new = |fault: &Fault| old.as_ref().is_some_and(|old| !old.contains(fault));
        match new.into_iter().find(|fault| fault.is_in(key) || is_new(fault)) {
            Some(fault) => Err(fault.into()),
            None => Ok(self.writer.save(&draft)?),
        }
    }
}

/// Checks that a new entry's id is free, or that an edited entry is as its author saw it.
fn check_place(list: &str, id: &str, old: Option<&impl Debug>, seen: Option<&str>) -> Result {
    let fault = |message: String| Fault::new(format!("{list}.{id}.id"), message).into();
    match (seen, old) {
        (Some(seen), old) => check_revision(id, old, seen),
        (None, Some(_)) => Err(fault(format!("{id} exists already; edit that one, or choose another name"))),
        (None, None) => rules::id(id).map_err(fault),
    }
}

fn check_removal(name: &str, old: Option<&impl Debug>, seen: Option<&str>) -> Result {
    let old = old.ok_or_else(|| SettingsError::Unknown(name.to_owned()))?;
    seen.map_or(Ok(()), |seen| check_revision(name, Some(old), seen))
}

fn check_revision(name: &str, current: Option<&impl Debug>, seen: &str) -> Result {
    match current.map(revision) {
        Some(current) if current == seen => Ok(()),
        _ => Err(SettingsError::Stale(name.to_owned())),
    }
}

fn check_unused(name: String, dependents: Vec<String>, is_forced: bool) -> Result {
    if is_forced || dependents.is_empty() { Ok(()) } else { Err(SettingsError::InUse { name, dependents }) }
}
