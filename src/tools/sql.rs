//! The `file_query`, `file_update` and `file_export` tools, which run SQL on spreadsheets and other tables.

use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::changes::{self, Change, Entry, Kind};
use super::{Action, Effect, Found, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;
use claw_content::tables::{self, QueryError, Tables};

const MAX_ROWS: usize = 200;

pub struct FileQuery {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileQuery {
    fn spec(&self) -> ToolSpec {
        let summary = "Run SQLite's SELECT on CSV, Excel, JSON or SQLite files. Separate several paths with commas. \
            Without sql, it lists their tables and columns.";
        arguments::spec(
            "file_query",
            summary,
            "path='a.csv', sql='SELECT count(*) FROM a'",
            &[Text("path"), OptionalText("sql")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let paths = table_files(&self.workspace, arguments::text(arguments, "path")?)?;
        let sql = arguments::optional_text(arguments, "sql")?.unwrap_or_default().trim().to_owned();
        let (workspace, max_bytes) = (self.workspace.clone(), self.max_bytes);
        Ok(Action::blocking(None, move |_| {
            let mut tables = workspace.reader().tables(&paths)?;
            if sql.is_empty() {
                return Ok(tables.describe("", max_bytes));
            }
            let rows = tables.query(&sql, MAX_ROWS)?;
            let notes = [tables.missing_values(&sql), tables.notes_for(&sql)].concat().join("\n");
            let notes = &notes[..notes.floor_char_boundary(max_bytes / 3)];
            Ok(format!("{}\n{notes}", rows.text(max_bytes - notes.len())).trim_end().to_owned())
        }))
    }
}

pub struct FileUpdate {
    pub workspace: Workspace,
}

impl Tool for FileUpdate {
    fn spec(&self) -> ToolSpec {
        let summary = "Change a CSV, XLSX or JSON table by UPDATE, INSERT, DELETE or ALTER TABLE. SELECT * keeps its rows, in its order.";
        arguments::spec(
            "file_update",
            summary,
            "path='a.csv', sql='SELECT * FROM a ORDER BY x'",
            &[Text("path"), Text("sql")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = self.workspace.existing_file(arguments::text(arguments, "path")?)?;
        updating(&self.workspace, &path, arguments::text(arguments, "sql")?)
    }
}

pub struct FileExport {
    pub workspace: Workspace,
}

impl Tool for FileExport {
    fn spec(&self) -> ToolSpec {
        let example = "path='a.csv', sql='SELECT * FROM a', to='b.xlsx'";
        arguments::spec(
            "file_export",
            "Save a SELECT's rows as CSV, XLSX or JSON.",
            example,
            &[Text("path"), Text("sql"), Text("to")],
        )
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let mut tables =
            self.workspace.reader().tables(&table_files(&self.workspace, arguments::text(arguments, "path")?)?)?;
        exporting(&self.workspace, &mut tables, arguments::text(arguments, "sql")?, arguments::text(arguments, "to")?)
    }
}

/// Returns the table files that `given` refers to. It is a comma-separated list of paths, folders or globs.
pub(super) fn table_files(workspace: &Workspace, given: &str) -> Result<Vec<String>, ToolError> {
    let listed =
        || given.split(',').map(|part| workspace.reader().files_at(part.trim())).collect::<Result<Vec<_>, _>>();
    let mut files = workspace.reader().files_at(given).or_else(|_| listed().map(|lists| lists.concat()))?;
    if files.len() > 1 {
        files.retain(|path| workspace.reader().is_table(path));
    }
    if files.is_empty() {
        Err(ToolError::Other(format!("{given} has no table. Name another file.")))
    } else {
        Ok(files)
    }
}

/// Returns the action that changes a table file with an SQL statement. `path` must already be resolved.
pub(super) fn updating(workspace: &Workspace, path: &str, sql: &str) -> Result<Action, ToolError> {
    if !matches!(claw_content::Kind::of(path), claw_content::Kind::Table(_)) {
        return Err(ToolError::Other(format!("{path} is no table. Use file_edit.")));
    }
    workspace.secrets().check_released(path)?;
    let old = workspace.editor().entry(path)?;
    let edited = tables::edit(path, &old.bytes, sql)?;
    let action = replacing(workspace, path, old, edited.bytes, format!("Edited {path}: {}", edited.summary))?;
    // The model need not read the file first: the SQL ran on its current content, and the model retyped no row.
    Ok(Action { must_know: Vec::new(), ..action })
}

pub(super) fn exporting(
    workspace: &Workspace,
    tables: &mut Tables,
    sql: &str,
    given: &str,
) -> Result<Action, ToolError> {
    let path = match workspace.paths().resolve(given)? {
        Found::Folder(path) => return Err(ToolError::Folder(path)),
        Found::File(path) | Found::SameNameElsewhere(path) | Found::Missing(path) => path,
    };
    let (bytes, rows) = tables.export(sql, &path)?;
    let notes: String = tables.notes_for(sql).iter().map(|note| format!("\n{note:.200}")).take(3).collect();
    replacing(
        workspace,
        &path,
        workspace.editor().entry(&path)?,
        bytes,
        format!("Saved {rows} row{} in {path}.{notes}", if rows == 1 { "" } else { "s" }),
    )
}

fn replacing(
    workspace: &Workspace,
    path: &str,
    old: Entry,
    bytes: Vec<u8>,
    report: String,
) -> Result<Action, ToolError> {
    if old.kind == Kind::File && old.bytes == bytes {
        return Err(ToolError::Unchanged(path.to_owned()));
    }
    let changes = vec![Change { path: path.to_owned(), new: old.with_content(bytes), old }];
    let preview = changes::preview(&changes);
    workspace.editor().changing(changes, preview, report)
}

impl From<QueryError> for ToolError {
    fn from(error: QueryError) -> Self {
        Self::Other(format!("{:.900}", error.0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Preview;
    use crate::testing::Scratch;

    fn shop() -> Scratch {
        Scratch::with(&[
            ("sales.csv", "item;sum\nTea;1,5\nTea;2\n"),
            ("items.json", r#"[{"item": "Tea", "kind": "drink"}, {}, {}]"#),
        ])
    }

    #[test]
    fn two_files_are_joined() {
        let sql = "SELECT kind, sum(sum) AS sum FROM sales JOIN items USING (item)";
        assert_eq!(
            shop().call("file_query", json!({"path": "sales.csv, items.json", "sql": sql})),
            "kind | sum\ndrink | 3.5"
        );
    }

    #[test]
    fn files_with_the_same_columns_are_also_one_table() {
        let scratch = Scratch::with(&[("m/jan.csv", "a,b\nx,1\n"), ("m/feb.csv", "a,b\ny,2\n")]);
        let sql = "SELECT file, b FROM all_files ORDER BY b";
        assert_eq!(
            scratch.call("file_query", json!({"path": "m/*.csv", "sql": sql})),
            "file | b\nm/jan.csv | 1\nm/feb.csv | 2"
        );
    }

    #[test]
    fn the_preview_of_a_change_to_a_workbook_shows_its_cells() {
        let scratch = shop();
        let export = json!({"path": "sales.csv", "sql": "SELECT * FROM sales", "to": "b.xlsx"});
        assert_eq!(scratch.call("file_export", export), "Saved 2 rows in b.xlsx.");
        let action =
            scratch.plan("file_update", json!({"path": "b.xlsx", "sql": "UPDATE b SET sum = 9 WHERE rowid = 2"}));
        let Some(Preview::Diff { diff, .. }) = action.unwrap().preview else { panic!("there is no diff") };
        assert!(diff.ends_with("-Tea\t2\n+Tea\t9\n"), "{diff}");
    }

    #[test]
    fn text_is_not_written_under_a_workbooks_name() {
        assert!(
            shop()
                .call("file_write", json!({"path": "b.xlsx", "content": "a,b"}))
                .starts_with("error: b.xlsx cannot be")
        );
    }
}
