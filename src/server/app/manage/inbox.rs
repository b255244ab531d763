//! The inbox: what needs the user, and what has finished since they last looked.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::json;

use super::paging::{Listing, PAGE_SIZE};
use super::tasks::TaskViews;
use super::{deliveries, proposals};
use crate::app::reply::{Reply, reply};
use crate::state::App;
use claw_background::Job;
use claw_repair::Proposals;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum InboxRequest {
    /// Marks jobs as read. They are named, so that one which has only just finished stays.
    Read {
        ids: Vec<i64>,
    },
    Resend {
        id: i64,
    },
    Discard {
        id: i64,
    },
}

pub async fn show(State(app): State<App>, Query(listing): Query<Listing>) -> Reply {
    reply(app, move |app| {
        let (open, mut unread, schedules) =
            app.state.queue()?.read(|tx| Ok((tx.open()?, tx.unread()?, tx.schedules().all()?)))?;
        unread.sort_by_key(|job| job.state != claw_background::State::Failed);
        let waiting: Vec<_> = open.into_iter().filter(Job::needs_user).collect();
        let views = TaskViews::new(app)?;
        let undelivered: Vec<_> = views.deliveries.iter().filter(|delivery| delivery.error.is_some()).collect();
        let config = app.state.home.config();
        let broken = schedules.iter().filter(|schedule| !schedule.is_paused).filter_map(|schedule| {
            let error = schedule.fault(config.as_ref().ok()?)?;
            Some(json!({"id": schedule.id, "goal": schedule.summary_line(), "error": error}))
        });
        let broken: Vec<_> = broken.collect();
        let mut repairs = Proposals(&app.state.queue()?).all()?;
        repairs.retain(|it| matches!(it.state, claw_repair::State::Waiting | claw_repair::State::Applied));
        let undecided = repairs.iter().filter(|it| it.state == claw_repair::State::Waiting).count();
        let page = waiting.iter().chain(&unread).skip(listing.skipped()).take(PAGE_SIZE);
        Ok(json!({
            "count": waiting.len() + unread.len() + undelivered.len() + broken.len() + undecided + usize::from(config.is_err()),
            "config_error": config.err().map(|error| error.to_string()),
            "tasks": views.all(page),
            "has_more": waiting.len() + unread.len() > listing.skipped().saturating_add(PAGE_SIZE),
            "unread": Vec::from_iter(unread.iter().map(|job| job.id)),
            "undelivered": undelivered[..undelivered.len().min(PAGE_SIZE)],
            "schedules": broken,
            "proposals": Vec::from_iter(repairs.iter().take(PAGE_SIZE).map(proposals::view)),
        }))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<InboxRequest>) -> Reply {
    reply(app, |app| {
        app.state.queue()?.change(|tx| match request {
            InboxRequest::Read { ids } => tx.mark_read(&ids),
            InboxRequest::Resend { id } => deliveries::settle(tx, id, true),
            InboxRequest::Discard { id } => deliveries::settle(tx, id, false),
        })?;
        Ok(json!({}))
    })
    .await
}
