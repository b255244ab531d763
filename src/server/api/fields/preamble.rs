//! Orders a coding client's preamble so that its stable content comes first, and the KV cache can reuse it.
//!
//! Such a client writes its folder and the date into the system prompt. Most chat templates put the tools after the
//! system prompt, so each session would prefill all of them again. Here those sections move behind the tools, to the
//! start of the first user turn. No text is dropped.

use std::ops::Range;

use jiff::civil::DateTime;

use claw_chat::{Message, Request};

/// The sections that differ between sessions. Each has the text that starts its first line, and a text that starts in
/// or at the end of its last line.
const SESSION_SECTIONS: [(&str, &str); 6] = [
    // opencode, Cline and Continue.
    ("<env>\n", "</env>"),
    ("<context name=\"gitStatus\">", "</context>"),
    // Codex.
    ("<skills_instructions>\n", "</skills_instructions>"),
    ("<permissions instructions>\n", "</permissions instructions>"),
    // Claude Code.
    ("# Memory\n\nYou have a persistent file-based memory", "\n\n# "),
    ("# Environment\nYou have been invoked in", "\n\n"),
];

/// Returns `request` with the session's details behind the tools. A request without such details is unchanged.
pub fn stable_first(mut request: Request) -> Request {
    if request.tools.is_empty() {
        return request;
    }
    let is_system = |message: &&Message| matches!(message, Message::System(_));
    let leading = request.messages.iter().take_while(is_system).count();
    let opening = request.messages.iter().take_while(|it| is_system(it) || matches!(it, Message::User(_))).count();
    let mut moved = Moved::default();
    for (index, message) in request.messages[..opening].iter_mut().enumerate() {
        let Message::System(text) = message else { continue };
        let sections = sections(text);
        let start = match sections.first() {
            _ if index < leading && !moved.sections.is_empty() => 0,
            Some(first) if index < leading => first.start,
            // Claude Code lists its skills in a system message that follows the user's first words.
            Some(_) => 0,
            None => continue,
        };
        moved.take(text, start, sections);
    }
    if moved.sections.is_empty() {
        return request;
    }
    request.messages.insert(leading, Message::User([moved.stable, moved.sections].concat().join("\n\n")));
    request.messages.retain(|message| !matches!(message, Message::System(text) if text.is_empty()));
    // Some templates begin with today's date, which would make each day start with an empty cache. These clients tell
    // the model the date themselves.
    request.now = request.now.or_else(|| DateTime::new(jiff::ZonedDateTime::now().year(), 1, 1, 0, 0, 0, 0).ok());
    request
}

/// The paragraphs that move to the first user turn.
#[derive(Default)]
struct Moved {
    /// The text around the sections. It moves too, since it has a project's own instructions.
    stable: Vec<String>,
    sections: Vec<String>,
}

impl Moved {
    /// Takes everything from `start` on out of `text`.
    fn take(&mut self, text: &mut String, start: usize, sections: Vec<Range<usize>>) {
        let paragraph = |part: &str| Some(part.trim_matches('\n').to_owned()).filter(|part| !part.is_empty());
        let mut position = start;
        for section in sections {
            self.stable.extend(paragraph(&text[position..section.start]));
            position = section.end;
            self.sections.extend(paragraph(&text[section]));
        }
        self.stable.extend(paragraph(&text[position..]));
        text.truncate(text[..start].trim_end_matches('\n').len());
    }
}

/// Finds the first section of each kind. They are returned in order, and do not overlap.
fn sections(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<_> = SESSION_SECTIONS.iter().filter_map(|(first, last)| section(text, first, last)).collect();
    found.sort_by_key(|section| section.start);
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

fn section(text: &str, first: &str, last: &str) -> Option<Range<usize>> {
    let start = if text.starts_with(first) { 0 } else { text.find(&format!("\n{first}"))? + 1 };
    let last = start + first.len() + text[start + first.len()..].find(last)?;
    let end = text[last..].find('\n').map_or(text.len(), |length| last + length);
    // A line that ends in a colon introduces the section, and moves with it.
    let introduction = text[..start].strip_suffix(":\n").map(|before| before.rfind('\n').map_or(0, |it| it + 1));
    Some(introduction.unwrap_or(start)..end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use claw_chat::ToolSpec;

    fn request(messages: Vec<Message>) -> Request {
        let tool = ToolSpec { name: "f".into(), description: String::new(), parameters: serde_json::Value::Null };
        Request { messages, tools: vec![tool], ..Request::default() }
    }

    fn system(text: &str) -> Message {
        Message::System(text.into())
    }

    fn user(text: &str) -> Message {
        Message::User(text.into())
    }

    #[test]
    fn the_environment_moves_behind_the_text_that_followed_it() {
        let prompt = system("Be brief.\nYou run here:\n<env>\n/home/ann\n</env>\nUse tabs.");
        let ordered = stable_first(request(vec![prompt, system("Use Rust."), user("Go")]));
        let moved = user("Use tabs.\n\nUse Rust.\n\nYou run here:\n<env>\n/home/ann\n</env>");
        assert_eq!(ordered.messages, [system("Be brief."), moved, user("Go")]);
    }

    #[test]
    fn a_list_of_skills_moves_before_the_users_first_words() {
        let environment = "# Environment\nYou have been invoked in /home/ann";
        let messages = vec![system("Be brief."), user("Go"), system(&format!("{environment}\n\nSkills: none"))];
        let moved = user(&format!("Skills: none\n\n{environment}"));
        assert_eq!(stable_first(request(messages)).messages, [system("Be brief."), moved, user("Go")]);
    }

    #[test]
    fn the_templates_date_does_not_change_from_day_to_day() {
        let now = stable_first(request(vec![system("<env>\nToday\n</env>"), user("Go")])).now.unwrap();
        assert_eq!((now.month(), now.day(), now.hour()), (1, 1, 0));
    }

    #[test]
    fn other_requests_are_unchanged() {
        let section = "<env>\n/home/ann\n</env>";
        for request in [
            Request { messages: vec![system(section), user("Go")], ..Request::default() },
            request(vec![system("Set <env>\nand </env>"), user(section), system("Be brief.")]),
            request(vec![system("<env>\nnever closed"), user("Go")]),
            request(vec![user("Go"), Message::Assistant(Default::default()), system(section)]),
        ] {
            assert_eq!(format!("{:?}", stable_first(request.clone())), format!("{request:?}"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_line_ends_are_lost_or_added(
            texts in prop::collection::vec(prop::collection::vec(piece(), 0..12), 1..4),
        ) {
            let characters = |messages: &[Message]| {
                let texts = messages.iter().map(|message| match message {
                    Message::System(text) | Message::User(text) => text.as_str(),
                    _ => "",
                });
                let mut all: Vec<_> = texts.flat_map(str::chars).filter(|&it| it != '\n').collect();
                all.sort_unstable();
                all
            };
            let mut messages: Vec<_> = texts.iter().map(|pieces| system(&pieces.concat())).collect();
            messages.insert(messages.len().min(2), user("Go"));
            prop_assert_eq!(characters(&stable_first(request(messages.clone())).messages), characters(&messages));
        }
    }

    fn piece() -> impl Strategy<Value = &'static str> {
        let markers = SESSION_SECTIONS.into_iter().flat_map(|(first, last)| [first, last]);
        prop::sample::select(Vec::from_iter(markers.chain(["\n", "\n", "é", ":\n"])))
    }
}
