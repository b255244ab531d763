//! The agent loop: asks the model, runs its tool calls, and checks its answer against what the calls did.

use super::listen::{ModelReply, Showing};
use super::record::{Outcome, Step};
use super::review::{Gap, Verdict};
use super::{Agent, Event, Frontend, StopReason, checks};
use claw_chat::{Error, Model};

impl Agent {
    /// Works on the goal until there is an answer, or a reason to stop.
    pub async fn run(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Result<StopReason, Error> {
        self.guard_secrets(model);
        let ending = self.work(&self.guarded(model), frontend).await;
        if ending.is_err() {
            self.save(frontend);
        }
        ending
    }

    async fn work(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Result<StopReason, Error> {
        let mut pending = Vec::from_iter(self.pending.take());
        if pending.is_empty() {
            self.save(frontend);
        }
        if let Some(warning) = self.warning.take() {
            frontend.show(Event::Note { text: format!("warning: {warning}") });
        }
        if let Some(ending) = self.digest_input(model, frontend).await? {
            return Ok(ending);
        }
        if !self.options.tools || self.needs_no_tools(model, frontend).await {
            let reply = self.request_reply(model, Showing::AtOnce, frontend, Self::talk).await?;
            return self.conclude(reply, model, frontend).await;
        }
        self.seek_plan(model, frontend).await;

        let mut steps = 0;
        let mut objections = Vec::new();
        loop {
            for step in pending.drain(..) {
                if steps == self.options.step_limit() {
                    return Ok(StopReason::OutOfSteps);
                }
                steps += 1;
                match self.execute(step, model, frontend).await {
                    Progress::Continue if self.take_steering(None, frontend) => break,
                    Progress::Continue => {}
                    Progress::Redirected => break,
                    Progress::Refused => return Ok(StopReason::Refused),
                }
            }
            // The repair tool found no fix. A small model would go on to guess and leave the files changed, so the run
            // ends.
            let failing = self.conversation.current().steps.last().and_then(|step| step.failing.clone());
            if let Some(command) = failing.filter(|_| self.options.asks_first()) {
                return Ok(self.give_up(&Gap::Failing(command), String::new(), frontend));
            }
            let is_stuck = checks::is_stuck(self.conversation.current());
            let is_rescued = (is_stuck || self.keeps_failing()) && self.seek_rescue(frontend).await;
            let is_steered = self.take_steering(None, frontend);
            if is_stuck && !is_rescued && !is_steered {
                return Ok(StopReason::Stuck);
            }

            let reply = self.next_reply(model, frontend).await?;
            if reply.is_cut {
                return self.conclude(reply, model, frontend).await;
            } else if !reply.calls.is_empty() {
                pending = Step::all_of(reply.calls, reply.reasoning);
                continue;
            } else if self.take_steering(Some(&reply.answer), frontend)
                || reply.answer.trim().is_empty() && self.seek_rescue(frontend).await
            {
                continue;
            }
            match self.review(&reply.answer, model, frontend).await {
                Verdict::Agrees => return self.conclude(reply, model, frontend).await,
                Verdict::Steered => {}
                Verdict::Refused => return Ok(StopReason::Refused),
                Verdict::Disagrees(gap)
                    if objections.contains(&gap) || self.options.read_only && gap.needs_change() =>
                {
                    return Ok(self.give_up(&gap, reply.answer, frontend));
                }
                Verdict::Disagrees(gap) => {
                    self.object(&gap, reply.answer, frontend);
                    objections.push(gap);
                }
            }
        }
    }

    /// Returns the model's next tool calls, or its answer. An answer is not streamed while the review could still
    /// reject it.
    async fn next_reply(&mut self, model: &dyn Model, frontend: &mut impl Frontend) -> Result<ModelReply, Error> {
        if self.options.asks_first() {
            self.intent(model, frontend).await;
        }
        let showing = match self.options.schema {
            Some(_) => Showing::Never,
            None if self.conversation.current().deliverables().is_some() => Showing::Never,
            None if self.may_reject_answer() || !self.options.forces_calls() => Showing::IfLong,
            None => Showing::AtOnce,
        };
        let mut reply = self.request_reply(model, showing, frontend, Self::request).await?;
        if let Some(gap) = self.unread_match().filter(|_| reply.wants_talk) {
            self.object(&gap, String::new(), frontend);
            reply = self.request_reply(model, showing, frontend, Self::request).await?;
        }
        if !reply.wants_talk {
            return Ok(reply);
        }
        let with_tools = self.used;
        let reply = self.request_reply(model, showing, frontend, Self::talk).await?;
        self.used = self.used.max(with_tools + reply.usage.reply_tokens);
        Ok(reply)
    }

    /// Ends the run with an answer. Under a schema, an answer that was found with tools is given again as JSON.
    async fn conclude(
        &mut self,
        mut reply: ModelReply,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Result<StopReason, Error> {
        if self.options.schema.is_some() && !reply.fits_schema && !reply.is_cut {
            let prose = reply.answer;
            reply = self.request_reply(model, Showing::AtOnce, frontend, |agent| agent.restatement(&prose)).await?;
        }
        let goal = self.conversation.current();
        if let Some(text) = goal.deliverables().filter(|_| self.options.schema.is_none()) {
            // The model's own words still matter if a part of the work has failed.
            let has_failed = goal.steps.iter().any(|step| step.outcome == Outcome::Failed);
            reply.answer = if has_failed { format!("{text}\n\n{}", reply.answer) } else { text };
        }
        if reply.answer.trim().is_empty() {
            return Ok(if reply.is_cut { StopReason::OutOfTokens } else { StopReason::Silent });
        }
        if !reply.is_shown && (self.options.schema.is_none() || reply.fits_schema) {
            frontend.show(Event::Answer { text: reply.answer.clone() });
        }
        if self.options.schema.is_some() {
            std::mem::take(&mut self.goal().footnotes).into_iter().for_each(|text| frontend.show(Event::Note { text }));
        } else if !self.goal().footnotes.is_empty() {
            let text = self.goal().footnote_text();
            reply.answer += &text;
            frontend.show(Event::Answer { text });
        }
        self.goal().reasoning = reply.reasoning;
        let answered = self.report(reply.answer, frontend);
        Ok(if reply.is_cut { StopReason::OutOfTokens } else { answered })
    }

    /// Adds what the user has typed during the run to the goal, after `answer` if the model had just given one. Returns
    /// false if the user has typed nothing.
    fn take_steering(&mut self, answer: Option<&str>, frontend: &mut impl Frontend) -> bool {
        let Some(words) = frontend.steering() else { return false };
        frontend.show(Event::Note { text: format!("You added: {words}") });
        self.goal().steer(words, answer);
        self.save(frontend);
        true
    }
}

/// How the loop continues after a tool call.
#[derive(PartialEq)]
pub(super) enum Progress {
    Continue,
    /// The user declined and said why, so the model is asked again before any further call.
    Redirected,
    Refused,
}
