//! The inbox: the background jobs that need the user, and those that have finished with something to tell.

use super::error::{Result, refused};
use super::queue_tx::{JOB, OPEN};
use super::{Job, JobSpec, Kind, QueueTx, State};
use claw_home::json_column;

/// Most unread jobs that are returned at once.
const MAX_UNREAD: u32 = 1000;

impl Job {
    /// True if the job cannot go on until a person answers it or mends what failed.
    pub fn needs_user(&self) -> bool {
        self.open_question().is_some() || self.state == State::Queued && self.last_error.is_some()
    }

    /// Returns why the job has failed, or why its last try has.
    pub fn error(&self) -> Option<&str> {
        self.result.as_deref().filter(|_| self.state == State::Failed).or(self.last_error.as_deref())
    }

    /// Names the job's state for a person, to whom a job that waits after an error is not simply queued.
    pub fn status(&self) -> String {
        if self.state == State::Queued && self.last_error.is_some() {
            "retrying".to_owned()
        } else {
            self.state.to_string()
        }
    }

    /// True for a heartbeat or a run of `BOOT.md` that had nothing to say.
    pub fn is_quiet(&self) -> bool {
        matches!(self.spec.kind, Kind::Heartbeat | Kind::Boot) && self.state == State::Done && self.result.is_none()
    }
}

impl QueueTx<'_> {
    /// Returns the finished jobs that nobody has marked as read, newest first.
    pub fn unread(&self) -> Result<Vec<Job>> {
        self.jobs(&format!("kind != 'message' AND {JOB} ->> 'is_unread' ORDER BY id DESC LIMIT ?"), [MAX_UNREAD])
    }

    /// Marks jobs as read. An id that is unknown is skipped, since its conversation may have been deleted.
    pub fn mark_read(&self, ids: &[i64]) -> Result<()> {
        let update = format!(
            "UPDATE jobs SET job = json_remove(job, '$.is_unread') WHERE id IN (SELECT value FROM json_each(?)) AND {JOB} ->> 'is_unread'"
        );
        Ok(self.sql.execute(&update, [serde_json::json!(ids).to_string()]).map(drop)?)
    }

    /// Returns up to `count` finished background jobs that are `wanted`, newest first, after leaving out `skipped` of
    /// them. Quiet ones are never returned.
    pub fn finished(&self, wanted: impl Fn(&Job) -> bool, skipped: usize, count: usize) -> Result<Vec<Job>> {
        let query = format!("SELECT job FROM jobs WHERE NOT {OPEN} AND kind != 'message' ORDER BY id DESC");
        let mut query = self.sql.prepare_cached(&query)?;
        let jobs = query.query_map([], |row| Ok(json_column::<Job>(row, 0).ok()))?.filter_map(Result::transpose);
        let kept = jobs.filter(|job| job.as_ref().map_or(true, |job| !job.is_quiet() && wanted(job)));
        Ok(kept.skip(skipped).take(count).collect::<Result<_, _>>()?)
    }

    /// Returns the latest job of each schedule and of each webhook.
    pub fn last_runs(&self) -> Result<Vec<Job>> {
        let latest = format!(
            "SELECT max(id) FROM jobs WHERE kind IN ('schedule', 'heartbeat', 'webhook') GROUP BY {JOB} ->> 'schedule', {JOB} ->> 'webhook'"
        );
        self.jobs(&format!("id IN ({latest})"), [])
    }

    /// Ends a job's wait for its next try. A job that has failed or was cancelled is started anew, as another job.
    pub fn retry(&self, id: i64) -> Result<Job> {
        let job = self.job(id)?;
        if job.spec.kind == Kind::Message || job.state == State::Done {
            return refused(format!("task {id} is no background task that has failed or was cancelled"));
        } else if !job.is_over() {
            return self.edit(id, |job| (job.not_before, job.last_error) = (0, None));
        } else if let Some(retry) = job.retried_as.and_then(|id| self.job(id).ok()) {
            return Ok(retry);
        } else if let Some(schedule) = job.spec.schedule {
            self.check_no_open_run(schedule)?;
        }
        let folder = self.folder_of(job.conversation)?.unwrap_or_default();
        let retry = self.start(&folder, JobSpec { from: None, ..job.spec.clone() })?;
        self.save(Job { is_unread: false, retried_as: Some(retry.id), ..job })?;
        Ok(retry)
    }
}
