//! The notes of the assistant's memory.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::at_field;
use super::paging::{Listing, PAGE_SIZE};
use crate::ApiError;
use crate::app::reply::{Reply, refused, reply, reply_later};
use crate::state::App;
use claw_assistant::{Memory, purge};

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum MemoryRequest {
    Add { text: String },
    Forget { id: i64 },
}

/// Lists the notes that have the search's words. If none has, it lists those that the assistant's own search finds.
pub async fn list(State(app): State<App>, Query(listing): Query<Listing>) -> Reply {
    reply_later(app, async move |app| {
        let (memory, matches) = (memory(app)?, listing.matcher());
        let mut found = memory.list(usize::MAX).map_err(refused)?;
        found.notes.retain(|note| matches(&note.text));
        if found.notes.is_empty() {
            found = memory.search(&listing.q, PAGE_SIZE).await.map_err(refused)?;
        }
        let page = found.notes.iter().skip(listing.skipped()).take(PAGE_SIZE);
        Ok(json!({
            "notes": Value::from_iter(page.map(|note| json!({"id": note.id, "path": note.path, "text": note.text}))),
            "count": found.notes.len(),
            "has_more": found.notes.len() > listing.skipped().saturating_add(PAGE_SIZE),
            "faults": found.faults,
        }))
    })
    .await
}

pub async fn change(State(app): State<App>, Json(request): Json<MemoryRequest>) -> Reply {
    reply(app, |app| {
        match request {
            MemoryRequest::Add { text } => drop(memory(app)?.write(None, &text).map_err(at_field("text"))?),
            MemoryRequest::Forget { id } => {
                purge::forget_notes(&app.state.home, &app.state.queue()?.database, &[id]).map_err(refused)?;
            }
        }
        Ok(json!({}))
    })
    .await
}

fn memory(app: &App) -> Result<Memory, ApiError> {
    Ok(Memory::new(&app.state.home, app.state.queue()?.database))
}
