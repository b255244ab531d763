//! Reading a text file of any size, with lines of any length, in bounded memory.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ToolError;
use claw_content::encoding::{encoding_of, has_cr_lines, is_binary};

const PIECE_BYTES: u64 = 256 << 10;
const SNIFF_BYTES: u64 = 8 << 10;

/// A streaming reader of a file's lines, which yields long lines in several pieces.
pub struct Lines {
    path: String,
    reader: BufReader<Box<dyn Read + Send>>,
    bytes: Vec<u8>,
    line: u64,
    column: u64,
    terminator: u8,
    /// The file's encoding, which is detected at the first line that is not ASCII.
    encoding: Option<&'static Encoding>,
}

/// A line without its line ending, or a part of a long line.
pub struct Piece<'a> {
    /// Line number, counted from 1.
    pub line: u64,
    /// Number of characters in the line before this piece.
    pub column: u64,
    pub text: Cow<'a, str>,
    pub ends_line: bool,
}

impl Piece<'_> {
    /// Whether `�` stands in for bytes that are not UTF-8.
    pub fn is_lossy(&self) -> bool {
        matches!(self.text, Cow::Owned(_)) && self.text.contains('�')
    }
}

impl Lines {
    /// Creates a reader for text in any encoding. Fails for a binary file.
    pub fn new(path: &str, file: impl Read + Send + 'static) -> Result<Self, ToolError> {
        let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut head = Vec::new();
        decoded.by_ref().take(SNIFF_BYTES).read_to_end(&mut head).map_err(|cause| ToolError::io(path, &cause))?;
        if is_binary(&head) {
            return Err(ToolError::Binary(path.to_owned()));
        }
        let terminator = if has_cr_lines(
            head.strip_suffix(b"\r").filter(|it| it.len() >= SNIFF_BYTES as usize - 1).unwrap_or(&head),
        ) {
            b'\r'
        } else {
            b'\n'
        };
        let whole: Box<dyn Read + Send> = Box::new(Cursor::new(head).chain(decoded));
        let reader = BufReader::with_capacity(PIECE_BYTES as usize, whole);
        Ok(Self { path: path.to_owned(), reader, bytes: Vec::new(), line: 1, column: 0, terminator, encoding: None })
    }

    pub fn next_piece(&mut self) -> Result<Option<Piece<'_>>, ToolError> {
        let ends_line = self.fill().map_err(|cause| ToolError::io(&self.path, &cause))?;
        if self.bytes.is_empty() {
            return Ok(None);
        }
        if self.encoding.is_none() && !self.bytes.is_ascii() {
            let ahead = self.reader.fill_buf().map_err(|cause| ToolError::io(&self.path, &cause))?;
            let whole_lines = ahead.iter().rposition(|&byte| byte == self.terminator).map_or(0, |last| last + 1);
            self.encoding = Some(encoding_of(&[&self.bytes, &ahead[..whole_lines]].concat()));
        }
        let bytes = self.bytes.as_slice();
        let bare = bytes.strip_suffix(b"\r\n").or_else(|| bytes.strip_suffix(&[self.terminator])).unwrap_or(bytes);
        let text = self.encoding.unwrap_or(UTF_8).decode_without_bom_handling(bare).0;
        let piece = Piece { line: self.line, column: self.column, text, ends_line };
        if ends_line {
            (self.line, self.column) = (self.line + 1, 0);
        } else {
            self.column += piece.text.chars().count() as u64;
        }
        Ok(Some(piece))
    }

    /// Reads the next piece's bytes, and returns true if they end a line.
    fn fill(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        self.reader.by_ref().take(PIECE_BYTES).read_until(self.terminator, &mut self.bytes)?;
        // A piece must not end inside a character or a CRLF, which together take at most five more bytes.
        for _ in 0..5 {
            if self.bytes.ends_with(&[self.terminator]) {
                break;
            }
            match self.reader.fill_buf()?.first() {
                Some(&byte @ (0x80..=0xbf | b'\r' | b'\n')) => self.bytes.push(byte),
                _ => break,
            }
            self.reader.consume(1);
        }
        Ok(self.bytes.ends_with(&[self.terminator]) || self.reader.fill_buf()?.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_never_split_a_character_or_a_line_end() {
        for short_by in 0..8 {
            let long = format!("{}🙂", "a".repeat(PIECE_BYTES as usize - short_by));
            let mut lines = Lines::new("a", Cursor::new(format!("{long}\r\nlast"))).unwrap();
            let mut joined = [String::new(), String::new()];
            while let Some(piece) = lines.next_piece().unwrap() {
                let line = &mut joined[piece.line as usize - 1];
                assert_eq!(piece.column, line.chars().count() as u64);
                line.push_str(&piece.text);
            }
            assert!(joined == [long.as_str(), "last"], "short by {short_by}");
        }
    }
}
