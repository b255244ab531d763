//! Converts goals, tasks and questions to the JSON that the page displays.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::markdown;
use claw_agent::{Attachment, Event, Goal, Outcome, StoredImage};
use claw_background::{Job, Question};
use claw_tools::Source;

#[derive(Clone, Default, Serialize)]
pub struct TurnView {
    pub words: String,
    /// The name of each attached text, if it has one. The texts are fetched only when they are opened.
    pub attached: Vec<Option<String>>,
    /// The hashes of the attached images.
    pub images: Vec<StoredImage>,
    pub is_pinned: bool,
    pub reasoning: String,
    pub log: Vec<Entry>,
    #[serde(serialize_with = "with_html")]
    pub answer: String,
    /// True if the answer was cut off, and is only what had been written by then.
    pub is_partial: bool,
    pub sources: Vec<Source>,
    /// The footnotes that say more than the sources do.
    pub footnotes: Vec<String>,
    /// Messages that the user added while the turn was running.
    pub added: Vec<String>,
    /// Why the turn is unfinished, if it is.
    pub unfinished: Option<String>,
}

/// One tool call in a turn's log.
#[derive(Clone, Default, Serialize)]
pub struct Entry {
    pub name: String,
    pub arguments: Value,
    /// The tool's output, or `None` while it is running.
    pub result: Option<String>,
    pub ok: bool,
    pub millis: u64,
}

/// The turn of a job whose message the agent has not received.
impl From<&Job> for TurnView {
    fn from(Job { spec, state, result, .. }: &Job) -> Self {
        Self {
            words: spec.words.clone(),
            attached: names_in(spec.input.as_deref()),
            images: spec.images.clone(),
            answer: result.clone().filter(|_| *state == claw_background::State::Done).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl From<&Goal> for TurnView {
    fn from(
        goal @ Goal { words, input, steps, advice, advisor_replies, reasoning, answer, sources, is_pinned, .. }: &Goal,
    ) -> Self {
        let thoughts =
            steps.iter().map(|step| &step.reasoning).chain(advice.iter().map(|(_, advice)| advice)).chain([reasoning]);
        let log = steps.iter().map(|step| Entry {
            name: step.call.name.clone(),
            arguments: step.call.arguments.clone(),
            result: Some(step.result.clone()),
            ok: matches!(step.outcome, Outcome::Read | Outcome::Changed | Outcome::Ran),
            millis: step.millis,
        });
        let mut log: Vec<_> = log.collect();
        for it in advisor_replies.iter().rev() {
            let (arguments, result) = (json!({"asked": it.note}), Some(it.text.clone()));
            log.insert(
                it.after.min(steps.len()),
                Entry { name: "advisor".into(), arguments, result, ok: true, millis: 0 },
            );
        }
        let cited: Vec<_> = sources.iter().map(Source::footnote).collect();
        Self {
            words: words.clone(),
            attached: names_in(input.as_deref()),
            images: goal.images.clone(),
            is_pinned: *is_pinned,
            reasoning: thoughts.map(|it| it.trim()).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n"),
            log,
            answer: goal.bare_answer().or(goal.fragment()).unwrap_or_default().to_owned(),
            is_partial: answer.is_none(),
            sources: sources.iter().filter(|_| answer.is_some()).cloned().collect(),
            footnotes: goal.footnotes.iter().filter(|it| answer.is_some() && !cited.contains(it)).cloned().collect(),
            added: goal.users_words().skip(1).map(str::to_owned).collect(),
            unfinished: goal.unfinished.clone(),
        }
    }
}

fn names_in(input: Option<&str>) -> Vec<Option<String>> {
    input.into_iter().flat_map(Attachment::split).map(|(name, _)| name.map(str::to_owned)).collect()
}

pub fn question(Question { id, text, preview, can_remember }: &Question) -> Value {
    json!({"id": id, "text": text, "preview": preview.clone().map(Event::from), "can_remember": can_remember})
}

fn with_html<S: Serializer>(answer: &str, output: S) -> Result<S::Ok, S::Error> {
    json!({"text": answer, "html": markdown::html(answer)}).serialize(output)
}
