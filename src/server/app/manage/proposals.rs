//! The repairs that claw has proposed, and the user's decisions on them.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::reply::{Reply, refused, reply};
use crate::state::App;
use claw_background::Decision;
use claw_repair::{Proposal, Proposals};

#[derive(Deserialize)]
pub struct Request {
    id: i64,
    #[serde(rename = "do")]
    decision: Decision,
}

pub async fn decide(State(app): State<App>, Json(Request { id, decision }): Json<Request>) -> Reply {
    reply(app, move |app| Ok(json!({"message": Proposals(&app.state.queue()?).decide(id, decision).map_err(refused)?})))
        .await
}

pub fn view(proposal: &Proposal) -> Value {
    let Proposal { id, state, subject, error, reason, check, created, .. } = proposal;
    json!({
        "id": id,
        "state": state,
        "subject": subject,
        "error": error,
        "reason": reason,
        "check": check,
        "created": created,
        "diff": proposal.diff(),
    })
}
