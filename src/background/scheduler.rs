//! The scheduler, which queues jobs for due schedules, the heartbeat and `BOOT.md`.

use jiff::Timestamp;
use jiff::civil::Time;

use super::error::{QueueError, Result, refused};
use super::timing::next_time_of_day;
use super::{JobSpec, Kind, Queue, QueueTx, Schedule, folder_for};
use claw_assistant::{profile, uncommented};
use claw_home::Config;

const HEARTBEAT: &str = "HEARTBEAT.md";
const BOOT: &str = "BOOT.md";
pub const ROUTINES: [&str; 2] = [HEARTBEAT, BOOT];
const QUIET: &str = "If there is nothing that I need to know, answer only: All clear";

/// Queues the jobs that are due. The caller passes in the current time, so that tests can simulate any time.
pub struct Scheduler<'a>(pub &'a Queue);

impl Scheduler<'_> {
    /// Queues a job for each schedule that is due at `now`. An error in one does not block the others, and is returned
    /// after all have been handled.
    pub fn tick(&self, now: i64) -> Result<()> {
        let config = self.0.home.config()?;
        let mut outcome = self.declare(&config, now);
        let is_due = |it: &Schedule| it.is_run_requested || !it.is_paused && it.next.is_some_and(|next| next <= now);
        let schedules = self.0.read(|it| it.schedules().all())?;
        for schedule in schedules.iter().filter(|schedule| schedule.is_too_far_ahead(now)) {
            let reset = |tx: &QueueTx| {
                let mut schedule = tx.schedules().get(schedule.id)?;
                schedule.advance(now);
                tx.schedules().save(schedule).map(drop)
            };
            outcome = self.0.change_at(now, reset).and(outcome);
        }
        for due in schedules.into_iter().filter(is_due) {
            outcome = self.0.change_at(now, |tx| self.fire(tx, due.id, &config)).and(outcome);
        }
        outcome
    }

    /// Updates the stored schedules to match those that the settings declare.
    pub fn declare(&self, config: &Config, now: i64) -> Result<()> {
        let heartbeat = self.routine(HEARTBEAT, Kind::Heartbeat, config).transpose().map(|spec| {
            let schedule = |spec| Schedule::every(config.heartbeat.every, config.heartbeat.zone.as_deref(), spec, now);
            (HEARTBEAT.to_owned(), active_hours(&config.heartbeat.hours).and(spec).and_then(schedule))
        });
        let of_agents = config.agents.iter().filter_map(|agent| {
            Some((format!("the agent {}", agent.id), Schedule::of_agent(&agent.id, agent.schedule.as_ref()?, now)))
        });
        let declared: Vec<_> = heartbeat.into_iter().chain(of_agents).collect();
        let update = |tx: &QueueTx| {
            let stored = tx.schedules().all()?;
            let is_gone =
                |it: &&Schedule| it.source.as_ref().is_some_and(|it| declared.iter().all(|(source, _)| source != it));
            stored.iter().filter(is_gone).try_for_each(|gone| tx.schedules().delete(gone.id))?;
            for (source, new) in declared.iter().filter_map(|(source, it)| Some((source, it.as_ref().ok()?))) {
                let new = Schedule { source: Some(source.clone()), ..new.clone() };
                match stored.iter().find(|old| old.source == new.source).cloned() {
                    None => tx.schedules().add(new),
                    Some(old) if (&old.when, &old.zone) != (&new.when, &new.zone) => {
                        tx.schedules().save(Schedule { id: old.id, is_paused: old.is_paused, ..new })
                    }
                    Some(old) if old.spec != new.spec => tx.schedules().save(Schedule { spec: new.spec, ..old }),
                    Some(old) => Ok(old),
                }?;
            }
            Ok(())
        };
        // Usually nothing has to be written, so a read transaction is tried first, to avoid waiting for the write lock.
        self.0.read(update).or_else(|_| self.0.change_at(now, update))?;
        let fault =
            declared.iter().find_map(|(source, it)| Some(format!("the schedule of {source}: {}", it.as_ref().err()?)));
        fault.map_or(Ok(()), refused)
    }

    fn fire(&self, tx: &QueueTx, id: i64, config: &Config) -> Result<()> {
        let mut schedule = tx.schedules().get(id)?;
        let is_run_requested = std::mem::take(&mut schedule.is_run_requested);
        let now = Timestamp::from_millisecond(tx.now).unwrap_or_default();
        let time = schedule.time_zone().to_datetime(now).time();
        let is_resting = schedule.spec.kind == Kind::Heartbeat && !is_run_requested && {
            let (start, end) = active_hours(&config.heartbeat.hours)?;
            if start < end { time < start || time >= end } else { time < start && time >= end }
        };
        let is_free = tx.runs_of(id)?.iter().all(|run| run.is_over());
        // A single run has no later time to fall back on, so it stays due until a run that was ordered by hand ends.
        if !is_free && schedule.runs_once() {
            return if is_run_requested { tx.schedules().save(schedule).map(drop) } else { Ok(()) };
        }
        if !is_resting && is_free {
            let spec = JobSpec { schedule: Some(id), ..schedule.spec.clone() };
            let folder = schedule.folder.clone().map_or_else(|| folder_for(&self.0.home, config, &spec.agents), Ok);
            tx.start(&folder.map_err(|it| QueueError::Refused(format!("schedule {id}: {it}")))?, spec)?;
        }
        schedule.advance(tx.now);
        if is_resting {
            let (start, zone) = (active_hours(&config.heartbeat.hours)?.0, schedule.time_zone());
            schedule.next = next_time_of_day(start, &zone, now).map(Timestamp::as_millisecond);
        }
        if schedule.next.is_some() { tx.schedules().save(schedule).map(drop) } else { tx.schedules().delete(id) }
    }

    /// Queues the job for `BOOT.md`, unless the one from the previous start is still unfinished.
    pub fn boot(&self) -> Result<()> {
        let config = self.0.home.config()?;
        let Some(spec) = self.routine(BOOT, Kind::Boot, &config)? else { return Ok(()) };
        self.0.change(|tx| match tx.open()?.iter().any(|job| job.spec.kind == Kind::Boot) {
            true => Ok(()),
            false => tx.start(&folder_for(&self.0.home, &config, &spec.agents)?, spec).map(drop),
        })
    }

    /// Builds the job for a checklist file. Returns `None` if the file has only headings, comments and empty bullets.
    fn routine(&self, file: &str, kind: Kind, config: &Config) -> Result<Option<JobSpec>> {
        let text = uncommented(&profile::read(&self.0.home, file)?);
        let lines: Vec<_> =
            text.lines().map(str::trim).filter(|line| !regex!(r"^(?:#.*|\W*)$").is_match(line)).collect();
        let (agents, chat) = (Vec::from_iter(config.heartbeat.agent.clone()), config.heartbeat.to.clone());
        let words = format!("{}\n\n{QUIET}", lines.join("\n"));
        Ok((!lines.is_empty()).then(|| JobSpec { kind, words, agents, chat, ..JobSpec::default() }))
    }
}

/// Returns the start and the end of the heartbeat's active hours. Equal times mean the whole day.
pub fn active_hours(hours: &str) -> Result<(Time, Time)> {
    let time = |text: &str| {
        let (hour, minute) = text.split_once(':').unwrap_or((text, "0"));
        let hour = hour.trim().parse::<i8>().ok().map(|hour| if hour == 24 { 0 } else { hour })?;
        Time::new(hour, minute.trim().parse().ok()?, 0, 0).ok()
    };
    let hours = hours.split_once(['-', '–']).and_then(|(start, end)| time(start).zip(time(end)));
    hours.map_or_else(|| refused("write the heartbeat's hours on the 24-hour clock, like 08:00-22:00"), Ok)
}
