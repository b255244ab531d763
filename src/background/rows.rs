//! Reads the jobs, schedules and messages that the database stores as JSON.

use rusqlite::{Params, Transaction};
use serde::de::DeserializeOwned;

use super::error::Result;
use claw_home::json_column;

/// Runs a query and parses its first column as JSON. A damaged row is skipped, and `claw doctor` reports it.
pub fn json_rows<T: DeserializeOwned>(sql: &Transaction, query: &str, parameters: impl Params) -> Result<Vec<T>> {
    let mut query = sql.prepare_cached(query)?;
    let rows = query.query_map(parameters, |row| Ok(json_column(row, 0).ok()))?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}
