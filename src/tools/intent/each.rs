//! Applies one request to many files. Each file gets its own prompt and yields one row.

use std::time::Instant;

use serde_json::{Map, Value, json};

use super::Context;
use super::answer::MAX_ANSWER_TOKENS;
use super::long::condense;
use crate::{ToolError, Workspace};
use claw_chat::{FinishReason, Message, Request};
use claw_content::tables::Tables;
use claw_prompts::fenced;

/// Maximum number of files in one tool call. `claw run --each` takes any number, and can be interrupted.
pub const MAX_FILES: usize = 200;
const MAX_COLUMNS: usize = 12;
const MAX_ROW_TOKENS: usize = 2000;
pub(super) const ALL_ROWS: &str = "SELECT * FROM files";

/// Answers the request for one file. Returns JSON that fits `schema`, or a string if there is no schema.
pub async fn answer_for_file(
    context: &mut Context<'_>,
    workspace: &Workspace,
    path: &str,
    request: &str,
    schema: Option<&Value>,
) -> Result<Value, ToolError> {
    let text = context.senses(workspace).read_file(path).await?.body;
    if text.trim().is_empty() {
        return Err(ToolError::Other(format!("{path} is empty.")));
    }
    let text = condense(context, path, &text, request, context.model.window() * 3 / 2).await?;
    let keys = schema.and_then(|schema| schema.get("properties")?.as_object()).map(|members| {
        let described = |(key, member): (&String, &Value)| {
            member["description"].as_str().map_or(key.clone(), |it| format!("{key} ({it})"))
        };
        members.iter().map(described).collect::<Vec<_>>().join(", ")
    });
    let values = json!({"path": path, "text": fenced(&text), "question": request, "keys": keys});
    let max_tokens = Some(if schema.is_some() { MAX_ROW_TOKENS } else { MAX_ANSWER_TOKENS });
    let request = Request {
        messages: vec![context.prompt("file-each.md", request, values)?],
        schema: schema.cloned(),
        max_tokens,
        ..Request::default()
    };
    let reply = context.model.complete(request).await?;
    match schema {
        _ if reply.reason == Some(FinishReason::Length) => {
            Err(ToolError::Other(format!("The answer for {path} ran out of tokens.")))
        }
        Some(_) => serde_json::from_str(&reply.reply.text)
            .map_err(|_| ToolError::Other(format!("The answer for {path} is not JSON."))),
        None => Ok(reply.reply.text.trim().into()),
    }
}

/// Builds a table named `files`, with one row per file and the columns that the request needs. Also returns a
/// sentence that names the files that failed, if any.
pub(super) async fn tabulate(
    context: &mut Context<'_>,
    workspace: &Workspace,
    files: &[String],
    request: &str,
) -> Result<(Tables, Option<String>), ToolError> {
    if files.len() > MAX_FILES {
        return Err(ToolError::Unsolvable {
            problem: format!("That is over {MAX_FILES} files."),
            advice: "Tell the user to use `claw run --each`.",
        });
    }
    let line = context
        .model
        .like_examples("columns", vec![Message::user(context.search_text(request))], MAX_ANSWER_TOKENS)
        .await?;
    let columns = line
        .iter()
        .flat_map(|line| line.split([',', '\n']))
        .map(str::trim)
        .filter(|name| !name.is_empty() && *name != "file");
    let members: Map<_, _> =
        columns.take(MAX_COLUMNS).map(|name| (name.to_owned(), json!({"type": "string"}))).collect();
    if members.is_empty() {
        return Err(ToolError::Other("Call again, and say what to take from each file.".to_owned()));
    }
    let required: Vec<_> = members.keys().collect();
    let schema = json!({"type": "object", "properties": members, "required": required, "additionalProperties": false});

    let started = Instant::now();
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for (done, path) in files.iter().enumerate() {
        context.note_progress("File", done, files.len(), started);
        let mut row = Map::from_iter([("file".to_owned(), json!(path))]);
        match answer_for_file(context, workspace, path, request, Some(&schema)).await {
            Ok(Value::Object(answer)) => row.extend(answer),
            outcome => {
                row.extend(outcome.err().map(|error| ("error".to_owned(), error.for_user().into())));
                failures.push(path.as_str());
            }
        }
        rows.push(Value::Object(row));
    }
    if failures.len() == files.len() {
        return Err(ToolError::tell_user(format!(
            "No file could be read: {:.300}",
            rows.first().unwrap_or(&Value::Null)["error"]
        )));
    }
    let unusable = |cause| ToolError::content("The table of the files", cause);
    let mut tables = Tables::new().map_err(|error| unusable(error.into()))?;
    tables.add_bytes("files.json", Value::Array(rows).to_string().as_bytes()).map_err(unusable)?;
    Ok((tables, (!failures.is_empty()).then(|| format!("These could not be read: {:.300}", failures.join(", ")))))
}
