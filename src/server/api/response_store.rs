//! Stores recent responses for `previous_response_id`. They are kept in memory only, so no prompt is written to disk.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::Value;

use crate::{ApiError, locked};
use claw_chat::Message;

const MAX_RESPONSES: usize = 1000;
const MAX_BYTES: usize = 128 << 20;

/// The stored responses, oldest first.
#[derive(Default)]
pub struct ResponseStore(Mutex<VecDeque<Arc<Kept>>>);

pub struct Kept {
    pub response: Value,
    /// The conversation up to and including this response, without the instructions.
    pub history: Vec<Message>,
    /// Approximate size of `response` and `history` together.
    pub bytes: usize,
}

impl ResponseStore {
    pub fn keep(&self, kept: Kept) {
        let mut all = locked(&self.0);
        all.push_back(Arc::new(kept));
        while all.len() > MAX_RESPONSES || all.iter().map(|kept| kept.bytes).sum::<usize>() > MAX_BYTES {
            all.pop_front();
        }
    }

    pub fn response(&self, id: &str) -> Result<Arc<Kept>, ApiError> {
        locked(&self.0).iter().find(|kept| kept.response["id"] == id).cloned().ok_or_else(|| {
            let message = format!("there is no response \"{id:.100}\", or it has expired; send the whole conversation");
            ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
        })
    }

    /// Finds an output item by its id among all stored responses.
    pub fn item(&self, id: &str) -> Option<Value> {
        let all = locked(&self.0);
        all.iter()
            .rev()
            .filter_map(|kept| kept.response["output"].as_array())
            .flatten()
            .find(|it| it["id"] == id)
            .cloned()
    }

    pub fn remove(&self, id: &str) -> Result<(), ApiError> {
        let removed = self.response(id)?;
        locked(&self.0).retain(|kept| !Arc::ptr_eq(kept, &removed));
        Ok(())
    }
}
