//! The formats of files that hold tables.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Delimited,
    Workbook,
    Json,
    JsonLines,
    Sqlite,
}

impl Format {
    pub(crate) fn of(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tsv" | "tab" | "psv" => Self::Delimited,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Workbook,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "sqlite" | "sqlite3" | "db" => Self::Sqlite,
            _ => return None,
        })
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Workbook | Self::Sqlite)
    }
}
