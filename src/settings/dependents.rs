//! Finds what would stop working if an agent, a provider or a model were removed.

use claw_background::{Kind, Queue, QueueError};
use claw_engine::store::Store;
use claw_home::{Config, Home};

/// Returns the settings, schedules and unfinished tasks that name an agent, each as a phrase such as "the webhook push".
pub fn users_of_agent(queue: &Queue, config: &Config, id: &str) -> Result<Vec<String>, QueueError> {
    let (schedules, jobs) = queue.read(|tx| Ok((tx.schedules().all()?, tx.open()?)))?;
    let Config { agents, webhooks, heartbeat, channels, .. } = config;
    let is_in = |ids: &[String]| ids.iter().any(|other| other.eq_ignore_ascii_case(id));
    let parents = agents.iter().filter(|agent| is_in(&agent.spawn) && !agent.id.eq_ignore_ascii_case(id));
    let mut found: Vec<_> = parents.map(|agent| format!("the agent {}", agent.id)).collect();
    found.extend(webhooks.iter().filter(|it| is_in(it.agent.as_slice())).map(|it| format!("the webhook {}", it.id)));
    found.extend(is_in(heartbeat.agent.as_slice()).then(|| "the heartbeat".to_owned()));
    let channels = channels.all().into_iter().filter(|(_, channel)| is_in(channel.agent.as_slice()));
    found.extend(channels.map(|(service, _)| format!("the channel {service}")));
    let schedules = schedules.iter().filter(|it| it.source.is_none() && is_in(&it.spec.agents));
    found.extend(schedules.map(|it| format!("schedule {} ({})", it.id, it.summary_line())));
    let tasks = jobs.iter().filter(|job| job.spec.kind != Kind::Message && is_in(&job.spec.agents));
    found.extend(tasks.map(|job| format!("task {} ({})", job.id, job.summary_line())));
    Ok(found)
}

/// Returns the settings that name one of a provider's models, each as a phrase.
pub fn users_of_provider(config: &Config, name: &str) -> Vec<String> {
    users_of_models(config, |model| {
        model.split_once('/').is_some_and(|(provider, _)| provider.eq_ignore_ascii_case(name))
    })
}

/// Returns the settings that name an installed model, which they may call by a shorter name.
pub fn users_of_model(home: &Home, config: &Config, name: &str) -> Vec<String> {
    let store = Store::new(home);
    users_of_models(config, |word| {
        store.find(word).is_ok_and(|found| found.is_some_and(|model| model.manifest.name == name))
    })
}

fn users_of_models(config: &Config, is_meant: impl Fn(&str) -> bool) -> Vec<String> {
    let Config { model, advisor, agents, serve, .. } = config;
    let mut users =
        vec![("the default model".to_owned(), model.as_ref()), ("the advisor".to_owned(), advisor.model.as_ref())];
    users.extend(agents.iter().map(|agent| (format!("the agent {}", agent.id), agent.model.as_ref())));
    users.extend(serve.aliases.iter().map(|(alias, model)| (format!("the alias {alias}"), Some(model))));
    users.into_iter().filter(|(_, model)| model.is_some_and(|model| is_meant(model))).map(|(user, _)| user).collect()
}
