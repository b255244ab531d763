//! Schedules, which are goals that run repeatedly or at a later time. Like jobs, they are stored in the database.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::{Transaction, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::{Result, refused};
use super::rows::json_rows;
use super::{JobSpec, Kind, Timing, check_chat, local_time, zone_named};
use claw_assistant::AgentPermissions;
use claw_home::{AgentSchedule, Config, Interval};

const MAX_SCHEDULES: usize = 200;
/// Tolerance for clock changes. Setting the clock back by less than this runs nothing twice.
const MAX_SKEW_MILLISECONDS: i64 = 3600 * 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    pub id: i64,
    /// When the schedule runs, as the text form of a [`Timing`].
    pub when: String,
    /// The words in which the time was given, if they are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phrase: Option<String>,
    /// IANA name of the time zone. It is `None` only on a machine whose own zone has no name.
    pub zone: Option<String>,
    #[serde(rename = "order")]
    pub spec: JobSpec,
    /// The folder that the jobs run in. `None` means the agent's workspace, or else the server's.
    pub folder: Option<String>,
    /// The part of the settings that declares this schedule. `None` if a user's command or a tool call created it.
    pub source: Option<String>,
    pub next: Option<i64>,
    pub is_paused: bool,
    /// True if a person has asked for an immediate run.
    #[serde(rename = "is_ordered")]
    pub is_run_requested: bool,
}

impl Schedule {
    /// Creates the schedule that an agent's settings declare.
    pub fn of_agent(id: &str, declared: &AgentSchedule, now: i64) -> Result<Self> {
        let (words, agents, chat) = (declared.goal.clone(), vec![id.to_owned()], declared.to.clone());
        let spec = JobSpec { kind: Kind::Schedule, words, agents, chat, ..JobSpec::default() };
        match Self::new(&declared.when, declared.zone.as_deref(), spec, now)? {
            schedule if schedule.runs_once() => refused("it has to repeat; `claw cron add` takes a single time"),
            schedule if schedule.spec.words.trim().is_empty() => refused("the goal is empty; say what to do"),
            schedule => Ok(schedule),
        }
    }

    pub fn new(when: &str, zone: Option<&str>, spec: JobSpec, now: i64) -> Result<Self> {
        let zone = zone_named(zone)?;
        let timing = Timing::parse(when, &zone, now)?;
        Self::with_timing(&timing, when, &zone, spec, now)
    }

    pub fn every(interval: Interval, zone: Option<&str>, spec: JobSpec, now: i64) -> Result<Self> {
        let timing = Timing::Every(interval);
        Self::with_timing(&timing, &timing, &zone_named(zone)?, spec, now)
    }

    /// Creates a schedule from a timing that was read from `phrase`.
    pub fn phrased(timing: &Timing, phrase: &str, zone: &TimeZone, spec: JobSpec, now: i64) -> Result<Self> {
        let phrase = format!("{:.200}", phrase.trim());
        Ok(Self { phrase: Some(phrase.clone()), ..Self::with_timing(timing, phrase, zone, spec, now)? })
    }

    /// Creates a schedule. `when` is the timing as an error message quotes it.
    fn with_timing(
        timing: &Timing,
        when: impl std::fmt::Display,
        zone: &TimeZone,
        spec: JobSpec,
        now: i64,
    ) -> Result<Self> {
        let spec = JobSpec { chat: spec.chat.as_deref().map(check_chat).transpose()?, ..spec };
        let Some(next) = timing.next(zone, now, now) else {
            return refused(format!("\"{when}\" is past, or never comes; give a time in the future"));
        };
        let zone = zone.iana_name().map(String::from);
        Ok(Self { when: timing.to_string(), zone, spec, next: Some(next), ..Self::default() })
    }

    pub fn time_zone(&self) -> TimeZone {
        zone_named(self.zone.as_deref()).unwrap_or_else(|_| TimeZone::system())
    }

    /// Moves `next` to the first due time after `now`, however many times were missed.
    pub(super) fn advance(&mut self, now: i64) {
        let timing = Timing::parse(&self.when, &self.time_zone(), now).ok();
        self.next = timing.and_then(|timing| timing.next(&self.time_zone(), self.next.unwrap_or(now), now));
    }

    /// True if the next time was computed while the clock was ahead. A heartbeat gets an extra day, since it may wait
    /// that long for its active hours.
    pub(super) fn is_too_far_ahead(&self, now: i64) -> bool {
        let rest = if self.spec.kind == Kind::Heartbeat { 25 * 3600 * 1000 } else { 0 };
        let latest = || Timing::parse(&self.when, &self.time_zone(), now).ok()?.next(&self.time_zone(), now, now);
        self.next.is_some_and(|next| {
            next > now + MAX_SKEW_MILLISECONDS && latest().is_some_and(|it| next > it + rest + MAX_SKEW_MILLISECONDS)
        })
    }

    /// Formats the next run time in the schedule's own time zone, or returns "paused" or "over".
    pub fn next_run(&self) -> String {
        match self.next {
            _ if self.is_paused => "paused".to_owned(),
            Some(next) => local_time(next, &self.time_zone()),
            None => "over".to_owned(),
        }
    }

    pub fn timing(&self) -> Result<Timing> {
        Timing::parse(&self.when, &self.time_zone(), 0)
    }

    /// Returns the reason that the next run cannot start or report, if one is known in advance.
    pub fn fault(&self, config: &Config) -> Option<String> {
        let folder = AgentPermissions::of(config, &self.spec.agents)
            .and_then(|agent| self.folder.clone().map(|it| agent.confined(it)).transpose());
        match folder {
            Err(error) => Some(error.to_string()),
            Ok(Some(folder)) if !std::path::Path::new(&folder).is_dir() => {
                Some(format!("its folder {folder} is gone; bring that back, or add the schedule anew"))
            }
            Ok(_) => super::outbox::channel_fault(config, self.spec.chat.as_deref()?),
        }
    }

    /// Returns how often the schedule runs: its timing, or "once".
    pub fn recurrence(&self) -> &str {
        if self.runs_once() { "once" } else { &self.when }
    }

    pub fn runs_once(&self) -> bool {
        self.when.parse::<Timestamp>().is_ok()
    }

    pub fn summary_line(&self) -> String {
        self.source.iter().map(|source| format!("({source}) ")).collect::<String>()
            + &super::job::summary_line(&self.spec.words)
    }
}

/// The stored schedules within one transaction, with the current time in Unix milliseconds.
pub struct Schedules<'a> {
    pub(super) sql: &'a Transaction<'a>,
    pub(super) now: i64,
}

impl Schedules<'_> {
    pub fn all(&self) -> Result<Vec<Schedule>> {
        json_rows(self.sql, "SELECT schedule FROM schedules ORDER BY id", [])
    }

    pub fn get(&self, id: i64) -> Result<Schedule> {
        let unknown = || refused(format!("there is no schedule {id}; `claw cron list` shows them"));
        json_rows(self.sql, "SELECT schedule FROM schedules WHERE id = ?", [id])?.pop().map_or_else(unknown, Ok)
    }

    pub fn add(&self, schedule: Schedule) -> Result<Schedule> {
        if schedule.spec.words.trim().is_empty() {
            return refused("the goal is empty; say what to do");
        } else if self.all()?.len() >= MAX_SCHEDULES {
            return refused(format!("there are {MAX_SCHEDULES} schedules, which is the limit; remove some"));
        }
        self.sql.execute("INSERT INTO schedules VALUES (NULL, '{}')", [])?;
        self.save(Schedule { id: self.sql.last_insert_rowid(), ..schedule })
    }

    /// Gives the schedule `id` the time, goal, folder and addressee of `new`. It keeps its runs, and stays paused if it
    /// is. An unchanged timing keeps its next run.
    pub fn replace(&self, id: i64, new: Schedule) -> Result<Schedule> {
        let old = self.own(id)?;
        if new.spec.words.trim().is_empty() {
            return refused("the goal is empty; say what to do");
        }
        let next = if (&old.when, &old.zone) == (&new.when, &new.zone) { old.next } else { new.next };
        let spec = JobSpec { chat: new.spec.chat.as_deref().map(check_chat).transpose()?, ..new.spec };
        self.save(Schedule { id, next, spec, is_paused: old.is_paused, is_run_requested: old.is_run_requested, ..new })
    }

    pub(super) fn save(&self, schedule: Schedule) -> Result<Schedule> {
        let values = params![json!(schedule).to_string(), schedule.id];
        self.sql.execute("UPDATE schedules SET schedule = ? WHERE id = ?", values)?;
        Ok(schedule)
    }

    /// Pauses or resumes a schedule. Runs that came due during the pause are skipped, unless the schedule runs only
    /// once.
    pub fn set_paused(&self, id: i64, is_paused: bool) -> Result<Schedule> {
        let mut schedule = self.get(id)?;
        if schedule.is_paused && !schedule.runs_once() {
            schedule.advance(self.now);
        }
        self.save(Schedule { is_paused, ..schedule })
    }

    pub fn remove(&self, id: i64) -> Result<Schedule> {
        let schedule = self.own(id)?;
        self.delete(id).map(|()| schedule)
    }

    /// Returns a schedule that may be changed here, since the settings do not declare it.
    fn own(&self, id: i64) -> Result<Schedule> {
        let schedule = self.get(id)?;
        match &schedule.source {
            Some(source) => refused(format!("schedule {id} comes from {source}; change that, or pause it")),
            None => Ok(schedule),
        }
    }

    pub(super) fn delete(&self, id: i64) -> Result<()> {
        Ok(self.sql.execute("DELETE FROM schedules WHERE id = ?", [id]).map(drop)?)
    }
}
