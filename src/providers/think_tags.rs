//! Separates reasoning that a server leaves in a reply's text, between tags such as `<think>` and `</think>`.

use super::table::TABLE;
use claw_chat::Event;

/// Splits streamed text into reasoning and answer. Tags count only before the answer, so an answer can quote them.
#[derive(Default)]
pub struct ThinkTags {
    state: State,
    /// Text that may be the start of a tag.
    pending: String,
    has_reasoned: bool,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    BeforeAnswer,
    /// Inside reasoning, which this tag ends.
    Reasoning(&'static str),
    Answer,
}

impl ThinkTags {
    /// Returns [`Event::Reasoning`] and [`Event::Text`] for the part of the text so far that is decided.
    pub fn add(&mut self, text: &str) -> Vec<Event> {
        let text = std::mem::take(&mut self.pending) + text;
        let mut rest = text.as_str();
        let mut events = Vec::new();
        while !rest.is_empty() {
            match self.state {
                State::Answer => events.push(Event::Text(std::mem::take(&mut rest).to_owned())),
                State::BeforeAnswer => {
                    let start = rest.trim_start();
                    if let Some((open, close)) = TABLE.think_tags.iter().find(|(open, _)| start.starts_with(open)) {
                        rest = &start[open.len()..];
                        self.state = State::Reasoning(close);
                        self.has_reasoned = true;
                        continue;
                    }
                    if self.has_reasoned {
                        rest = start;
                    }
                    if TABLE.think_tags.iter().any(|(open, _)| open.starts_with(start)) {
                        break;
                    }
                    self.state = State::Answer;
                }
                State::Reasoning(close) => {
                    let end = rest.find(close);
                    let partial = (1..close.len()).rfind(|&length| rest.ends_with(&close[..length])).unwrap_or(0);
                    let (reasoning, after) = rest.split_at(end.unwrap_or(rest.len() - partial));
                    events.extend((!reasoning.is_empty()).then(|| Event::Reasoning(reasoning.to_owned())));
                    rest = after.strip_prefix(close).unwrap_or(after);
                    if end.is_none() {
                        break;
                    }
                    self.state = State::BeforeAnswer;
                }
            }
        }
        self.pending = rest.to_owned();
        events
    }

    /// Returns what was held back, at the end of the reply.
    pub fn finish(&mut self) -> Option<Event> {
        let text = Some(std::mem::take(&mut self.pending)).filter(|text| !text.is_empty())?;
        Some(if matches!(self.state, State::Reasoning(_)) { Event::Reasoning(text) } else { Event::Text(text) })
    }
}

/// Splits a whole text into reasoning and answer if it has only the closing tag, at the end of a line. That happens
/// when the chat template has put the opening tag into the prompt.
pub fn split_unopened(text: &str) -> Option<(&str, &str)> {
    TABLE.think_tags.iter().find_map(|(open, close)| {
        let (reasoning, answer) = text.split_once(close)?;
        let is_quoted = reasoning.contains(open) || reasoning.matches("```").count() % 2 == 1;
        let ends_line = answer.starts_with('\n') || answer.is_empty() && reasoning.ends_with('\n');
        (ends_line && !is_quoted).then(|| (reasoning, answer.trim_start()))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use claw_chat::Transcript;

    /// Streams `text` in pieces of `size` characters, and returns the reasoning and the answer.
    fn split(text: &str, size: usize) -> (String, String) {
        let mut tags = ThinkTags::default();
        let mut transcript = Transcript::default();
        for piece in text.chars().collect::<Vec<_>>().chunks(size) {
            tags.add(&String::from_iter(piece)).iter().for_each(|event| transcript.add(event));
        }
        if let Some(event) = tags.finish() {
            transcript.add(&event);
        }
        (transcript.reply.reasoning, transcript.reply.text)
    }

    #[test]
    fn only_tags_before_the_answer_enclose_reasoning() {
        for (text, reasoning, answer) in [
            ("\n<think>a < b</thin</think>\n\nYes.", "a < b</thin", "Yes."),
            ("<think>a</think> [THINK]b[/THINK]c", "ab", "c"),
            ("<think>never closed</th", "never closed</th", ""),
            ("Write <think>a</think> there.", "", "Write <think>a</think> there."),
            ("  <thin", "", "  <thin"),
            ("[1, 2]", "", "[1, 2]"),
        ] {
            for size in 1..=text.len() {
                assert_eq!(split(text, size), (reasoning.into(), answer.into()), "{size}");
            }
        }
    }

    #[test]
    fn a_closing_tag_alone_ends_reasoning_unless_it_is_quoted() {
        assert_eq!(split_unopened("Hm.\n</think>\n\nYes."), Some(("Hm.\n", "Yes.")));
        for text in ["It ends with </think> there.", "```\n</think>\n```", "Use <think>\n</think>\nso."] {
            assert_eq!(split_unopened(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn any_pieces_give_the_same_split(text in "(<think>|</think>|</th|<|é| |\n|a){0,12}", size in 1..9usize) {
            prop_assert_eq!(split(&text, size), split(&text, 1000));
        }
    }
}
