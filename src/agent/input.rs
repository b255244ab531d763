//! Handles input that cannot go into the conversation unchanged: a long text, a table, or images.

use super::attachments;
use super::intent::{Intent, Wants};
use super::run::Run;
use super::{Attachment, Event, Frontend, StopReason, images};
use claw_chat::{Error, Image};
use claw_content::tables;
use claw_tools::{Context, Digest, InputJob, Registry};

/// A text above `PARTED_BYTES` is translated or rewritten in parts, and a table above `TABLE_BYTES` is queried with
/// SQL.
const PARTED_BYTES: usize = 3000;
const TABLE_BYTES: usize = 400;
/// A low estimate of the bytes in a token. Few texts need more tokens than it predicts.
const BYTES_A_TOKEN: usize = 2;
const END_BYTES: usize = 300;

/// Returns the start and the end of a message that is too long for the context window, or `None` if it fits. People put
/// their request before or after the text that they paste.
pub fn ends_of_pasted(message: &str, window: usize) -> Option<String> {
    let message = Some(message.trim()).filter(|message| message.len() > window * BYTES_A_TOKEN)?;
    let (first, last) = (message.lines().next()?, message.lines().next_back()?);
    let last = &last[last.ceil_char_boundary(last.len().saturating_sub(END_BYTES))..];
    Some(format!("{}\n…\n{last}", &first[..first.floor_char_boundary(END_BYTES)]))
}

/// Replaces long or tabular input with a digest. If the answer is as long as the input, as a translation is, this
/// produces the answer itself. Returns a stop reason if the run is over.
pub async fn digest_input(run: &mut Run<'_>, frontend: &mut impl Frontend) -> Result<Option<StopReason>, Error> {
    images::prepare(run)?;
    let goal = run.session.goal();
    if goal.digest.is_some() || goal.intent.is_some() || !goal.steps.is_empty() {
        return Ok(None);
    }
    if images::need_reading(run, frontend).await {
        let reading = images::read(run, frontend).await?;
        let goal = run.session.goal_mut();
        goal.digest = Some(goal.input.iter().map(|input| format!("{input}\n\n")).chain([reading]).collect());
        run.session.save(frontend);
    }
    let goal = run.session.goal();
    let Some(input) = goal.digest.as_deref().or(goal.input.as_deref()) else { return Ok(None) };
    let image_tokens = goal.images.iter().filter(|image| image.is_shown).count() * Image::ESTIMATED_TOKENS;
    let text_tokens = run.setup.window - image_tokens.min(run.setup.window / 2);
    // The name above an attached table would hide that it is one.
    let input = match Attachment::split(input)[..] {
        [(_, text)] if tables::extension_for(text).is_some() => text,
        _ => input,
    };
    let is_long = input.len() > text_tokens * BYTES_A_TOKEN;
    let is_table =
        input.len() > TABLE_BYTES && run.setup.options.asks_first() && tables::extension_for(input).is_some();
    if !(is_long || is_table || input.len() > PARTED_BYTES && run.setup.options.asks_first()) {
        return Ok(None);
    }
    let choice = run.choose("input", &goal.words, frontend).await;
    let job = match choice.as_ref().map_or("", |choice| choice.word.as_str()) {
        "translate text" | "rewrite text" if run.setup.options.schema.is_none() => InputJob::Transform,
        "extract data" if run.setup.options.schema.is_none() => InputJob::Extract,
        "answer question" => InputJob::Question,
        word if word.ends_with(" text") || word == "extract data" || word.is_empty() => InputJob::Summarize,
        _ => InputJob::Background,
    };
    let intent = choice.map(Intent::of).filter(|intent| intent.wants == Wants::Text);
    let is_queried = is_table && matches!(job, InputJob::Question | InputJob::Extract);
    if !(is_long || is_queried || job == InputJob::Transform && input.len() > PARTED_BYTES) {
        run.session.goal_mut().intent = intent;
        return Ok(None);
    }
    let (mut context, reports) = Context::new(run.model, &run.setup.options.prompts, &goal.words);
    let max_bytes = Registry::result_bytes(run.setup.window).max(text_tokens * 3 / 4);
    let work = async move { claw_tools::digest(&mut context, input, job, max_bytes).await };
    let Ok(digest) = run.supervise(work, reports, frontend).await else { return Ok(Some(StopReason::Refused)) };
    match digest.map_err(|error| Error::InvalidRequest(error.for_user()))? {
        Digest::Answer(answer, is_shown) => {
            if !is_shown {
                frontend.show(Event::Answer { text: answer.clone() });
            }
            Ok(Some(if answer.trim().is_empty() { StopReason::Silent } else { run.session.report(answer, frontend) }))
        }
        Digest::Rows(rows, footnote, sources) => {
            let goal = run.session.goal_mut();
            goal.footnotes.extend(footnote);
            attachments::cite(goal, sources);
            let (sources, footnotes) = (goal.sources.clone(), goal.footnote_text());
            frontend.show(Event::Answer { text: rows.clone() });
            frontend.show(Event::Sources { sources });
            frontend.show(Event::Answer { text: footnotes.clone() });
            Ok(Some(run.session.report(rows + &footnotes, frontend)))
        }
        Digest::Shorter(text, footnote, sources) => {
            let goal = run.session.goal_mut();
            attachments::cite(goal, sources);
            goal.digest = Some(text);
            goal.footnotes.extend(footnote);
            goal.intent = intent;
            run.session.save(frontend);
            Ok(None)
        }
    }
}
