//! The result of one check.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) check: &'static str,
    pub(super) status: Status,
    pub(super) detail: String,
    pub(super) fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// claw works, but not as well as it could.
    Warning,
    Error,
}

impl Finding {
    pub(super) fn ok(check: &'static str, detail: impl ToString) -> Self {
        Self { check, status: Status::Ok, detail: detail.to_string(), fix: None }
    }

    pub(super) fn warning(check: &'static str, detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Warning, fix: Some(fix.to_string()), ..Self::ok(check, detail) }
    }

    /// Builds an error finding. claw's error messages end with a suggested fix after "; ", which is split off. `fix` is
    /// used if the message has none.
    pub(super) fn error(check: &'static str, error: impl ToString, fix: &str) -> Self {
        let error = error.to_string();
        let (detail, fix) = error.split_once("; ").unwrap_or((&error, fix));
        Self { status: Status::Error, ..Self::warning(check, detail, fix) }
    }
}
