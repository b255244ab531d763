//! Loads a file into SQLite tables. A large file's tables are cached on disk, so that loading it again is instant.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params_from_iter};

use super::cell::Cell;
use super::column::{Profile, Type};
use super::format::Format;
use super::grid::Grid;
use super::layout::{Layout, Role, Sums};
use super::query::{self};
use super::quoting::quoted;
use super::table::Table;
use super::{Column, Value};
use crate::error::ContentError;
use crate::file::extension;

/// A file smaller than this is parsed each time, and leaves no copy in the cache.
const MIN_CACHED_BYTES: u64 = 1 << 20;
/// Maximum number of files whose tables are cached.
const CACHED_FILES: usize = 8;
/// Version of the cache format, which goes into each cached file's name. It changes when the way files are read does.
const CACHE_FORMAT: u32 = 1;
pub(super) const UNION: &str = "all_files";
const MAX_COLUMNS: usize = 900;
/// Number of rows from which a column's number format is learned.
const STYLE_ROWS: usize = 200;

/// A file to load.
pub struct Source<'a> {
    /// The path as the user knows it.
    pub path: &'a str,
    /// The path at which SQLite can open the file.
    pub location: &'a Path,
    /// A string that changes whenever the file does.
    pub version: String,
    pub bytes: u64,
    pub read: &'a dyn Fn() -> Result<Vec<u8>, ContentError>,
}

/// Loads a file, and returns its tables. `known` are the tables that the connection already has.
pub fn load_source(
    connection: &Connection,
    known: &[Table],
    source: &Source,
    cache: Option<&Path>,
) -> Result<Vec<Table>, ContentError> {
    let stem = free_name(connection, known, source.path);
    let tables = match cache {
        _ if Format::of(&extension(source.path)) == Some(Format::Sqlite) => attach_database(connection, known, source)?,
        Some(cache) if source.bytes >= MIN_CACHED_BYTES && known.len() < CACHED_FILES => {
            attach_cached(connection, known, source, &stem, cache)?
        }
        _ => load(connection, source.path, &stem, &Grid::all_in(source.path, &(source.read)()?)?)?,
    };
    Ok(tables)
}

/// If several files have the same columns, adds the view `all_files`, which has all their rows and a `file` column.
pub fn union_of(connection: &Connection, known: &[Table]) -> Result<Option<Table>, ContentError> {
    let names = |table: &Table| {
        table.columns.iter().filter(|it| !it.is_companion).map(|it| quoted(&it.name, '"')).collect::<Vec<_>>()
    };
    let [first, second, ..] = known else { return Ok(None) };
    if first.path == second.path || known.iter().any(|table| names(table) != names(first) || table.name == UNION) {
        return Ok(None);
    }
    let select = |table: &Table| {
        format!(
            "SELECT {}, {} AS file FROM {}",
            names(first).join(", "),
            quoted(&table.path, '\''),
            quoted(&table.name, '"')
        )
    };
    let selects: Vec<_> = known.iter().map(select).collect();
    connection.execute_batch(&format!("CREATE TEMP VIEW {UNION} AS {}", selects.join(" UNION ALL ")))?;
    let columns = first.columns.iter().filter(|column| !column.is_companion).cloned();
    let notes = known.iter().flat_map(|table| table.notes.iter().map(|note| format!("{}: {note}", table.path)));
    let union = Table {
        name: UNION.to_owned(),
        path: format!("{} files", known.len()),
        rows: known.iter().map(|table| table.rows).sum(),
        columns: columns.chain([first.columns[0].sibling("file")]).collect(),
        notes: notes.collect(),
        ..first.clone()
    };
    Ok(Some(union))
}

/// Returns the file's stem as a table name, with a number appended if a table already has that name or prefix.
pub(super) fn free_name(connection: &Connection, known: &[Table], path: &str) -> String {
    let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
    let starts = known.iter().flat_map(|table| {
        let ends = table.name.match_indices('_').map(|(end, _)| end).chain([table.name.len()]);
        ends.map(|end| table.name[..end].to_owned())
    });
    unique(sql_name(connection, &stem, "data"), &mut starts.collect())
}

fn attach_cached(
    connection: &Connection,
    known: &[Table],
    source: &Source,
    stem: &str,
    cache: &Path,
) -> Result<Vec<Table>, ContentError> {
    let identity = format!("{CACHE_FORMAT} {} {} {stem} {}", source.location.display(), source.path, source.version);
    let file = cache.join(format!("{}.db", &blake3::hash(identity.as_bytes()).to_hex()[..32]));
    let described = |file: &Path| -> Option<Vec<Table>> {
        let connection = Connection::open_with_flags(file, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        serde_json::from_str(
            &connection.query_row("SELECT * FROM \"claw tables\"", [], |row| row.get::<_, String>(0)).ok()?,
        )
        .ok()
    };
    if let Some(tables) = described(&file) {
        return attach(connection, known, &file, "immutable=1").map(|_| tables);
    }
    let grids = Grid::all_in(source.path, &(source.read)()?)?;
    let temporary = claw_util::os::create_private_folder(cache).and_then(|()| tempfile::NamedTempFile::new_in(cache));
    let Ok(temporary) = temporary else { return load(connection, source.path, stem, &grids) };
    let cached = query::connect(Some(temporary.path()))?;
    cached.execute_batch("PRAGMA journal_mode = OFF")?;
    let tables = load(&cached, source.path, stem, &grids)?;
    cached.execute("CREATE TABLE \"claw tables\" AS SELECT ? AS json", [serde_json::json!(tables).to_string()])?;
    drop(cached);
    prune(cache);
    temporary.persist(&file).map_err(|error| ContentError::Other(format!("cannot be kept in the cache: {error}")))?;
    attach(connection, known, &file, "immutable=1").map(|_| tables)
}

fn attach_database(connection: &Connection, known: &[Table], source: &Source) -> Result<Vec<Table>, ContentError> {
    // Unless it is opened as immutable, a database in WAL mode gets two more files next to it.
    let has_log =
        ["-wal", "-journal"].iter().any(|end| Path::new(&format!("{}{end}", source.location.display())).exists());
    let schema = attach(connection, known, source.location, if has_log { "mode=ro" } else { "immutable=1" })?;
    let names = format!(
        "SELECT name FROM {schema}.sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' AND sql NOT LIKE 'CREATE VIRTUAL%'"
    );
    let names: Vec<String> = connection.prepare(&names)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut tables = Vec::new();
    for name in names {
        let column = |row: &rusqlite::Row| {
            let declared = row.get::<_, String>(1)?.to_uppercase();
            let is_number = ["INT", "REAL", "FLOA", "DOUB", "NUM", "DEC"].iter().any(|it| declared.contains(it));
            let kind = if is_number { Type::Number } else { Type::Text };
            Ok(Column { kind, ..Column::default().sibling(&row.get::<_, String>(0)?) })
        };
        let mut columns = connection.prepare("SELECT name, type FROM pragma_table_info(?, ?)")?;
        let columns = columns.query_map([&name, &schema], column)?.collect::<Result<_, _>>()?;
        let qualified = format!("{schema}.{}", quoted(&name, '"'));
        let rows: i64 = connection.query_row(&format!("SELECT count(*) FROM {qualified}"), [], |row| row.get(0))?;
        let mut taken = known.iter().map(|table| table.name.to_lowercase()).collect::<HashSet<_>>();
        let name = if taken.contains(&name.to_lowercase()) { unique(name.to_lowercase(), &mut taken) } else { name };
        connection.execute_batch(&format!("CREATE TEMP VIEW {} AS SELECT * FROM {qualified}", quoted(&name, '"')))?;
        tables.push(Table { name, path: source.path.to_owned(), rows: rows as usize, columns, ..Table::default() });
    }
    if tables.is_empty() { Err(ContentError::NoTable) } else { Ok(tables) }
}

/// Attaches a database file and returns its schema name.
fn attach(connection: &Connection, known: &[Table], file: &Path, mode: &str) -> Result<String, ContentError> {
    let schema = format!("file{}", known.len());
    let address = reqwest::Url::from_file_path(std::path::absolute(file).map_err(ContentError::damaged)?);
    let address = address.map_err(|()| ContentError::damaged("its path is no address"))?;
    connection.execute(&format!("ATTACH ? AS {schema}"), [format!("{address}?{mode}")])?;
    Ok(schema)
}

/// Deletes the oldest cached files to make room for one more.
fn prune(cache: &Path) {
    let files = cache.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = files.collect();
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    files.iter().skip(CACHED_FILES).for_each(|file| drop(std::fs::remove_file(file)));
}

pub(super) fn load(
    connection: &Connection,
    path: &str,
    stem: &str,
    grids: &[Grid],
) -> Result<Vec<Table>, ContentError> {
    let laid_out: Vec<_> =
        grids.iter().enumerate().filter_map(|(at, grid)| Some((at, grid, Layout::of(grid)?))).collect();
    let mut tables = Vec::new();
    let mut names = HashSet::new();
    for (number, grid, layout) in &laid_out {
        let mut table = Table { path: path.to_owned(), grid: *number, header: layout.header, ..Table::default() };
        table.title.clone_from(&layout.title);
        table.name = stem.to_owned();
        match grid {
            Grid::Delimited(file) => {
                table.separator = Some(file.separator);
                table.needs_mark = file.form.has_mark || file.form.encoding != encoding_rs::UTF_8;
            }
            Grid::Sheet(sheet) => {
                if laid_out.len() > 1 {
                    table.name = unique(sql_name(connection, &format!("{stem} {}", sheet.name), stem), &mut names);
                }
                let count = sheet.uncalculated;
                let advice = "count as empty; open and save the file to calculate them";
                table
                    .notes
                    .extend((count > 0).then(|| format!("{count} formulas have no stored value, and {advice}.")));
            }
        }
        let last = survey(connection, grid, layout, &mut table)?;
        fill(connection, grid, layout, last, &mut table)?;
        tables.push(table);
    }
    if tables.is_empty() { Err(ContentError::NoTable) } else { Ok(tables) }
}

/// Infers the table's columns. Returns the index of the last record that is data or a total.
fn survey(connection: &Connection, grid: &Grid, layout: &Layout, table: &mut Table) -> Result<usize, ContentError> {
    let mut profiles: Vec<Profile> = layout.names.iter().map(|_| Profile::default()).collect();
    let mut last = 0;
    let mut follows_gap = false;
    let mut too_long = Vec::new();
    grid.for_each(usize::MAX, |number, cells| {
        let role = layout.role(number, cells, follows_gap);
        follows_gap = matches!(role, Role::Filler | Role::Footnote) && Some(number) != layout.header;
        if matches!(role, Role::Data | Role::Total { .. }) {
            last = number;
        }
        if role == Role::Data {
            if layout.header.is_some() && cells.iter().skip(layout.names.len()).any(|cell| !cell.is_empty()) {
                too_long.push(number + 1);
            }
            profiles.resize_with(profiles.len().max(cells.len()), Profile::default);
            profiles.iter_mut().zip(cells).for_each(|(profile, cell)| profile.add(cell));
        }
    });
    if let Some(first) = too_long.first() {
        let count = too_long.len();
        table
            .notes
            .push(format!("{count} rows have more cells than the header, from row {first} on, and may be misread."));
    }
    let votes = profiles.iter().filter(|profile| profile.kind() != Type::Text).map(|profile| profile.votes).sum();
    let mut names = HashSet::from(["rowid".to_owned()]);
    for (field, profile) in profiles.iter().enumerate() {
        let header = layout.names.get(field).cloned().unwrap_or_default();
        if header.is_empty() && profile.is_empty() {
            continue;
        }
        let name = unique(sql_name(connection, &header, &format!("column_{}", field + 1)), &mut names);
        for column in profile.columns(field, votes, table.separator == Some(b';')) {
            let ending = format!("{:?}", column.kind).to_lowercase();
            let name = if column.is_companion { unique(format!("{name}_{ending}"), &mut names) } else { name.clone() };
            table.columns.push(Column { name, header: header.clone(), ..column });
        }
    }
    match table.columns.len() {
        0 => Err(ContentError::NoTable),
        1..=MAX_COLUMNS => Ok(last),
        _ => Err(ContentError::Other(format!("has over {MAX_COLUMNS} columns; split it"))),
    }
}

fn fill(
    connection: &Connection,
    grid: &Grid,
    layout: &Layout,
    last: usize,
    table: &mut Table,
) -> Result<(), ContentError> {
    // Whole numbers are stored as floats too, since SQLite drops the remainder when it divides integers.
    let declared = |column: &Column| {
        format!(
            "{} {}",
            quoted(&column.name, '"'),
            if column.kind == Type::Number { "REAL" } else { "TEXT COLLATE fold" }
        )
    };
    let name = quoted(&table.name, '"');
    let declarations: Vec<_> = table.columns.iter().map(declared).collect();
    let transaction = connection.unchecked_transaction()?;
    transaction.execute_batch(&format!("CREATE TABLE {name} ({})", declarations.join(", ")))?;
    let mut insert =
        transaction.prepare(&format!("INSERT INTO {name} VALUES ({})", vec!["?"; declarations.len()].join(", ")))?;
    let empty = Cell::Text("".into());
    let mut sums = Sums::new(table.columns.len());
    let mut outcome = Ok(0);
    let mut values: Vec<Value> = Vec::new();
    grid.for_each(usize::MAX, |number, cells| {
        let role = layout.role(number, cells, false);
        values.clear();
        values.extend(table.columns.iter().map(|column| column.value(cells.get(column.field).unwrap_or(&empty))));
        let is_total = (matches!(role, Role::Total { .. })
            || number == last && role == Role::Data && !layout.is_regular)
            && sums.is_total(&table.columns, &values, role, number == last);
        table.totals.extend(is_total.then_some(number));
        if role == Role::Filler || is_total || number > last || outcome.is_err() {
            return table.skipped.push(number);
        }
        if table.rows < STYLE_ROWS {
            table.columns.iter_mut().for_each(|column| column.learn_style(cells.get(column.field).unwrap_or(&empty)));
        }
        table.rows += 1;
        sums.add(&values);
        outcome = insert.execute(params_from_iter(&values));
    });
    drop(insert);
    let totals = table.totals.len();
    table.notes.extend((totals > 0).then(|| format!("Rows of totals were left out; there are {totals}.")));
    table
        .notes
        .extend(layout.header.is_none().then(|| "The first row is like the others, and was read as data.".to_owned()));
    outcome?;
    Ok(transaction.commit()?)
}

/// Converts a text to an identifier that needs no quotes in SQL.
pub(super) fn sql_name(connection: &Connection, text: &str, fallback: &str) -> String {
    let text = crate::words::normalized(text).to_lowercase().replace('%', " percent ");
    let text = if text.trim() == "#" { "number" } else { &text };
    let is_part = |sign: char| sign.is_alphanumeric() || unicode_normalization::char::is_combining_mark(sign);
    let words: Vec<_> = text.split(|sign| !is_part(sign)).filter(|word| !word.is_empty()).collect();
    let name = match format!("{:.60}", words.join("_")) {
        name if name.is_empty() => fallback.to_owned(),
        name if name.starts_with(|sign: char| sign.is_ascii_digit()) || name.starts_with("sqlite") => {
            format!("_{name}")
        }
        name => name,
    };
    let is_value =
        ["null", "true", "false", "current_date", "current_time", "current_timestamp"].contains(&name.as_str());
    let is_keyword = connection.prepare(&format!("SELECT {name}, 1 FROM (SELECT 1 AS \"{name}\")")).is_err();
    if is_value || is_keyword { name + "_" } else { name }
}

fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let mut candidates = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).expect("the numbers do not end")
}
