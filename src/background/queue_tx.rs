//! Operations on the job queue within one database transaction.

use rusqlite::{OptionalExtension, Params, Transaction, params};
use serde_json::json;

use super::error::{QueueError, Result, refused};
use super::outbox::Outbox;
use super::rows::json_rows;
use super::schedule::Schedules;
use super::{DeliveryState, Job, JobSpec, Kind, OutgoingMessage, Schedule, State, check_chat};
use claw_agent::{History, WORDS_FOR_IMAGE};
use claw_chat::MAX_IMAGES;

const MAX_OPEN: usize = 1000;
/// Number of finished runs that are kept for each schedule, and for `BOOT.md`.
const KEPT_RUNS: u32 = 50;
/// A job fails after this many server crashes during it, since it is probably their cause.
const MAX_CRASHES: u8 = 8;
pub(super) const OPEN: &str = "state IN ('queued', 'running', 'waiting', 'paused')";
/// SQL for a job's JSON. It gives null for damaged JSON, which would otherwise fail the whole query.
pub(super) const JOB: &str = "iif(json_valid(job), job, NULL)";

/// A transaction on the queue, with the current time in Unix milliseconds.
pub struct QueueTx<'a> {
    pub sql: &'a Transaction<'a>,
    pub now: i64,
}

impl<'a> QueueTx<'a> {
    pub(super) fn new(sql: &'a Transaction<'a>, now: i64) -> Self {
        Self { sql, now }
    }

    pub(super) fn jobs(&self, condition: &str, parameters: impl Params) -> Result<Vec<Job>> {
        json_rows(self.sql, &format!("SELECT job FROM jobs WHERE {condition}"), parameters)
    }

    pub fn job(&self, id: i64) -> Result<Job> {
        let unknown = || refused(format!("there is no task {id}; `claw task list` shows them"));
        self.jobs("id = ?", [id])?.pop().map_or_else(unknown, Ok)
    }

    /// Returns the unfinished jobs, oldest first.
    pub fn open(&self) -> Result<Vec<Job>> {
        self.jobs(&format!("{OPEN} ORDER BY id"), [])
    }

    /// Returns all unfinished jobs, followed by up to `finished` of the latest finished background jobs that were not
    /// quiet.
    pub fn recent(&self, finished: usize) -> Result<Vec<Job>> {
        Ok([self.open()?, self.finished(|_| true, 0, finished)?].concat())
    }

    /// Returns a conversation's oldest unfinished job, or else its latest job.
    pub fn current_in(&self, conversation: i64) -> Result<Option<Job>> {
        Ok(self
            .jobs(&format!("conversation = ? ORDER BY {OPEN} DESC, iif({OPEN}, id, -id) LIMIT 1"), [conversation])?
            .pop())
    }

    /// Returns the latest background jobs that were started from `conversation` or report to `chat`, newest first.
    pub fn reporting_to(&self, conversation: i64, chat: Option<&str>, is_owners: bool) -> Result<Vec<Job>> {
        let lately = "id > (SELECT max(id) FROM jobs) - 500 AND kind != 'message'";
        let reports = format!("{JOB} ->> 'origin' = ?1 OR {JOB} ->> 'chat' IN (?2, ?3)");
        let service = chat.filter(|_| is_owners).and_then(|chat| chat.split(':').next());
        self.jobs(&format!("{lately} AND ({reports}) ORDER BY id DESC LIMIT 10"), params![conversation, chat, service])
    }

    /// Returns the jobs that a schedule has started, newest first.
    pub fn runs_of(&self, schedule: i64) -> Result<Vec<Job>> {
        self.jobs(&format!("kind != 'message' AND {JOB} ->> 'schedule' = ? ORDER BY id DESC"), [schedule])
    }

    pub fn folder_of(&self, conversation: i64) -> Result<Option<String>> {
        let query = "SELECT folder FROM conversations WHERE id = ?";
        Ok(self.sql.query_row(query, [conversation], |row| row.get(0)).optional()?)
    }

    /// Records a delivery's key for `life` milliseconds. Returns false if the key is already recorded, as for a
    /// duplicate.
    pub fn is_new(&self, key: &str, life: i64) -> Result<bool> {
        self.sql.execute("DELETE FROM deliveries WHERE expires < ?", [self.now])?;
        Ok(self.sql.execute("INSERT OR IGNORE INTO deliveries VALUES (?, ?)", params![key, self.now + life])? == 1)
    }

    /// Queues a job in a new conversation.
    pub fn start(&self, folder: &str, spec: JobSpec) -> Result<Job> {
        self.add(History::create(self.sql, folder, true)?, spec)
    }

    pub fn add(&self, conversation: i64, mut spec: JobSpec) -> Result<Job> {
        let open: u32 = self.sql.query_row(&format!("SELECT count(*) FROM jobs WHERE {OPEN}"), [], |row| row.get(0))?;
        if spec.words.trim().is_empty() && !spec.images.is_empty() {
            spec.words = WORDS_FOR_IMAGE.to_owned();
        }
        if spec.words.trim().is_empty() {
            return refused("the goal is empty; say what to do");
        } else if spec.images.len() > MAX_IMAGES {
            return refused(format!("a message can have {MAX_IMAGES} images; send fewer"));
        } else if open as usize >= MAX_OPEN && spec.kind != Kind::Message || open as usize >= 2 * MAX_OPEN {
            return Err(QueueError::Full(open as usize));
        }
        spec.images.iter().try_for_each(|image| image.store(self.sql, conversation))?;
        let spec = JobSpec { chat: spec.chat.as_deref().map(check_chat).transpose()?, ..spec };
        self.sql
            .execute("INSERT INTO jobs VALUES (NULL, ?, ?, '', '')", params![conversation, spec.kind.to_string()])?;
        self.save(Job { id: self.sql.last_insert_rowid(), conversation, created: self.now, spec, ..Job::default() })
    }

    pub(super) fn save(&self, job: Job) -> Result<Job> {
        let job = Job { updated: self.now, ..job };
        let values = params![job.state.to_string(), json!(job).to_string(), job.id];
        self.sql.execute("UPDATE jobs SET state = ?, job = ? WHERE id = ?", values)?;
        Ok(job)
    }

    pub(super) fn edit(&self, id: i64, change: impl FnOnce(&mut Job)) -> Result<Job> {
        let (old, mut new) = self.job(id).map(|job| (job.clone(), job))?;
        change(&mut new);
        if new == old { Ok(old) } else { self.save(new) }
    }

    /// Returns the next job to run. Messages from a person go first, and the jobs of one conversation keep their order.
    pub(super) fn next(&self) -> Result<Option<Job>> {
        let is_first = format!(
            "NOT EXISTS (SELECT 1 FROM jobs AS it WHERE it.conversation = jobs.conversation AND it.id < jobs.id AND it.{OPEN})"
        );
        let priority = format!("kind = 'message' DESC, {JOB} ->> 'answer' IS NULL, id");
        // No retry delay is as long as a day, so a time that far ahead was set while the clock was wrong and is
        // ignored.
        let is_due = format!("{JOB} ->> 'not_before' NOT BETWEEN ?1 + 1 AND ?1 + 24 * 3600 * 1000");
        let condition = format!("state = 'queued' AND {is_due} AND {is_first} ORDER BY {priority} LIMIT 10");
        Ok(self.jobs(&condition, [self.now])?.into_iter().next())
    }

    /// Queues the jobs again that were running when the last server died. A job fails once it reaches `MAX_CRASHES`.
    pub(super) fn recover(&self) -> Result<()> {
        for job in self.jobs("state = 'running'", [])? {
            let job = self.save(Job { state: State::Queued, crashes: job.crashes + 1, ..job })?;
            if job.crashes >= MAX_CRASHES {
                let reason =
                    format!("claw crashed {MAX_CRASHES} times during this task; `claw doctor` checks the memory");
                self.finish(job.id, Err(reason))?;
            }
        }
        Ok(())
    }

    /// Stores a job's outcome and posts the message about it in one transaction, so that neither exists without the
    /// other.
    pub(super) fn finish(&self, id: i64, outcome: Result<String, String>) -> Result<()> {
        let Some(job) = self.jobs(&format!("id = ? AND {OPEN}"), [id])?.pop() else { return Ok(()) };
        let state = if outcome.is_ok() { State::Done } else { State::Failed };
        let result = Some(outcome.unwrap_or_else(|reason| reason));
        let mut job = Job { state, result, question: None, answer: None, last_error: None, ..job };
        let is_routine = matches!(job.spec.kind, Kind::Heartbeat | Kind::Boot);
        job.result.take_if(|text| is_routine && state == State::Done && is_all_clear(text));
        let before = job.spec.schedule.filter(|_| is_routine).map(|id| self.runs_of(id)).transpose()?;
        let is_old_news = before.iter().flatten().find(|it| it.is_over()).is_some_and(|it| it.result == job.result);
        job.is_unread = job.spec.kind != Kind::Message && job.result.is_some() && !is_old_news;
        if let (Some(chat), Some(text), false) = (&job.spec.chat, &job.result, is_old_news) {
            let lead = if state == State::Failed { "There is no answer: " } else { "" };
            let changes = job.changes.as_ref().map(|changes| format!("\n\n{changes}")).unwrap_or_default();
            let message = OutgoingMessage::new(chat, format!("{}{lead}{text}{changes}", job.heading()));
            self.outbox().add(OutgoingMessage { job: Some(job.id), ..message })?;
        }
        // Steering messages that came too late for this run are queued as the next message.
        let words = std::mem::take(&mut job.steering).join("\n");
        if !words.is_empty() {
            let JobSpec { agents, above, chat, is_owners, zone, .. } = job.spec.clone();
            self.add(job.conversation, JobSpec { words, agents, above, chat, is_owners, zone, ..JobSpec::default() })?;
        }
        let job = self.save(job)?;
        if job.spec.schedule.is_some() || job.spec.kind == Kind::Boot {
            let old = format!(
                "SELECT conversation FROM jobs WHERE kind = ? AND {JOB} ->> 'schedule' IS ? AND NOT {OPEN} ORDER BY id DESC LIMIT -1 OFFSET ?"
            );
            // An old run is kept if a person has continued it, in the web UI or a terminal, or has named or pinned it.
            let untouched = "title IS NULL
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE conversation = conversations.id AND kind = 'message')
                AND NOT EXISTS (SELECT 1 FROM goals WHERE conversation = conversations.id
                    AND (number > 0 OR instr(goal, '\"is_pinned\":true') OR instr(goal, '\"is_users\":true')))";
            let values = params![job.spec.kind.to_string(), job.spec.schedule, KEPT_RUNS];
            self.sql.execute(&format!("DELETE FROM conversations WHERE id IN ({old}) AND {untouched}"), values)?;
        }
        Ok(())
    }

    /// Sends an unfinished job a steering message, which the model reads before its next reply.
    pub fn steer(&self, id: i64, words: String) -> Result<Job> {
        let mut job = self.unfinished(id)?;
        job.steering.push(words);
        self.save(job)
    }

    /// Pauses a job. A running job stops after its current tool call.
    pub fn pause(&self, id: i64) -> Result<Job> {
        self.save(Job { state: State::Paused, ..self.unfinished(id)? })
    }

    pub fn resume(&self, id: i64) -> Result<Job> {
        match self.unfinished(id)? {
            job if job.state != State::Paused => refused(format!("task {id} is not paused, but {}", job.state)),
            job if job.open_question().is_some() => self.save(Job { state: State::Waiting, ..job }),
            job => self.save(Job { state: State::Queued, ..job }),
        }
    }

    /// Cancels a job. A running job stops at once.
    pub fn cancel(&self, id: i64) -> Result<Job> {
        let job = self.unfinished(id)?;
        // A question that has not been sent yet could no longer be answered.
        let mut unsent =
            self.outbox().pending()?.into_iter().filter(|it| it.job == Some(id) && it.post != DeliveryState::Sending);
        unsent.try_for_each(|message| self.outbox().remove(&message))?;
        self.save(Job { state: State::Cancelled, result: Some("stopped".into()), last_error: None, ..job })
    }

    fn unfinished(&self, id: i64) -> Result<Job> {
        let job = self.job(id)?;
        if job.is_over() { refused(format!("task {id} is {} already", job.state)) } else { Ok(job) }
    }

    pub fn outbox(&self) -> Outbox<'a> {
        Outbox { sql: self.sql, now: self.now }
    }

    pub fn schedules(&self) -> Schedules<'a> {
        Schedules { sql: self.sql, now: self.now }
    }

    /// Has a schedule run at once, unless its last run is unfinished.
    pub fn run_schedule(&self, id: i64) -> Result<Schedule> {
        self.check_no_open_run(id)?;
        self.schedules().save(Schedule { is_run_requested: true, ..self.schedules().get(id)? })
    }

    pub(super) fn check_no_open_run(&self, schedule: i64) -> Result<()> {
        match self.runs_of(schedule)?.iter().find(|run| !run.is_over()) {
            Some(run) => refused(format!("its last run, task {}, is still {}; runs never overlap", run.id, run.state)),
            None => Ok(()),
        }
    }
}

/// True if an answer says only "all clear" or "heartbeat_ok".
fn is_all_clear(answer: &str) -> bool {
    regex!(r"(?i)^\W*(?:all clear|heartbeat_ok)\W*$").is_match(answer)
}
