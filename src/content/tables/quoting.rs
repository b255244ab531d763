//! Quotes text for SQL and CSV.

/// Quotes and escapes any text as an SQL identifier or string, depending on `mark`.
pub fn quoted(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}")))
}
