//! Repairs of a schedule whose agent, folder or channel is gone.

use anyhow::{Context, ensure};

use super::edit::{Edit, Placement};
use super::{Fix, nearest};
use claw_background::Schedule;
use claw_home::Config;

pub fn fix(schedule: Schedule, config: &Config) -> anyhow::Result<Fix> {
    ensure!(schedule.source.is_none(), "it comes from the settings; change it there");
    let old = Placement::of(&schedule);
    let renamed =
        |id: &String| nearest(id, config.agents.iter().map(|agent| agent.id.as_str())).unwrap_or(id).to_owned();
    let candidates = [
        (
            Placement { agents: old.agents.iter().map(renamed).collect(), ..old.clone() },
            "Its agent is gone, and this one has the nearest name.",
        ),
        (
            Placement { chat: None, ..old.clone() },
            "Its channel is not set up, so its results can only go to the inbox.",
        ),
        (Placement { folder: None, ..old.clone() }, "Its folder is gone, so it would run in its agent's own."),
    ];
    let works = |(new, _): &(Placement, _)| new.clone().given_to(schedule.clone()).fault(config).is_none();
    let (new, reason) = candidates.into_iter().find(works).context("no single change lets it run; add it anew")?;
    let check = "the schedule can start with this change".to_owned();
    Ok(Fix { edit: Edit::Schedule { id: schedule.id, old, new }, reason: reason.to_owned(), check })
}
