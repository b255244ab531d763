//! A whole text file in memory, which can be saved again with its original encoding and line endings.

use crate::ToolError;
use claw_content::encoding::{self, Form};

#[derive(Debug, Clone, Default)]
pub struct Document {
    /// The text as UTF-8, without a byte order mark. If no encoding decodes the file without loss, this holds its
    /// original bytes.
    pub body: Vec<u8>,
    form: Form,
}

impl Document {
    pub fn decode(path: &str, saved: &[u8]) -> Result<Self, ToolError> {
        let (text, form) = encoding::decode(saved).map_err(|cause| ToolError::content(path, cause))?;
        match form.encode(&text) {
            Some(bytes) if bytes == saved => Ok(Self { body: text.into_bytes(), form }),
            _ if form.encoding.is_ascii_compatible() => Ok(Self { body: saved.to_vec(), form: Form::default() }),
            _ => Err(ToolError::DamagedUtf16(path.to_owned())),
        }
    }

    /// Encodes `body` in this file's original encoding, and returns the bytes to save.
    pub fn encode(&self, path: &str, body: &[u8]) -> Result<Vec<u8>, ToolError> {
        if self.form == Form::default() {
            return Ok(body.to_vec());
        }
        let lacks = || ToolError::Encoding { path: path.to_owned(), encoding: self.form.encoding.name() };
        self.form.encode(&String::from_utf8_lossy(body)).ok_or_else(lacks)
    }

    pub fn is_utf8(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    /// True if `text` can be written into the file. If its encoding is unknown, only ASCII is safe.
    pub fn can_hold(&self, text: &str) -> bool {
        text.is_ascii() || self.is_utf8()
    }

    /// Returns the line ending of the line at `offset`, or of the previous line if that line has none.
    pub fn line_end(&self, offset: usize) -> Option<&'static str> {
        let is_newline = |&byte: &u8| byte == b'\n';
        let next = self.body[offset..].iter().position(is_newline).map(|distance| offset + distance);
        line_end(&self.body[..=next.or_else(|| self.body.iter().rposition(is_newline))?])
    }

    /// Returns the body with `range` replaced by `text`. The new lines take the line endings of the lines that they
    /// replace or join.
    pub fn spliced(&self, range: std::ops::Range<usize>, text: &str) -> Vec<u8> {
        let usual = self.line_end(range.start);
        let old: Vec<&[u8]> = self.body[range.clone()].split_inclusive(|&byte| byte == b'\n').collect();
        let new: Vec<&[u8]> = text.as_bytes().split_inclusive(|&byte| byte == b'\n').collect();
        let mut body = self.body[..range.start].to_vec();
        for (index, line) in new.iter().enumerate() {
            body.extend(bare(line));
            let Some(given) = line_end(line) else { continue };
            // Where line ends are mixed, a line that only moved down or up keeps its own.
            let from_start = old.get(index);
            let from_end = (index + old.len()).checked_sub(new.len()).and_then(|index| old.get(index));
            let same = [from_start, from_end].into_iter().flatten().find(|old| bare(old) == bare(line));
            body.extend(same.or(from_start).and_then(|old| line_end(old)).or(usual).unwrap_or(given).as_bytes());
        }
        body.extend(&self.body[range.end..]);
        body
    }

    /// Returns the body with `lines`, counted from 0, replaced by `text`, which consists of whole lines. If the range
    /// extends past the end, the error is the file's line count.
    pub fn with_lines(&self, lines: std::ops::Range<usize>, text: &str) -> Result<Vec<u8>, usize> {
        let lengths = || self.body.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::len);
        if lines.end > lengths().count() {
            return Err(lengths().count());
        }
        let [start, end] = [lines.start, lines.end].map(|line| lengths().take(line).sum());
        let follows_open_line = start > 0 && self.body[start - 1] != b'\n';
        let mut body = self.spliced(start..end, &[if follows_open_line { "\n" } else { "" }, text].concat());
        if !self.body.is_empty() {
            self.keep_final_newline(&mut body);
        }
        Ok(body)
    }

    /// Gives `body` a final newline if and only if this file has one.
    pub fn keep_final_newline(&self, body: &mut Vec<u8>) {
        match line_end(&self.body) {
            Some(end) if !body.is_empty() && line_end(body).is_none() => body.extend(end.as_bytes()),
            Some(_) => {}
            None => {
                while line_end(body).is_some() {
                    body.truncate(bare(body).len());
                }
            }
        }
    }
}

fn line_end(line: &[u8]) -> Option<&'static str> {
    ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end.as_bytes()))
}

fn bare(line: &[u8]) -> &[u8] {
    &line[..line.len() - line_end(line).map_or(0, str::len)]
}
