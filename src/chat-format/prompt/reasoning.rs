//! Puts back the reasoning blocks that a template drops from earlier turns.
//!
//! With thinking off, Qwen3's template ends the prompt with an empty block, but shows the same turn without it later.
//! It also drops a task's reasoning as soon as the user adds a remark. The next prompt would then differ from what the
//! model has read and written, and the KV cache would be useless from that turn on.

use serde_json::Value;

use super::Markers;
use crate::thinking::Thinking;

/// The text with which a template starts the assistant's turn and its reasoning block.
#[derive(Clone)]
pub struct TurnOpening {
    thinking: &'static Thinking,
    /// Everything between the user's text and the block. It has a control token, so no message can contain it.
    header: String,
    /// The block that ends the prompt when thinking is off. It is empty if the template writes none.
    empty_block: String,
    before_reasoning: String,
    after_reasoning: String,
}

impl TurnOpening {
    /// Learns the opening from two samples of the template's output. `unthinking` is what follows the user's text with
    /// thinking off. `around` is the text before and after the reasoning of a tool call, if the template shows it.
    pub fn new(
        thinking: &'static Thinking,
        unthinking: &str,
        around: Option<(&str, &str)>,
        markers: &Markers,
    ) -> Option<Self> {
        let Thinking { open, close, .. } = thinking;
        let start = unthinking.find(open).or_else(|| unthinking.find(close)).unwrap_or(unthinking.len());
        let (header, block) = unthinking.split_at(start);
        let space = block.rsplit_once(close).map(|(_, space)| space);
        let shown = around.and_then(|(before, after)| {
            let rest = after.trim_start().strip_prefix(close)?.trim_start();
            Some((before.rsplit_once(header)?.1.to_owned(), after.strip_suffix(rest)?.to_owned()))
        });
        let usual = || Some((format!("{open}\n"), format!("\n{close}{}", space?)));
        let (before_reasoning, after_reasoning) = shown.or_else(usual)?;
        let empty_block = if space.is_some() { block.to_owned() } else { String::new() };
        let opening = Self { thinking, header: header.to_owned(), empty_block, before_reasoning, after_reasoning };
        (markers.count(header) > 0).then_some(opening)
    }

    /// Returns `prompt`, which was rendered from `messages`, with the missing blocks put back.
    ///
    /// The first `finished` assistant turns belong to tasks that have been answered. Their reasoning is left to the
    /// template, since most models are trained without it. Empty blocks go only into the turns after the last one that
    /// reasoned, so that a retry with thinking off does not change the history.
    pub fn restore(&self, prompt: String, messages: &[Value], finished: usize, think: bool) -> String {
        let mut sections = prompt.split(&self.header);
        let mut restored = sections.next().unwrap_or_default().to_owned();
        let sections: Vec<_> = sections.collect();
        let all = turns(messages);
        let last_reasoned = all.iter().rposition(|turn| !turn.reasoning.is_empty());
        // Gemma 4 continues its turn after a tool's result, without another header.
        let continues = sections.len() != all.len() + 1;
        let mut headed = all.iter().enumerate().filter(|(_, turn)| !continues || turn.follows_user);
        let generating = usize::from(!continues || messages.last().is_some_and(|last| last["role"] == "user"));
        if sections.len() != headed.clone().count() + generating {
            return prompt;
        }
        for section in sections {
            restored.push_str(&self.header);
            match (headed.next(), self.after_empty_block(section)) {
                (Some((index, turn)), Some(rest)) if index >= finished && !turn.reasoning.is_empty() => {
                    restored.extend([&self.before_reasoning, turn.reasoning, &self.after_reasoning, rest]);
                }
                (Some((index, _)), Some(rest)) if !think && Some(index) > last_reasoned && rest == section => {
                    restored.extend([&self.empty_block, section]);
                }
                _ => restored.push_str(section),
            }
        }
        restored
    }

    /// Returns a turn's text without any empty block at its start, or `None` if the turn starts with reasoning.
    fn after_empty_block<'a>(&self, turn: &'a str) -> Option<&'a str> {
        let inside = turn.trim_start().strip_prefix(&self.thinking.open);
        match inside.unwrap_or(turn).trim_start().strip_prefix(&self.thinking.close) {
            Some(rest) => Some(rest.trim_start_matches('\n')),
            None => inside.is_none().then_some(turn),
        }
    }
}

struct AssistantTurn<'a> {
    reasoning: &'a str,
    follows_user: bool,
}

fn turns(messages: &[Value]) -> Vec<AssistantTurn<'_>> {
    let pairs = messages.windows(2).filter(|pair| pair[1]["role"] == "assistant");
    pairs
        .map(|pair| AssistantTurn {
            reasoning: pair[1]["reasoning_content"].as_str().unwrap_or_default().trim(),
            follows_user: pair[0]["role"] == "user",
        })
        .collect()
}
