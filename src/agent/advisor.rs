//! The advisor: a second model that plans before a goal or helps a run that is stuck. It only gives advice, and has no
//! tools.

use std::sync::Arc;

use rusqlite::params;

use super::listen::{Showing, listen};
use super::record::{Advice, Goal, Outcome};
use super::{Agent, Event, Frontend};
use claw_chat::{Message, Model, Request};
use claw_home::{AdvisorConfig, Database, HomeError, Planning};

/// After this many failed steps in a row, the advisor is asked.
const MAX_FAILURES: usize = 3;
const MAX_TOKENS: usize = 1024;
/// Advice is truncated to this length, since a small model has to read it.
const MAX_ADVICE_CHARACTERS: usize = 1500;
/// Maximum length of each text that the advisor is shown.
const MAX_SHOWN_CHARACTERS: usize = 1500;
const MAX_SHOWN_STEPS: usize = 6;
const DAY_MILLISECONDS: i64 = 24 * 3600 * 1000;
/// A stored time that is further in the future than this was written while the clock was wrong.
const MAX_SKEW_MILLISECONDS: i64 = 60_000;

#[derive(Clone)]
pub struct Advisor {
    pub model: Arc<dyn Model>,
    pub config: AdvisorConfig,
    /// Records the consultations, so that the limits hold across processes.
    pub database: Database,
}

impl Advisor {
    /// Records a consultation and returns the number in the last 24 hours, including this one. Returns `None` if the
    /// daily limit or the cooldown forbids it.
    fn count(&self, is_rescue: bool) -> Result<Option<u32>, HomeError> {
        let now = claw_util::now();
        self.database.write(|it| {
            it.execute(
                "DELETE FROM consultations WHERE time NOT BETWEEN ? AND ?",
                [now - DAY_MILLISECONDS, now + MAX_SKEW_MILLISECONDS],
            )?;
            let query = "SELECT count(*), count(*) FILTER (WHERE is_rescue AND time > ?) FROM consultations";
            let since = now - self.config.cooldown.milliseconds();
            let (today, lately) = it.query_row(query, [since], |row| <(u32, u32)>::try_from(row))?;
            if today >= self.config.per_day || is_rescue && lately > 0 {
                return Ok(None);
            }
            it.execute("INSERT INTO consultations VALUES (?, ?)", params![now, is_rescue]).map(|_| Some(today + 1))
        })
    }
}

impl Agent {
    pub(super) async fn seek_plan(&mut self, model: &dyn Model, frontend: &mut impl Frontend) {
        let goal = self.conversation.current();
        let is_due = match self.advisor.as_ref().map_or(Planning::Never, |advisor| advisor.config.plan) {
            _ if !goal.steps.is_empty() || !goal.counsel.is_empty() => false,
            Planning::Never => false,
            Planning::Complex => self.answers("yes", "needs_plan", &goal.words, model, frontend).await,
            Planning::Always => true,
        };
        if is_due {
            self.seek(false, frontend).await;
        }
    }

    /// Asks the advisor to help a run that is stuck. Returns true if there is new advice to continue with.
    pub(super) async fn seek_rescue(&mut self, frontend: &mut impl Frontend) -> bool {
        self.advisor.as_ref().is_some_and(|advisor| advisor.config.rescue) && self.seek(true, frontend).await
    }

    pub(super) fn keeps_failing(&self) -> bool {
        let steps = self.conversation.current().steps.iter().rev();
        steps.take_while(|step| step.outcome == Outcome::Failed).count() >= MAX_FAILURES
    }

    /// Asks the advisor, and returns true if it gave advice. After any failure, the run continues without advice.
    async fn seek(&mut self, is_rescue: bool, frontend: &mut impl Frontend) -> bool {
        let number = self.conversation.current().counsel.len() + 1;
        let Some(advisor) = self.advisor.clone().filter(|it| number <= it.config.per_goal) else { return false };
        let AdvisorConfig { per_goal, per_day, .. } = advisor.config;
        let asked = async {
            let Some(today) = advisor.count(is_rescue)? else {
                anyhow::bail!("its cooldown or its cap of {per_day} a day holds");
            };
            let (name, what) = (advisor.config.model.as_deref().unwrap_or_default(), ["a plan", "a way out"]);
            let what = what[usize::from(is_rescue)];
            let note = format!(
                "{name} is asked for {what}: {number} of {per_goal} for this goal, {today} of {per_day} today."
            );
            frontend.show(Event::Note { text: note.clone() });
            let request =
                self.case(self.options.prompts.text(if is_rescue { "advisor-rescue.md" } else { "advisor-plan.md" }));
            let reply = listen(
                self.guarded(advisor.model.as_ref()).chat(request),
                Showing::Never,
                &mut String::new(),
                frontend,
            )
            .await?;
            anyhow::ensure!(!reply.answer.trim().is_empty(), "it said nothing");
            Ok((note, format!("{:.MAX_ADVICE_CHARACTERS$}", reply.answer.trim())))
        };
        let (note, text) = match asked.await {
            Ok(advice) => advice,
            Err(error) => {
                frontend.show(Event::Note { text: format!("The advisor gives no advice: {error}.") });
                return false;
            }
        };
        frontend.show(Event::Reasoning { text: format!("{text}\n") });
        let goal = self.conversation.current_mut();
        goal.counsel.push(Advice { after: goal.steps.len(), note, text });
        self.save(frontend);
        true
    }

    /// Builds the advisor's request from the current goal and its latest steps. It includes nothing from the profile,
    /// the memory or earlier goals.
    fn case(&self, instructions: &str) -> Request {
        let Goal { words, files, steps, .. } = self.conversation.current();
        let tools: Vec<_> = self.request().tools.into_iter().map(|tool| tool.name).collect();
        let clip = |text: &str| format!("{text:.MAX_SHOWN_CHARACTERS$}");
        let files = clip(files.as_deref().unwrap_or_default());
        let mut case = format!("Its tools: {}\n\nFiles:\n{files}\n\nGoal:\n{}", tools.join(", "), clip(words));
        for step in &steps[steps.len().saturating_sub(MAX_SHOWN_STEPS)..] {
            let arguments = clip(&step.call.arguments.to_string());
            case += &format!("\n\nCall: {} {arguments}\nResult:\n{}", step.call.name, clip(&step.result));
        }
        let messages = vec![Message::System(instructions.trim().to_owned()), Message::User(case)];
        Request { messages, max_tokens: Some(MAX_TOKENS), ..Request::default() }
    }
}
