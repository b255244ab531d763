//! llama-server's `n_indent` and `t_max_predict_ms`, by which an editor keeps a code completion short.

use std::time::{Duration, Instant};

use claw_chat::{Error, Field};

/// Ends a reply at a line that is indented too little, or after a time. Neither rule applies to the first line.
#[derive(Default)]
pub struct Cutoff {
    min_indent: usize,
    max_time: Option<Duration>,
    first_text_at: Option<Instant>,
    /// The current line's indentation so far, or `None` on the first line and after the indentation.
    indent: Option<usize>,
    has_newline: bool,
    pub is_reached: bool,
}

impl Cutoff {
    pub fn read(body: &Field) -> Result<Self, Error> {
        let milliseconds = body.get("t_max_predict_ms").optional::<i64>()?.filter(|&count| count > 0);
        Ok(Self {
            min_indent: body.get("n_indent").optional()?.unwrap_or(0),
            max_time: milliseconds.map(|count| Duration::from_millis(count.unsigned_abs())),
            ..Self::default()
        })
    }

    /// Takes the next piece of the reply, which arrived at `now`, and returns the part of it that is kept.
    pub fn keep<'a>(&mut self, text: &'a str, now: Instant) -> &'a str {
        if self.is_reached {
            return "";
        }
        for (position, character) in text.char_indices() {
            self.indent = match (character, self.indent) {
                (' ' | '\t', Some(indent)) => Some(indent + 1),
                (_, Some(indent)) if indent < self.min_indent => {
                    self.is_reached = true;
                    return &text[..position];
                }
                ('\n', _) => Some(0),
                _ => None,
            };
        }
        self.has_newline |= text.contains('\n');
        let elapsed = now - *self.first_text_at.get_or_insert(now);
        self.is_reached = self.has_newline && self.max_time.is_some_and(|limit| elapsed > limit);
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Returns what is kept of `pieces`, which arrive one second apart.
    fn kept(body: Value, pieces: &[&str]) -> String {
        let (mut cutoff, start) = (Cutoff::read(&Field::root(&body)).unwrap(), Instant::now());
        pieces.iter().zip(0..).map(|(piece, second)| cutoff.keep(piece, start + Duration::from_secs(second))).collect()
    }

    #[test]
    fn a_reply_ends_at_the_first_line_that_is_indented_too_little_however_it_is_split() {
        let text = "é:\n\t b\n   c\n d\n   e";
        for (position, _) in text.char_indices() {
            let (start, rest) = text.split_at(position);
            assert_eq!(kept(json!({"n_indent": 2}), &[start, rest]), "é:\n\t b\n   c\n ");
        }
    }

    #[test]
    fn the_time_limit_waits_for_the_first_newline() {
        let pieces = ["a", "b", "c", "\n", "d", "e"];
        assert_eq!(kept(json!({"t_max_predict_ms": 1}), &pieces), "abc\n");
        assert_eq!(kept(json!({"t_max_predict_ms": 3500}), &pieces), "abc\nd");
        assert_eq!(kept(json!({"t_max_predict_ms": 0}), &pieces), "abc\nde");
    }
}
