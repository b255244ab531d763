//! Reads CSV and similar formats, with any separator.

use std::collections::HashMap;
use std::ops::Range;

use super::cell::Cell;
use super::numbers::{Number, with_ascii_digits};
use crate::encoding::{self, Form};
use crate::error::ContentError;

/// Candidate separators. On a tie the first wins, so the comma comes late: it is the most likely to occur inside
/// values.
const SEPARATORS: [u8; 7] = *b"\t;|\x1f,^~";
const SNIFFED_RECORDS: usize = 200;

pub struct Delimited {
    pub text: String,
    pub form: Form,
    pub separator: u8,
    /// Byte offset where the records start, after any line such as Excel's `sep=;`.
    start: usize,
}

impl Delimited {
    pub fn read(bytes: &[u8]) -> Result<Self, ContentError> {
        let (text, form) = encoding::decode(bytes)?;
        let declared =
            regex!(r#"(?i)\A"?sep=([[:ascii:]])"?\r?\n"#).captures(&text).map(|it| (it[1].as_bytes()[0], it[0].len()));
        let (separator, start) = declared.unwrap_or_else(|| (sniff(&text).map_or(SEPARATORS[3], |it| it.0), 0));
        let file = Self { text, form, separator, start };
        file.check_quotes().map(|()| file)
    }

    /// Visits at most `limit` records, each with its index and its byte range, excluding the line ending.
    pub fn for_each(&self, limit: usize, mut visit: impl FnMut(usize, Range<usize>, &[Cell])) {
        let mut reader = reader(&self.text[self.start..], self.separator);
        let mut record = csv::StringRecord::new();
        let mut number = 0;
        let mut end = self.start;
        while number < limit && reader.read_record(&mut record).unwrap_or(false) {
            let raw = &self.text[end..self.start + reader.position().byte() as usize];
            let start = end + raw.len() - raw.trim_start_matches(['\r', '\n']).len();
            // The csv crate skips empty lines, but they are needed to tell a table from a title or a footnote.
            if self.text[end..start].matches('\n').count() > usize::from(number > 0) {
                visit(number, start..start, &[]);
                number += 1;
            }
            end += raw.trim_end_matches(['\r', '\n']).len().max(start - end);
            visit(
                number,
                start..end,
                &record.iter().map(|field| Cell::Text(with_ascii_digits(field))).collect::<Vec<_>>(),
            );
            number += 1;
        }
    }

    /// Returns a record's fields as they are written, including quotes.
    pub fn raw_fields(&self, span: Range<usize>) -> Vec<&str> {
        let mut fields = Vec::new();
        let mut start = span.start;
        let mut is_quoted = false;
        for (offset, byte) in span.clone().zip(self.text[span.clone()].bytes()) {
            if byte == b'"' && self.text[start..].starts_with('"') {
                is_quoted = !is_quoted;
            } else if byte == self.separator && !is_quoted {
                fields.push(&self.text[start..offset]);
                start = offset + 1;
            }
        }
        fields.push(&self.text[start..span.end]);
        fields
    }

    /// Returns an error for an unclosed quote, which would turn all the rows after it into one cell.
    fn check_quotes(&self) -> Result<(), ContentError> {
        if self.text.bytes().filter(|&byte| byte == b'"').count() % 2 == 0 {
            return Ok(());
        }
        let mut open = None;
        self.for_each(usize::MAX, |_, span, _| {
            let is_open =
                |field: &&str| field.starts_with('"') && field.matches('"').count() % 2 == 1 && field.contains('\n');
            if open.is_none() && self.raw_fields(span.clone()).iter().any(is_open) {
                open = Some(self.text[..span.start].matches('\n').count() + 1);
            }
        });
        open.map_or(Ok(()), |line| {
            Err(ContentError::Other(format!("has a quote on line {line} that is never closed; mend it")))
        })
    }
}

/// True if unnamed text splits evenly into columns.
pub fn is_table(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(64 << 10)];
    let is_terse = start.lines().next().is_some_and(|first| first.len() < 2000 && !first.contains(": "));
    is_terse && start.lines().count() >= 5 && sniff(start).is_some_and(|(_, share)| share >= 0.95)
}

/// Formats a text as a CSV field, with quotes if it needs them or `is_quoted` is set.
pub fn field(text: &str, separator: u8, is_quoted: bool) -> String {
    let needs_quotes = text.contains(['"', '\r', '\n', char::from(separator)]);
    if is_quoted || needs_quotes { super::quoted(text, '"') } else { text.to_owned() }
}

/// Prefixes an apostrophe to a text that a spreadsheet program would take for a formula.
pub fn inert(text: String) -> String {
    let is_harmless = text.len() < 2 || text.chars().all(|sign| sign.is_ascii_digit() || " +-.,".contains(sign));
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_harmless { format!("'{text}") } else { text }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// Returns the separator that gives the most records the same number of fields, and the share of those records. Returns
/// `None` for a single column.
fn sniff(text: &str) -> Option<(u8, f64)> {
    let evenness = |separator: u8| {
        let mut counts: HashMap<usize, usize> = HashMap::new();
        for record in reader(text, separator).byte_records().map_while(Result::ok).take(SNIFFED_RECORDS) {
            *counts.entry(record.len()).or_default() += 1;
        }
        let commonest = counts.iter().filter(|&(&fields, _)| fields > 1).map(|(_, &records)| records).max()?;
        Some((separator, commonest as f64 / counts.values().sum::<usize>() as f64))
    };
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).take(SNIFFED_RECORDS).collect();
    let is_number = |line: &&str| Number::scan(line.trim()).is_some_and(|number| number.is_whole);
    // Under a header without a separator, `1,5` is one number.
    if lines.first()?.bytes().all(|byte| !SEPARATORS.contains(&byte)) && lines[1..].iter().all(is_number) {
        return None;
    }
    let best = SEPARATORS.into_iter().rev().filter_map(evenness).max_by(|one, other| one.1.total_cmp(&other.1));
    best.filter(|&(_, share)| share >= 0.25)
}
