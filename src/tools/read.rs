//! The `file_read` tool, which shows one page of a file with line numbers.

use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::arguments::{self, Parameter::*};
use super::text::{Lines, Piece, numbered};
use super::workspace::Reader;
use super::{Action, Context, Effect, Output, Tool, ToolError, Workspace, senses};
use claw_chat::ToolSpec;
use claw_content::Kind;
use claw_content::documents::Format;

const DEFAULT_LIMIT: u64 = 100;
/// Maximum number of bytes read past a page to count the lines for its footer, so that showing one page of a huge log
/// does not read all of it.
const MAX_COUNTED_BYTES: usize = 64 << 20;

pub struct FileRead {
    pub workspace: Workspace,
    pub max_bytes: usize,
}

impl Tool for FileRead {
    fn spec(&self) -> ToolSpec {
        let parameters =
            [Text("path"), OptionalCount("start_line"), OptionalCount("limit"), OptionalCount("start_column")];
        arguments::spec("file_read", "Read a file.", "path='a.txt'", &parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let path = self.workspace.existing_file(arguments::text(arguments, "path")?)?;
        let lines = self.workspace.reader().lines(&path)?;
        self.show(path, lines, arguments)
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let path = self.workspace.existing_file(arguments::text(arguments, "path")?)?;
            if !(Kind::of(&path).needs_model() || Kind::of(&path) == Kind::Document(Format::Pdf)) {
                return self.plan(arguments);
            }
            let mut text = context.senses(&self.workspace).read_until(&path, Some(senses::deadline())).await?;
            text.body += &text.caveat().map(|caveat| format!("({caveat})")).unwrap_or_default();
            let lines = Reader::lines_of(&path, &text)?;
            self.show(path, lines, arguments)
        })
    }
}

impl FileRead {
    fn show(&self, path: String, lines: Lines, arguments: &Value) -> Result<Action, ToolError> {
        let page = Page {
            first_line: arguments::optional_count(arguments, "start_line")?.unwrap_or(1),
            skipped_columns: arguments::optional_count(arguments, "start_column")?.map_or(0, |column| column - 1),
            limit: arguments::optional_count(arguments, "limit")?.unwrap_or(DEFAULT_LIMIT),
            max_bytes: self.max_bytes,
            ..Page::default()
        };
        let known = self.workspace.file_version(&path).map(|version| (path.clone(), version)).into_iter().collect();
        Ok(Action::blocking(None, move |token| Ok(Output { known, ..page.read(path, lines, &token)?.into() })))
    }
}

/// One page of a file: as many whole lines as fit. Only the first line can be truncated, and then it is the only line
/// on the page.
#[derive(Default)]
struct Page {
    first_line: u64,
    skipped_columns: u64,
    limit: u64,
    max_bytes: usize,
    /// The part of the first line that is shown.
    first: String,
    /// Number of characters of the first line that have been read.
    first_columns: u64,
    /// The remaining lines, each numbered and preceded by a newline.
    rest: String,
    rest_lines: u64,
    is_full: bool,
    is_lossy: bool,
}

impl Page {
    fn read(mut self, path: String, mut lines: Lines, token: &CancellationToken) -> Result<String, ToolError> {
        let (mut total, mut counted_bytes) = (0, 0);
        while let Some(piece) = lines.next_piece()? {
            if counted_bytes > MAX_COUNTED_BYTES || token.is_cancelled() {
                return Ok(self.render(total, false, piece.line > self.first_line));
            }
            total = piece.line;
            if self.is_full {
                counted_bytes += piece.text.len() + 1;
            }
            if piece.line == self.first_line {
                self.add_to_first(&piece)?;
            } else if piece.line > self.first_line && !self.is_full {
                self.add_line(&piece);
            }
        }
        match total {
            0 => Ok("(empty file)".to_owned()),
            lines if lines < self.first_line => Err(ToolError::PastLastLine { path, lines }),
            lines => Ok(self.render(lines, true, true)),
        }
    }

    fn add_to_first(&mut self, piece: &Piece) -> Result<(), ToolError> {
        self.first_columns = piece.column + piece.text.chars().count() as u64;
        if self.first_columns <= self.skipped_columns {
            if piece.ends_line && self.skipped_columns > 0 {
                return Err(ToolError::PastLastColumn { line: piece.line, columns: self.first_columns });
            }
        } else if !self.is_full {
            let skip = self.skipped_columns.saturating_sub(piece.column) as usize;
            let wanted = piece.text.char_indices().nth(skip).map_or("", |(start, _)| &piece.text[start..]);
            let fits = wanted.floor_char_boundary(self.max_bytes - self.first.len());
            self.first.push_str(&wanted[..fits]);
            self.is_full = fits < wanted.len() || piece.ends_line && self.skipped_columns > 0;
            self.is_lossy |= piece.is_lossy();
        }
        Ok(())
    }

    fn add_line(&mut self, piece: &Piece) {
        let line = numbered(piece.line, &piece.text);
        let fits = piece.ends_line && self.first.len() + self.rest.len() + line.len() < self.max_bytes;
        if fits && self.rest_lines + 1 < self.limit {
            self.rest.extend(["\n", &line]);
            self.rest_lines += 1;
            self.is_lossy |= piece.is_lossy();
        } else {
            self.is_full = true;
        }
    }

    fn render(&self, lines: u64, saw_all_lines: bool, saw_all_columns: bool) -> String {
        let least = |is_exact| if is_exact { "" } else { "at least " };
        let (first, total) = (self.first_line, format!("{}{lines}", least(saw_all_lines)));
        let shown_columns = self.first.chars().count() as u64;
        let extent = if shown_columns < self.first_columns {
            let (from, to) = (self.skipped_columns + 1, self.skipped_columns + shown_columns);
            format!("line {first} of {total}, columns {from}-{to} of {}{}", least(saw_all_columns), self.first_columns)
        } else {
            format!("lines {first}-{} of {total}", first + self.rest_lines)
        };
        let loss = if self.is_lossy { "; � is not UTF-8" } else { "" };
        format!("{}{}\n({extent}{loss})", numbered(first, &self.first), self.rest)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, repeat};

    use serde_json::json;

    use super::*;
    use crate::testing::{Scratch, utf16};

    fn read(bytes: impl AsRef<[u8]>, mut arguments: Value) -> String {
        let scratch = Scratch::with(&[]);
        scratch.put("a", bytes);
        arguments["path"] = json!("a");
        scratch.call("file_read", arguments)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let windows = "größe\r\n\r\n\t🙂\r\n";
        for saved in [
            "größe\n\n\t🙂".into(),
            format!("\u{feff}{windows}").into_bytes(),
            utf16(windows, u16::to_le_bytes),
            utf16(windows, u16::to_be_bytes),
        ] {
            assert_eq!(read(saved, json!({})), "1| größe\n2| \n3| \t🙂\n(lines 1-3 of 3)");
        }
    }

    #[test]
    fn a_page_ends_at_its_limit_or_with_the_last_line_that_fits() {
        let text: String = (1..=400).map(|number| format!("row {number:020}\n")).collect();
        let page = read(&text, json!({ "start_line": 399, "limit": 1 }));
        assert_eq!(page, "399| row 00000000000000000399\n(lines 399-399 of 400)");
        assert!(read(&text, json!({ "limit": 1e30 })).ends_with("0063\n(lines 1-63 of 400)"));
        assert_eq!(read(&text, json!({ "start_line": 401 })), "error: a ends at line 400. Use a lower start_line.");
    }

    #[test]
    fn every_part_of_a_50_mb_line_can_be_reached() {
        let text = format!("short\n{}é-end\nlast\n", "x".repeat(50_000_000));
        assert_eq!(read(&text, json!({})), "1| short\n(lines 1-1 of 3)");
        assert!(read(&text, json!({ "start_line": 2 })).ends_with("x\n(line 2 of 3, columns 1-1840 of 50000005)"));
        let end = read(&text, json!({ "start_line": 2, "start_column": 50_000_000 }));
        assert_eq!(end, "2| xé-end\n(line 2 of 3, columns 50000000-50000005 of 50000005)");
        let past = read("abc", json!({ "start_column": 4 }));
        assert_eq!(past, "error: Line 1 ends at column 3. Use a lower start_column.");
    }

    #[test]
    fn a_page_of_an_endless_file_does_not_read_all_of_it() {
        let lines = Lines::new("a", b"one\n".chain(repeat(b'x'))).unwrap();
        let page = Page { first_line: 1, limit: 10, max_bytes: 100, ..Page::default() };
        let text = page.read("a".into(), lines, &CancellationToken::new()).unwrap();
        assert_eq!(text, "1| one\n(lines 1-1 of at least 2)");
    }

    #[test]
    fn what_is_not_plain_text_is_named() {
        assert_eq!(read("", json!({})), "(empty file)");
        assert_eq!(read(b"\x89PNG\0", json!({})), "error: a is a binary file, not text. Use another file.");
        let broken = ["größe, Köln ".as_bytes(), b"\xc3"].concat();
        assert_eq!(read(broken, json!({})), "1| größe, Köln �\n(lines 1-1 of 1; � is not UTF-8)");
        let scratch = Scratch::with(&[("docs/a", "")]);
        scratch.pipe("pipe");
        assert!(scratch.call("file_read", json!({ "path": "docs" })).contains("docs is a folder"));
        for tool in ["file_read", "file_grep", "file_write"] {
            let arguments = json!({ "path": "pipe", "pattern": "x", "content": "x" });
            assert!(scratch.call(tool, arguments).contains("pipe is a pipe"), "{tool}");
        }
    }
}
