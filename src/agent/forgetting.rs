//! Removes the text of a forgotten note from a goal.

use serde_json::Value;

use super::Goal;
use claw_tools::Source;

const FORGOTTEN: &str = "(forgotten)";

/// Replaces `text` with a placeholder wherever the goal quotes it.
pub fn forget(goal: &mut Goal, text: &str) {
    for quoting in texts(goal) {
        *quoting = quoting.replace(text, FORGOTTEN);
    }
}

/// Returns the goal's free texts: everything that a person or a model wrote, or that claw quoted.
fn texts(goal: &mut Goal) -> Vec<&mut String> {
    let mut texts = vec![&mut goal.words, &mut goal.reasoning];
    let optional = [&mut goal.input, &mut goal.digest, &mut goal.answer, &mut goal.brief.notes, &mut goal.brief.tasks];
    texts.extend(optional.into_iter().flatten());
    texts.extend(goal.brief.recalled.iter_mut().chain(&mut goal.fragments).chain(&mut goal.hits));
    texts.extend(goal.remarks.iter_mut().flat_map(|remark| remark.answer.iter_mut().chain([&mut remark.text])));
    texts.extend(goal.footnotes.iter_mut().chain(&mut goal.unfinished));
    texts.extend(goal.sources.iter_mut().flat_map(Source::texts_mut));
    texts.extend(goal.advisor_replies.iter_mut().map(|advice| &mut advice.text));
    texts.extend(goal.advice.iter_mut().map(|(_, advice)| advice));
    for step in &mut goal.steps {
        texts.extend([&mut step.reasoning, &mut step.result]);
        texts.extend(strings_in(&mut step.call.arguments));
    }
    texts
}

fn strings_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}
