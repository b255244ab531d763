//! Applies the rules to a whole configuration.

use std::ops::Deref;

use super::rules::{self, Verdict, require, verdict};
use super::{Fault, tool_names};
use claw_background::{Schedule, active_hours, check_chat, now, zone_named};
use claw_engine::store::Store;
use claw_home::{AgentConfig, Config, Home, ProviderConfig, WebhookConfig};
use claw_providers::{Provider, chatgpt};

/// Returns every setting of `config` that cannot work.
pub fn faults(home: &Home, config: &Config) -> Vec<Fault> {
    let mut validation = Validation { home, config, table: String::new(), faults: Vec::new() };
    validation.general();
    config.providers.iter().for_each(|(name, provider)| validation.provider(name, provider));
    config.agents.iter().for_each(|agent| validation.agent(agent));
    config.webhooks.iter().for_each(|webhook| validation.webhook(webhook));
    validation.heartbeat();
    validation.channels();
    validation.faults
}

struct Validation<'a> {
    home: &'a Home,
    config: &'a Config,
    /// The path of the table that is being checked, with its last dot.
    table: String,
    faults: Vec<Fault>,
}

impl Validation<'_> {
    fn general(&mut self) {
        let (home, config @ Config { serve, web, advisor, .. }) = (self.home, self.config);
        // The default model may be chosen before it is pulled.
        self.check_given("model", &config.model, |name| {
            rules::model(home, config, name).or_else(|fault| require(Store::new(home).knows(name), &fault))
        });
        let is_usable = config.temperature.is_none_or(|it| Config::TEMPERATURES.contains(&it));
        self.check("temperature", require(is_usable, "give one from 0 to 2"));
        self.check_given("serve.workspace", &serve.workspace, rules::folder);
        self.check_given("repair.source", &config.repair.source, rules::folder);
        self.check_given("web.searxng_url", &web.searxng_url, rules::url);
        self.check_given("web.tavily_key", &web.tavily_key, rules::key);
        self.check_given("web.brave_key", &web.brave_key, rules::key);
        web.allow.iter().for_each(|host| self.check("web.allow", rules::host(host)));
        self.check_given("advisor.model", &advisor.model, |name| rules::model(home, config, name));
    }

    fn provider(&mut self, name: &str, provider: &ProviderConfig) {
        self.table = format!("providers.{name}.");
        let has_address = provider.url.is_some()
            || name == chatgpt::PROVIDER
            || Provider::known_names().any(|known| known.eq_ignore_ascii_case(name));
        self.check("url", require(has_address, "claw does not know this provider's address; give that first"));
        self.check_given("url", &provider.url, rules::address);
        self.check_given("key", &provider.key, rules::key);
        self.check_given("key_env", &provider.key_env, rules::variable);
    }

    fn agent(&mut self, agent: &AgentConfig) {
        let (home, config) = (self.home, self.config);
        self.table = format!("agents.{}.", agent.id);
        self.check("id", require(!agent.id.is_empty(), "an agent needs an id").and(rules::agent(config, &agent.id)));
        self.check_given("workspace", &agent.workspace, rules::folder);
        self.check_given("model", &agent.model, |name| rules::model(home, config, name));
        agent.deny.iter().for_each(|tool| self.check("deny", tool_names::check(home, tool)));
        agent.spawn.iter().for_each(|id| self.check("spawn", rules::agent(config, id)));
        let Some(schedule) = &agent.schedule else { return };
        let earlier = self.faults.len();
        self.check("schedule.goal", require(!schedule.goal.trim().is_empty(), "say what to do"));
        self.check("schedule.zone", verdict(zone_named(schedule.zone.as_deref())));
        self.check_given("schedule.to", &schedule.to, |chat| verdict(check_chat(chat)));
        if self.faults.len() == earlier {
            self.check("schedule.when", verdict(Schedule::of_agent(&agent.id, schedule, now())));
        }
    }

    fn webhook(&mut self, webhook: &WebhookConfig) {
        let config = self.config;
        self.table = format!("webhooks.{}.", webhook.id);
        let namesakes = config.webhooks.iter().filter(|other| other.id.eq_ignore_ascii_case(&webhook.id)).count();
        self.check("id", require(!webhook.id.is_empty() && namesakes == 1, "a webhook needs an id of its own"));
        self.check("goal", require(!webhook.goal.trim().is_empty(), "say what to do"));
        let has_key = [&webhook.token, &webhook.secret].into_iter().flatten().any(|key| !key.trim().is_empty());
        self.check("token", require(has_key, "every call is refused until there is a token or a secret"));
        self.check_given("agent", &webhook.agent, |id| rules::agent(config, id));
        self.check_given("to", &webhook.to, |chat| verdict(check_chat(chat)));
    }

    fn heartbeat(&mut self) {
        let config @ Config { heartbeat, .. } = self.config;
        self.table = "heartbeat.".to_owned();
        self.check("hours", verdict(active_hours(&heartbeat.hours)));
        self.check("zone", verdict(zone_named(heartbeat.zone.as_deref())));
        self.check_given("to", &heartbeat.to, |chat| verdict(check_chat(chat)));
        self.check_given("agent", &heartbeat.agent, |id| rules::agent(config, id));
    }

    fn channels(&mut self) {
        let config = self.config;
        for (service, channel) in config.channels.all() {
            self.table = format!("channels.{service}.");
            self.check_given("token", &channel.token, rules::key);
            self.check_given("url", &channel.url, rules::url);
            self.check_given("agent", &channel.agent, |id| rules::agent(config, id));
        }
    }

    fn check(&mut self, name: &str, verdict: Verdict) {
        let fault = verdict.err().map(|message| Fault::new(format!("{}{name}", self.table), message));
        if let Some(fault) = fault.filter(|fault| !self.faults.contains(fault)) {
            self.faults.push(fault);
        }
    }

    /// Checks a setting that may be left out.
    fn check_given<T: Deref>(&mut self, name: &str, value: &Option<T>, rule: impl FnOnce(&T::Target) -> Verdict) {
        self.check(name, value.as_deref().map_or(Ok(()), rule));
    }
}
