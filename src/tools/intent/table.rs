//! Answers questions about tables, and changes them. The model writes only SQL, never the rows themselves.

use std::collections::HashSet;

use rusqlite::types::Value;

use super::answer::answer_from;
use super::{Context, Scope, unblocked};
use crate::{Action, Output, Source, ToolError, Workspace};
use claw_chat::{Message, Reply};
use claw_content::tables::{Rows, Tables, completed, quoted};
use claw_content::words::{query_terms, terms};
use claw_prompts::fenced;

const TRIES: usize = 3;
const MAX_SQL_TOKENS: usize = 300;
/// Maximum number of rows that the agent's model puts into words. Larger results go to the user verbatim.
const RETOLD_ROWS: usize = 5;
const SMALL_TABLE_ROWS: usize = 60;
const SMALL_TABLE_BYTES: usize = 2500;
const SHOWN_ROWS: usize = 200;
const SHOWN_BYTES: usize = 20_000;
/// A table that the request does not name is joined only in a folder with few tables, and only if it is small.
const MAX_NEIGHBOURS: usize = 8;
const MAX_NEIGHBOUR_BYTES: u64 = 4 << 20;

/// The conversation in which the model writes and corrects one SQL statement.
struct Exchange {
    name: &'static str,
    messages: Vec<Message>,
}

/// Loads the tables of this file, of the files that the request names, and of files in the same folder that the
/// request needs and that can be joined.
pub(super) async fn related_tables(workspace: &Workspace, path: &str, request: String) -> Result<Tables, ToolError> {
    let (workspace, path) = (workspace.clone(), path.to_owned());
    unblocked(move || {
        let mut paths = vec![path.clone()];
        paths.extend(
            workspace
                .context()
                .context_for(&request)
                .named
                .into_iter()
                .filter(|it| *it != path && workspace.reader().is_table(it)),
        );
        paths.sort();
        paths.dedup();
        let own = workspace.reader().tables(&paths)?;
        let count = paths.len();
        paths.extend(joinable_neighbours(&workspace, &own, &request));
        if paths.len() > count { workspace.reader().tables(&paths) } else { Ok(own) }
    })
    .await
}

pub(super) async fn ask_tables(
    context: &mut Context<'_>,
    mut tables: Tables,
    question: &str,
    max_bytes: usize,
) -> Result<Output, ToolError> {
    if context.scope == Scope::Summary {
        let text = format!("{}\n\n{}", tables.describe("", max_bytes / 2), tables.ranges(max_bytes / 4));
        return Ok(Output::delivering(answer_from(context, "The tables", &text, false, question).await?));
    }
    let (mut tables, mut sql, mut rows) = query(context, tables, question, max_bytes).await?;
    // A small model tends to list the numbers that it was asked to add up.
    if let Some(total) = adding_up(&sql, &rows).filter(|_| context.scope == Scope::Sum) {
        (tables, sql, rows) = unblocked(move || match tables.query(&total, 1) {
            Ok(figures) => Ok((tables, total, figures)),
            Err(_) => Ok((tables, sql, rows)),
        })
        .await?;
    }
    let mut paths: Vec<_> = tables.named_in(&sql).map(|table| table.path.clone()).collect();
    paths.dedup();
    // If the query found no rows and the table is small, the model reads the whole table instead.
    if let Some(all) =
        (rows.is_empty() && context.scope == Scope::Lines).then(|| small_table(&mut tables, &sql)).flatten()
    {
        let path = paths.concat();
        let answer = answer_from(context, &path, &all, false, question).await?;
        let footnote = Some(format!("({path}: all rows)"));
        return Ok(Output { footnote, source: Some(Source::File { path }), ..answer.into() });
    }
    let notes = [tables.missing_values(&sql), tables.notes_for(&sql)].concat();
    let evidence = Some(format!("The result of {sql}:\n{}", fenced(&rows.text(max_bytes))));
    let output = match context.scope {
        _ if rows.count == 1 => (rows.record(max_bytes / 4) + &tables.units_for(&sql)).into(),
        // A model often copies such rows, and then they should read as a table.
        _ if (3..=RETOLD_ROWS).contains(&rows.count) && rows.columns.len() > 1 => {
            (rows.markdown(max_bytes / 3) + &tables.units_for(&sql)).into()
        }
        _ if rows.count <= RETOLD_ROWS => (rows.text(max_bytes / 4) + &tables.units_for(&sql)).into(),
        Scope::Creation => {
            format!("There are {} rows. To save them, call file_change with the new file's path.", rows.count).into()
        }
        _ => Output { text: rows.text(max_bytes / 20), ..Output::delivering(rows.markdown(SHOWN_BYTES)) },
    };
    Ok(Output { evidence, ..output }.citing(Source::table(paths, &sql, &rows)).noting(notes))
}

/// Has the model write a SELECT for the question, and returns the tables, the SQL and its rows. An SQL error, an
/// empty result, or a value that its column lacks is sent back to the model for another try.
pub(super) async fn query(
    context: &mut Context<'_>,
    tables: Tables,
    question: &str,
    max_bytes: usize,
) -> Result<(Tables, String, Rows), ToolError> {
    let (mut tables, mut exchange) = start_exchange(context, "query", tables, question, max_bytes).await?;
    let mut doubted = None;
    let mut fault = String::new();
    for _ in 0..TRIES {
        let sql = exchange.next(context).await?;
        let named: Vec<_> = tables.named_in(&sql).collect();
        // Rows that are saved get only the columns that were asked for.
        let sql = completed(&sql, named.first().copied().filter(|_| named.len() == 1 && context.scope == Scope::Lines));
        let statement = sql.clone();
        let (outcome, missing);
        (tables, outcome, missing) = unblocked(move || {
            let (outcome, missing) = (tables.query(&statement, SHOWN_ROWS), tables.missing_values(&statement));
            Ok((tables, outcome, missing))
        })
        .await?;
        match outcome {
            // An empty or doubtful result is sent back only once, since it may well be the right answer.
            Ok(rows) if missing.is_empty() && !rows.is_empty() => return Ok((tables, sql, rows)),
            Ok(rows) if doubted.is_none() => {
                fault = if missing.is_empty() { "That finds nothing.".to_owned() } else { missing.join(" ") };
                doubted = Some((sql, rows));
            }
            Ok(_) => break,
            Err(error) => fault = error.0,
        }
        exchange.object(&fault);
    }
    let (sql, rows) = doubted.ok_or_else(|| ToolError::tell_user(format!("No query worked: {fault:.300}")))?;
    Ok((tables, sql, rows))
}

pub(super) async fn change_table(
    context: &mut Context<'_>,
    workspace: &Workspace,
    path: &str,
    instruction: &str,
    max_bytes: usize,
) -> Result<Action, ToolError> {
    let (own, file) = (workspace.clone(), path.to_owned());
    let tables = unblocked(move || own.reader().tables(&[file])).await?;
    let (_, mut exchange) = start_exchange(context, "change", tables, instruction, max_bytes).await?;
    let mut fault = String::new();
    for _ in 0..TRIES {
        let sql = exchange.next(context).await?;
        let (own, file) = (workspace.clone(), path.to_owned());
        match unblocked(move || crate::sql::updating(&own, &file, &sql)).await {
            Err(ToolError::Other(message)) => fault = message,
            outcome => return outcome,
        }
        exchange.object(&fault);
    }
    Err(ToolError::tell_user(fault))
}

async fn start_exchange(
    context: &Context<'_>,
    name: &'static str,
    tables: Tables,
    said: &str,
    max_bytes: usize,
) -> Result<(Tables, Exchange), ToolError> {
    let request = context.search_text(said);
    let (tables, description) = unblocked(move || {
        let mut description = tables.describe(&request, max_bytes / 2);
        description.extend(tables.telling_rows(&request, max_bytes / 4).map(|rows| format!("\n{rows}")));
        Ok((tables, description))
    })
    .await?;
    let own_words = Some(context.words_beside(said)).filter(|words| !words.is_empty());
    let own_words = own_words.map(|words| format!("The user wrote: {words}\n")).unwrap_or_default();
    Ok((tables, Exchange { name, messages: vec![Message::user(format!("{description}\n\n{own_words}{said}"))] }))
}

impl Exchange {
    async fn next(&mut self, context: &mut Context<'_>) -> Result<String, ToolError> {
        let sql =
            context.model.like_examples(self.name, self.messages.clone(), MAX_SQL_TOKENS).await?.unwrap_or_default();
        let sql = without_destination(&sql).trim().trim_end_matches(';').to_owned();
        context.note(sql.clone());
        self.messages.push(Message::Assistant(Reply { text: fenced(&sql), ..Reply::default() }));
        Ok(sql)
    }

    fn object(&mut self, fault: &str) {
        self.messages.push(Message::user(format!("{fault:.600}\nWrite it again, corrected.")));
    }
}

/// Returns a query for the total and the average of the result of `sql`, if that result is a list of numbers.
fn adding_up(sql: &str, rows: &Rows) -> Option<String> {
    let [name] = &rows.columns[..] else { return None };
    let are_numbers = rows.rows.iter().flatten().all(|value| !matches!(value, Value::Text(_) | Value::Blob(_)));
    let name = quoted(name, '"');
    (rows.count > 1 && are_numbers).then(|| format!("SELECT sum({name}) AS total, avg({name}) AS per_row FROM ({sql})"))
}

/// Strips MySQL's `INTO OUTFILE` clause, which a model writes when asked to save rows. Saving is the caller's job.
fn without_destination(sql: &str) -> &str {
    regex!(r"(?i)\sinto\s+outfile\s+'").find(sql).map_or(sql, |clause| &sql[..clause.start()])
}

/// Returns all rows of the queried table as text, or `None` unless the query reads exactly one small table.
fn small_table(tables: &mut Tables, sql: &str) -> Option<String> {
    let [table] = tables.named_in(sql).collect::<Vec<_>>()[..] else { return None };
    let all = (table.rows <= SMALL_TABLE_ROWS).then(|| format!("SELECT * FROM {}", quoted(&table.name, '"')))?;
    let rows = tables.query(&all, SMALL_TABLE_ROWS).ok()?;
    Some(rows.text(usize::MAX)).filter(|text| text.len() <= SMALL_TABLE_BYTES)
}

/// Returns up to two table files in the same folder that share a column with `own`, and contain words of the request
/// that `own` lacks.
fn joinable_neighbours(workspace: &Workspace, own: &Tables, request: &str) -> Vec<String> {
    let Some(first) = own.tables.first() else { return Vec::new() };
    let folder =
        first.path.rsplit_once('/').map_or("*".to_owned(), |(folder, _)| format!("{}/*", globset::escape(folder)));
    let mut files = workspace.reader().files_at(&folder).unwrap_or_default();
    files.retain(|path| {
        matches!(claw_content::Kind::of(path), claw_content::Kind::Table(_))
            && own.tables.iter().all(|it| it.path != *path)
    });
    if files.is_empty() || files.len() > MAX_NEIGHBOURS {
        return Vec::new();
    }
    let words_of =
        |tables: &Tables| terms(&tables.describe(request, usize::MAX / 4)).into_iter().collect::<HashSet<_>>();
    let columns_of = |tables: &Tables| -> HashSet<String> {
        let keys = tables.tables.iter().map(|table| format!("{}_id", table.name.trim_end_matches('s')));
        tables.tables.iter().flat_map(|table| &table.columns).map(|column| column.name.clone()).chain(keys).collect()
    };
    let known = words_of(own);
    let lacking: Vec<_> = query_terms(request).into_iter().filter(|term| !known.contains(term)).collect();
    if lacking.is_empty() {
        return Vec::new();
    }
    let own_columns = columns_of(own);
    let is_needed = |path: &String| {
        let is_small = workspace.file_version(path).is_some_and(|version| version.bytes <= MAX_NEIGHBOUR_BYTES);
        let tables = (is_small && workspace.reader().is_table(path))
            .then(|| workspace.reader().tables(std::slice::from_ref(path)).ok())
            .flatten();
        tables.is_some_and(|it| {
            !columns_of(&it).is_disjoint(&own_columns) && words_of(&it).iter().any(|word| lacking.contains(word))
        })
    };
    files.into_iter().filter(is_needed).take(2).collect()
}
