//! Describes tables to a model: their columns, sample values, and hints about values that a query got wrong.

use std::cmp::Reverse;
use std::collections::HashSet;

use rusqlite::Connection;
use rusqlite::types::Value;

use super::Column;
use super::column::{Type, show};
use super::load::UNION;
use super::query::{collect, nearest};
use super::quoting::quoted;
use super::table::Table;
use crate::words::{query_terms, terms};

/// Number of rows from which values are sampled. At most `COMPARED_VALUES` distinct ones are compared.
const SAMPLED_ROWS: usize = 20_000;
const COMPARED_VALUES: usize = 2000;
const SAMPLES: usize = 2;
/// If a column has at most this many distinct short texts, all of them are shown.
const FEW_VALUES: usize = 6;
const MAX_SAMPLE_CHARACTERS: usize = 36;

/// Describes each table and its columns. Values that share words with `request` come first among the samples.
pub fn describe(connection: &Connection, tables: &[Table], request: &str, max_bytes: usize) -> String {
    let wanted: HashSet<_> = query_terms(request).into_iter().collect();
    let mut tables: Vec<_> = tables.iter().collect();
    let shared = |table: &Table| {
        let names = table.columns.iter().map(|column| &column.name).chain([&table.name]);
        names.flat_map(|name| terms(name)).filter(|term| wanted.contains(term)).count()
    };
    tables.sort_by_cached_key(|table| (table.name != UNION, Reverse(shared(table))));
    let mut text = String::new();
    for (index, table) in tables.iter().enumerate() {
        if text.len() > max_bytes * 3 / 4 || index > 0 && tables[0].name == UNION {
            let others: Vec<_> = tables[index..].iter().map(|table| sql_form(&table.name)).collect();
            text += &format!("More tables: {}\n", others.join(", "));
            break;
        }
        let title = if table.title.is_empty() { String::new() } else { format!(" ({})", table.title) };
        text += &format!("Table {}{title}, {} rows:\n", sql_form(&table.name), table.rows);
        for column in &table.columns {
            let has_space = text.len() < max_bytes * 2 / 3;
            let samples = if has_space { samples(connection, table, column, &wanted) } else { String::new() };
            let unit = if column.unit.is_empty() || column.kind != Type::Number {
                String::new()
            } else {
                format!(", {}", column.unit)
            };
            let kind = format!("{:?}", column.kind).to_lowercase();
            text += &format!("- {} ({kind}{unit}){samples}\n", sql_form(&column.name));
        }
    }
    text[..text.floor_char_boundary(max_bytes)].trim_end().to_owned()
}

/// Returns as many rows of a table as fit in `max_bytes`, in the file's order. The first and the last row are chosen
/// first, and then those that share the rarest words with `request`.
pub fn telling_rows(connection: &Connection, table: &Table, request: &str, max_bytes: usize) -> Option<String> {
    let sql = format!("SELECT rowid, * FROM {} LIMIT {COMPARED_VALUES}", quoted(&table.name, '"'));
    let rows = collect(&mut connection.prepare(&sql).ok()?, COMPARED_VALUES).ok()?;
    let cell = |value: &Value| format!("{:.MAX_SAMPLE_CHARACTERS$}", show(value).replace(['\r', '\n'], " "));
    let lines: Vec<_> = rows.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" | ")).collect();
    let words: Vec<HashSet<_>> = lines.iter().map(|line| terms(line).into_iter().collect()).collect();
    let rarity = |term: &String| lines.len() / words.iter().filter(|it| it.contains(term)).count().max(1);
    let wanted: Vec<_> = query_terms(request).into_iter().map(|term| (rarity(&term), term)).collect();
    let score = |row: usize| wanted.iter().filter(|(_, term)| words[row].contains(term)).map(|it| it.0).sum::<usize>();

    let mut order: Vec<_> = (0..lines.len()).collect();
    order.sort_by_cached_key(|&row| Reverse((row == 0 || row + 1 == table.rows, score(row))));
    let header = rows.columns.join(" | ");
    let mut bytes = header.len();
    order.retain(|&row| {
        bytes += lines[row].len() + 1;
        bytes <= max_bytes
    });
    order.sort_unstable();
    let shown = order.iter().map(|&row| format!("\n{}", lines[row])).reduce(|all, line| all + &line)?;
    Some(format!("{} rows:\n{header}{shown}", if order.len() == table.rows { "All" } else { "Some" }))
}

/// Returns a hint with the nearest values for each string that a query looks for in a column that does not contain
/// it.
pub fn missing_values(connection: &Connection, named: &[&Table], sql: &str) -> Vec<String> {
    let comparison = regex!(r#"(?i)(\w+|"[^"]+")\s*(==?|like|in\s*\()\s*((?:'(?:[^']|'')*'\s*,?\s*)+)"#);
    // Skip an UPDATE's SET clause, which holds new values rather than conditions.
    let conditions = regex!(r"(?is)\bset\b.*?(?:\bwhere\b|;|$)").replace_all(sql, " ");
    let mut sentences = Vec::new();
    for found in comparison.captures_iter(&conditions) {
        let name = found[1].trim_matches('"');
        let columns = named.iter().flat_map(|&table| table.columns.iter().map(move |column| (table, column)));
        let columns: Vec<_> = columns.filter(|(_, column)| column.name.eq_ignore_ascii_case(name)).collect();
        let Some(&(table, column)) = columns.first() else { continue };
        let operator = if found[2].eq_ignore_ascii_case("like") { "LIKE" } else { "=" };
        for literal in regex!(r"'((?:[^']|'')*)'").captures_iter(&found[3]) {
            let value = literal[1].replace("''", "'");
            if !columns.iter().any(|(table, column)| has(connection, table, column, operator, &value)) {
                sentences.push(advice(connection, table, column, value.trim_matches('%')));
            }
        }
    }
    sentences
}

fn advice(connection: &Connection, table: &Table, column: &Column, value: &str) -> String {
    let values: Vec<_> = distinct_values(connection, table, column).iter().map(show).collect();
    let near: Vec<_> = nearest(value, values.iter().map(String::as_str)).into_iter().map(literal).collect();
    let mut others = table.columns.iter().filter(|other| other.name != column.name && other.kind == Type::Text);
    let elsewhere = others.find(|other| has(connection, table, other, "LIKE", &format!("%{value}%")));
    let elsewhere = elsewhere.map(|other| format!(" It occurs in {}.", other.name)).unwrap_or_default();
    format!("No {} is {}. The nearest are {}.{elsewhere}", column.name, literal(value), near.join(", "))
}

fn has(connection: &Connection, table: &Table, column: &Column, operator: &str, value: &str) -> bool {
    let [table, column] = [&table.name, &column.name].map(|name| quoted(name, '"'));
    let sql = format!("SELECT EXISTS (SELECT * FROM {table} WHERE {column} {operator} ?)");
    connection.query_row(&sql, [value], |row| row.get(0)).unwrap_or(true)
}

fn distinct_values(connection: &Connection, table: &Table, column: &Column) -> Vec<Value> {
    let [table, name] = [&table.name, &column.name].map(|name| quoted(name, '"'));
    let limit = if column.kind == Type::Text { COMPARED_VALUES } else { FEW_VALUES };
    let rows = format!("SELECT {name} FROM {table} LIMIT {SAMPLED_ROWS}");
    let sql = format!("SELECT DISTINCT * FROM ({rows}) WHERE {name} NOT NULL LIMIT {limit}");
    let values = connection.prepare(&sql).and_then(|mut it| it.query_map([], |row| row.get(0))?.collect());
    values.unwrap_or_default()
}

fn samples(connection: &Connection, table: &Table, column: &Column, wanted: &HashSet<String>) -> String {
    let mut values = distinct_values(connection, table, column);
    let shared = |value: &Value| {
        let found: HashSet<_> = terms(&format!("{:.200}", show(value))).into_iter().collect();
        found.intersection(wanted).count()
    };
    let is_text = column.kind == Type::Text;
    if is_text {
        values.sort_by_cached_key(|value| Reverse(shared(value)));
    }
    let are_few = is_text && values.len() <= FEW_VALUES && values.iter().map(|it| show(it).len()).sum::<usize>() <= 80;
    let matching = values.iter().take(SAMPLES + 1).filter(|value| is_text && shared(value) > 0).count();
    let count = if are_few { FEW_VALUES } else { matching.max(SAMPLES) };
    let sample = |value: &Value| if let Value::Text(text) = value { literal(text) } else { show(value) };
    let shown: Vec<_> = values.iter().take(count).map(sample).collect();
    if shown.is_empty() { String::new() } else { format!(": {}", shown.join(", ")) }
}

/// Returns the name of each column, with a query that describes the range of its values.
pub fn range_queries(tables: &[Table]) -> Vec<(String, String)> {
    let mut queries = Vec::new();
    for (table, column) in tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column))) {
        let figures = match column.kind {
            Type::Text => "count(DISTINCT x) || ' different values'",
            Type::Date => "'from ' || min(x) || ' to ' || max(x)",
            Type::Number => "printf('from %.15g to %.15g, mean %.6g', min(x), max(x), avg(x))",
        };
        let [from, name] = [&table.name, &column.name].map(|name| quoted(name, '"'));
        queries.push((column.name.clone(), format!("SELECT {figures} FROM (SELECT {name} AS x FROM {from})")));
    }
    queries
}

fn literal(text: &str) -> String {
    let text = text.replace(['\r', '\n'], " ");
    let cut = if text.chars().count() > MAX_SAMPLE_CHARACTERS { "…" } else { "" };
    quoted(&format!("{text:.MAX_SAMPLE_CHARACTERS$}{cut}"), '\'')
}

/// Quotes a name if SQL requires it, which can only happen for names from a database file.
fn sql_form(name: &str) -> String {
    let is_plain = name.chars().all(|sign| !sign.is_ascii() || sign.is_alphanumeric() || sign == '_');
    if is_plain { name.to_owned() } else { quoted(name, '"') }
}
