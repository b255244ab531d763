//! A whole text file, held so that it can be saved again the way it was.

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use super::is_binary;
use crate::tools::ToolError;

#[derive(Debug, Clone, Default)]
pub struct Document {
    /// UTF-8 without the byte order mark. Bytes that are not UTF-8 stay as they were.
    pub body: Vec<u8>,
    /// The encoding that the file's byte order mark named.
    marked: Option<&'static Encoding>,
}

impl Document {
    pub fn decode(path: &str, saved: &[u8]) -> Result<Self, ToolError> {
        let (marked, rest) = match Encoding::for_bom(saved) {
            Some((encoding, length)) => (Some(encoding), &saved[length..]),
            None => (None, saved),
        };
        let body = match marked.filter(|&encoding| encoding != UTF_8) {
            Some(utf16) => (utf16.decode_without_bom_handling_and_without_replacement(rest))
                .ok_or_else(|| ToolError::DamagedUtf16(path.to_owned()))?
                .into_owned()
                .into_bytes(),
            None => rest.to_vec(),
        };
        if is_binary(&body) { Err(ToolError::Binary(path.to_owned())) } else { Ok(Self { body, marked }) }
    }

    /// The bytes of this file with another body.
    pub fn encode(&self, body: &[u8]) -> Vec<u8> {
        match self.marked {
            None => body.to_vec(),
            Some(encoding) if encoding == UTF_8 => ["\u{feff}".as_bytes(), body].concat(),
            // encoding_rs reads UTF-16 but does not write it.
            Some(encoding) => {
                let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
                [0xfeff].into_iter().chain(String::from_utf8_lossy(body).encode_utf16()).flat_map(order).collect()
            }
        }
    }

    pub fn is_utf8(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    /// Whether `text` can go into the file. In an unknown encoding, only ASCII is sure to mean the same.
    pub fn can_hold(&self, text: &str) -> bool {
        text.is_ascii() || self.is_utf8()
    }

    /// How the line at `offset` ends, or else the one before it.
    pub fn line_end(&self, offset: usize) -> Option<&'static str> {
        let is_newline = |&byte: &u8| byte == b'\n';
        let next = self.body[offset..].iter().position(is_newline).map(|distance| offset + distance);
        line_end(&self.body[..=next.or_else(|| self.body.iter().rposition(is_newline))?])
    }

    /// The body with `text` in place of `range`, its lines ending as those that they replace or join.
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

    /// The body with `text`, whole lines, in place of these lines, counted from 0. The error is how many there are.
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
