//! Completes a model's query that picks the first rows in some order, so that it gives what a person would read off the
//! table.

use super::column::Type;
use super::query::mentions;
use super::quoting::quoted;
use super::table::Table;

/// Returns `sql` with empty cells sorted last, since SQLite takes them for the least of all values. If it picks one row
/// of `table` and selects only what that is sorted by, the column that names the row is added.
pub fn completed(sql: &str, table: Option<&Table>) -> String {
    let ranking =
        regex!(r#"(?is)^select\s(.*?)\sfrom\s(.*)\sorder\s+by\s+([\w.]+|"[^"]+")(\s+asc|\s+desc)?\s+limit\s+(\d+)$"#);
    let Some(parts) = ranking.captures(sql) else { return sql.to_owned() };
    let (selected, source, key, limit) = (parts[1].trim(), &parts[2], &parts[3], &parts[5]);
    let order = match parts.get(4).map(|order| order.as_str().trim()) {
        Some(order) if order.eq_ignore_ascii_case("desc") => "DESC",
        _ => "NULLS LAST",
    };
    let is_plain =
        selected.eq_ignore_ascii_case(key) && limit == "1" && !mentions(source, "select") && !mentions(source, "group");
    let label = table.filter(|_| is_plain).and_then(|table| label_of(table, key.trim_matches('"')));
    let label = label.map(|label| format!("{}, ", quoted(label, '"'))).unwrap_or_default();
    format!("SELECT {label}{selected} FROM {source} ORDER BY {key} {order} LIMIT {limit}")
}

/// Returns the column that names a row, if `key` is a column of numbers. Of the columns before it, that is the first
/// that holds no numbers, or else the first.
fn label_of<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    let key = table.columns.iter().position(|it| it.name.eq_ignore_ascii_case(key) && it.kind == Type::Number)?;
    let label = table.columns[..key].iter().find(|it| it.kind != Type::Number).or(table.columns[..key].first())?;
    Some(&label.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::Column;

    #[test]
    fn the_least_row_is_not_an_empty_one_and_comes_with_its_name() {
        let column = |(name, kind): (&str, Type)| Column { name: name.into(), kind, ..Column::default() };
        let columns = [("no", Type::Number), ("shop", Type::Text), ("sum", Type::Number)].map(column).into();
        let table = Table { columns, ..Table::default() };
        for (written, expected) in [
            (
                "select sum from t order by sum asc limit 1",
                r#"SELECT "shop", sum FROM t ORDER BY sum NULLS LAST LIMIT 1"#,
            ),
            ("SELECT shop FROM t ORDER BY sum LIMIT 3", "SELECT shop FROM t ORDER BY sum NULLS LAST LIMIT 3"),
            ("SELECT no FROM t ORDER BY no DESC LIMIT 1", "SELECT no FROM t ORDER BY no DESC LIMIT 1"),
            (
                "SELECT * FROM t WHERE shop = ' order by a limit 1'",
                "SELECT * FROM t WHERE shop = ' order by a limit 1'",
            ),
        ] {
            assert_eq!(completed(written, Some(&table)), expected);
        }
    }
}
