//! The commands that act on the conversation itself.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::cli::run::chat::Chat;
use crate::cli::run::{Session, Source};
use crate::cli::{candidates, context, history};
use claw_agent::{History, Stored};
use claw_terminal::{Item, pick};

/// Number of conversations that `/resume` lists, if it is given no words to search for.
const LISTED: usize = 500;
/// The usual number of bytes in a token, for a model whose tokenizer is on another machine.
const BYTES_A_TOKEN: usize = 4;

pub async fn retry(chat: &mut Chat) -> anyhow::Result<()> {
    ensure!(chat.session.agent.resume(), "no goal is unfinished; Up brings back your last message");
    chat.session.work(std::future::pending::<()>()).await;
    Ok(())
}

pub fn pin(chat: &mut Chat) -> anyhow::Result<()> {
    let Session { agent, terminal, .. } = &mut chat.session;
    ensure!(agent.pin(terminal), "there is no message to pin yet");
    terminal.note("That message is pinned.");
    Ok(())
}

pub fn clear(chat: &mut Chat) {
    chat.session.forget();
    chat.pending = Default::default();
    chat.session.terminal.note("This is a new conversation.");
}

pub fn compact(chat: &mut Chat) {
    let Session { agent, terminal, .. } = &mut chat.session;
    let has_shrunk = agent.compact(terminal);
    terminal.note(match has_shrunk {
        true => "The model now sees a line for each earlier turn, and no long results. All of it stays stored.",
        false => "There is nothing to shorten.",
    });
}

pub fn context(chat: &mut Chat) -> anyhow::Result<()> {
    let Session { agent, terminal, plan, .. } = &mut chat.session;
    let (request, texts) = agent.window_contents();
    let counter = match &plan.source {
        Source::File(file) => Some(context::PromptCounter::new(file, &plan.settings)?),
        _ => None,
    };
    let mut parts = Vec::new();
    for (name, text) in texts {
        let estimate = Ok(text.len().div_ceil(BYTES_A_TOKEN));
        parts.push((name, counter.as_ref().map_or(estimate, |counter| counter.text(&text))?));
    }
    let images = request.images().count() * claw_chat::Image::ESTIMATED_TOKENS;
    if let Some(counter) = &counter {
        let counted: usize = parts.iter().map(|(_, tokens)| tokens).sum();
        parts.push(("the chat template", counter.request(request)?.saturating_sub(counted)));
    }
    parts.push(("images, estimated", images));
    parts.retain(|&(_, tokens)| tokens > 0);
    let window = agent.window();
    parts.push(("free", window.saturating_sub(parts.iter().map(|(_, tokens)| tokens).sum())));

    let share = |tokens: usize| format!("{}%", (tokens * 100 + window / 2) / window.max(1));
    let row = |(name, tokens): (&str, usize)| vec![name.to_owned(), tokens.to_string(), share(tokens)];
    terminal.table(&["Part", "Tokens", "Share"], &parts.into_iter().map(row).collect::<Vec<_>>());
    let caveat = if counter.is_some() { "" } else { " The counts are estimates, since a server has the model." };
    terminal.note(&format!("The window holds {window} tokens.{caveat}"));
    Ok(())
}

pub fn copy(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let goals = &chat.session.agent.conversation().goals;
    let answer = goals.iter().rev().find_map(|goal| goal.bare_answer()).context("there is no answer to copy yet")?;
    let (text, what) = match argument {
        "" => (answer.to_owned(), "answer"),
        "code" => (last_code_block(answer).context("the last answer has no code block")?, "code"),
        _ => bail!("say /copy for the whole answer, or /copy code"),
    };
    claw_terminal::copy(&text)?;
    chat.session.terminal.note(&format!("The {what} was sent to your terminal's clipboard."));
    Ok(())
}

fn last_code_block(markdown: &str) -> Option<String> {
    let mut open: Option<String> = None;
    let mut last = None;
    for event in Parser::new(markdown) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(code)) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => last = open.take(),
            _ => {}
        }
    }
    last
}

pub fn save(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let id = chat.session.agent.id().context("nothing of this conversation is stored yet")?;
    let history = History(chat.home.database()?);
    let stored = history.with_images(history::stored(&history, id)?)?;
    let name = match argument.trim_start_matches('@').trim_matches(['"', '\'']) {
        "" => format!("conversation-{id}-{}.md", stored.conversation.goals.len()),
        name => name.to_owned(),
    };
    let path = chat.session.workspace().root().join(claw_home::expanded(name.as_ref()));
    let text = if name.to_lowercase().ends_with(".json") { format!("{}\n", stored.json()) } else { stored.markdown() };
    ensure!(!path.exists(), "{name} exists already; give another name");
    std::fs::File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {name}"))?;
    chat.session.terminal.note(&format!("The conversation is saved in {name}."));
    Ok(())
}

pub async fn resume(chat: &mut Chat, argument: &str) -> anyhow::Result<()> {
    let history = History(chat.home.database()?);
    let id = match argument.trim_start_matches('#').parse() {
        Ok(id) => Some(id),
        Err(_) => pick_conversation(chat, &history, argument).await?,
    };
    let Some(id) = id else { return Ok(()) };
    let stored = history::stored(&history, id)?;
    let mut flags = chat.flags.clone();
    flags.resume(&stored, &chat.home)?;
    chat.session.resume(flags.clone().plan(&chat.home)?, stored).await?;
    chat.flags = flags;
    chat.pending = Default::default();
    chat.recap();
    Ok(())
}

/// Lets the user choose among the other conversations that have all of `words`, those of this folder first.
async fn pick_conversation(chat: &Chat, history: &History, words: &str) -> anyhow::Result<Option<i64>> {
    let here = chat.session.workspace().key();
    let others = history.own_ids(None)?.into_iter().filter(|&id| Some(id) != chat.session.agent.id());
    let matching = others.filter_map(|id| history.get(id).ok()?).filter(|it| it.has_all(words.split_whitespace()));
    let entry = |stored: Stored| {
        let is_elsewhere = stored.folder != here;
        let place = if is_elsewhere { format!(", in {}", stored.folder) } else { String::new() };
        let detail = format!("{}{place}", candidates::last_used(&stored));
        (is_elsewhere, stored.id, Item { label: format!("{:.200}", stored.name()), detail })
    };
    let mut entries: Vec<_> = matching.filter(|it| !it.conversation.goals.is_empty()).take(LISTED).map(entry).collect();
    if entries.is_empty() {
        bail!("no other conversation {}", if words.is_empty() { "is stored" } else { "has those words" });
    }
    entries.sort_by_key(|&(is_elsewhere, ..)| is_elsewhere);
    let (ids, items): (Vec<_>, Vec<_>) = entries.into_iter().map(|(_, id, item)| (id, item)).unzip();
    Ok(pick("Conversation", &items).await.map(|index| ids[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_code_block_is_copied_without_its_fence_or_its_indent_in_a_list() {
        let answer = "```\nfirst\n```\n1. Then:\n   ```py\n   if a:\n       b\n   ```\nUse `c`.";
        assert_eq!(last_code_block(answer).unwrap(), "if a:\n    b\n");
        assert_eq!(last_code_block("Use `c`."), None);
    }
}
