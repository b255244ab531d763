//! Orders a coding client's preamble so that its stable content comes first, and the KV cache can reuse it.
//!
//! Such a client writes its folder and the date into the system prompt. Most chat templates put the tools after the
//! system prompt, so each session would prefill all of them again. Here those sections move behind the tools, to the
//! start of the first user turn. No text is dropped.

use std::ops::Range;

use jiff::civil::DateTime;

use claw_chat::{Message, Request};

/// A section of a coding client's prompt that differs between sessions.
struct Section {
    /// The text that starts its first line.
    first: &'static str,
    /// A text that starts in or at the end of its last line.
    last: &'static str,
    /// Texts that the client always writes in it. Anybody's prompt may have the same tag or heading.
    fixed: &'static [&'static str],
}

const SESSION_SECTIONS: [Section; 7] = [
    // opencode and Continue.
    Section {
        first: "<env>\n",
        last: "</env>",
        fixed: &["Working directory: ", "Is directory a git repo: ", "Platform: ", "Today's date: "],
    },
    Section {
        first: "<context name=\"gitStatus\">",
        last: "</context>",
        fixed: &["This is the git status at the start of the conversation."],
    },
    // Cline.
    Section {
        first: "<env>\n",
        last: "</env>",
        fixed: &["1. Platform: ", "2. Date: ", "3. IDE: ", "4. Working Directory: "],
    },
    // Codex.
    Section {
        first: "<skills_instructions>\n",
        last: "</skills_instructions>",
        fixed: &["## Skills\nA skill is a set of", "SKILL.md", "### Available skills"],
    },
    Section {
        first: "<permissions instructions>\n",
        last: "</permissions instructions>",
        fixed: &["Filesystem sandboxing defines which files", "`sandbox_mode` is"],
    },
    // Claude Code.
    Section {
        first: "# Memory\n\nYou have a persistent file-based memory",
        last: "\n\n# ",
        fixed: &["This directory already exists", "with the Write tool"],
    },
    Section {
        first: "# Environment\nYou have been invoked in",
        last: "\n\n",
        fixed: &["Primary working directory: ", "Is a git repository: ", "Platform: "],
    },
];

/// Returns `request` with the session's details behind the tools. A request without such details is unchanged, and so
/// is one that would be left without a system message.
pub fn stable_first(mut request: Request) -> Request {
    if request.tools.is_empty() || !keeps_system_message(&request.messages) {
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
    request.messages.insert(leading, Message::user([moved.stable, moved.sections].concat().join("\n\n")));
    request.messages.retain(|message| !matches!(message, Message::System(text) if text.is_empty()));
    // Some templates begin with today's date, which would make each day start with an empty cache. These clients tell
    // the model the date themselves.
    request.now = request.now.or_else(|| DateTime::new(jiff::ZonedDateTime::now().year(), 1, 1, 0, 0, 0, 0).ok());
    request
}

/// True if the messages start with system text that comes before every section, and therefore stays.
fn keeps_system_message(messages: &[Message]) -> bool {
    let mut leading = messages.iter().map_while(|it| if let Message::System(text) = it { Some(text) } else { None });
    let Some(text) = leading.find(|text| !text.trim().is_empty()) else { return false };
    sections(text).first().is_none_or(|first| !text[..first.start].trim().is_empty())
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
    let mut found: Vec<_> = SESSION_SECTIONS.iter().filter_map(|kind| section(text, kind)).collect();
    found.sort_by_key(|section| section.start);
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

fn section(text: &str, &Section { first, last, fixed }: &Section) -> Option<Range<usize>> {
    let start = if text.starts_with(first) { 0 } else { text.find(&format!("\n{first}"))? + 1 };
    let last = start + first.len() + text[start + first.len()..].find(last)?;
    let end = text[last..].find('\n').map_or(text.len(), |length| last + length);
    if !fixed.iter().all(|&words| text[start..end].contains(words)) {
        return None;
    }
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

    const ENV: &str = "<env>\n1. Platform: linux\n2. Date: 1/2/2026\n3. IDE: vi\n4. Working Directory: /ann\n</env>";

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
        let prompt = system(&format!("Be brief.\nYou run here:\n{ENV}\nUse tabs."));
        let ordered = stable_first(request(vec![prompt, system("Use Rust."), user("Go")]));
        let moved = user(&format!("Use tabs.\n\nUse Rust.\n\nYou run here:\n{ENV}"));
        assert_eq!(ordered.messages, [system("Be brief."), moved, user("Go")]);
    }

    #[test]
    fn a_list_of_skills_moves_before_the_users_first_words() {
        let environment = "# Environment\nYou have been invoked in:\n - Primary working directory: /home/ann\n \
                           - Is a git repository: true\n - Platform: linux";
        let messages = vec![system("Be brief."), user("Go"), system(&format!("{environment}\n\nSkills: none"))];
        let moved = user(&format!("Skills: none\n\n{environment}"));
        assert_eq!(stable_first(request(messages)).messages, [system("Be brief."), moved, user("Go")]);
    }

    #[test]
    fn the_templates_date_does_not_change_from_day_to_day() {
        let now = stable_first(request(vec![system(&format!("Be brief.\n{ENV}")), user("Go")])).now.unwrap();
        assert_eq!((now.month(), now.day(), now.hour()), (1, 1, 0));
    }

    #[test]
    fn other_requests_are_unchanged() {
        let prompt = format!("Be brief.\n{ENV}");
        let lookalikes = SESSION_SECTIONS.iter().map(|Section { first, last, .. }| {
            let text = format!("You are a support bot.\n{first}production\n{last}\nNever refund over $50.");
            request(vec![system(&text), user("Go")])
        });
        for request in lookalikes.chain([
            Request { messages: vec![system(&prompt), user("Go")], ..Request::default() },
            request(vec![system(&format!("Set {ENV}")), user(ENV), system("Be brief.")]),
            request(vec![system(&prompt.replace("</env>", "")), user("Go")]),
            request(vec![system("Be brief."), user("Go"), Message::Assistant(Default::default()), system(ENV)]),
            // These would be left without a system message.
            request(vec![system(ENV), system("Be brief."), user("Go")]),
            request(vec![user("Go"), system(&prompt)]),
        ]) {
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
                    Message::System(text) => text.as_str(),
                    Message::User(content) => content.texts().next().unwrap_or_default(),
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
        let markers = SESSION_SECTIONS.into_iter().flat_map(|kind| [kind.first, kind.last]);
        prop::sample::select(Vec::from_iter(markers.chain(["\n", "\n", "é", ":\n", ENV, ENV])))
    }
}
