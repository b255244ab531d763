//! The agent loop: asks the model, runs its tool calls, and checks its answer against what the calls did.

use super::advisor::{Advisor, seek_plan, seek_rescue};
use super::classify::{classify, needs_no_tools};
use super::input::digest_input;
use super::listen::{ModelReply, Streaming, request_reply};
use super::record::{Outcome, Step};
use super::review::{Gap, Verdict, give_up, may_reject_answer, review, send_back, unread_match};
use super::run::Run;
use super::step::{Progress, execute};
use super::{Event, Frontend, StopReason, checks};
use claw_chat::Error;

/// Works on the goal until there is an answer, or a reason to stop. A `pending` step is executed first.
pub async fn work(
    run: &mut Run<'_>,
    advisor: Option<&Advisor>,
    pending: Option<Step>,
    frontend: &mut impl Frontend,
) -> Result<StopReason, Error> {
    if let Some(stop_reason) = digest_input(run, frontend).await? {
        return Ok(stop_reason);
    }
    if !run.setup.options.tools || needs_no_tools(run, frontend).await {
        let reply = request_reply(run, Streaming::AtOnce, frontend, |it| it.without_tools()).await?;
        return conclude(run, reply, frontend).await;
    }
    seek_plan(run, advisor, frontend).await;

    let mut pending = Vec::from_iter(pending);
    let mut steps = 0;
    let mut objections = Vec::new();
    loop {
        for step in pending.drain(..) {
            if steps == run.setup.options.step_limit() {
                return Ok(StopReason::OutOfSteps);
            }
            steps += 1;
            match execute(run, step, frontend).await {
                Progress::Continue if run.session.take_steering(None, frontend) => break,
                Progress::Continue => {}
                Progress::Redirected => break,
                Progress::Refused => return Ok(StopReason::Refused),
            }
        }
        // The repair tool found no fix. A small model would go on to guess and leave the files changed, so the run
        // ends.
        let failing = run.session.goal().steps.last().and_then(|step| step.failing.clone());
        if let Some(command) = failing.filter(|_| run.setup.options.asks_first()) {
            return Ok(give_up(run, &Gap::Failing(command), String::new(), frontend));
        }
        let is_stuck = checks::is_stuck(run.session.goal());
        let is_rescued =
            (is_stuck || checks::keeps_failing(run.session.goal())) && seek_rescue(run, advisor, frontend).await;
        let is_steered = run.session.take_steering(None, frontend);
        if is_stuck && !is_rescued && !is_steered {
            return Ok(StopReason::Stuck);
        }

        let reply = next_reply(run, frontend).await?;
        if reply.is_cut {
            return conclude(run, reply, frontend).await;
        } else if !reply.calls.is_empty() {
            pending = Step::all_of(reply.calls, reply.reasoning);
            continue;
        } else if run.session.take_steering(Some(&reply.answer), frontend)
            || reply.answer.trim().is_empty() && seek_rescue(run, advisor, frontend).await
        {
            continue;
        }
        match review(run, &reply.answer, frontend).await {
            Verdict::Agrees => return conclude(run, reply, frontend).await,
            Verdict::Steered => {}
            Verdict::Refused => return Ok(StopReason::Refused),
            Verdict::Disagrees(gap)
                if objections.contains(&gap) || run.setup.options.read_only && gap.needs_change() =>
            {
                return Ok(give_up(run, &gap, reply.answer, frontend));
            }
            Verdict::Disagrees(gap) => {
                send_back(run, &gap, reply.answer, frontend);
                objections.push(gap);
            }
        }
    }
}

/// Returns the model's next tool calls, or its answer. An answer is not streamed while the review could still
/// reject it.
async fn next_reply(run: &mut Run<'_>, frontend: &mut impl Frontend) -> Result<ModelReply, Error> {
    if run.setup.options.asks_first() {
        classify(run, frontend).await;
    }
    let streaming = match run.setup.options.schema {
        Some(_) => Streaming::Never,
        None if run.session.goal().deliverables().is_some() => Streaming::Never,
        None if may_reject_answer(run) || !run.setup.options.forces_calls() => Streaming::IfLong,
        None => Streaming::AtOnce,
    };
    let mut reply = request_reply(run, streaming, frontend, |it| it.with_tools()).await?;
    if let Some(gap) = unread_match(run).filter(|_| reply.wants_chat) {
        send_back(run, &gap, String::new(), frontend);
        reply = request_reply(run, streaming, frontend, |it| it.with_tools()).await?;
    }
    if !reply.wants_chat {
        return Ok(reply);
    }
    let with_tools = run.session.used_tokens;
    let reply = request_reply(run, streaming, frontend, |it| it.without_tools()).await?;
    run.session.used_tokens = run.session.used_tokens.max(with_tools + reply.usage.reply_tokens);
    Ok(reply)
}

/// Ends the run with an answer. Under a schema, an answer that was found with tools is given again as JSON.
async fn conclude(run: &mut Run<'_>, mut reply: ModelReply, frontend: &mut impl Frontend) -> Result<StopReason, Error> {
    if run.setup.options.schema.is_some() && !reply.fits_schema && !reply.is_cut {
        let prose = reply.answer;
        reply = request_reply(run, Streaming::AtOnce, frontend, |it| it.restatement(&prose)).await?;
    }
    let goal = run.session.goal();
    if let Some(text) = goal.deliverables().filter(|_| run.setup.options.schema.is_none()) {
        // The model's own words still matter if a part of the work has failed.
        let has_failed = goal.steps.iter().any(|step| step.outcome == Outcome::Failed);
        reply.answer = if has_failed { format!("{text}\n\n{}", reply.answer) } else { text };
    }
    if reply.answer.trim().is_empty() {
        return Ok(if reply.is_cut { StopReason::OutOfTokens } else { StopReason::Silent });
    }
    if !reply.is_shown && (run.setup.options.schema.is_none() || reply.fits_schema) {
        frontend.show(Event::Answer { text: reply.answer.clone() });
    }
    if run.setup.options.schema.is_some() {
        std::mem::take(&mut run.session.goal_mut().footnotes)
            .into_iter()
            .for_each(|text| frontend.show(Event::Note { text }));
    } else if !run.session.goal_mut().footnotes.is_empty() {
        let text = run.session.goal_mut().footnote_text();
        reply.answer += &text;
        frontend.show(Event::Sources { sources: run.session.goal().sources.clone() });
        frontend.show(Event::Answer { text });
    }
    run.session.goal_mut().reasoning = reply.reasoning;
    let answered = run.session.report(reply.answer, frontend);
    Ok(if reply.is_cut { StopReason::OutOfTokens } else { answered })
}
