//! Asks the model what kind of request a goal is, by having it choose one answer from a fixed list.

use super::Frontend;
use super::intent::{Intent, Wants};
use super::run::Run;
use claw_tools::Group;

/// A goal above this size, or with at least `PASTED_LINES` lines, probably has a text pasted into it.
const PASTED_BYTES: usize = 300;
const PASTED_LINES: usize = 3;

/// Returns what the current goal asks for. The model is asked once, and again after the user has added something.
pub async fn classify(run: &mut Run<'_>, frontend: &mut impl Frontend) -> Wants {
    if let Some(intent) = &run.session.goal().intent {
        return intent.wants;
    }
    // A follow-up such as "no, 25" means nothing without the message before it.
    let request = run.session.goal().request();
    let subject = match run.session.conversation.goals.iter().rev().nth(1) {
        Some(earlier) => format!("Before: {:.200}\nNow: {request}", earlier.words),
        None => request.clone(),
    };
    let mut intent = run.choose("wants", &subject, frontend).await.map(Intent::of).unwrap_or_default();
    let mut groups = Vec::new();
    // A small model overlooks a URL when it has so many answers to choose from, so it gets a separate question.
    if run.setup.options.asks_first() && request.contains("://") {
        let use_of_url = run.choose("url_use", &request, frontend).await.map(Intent::of).unwrap_or_default();
        groups.extend(use_of_url.wants.groups());
        // "Save what this page says in a.txt" needs the web, and is still a change.
        let names_file = intent.wants.is_change() && run.setup.workspace.context().context_for(&request).names_a_file();
        if use_of_url.wants != Wants::Unknown && !intent.wants.is_stored() && !names_file {
            intent.wants = use_of_url.wants;
        }
    }
    // Only a user who has turned the desktop on pays for this question.
    if run.setup.options.asks_first()
        && !run.setup.registry.specs_in(&[Group::WINDOWS]).is_empty()
        && !request.contains("://")
        && run.answers("window", "window_use", &subject, frontend).await
    {
        intent.wants = Wants::Application;
    }
    let goal = run.session.goal();
    match intent.wants {
        // A question about the folder's contents can sound like one of general knowledge.
        Wants::Talk if goal.strong_hit.is_some() && run.answers("asks fact", "talk_kind", &request, frontend).await => {
            intent.wants = Wants::Question;
        }
        Wants::Translation | Wants::Summary
            if !goal.absent.is_empty() && run.answers("create", "new_file", &request, frontend).await =>
        {
            intent.wants = Wants::Create;
        }
        Wants::Web
            if run.setup.options.asks_first()
                && !request.contains("://")
                && run.answers("own files", "answer_place", &subject, frontend).await =>
        {
            intent.wants = Wants::Question;
        }
        Wants::Command if run.setup.options.asks_first() => {
            let kind = run.choose("command_kind", &request, frontend).await.map(Intent::of).unwrap_or_default().wants;
            intent.wants = if kind == Wants::Unknown { Wants::Command } else { kind };
        }
        _ => {}
    }
    let wants = intent.wants;
    // A table should be summed by a query. A small model that is offered the calculator would try that instead.
    groups.extend(wants.groups().into_iter().filter(|_| wants != Wants::Sum || goal.matching_table.is_none()));
    let tools = run.setup.registry.specs_in(if run.setup.options.asks_first() { &groups } else { &[] });
    run.session.goal_mut().tools.extend(tools.into_iter().map(|tool| tool.name));
    run.session.goal_mut().intent = Some(intent);
    wants
}

/// True if the goal needs only the text that came with it: piped or pasted input, a skill, or notes.
///
/// A small model that is offered tools would look for that text in the workspace.
pub async fn needs_no_tools(run: &mut Run<'_>, frontend: &mut impl Frontend) -> bool {
    let goal = run.session.goal();
    if goal.intent.is_some() || !goal.steps.is_empty() || !run.setup.options.asks_first() {
        return goal.wants() == Wants::Text;
    }
    let is_pasted = goal.words.len() > PASTED_BYTES || goal.words.trim().lines().count() >= PASTED_LINES;
    let choice = match &goal.brief.skill {
        _ if goal.input.is_some() || !goal.images.is_empty() || is_pasted => {
            run.choose("input", &goal.words, frontend).await
        }
        Some(skill) => {
            let subject = format!("Instructions: {skill}\nRequest: {}", goal.words);
            run.choose("skill_needs", &subject, frontend).await
        }
        None => None,
    };
    let notes = goal.brief.recalled.iter().chain(&goal.brief.notes).cloned().collect::<Vec<_>>().join("\n");
    let subject =
        (!notes.is_empty() && goal.hits.is_empty()).then(|| format!("Notes:\n{notes}\nQuestion: {}", goal.words));
    run.session.goal_mut().intent = choice.map(Intent::of).filter(|intent| intent.wants == Wants::Text);
    if let Some(subject) = subject
        && classify(run, frontend).await == Wants::Question
        && run.answers("answered", "notes_answer", &subject, frontend).await
    {
        run.session.goal_mut().intent.iter_mut().for_each(|intent| intent.wants = Wants::Text);
    }
    run.session.goal().wants() == Wants::Text
}
