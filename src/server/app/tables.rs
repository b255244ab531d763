//! The web app's route that saves the result of a turn's query as CSV.

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::Value;

use super::conversations::stored;
use super::folder::{for_user, workspace};
use super::reply::{conflict, refused};
use super::turns::moved_on;
use crate::ApiError;
use crate::blocking::blocking;
use crate::state::App;
use claw_agent::{Attachment, Goal};
use claw_content::tables::{self, Rows, Tables};
use claw_tools::Source;

/// Without this mark, Excel does not read a CSV file as UTF-8.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub async fn csv(
    State(app): State<App>,
    Path((id, key, index)): Path<(i64, i64, usize)>,
) -> Result<impl IntoResponse, ApiError> {
    let file = blocking(move || {
        let stored = stored(&app, id)?;
        let goal = stored.goal(key).ok_or_else(moved_on)?;
        let Some(Source::Table { paths, query, columns, rows, count }) = goal.sources.get(index) else {
            return Err(moved_on());
        };
        let result = if rows.len() == *count {
            let rows = rows.iter().map(|row| row.iter().map(cell).collect()).collect();
            Rows { columns: columns.clone(), rows, count: *count }
        } else {
            // Only the first rows of a long result are stored.
            queried_tables(&app, &stored.folder, goal, paths)?.query(query, usize::MAX).map_err(refused)?
        };
        if result.count != *count {
            return Err(conflict(format!("{} has changed since this answer; ask again", paths.join(", "))));
        }
        Ok(tables::to_file(result, &[], "result.csv").map_err(refused)?.0)
    });
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], [BYTE_ORDER_MARK, &file.await?].concat()))
}

/// Loads the tables again that the goal's query has read: its attachment, or else files of the folder.
fn queried_tables(app: &App, folder: &str, goal: &Goal, paths: &[String]) -> Result<Tables, ApiError> {
    if let [(name, text)] = goal.input.as_deref().map(Attachment::split).unwrap_or_default()[..]
        && name.is_none_or(|name| paths == [name])
        && let Some(extension) = tables::extension_for(text)
    {
        let mut tables = Tables::new().map_err(refused)?;
        tables.add_bytes(&format!("input.{extension}"), text.as_bytes()).map_err(refused)?;
        return Ok(tables);
    }
    workspace(app, folder)?.reader().tables(paths).map_err(for_user)
}

fn cell(value: &Value) -> tables::Value {
    let number = value.as_i64().map(Into::into).or_else(|| value.as_f64().map(Into::into));
    number.unwrap_or_else(|| value.as_str().map(str::to_owned).into())
}
