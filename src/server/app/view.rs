//! Converts goals, tasks and questions to the JSON that the page displays.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::markdown;
use claw_agent::{Event, Goal, Outcome};
use claw_background::{Job, Question};

#[derive(Clone, Default, Serialize)]
pub struct TurnView {
    pub words: String,
    pub input: Option<String>,
    pub is_pinned: bool,
    pub reasoning: String,
    pub log: Vec<Entry>,
    #[serde(serialize_with = "with_html")]
    pub answer: String,
    /// Messages that the user added while the turn was running.
    pub added: Vec<String>,
    /// Why the turn is unfinished, if it is.
    pub unfinished: Option<String>,
    /// A one-line summary of what the turn changed, if anything.
    pub changes: Option<String>,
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

impl From<&Goal> for TurnView {
    fn from(
        goal @ Goal { words, input, steps, advice, advisor_replies, reasoning, answer, is_pinned, .. }: &Goal,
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
        Self {
            words: words.clone(),
            input: input.clone(),
            is_pinned: *is_pinned,
            reasoning: thoughts.map(|it| it.trim()).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n"),
            log,
            answer: answer.as_deref().or(goal.fragment()).unwrap_or_default().to_owned(),
            added: goal.users_words().skip(1).map(str::to_owned).collect(),
            unfinished: goal.unfinished.clone(),
            changes: goal.change_summary(),
        }
    }
}

pub fn task(job: &Job) -> Value {
    json!({
        "id": job.id, "conversation": job.conversation, "kind": job.spec.kind, "state": job.state, "goal": job.summary_line(),
        "result": job.result, "question": job.open_question().map(question), "is_over": job.is_over(),
    })
}

pub fn question(Question { id, text, preview, can_remember }: &Question) -> Value {
    json!({"id": id, "text": text, "preview": preview.clone().map(Event::from), "can_remember": can_remember})
}

fn with_html<S: Serializer>(answer: &str, output: S) -> Result<S::Ok, S::Error> {
    json!({"text": answer, "html": markdown::html(answer)}).serialize(output)
}
