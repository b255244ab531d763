//! The advisor: a second model that plans before a goal or helps a run that is stuck. It only gives advice, and has no
//! tools.

use std::sync::Arc;

use rusqlite::params;

use super::listen::{Streaming, listen};
use super::record::{Advice, Goal};
use super::run::Run;
use super::trust::MaskedModel;
use super::{Event, Frontend};
use claw_chat::{Message, Model, Request};
use claw_home::{AdvisorConfig, Database, HomeError, Planning};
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

pub async fn seek_plan(run: &mut Run<'_>, advisor: Option<&Advisor>, frontend: &mut impl Frontend) {
    let Some(advisor) = advisor else { return };
    let goal = run.session.goal();
    let is_due = match advisor.config.plan {
        _ if !goal.steps.is_empty() || !goal.advisor_replies.is_empty() => false,
        Planning::Never => false,
        Planning::Complex => run.answers("yes", "needs_plan", &goal.words, frontend).await,
        Planning::Always => true,
    };
    if is_due {
        consult(run, advisor, false, frontend).await;
    }
}

/// Asks the advisor to help a run that is stuck. Returns true if there is new advice to continue with.
pub async fn seek_rescue(run: &mut Run<'_>, advisor: Option<&Advisor>, frontend: &mut impl Frontend) -> bool {
    let Some(advisor) = advisor else { return false };
    advisor.config.rescue && consult(run, advisor, true, frontend).await
}

/// Asks the advisor, and returns true if it gave advice. After any failure, the run continues without advice.
async fn consult(run: &mut Run<'_>, advisor: &Advisor, is_rescue: bool, frontend: &mut impl Frontend) -> bool {
    let number = run.session.goal().advisor_replies.len() + 1;
    if number > advisor.config.per_goal {
        return false;
    }
    let AdvisorConfig { per_goal, per_day, .. } = advisor.config;
    let asked = async {
        let Some(today) = advisor.count(is_rescue)? else {
            anyhow::bail!("it is in its cooldown, or has reached its cap of {per_day} a day");
        };
        let name = advisor.config.model.as_deref().unwrap_or_default();
        let what = if is_rescue { "a way out" } else { "a plan" };
        let note =
            format!("{name} is asked for {what}: {number} of {per_goal} for this goal, {today} of {per_day} today.");
        frontend.show(Event::Note { text: note.clone() });
        let request = advice_request(
            run,
            run.setup.options.prompts.text(if is_rescue { "advisor-rescue.md" } else { "advisor-plan.md" }),
        );
        let reply = listen(
            MaskedModel::new(advisor.model.as_ref(), &run.setup.workspace, &run.session.conversation).chat(request),
            Streaming::Never,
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
    let goal = run.session.goal_mut();
    goal.advisor_replies.push(Advice { after: goal.steps.len(), note, text });
    run.session.save(frontend);
    true
}

/// Builds the advisor's request from the current goal and its latest steps. It includes nothing from the profile,
/// the memory or earlier goals.
fn advice_request(run: &Run<'_>, instructions: &str) -> Request {
    let Goal { words, files, steps, .. } = run.session.goal();
    let tools: Vec<_> = run.requests().with_tools().tools.into_iter().map(|tool| tool.name).collect();
    let clip = |text: &str| format!("{text:.MAX_SHOWN_CHARACTERS$}");
    let files = clip(files.as_deref().unwrap_or_default());
    let mut case = format!("Its tools: {}\n\nFiles:\n{files}\n\nGoal:\n{}", tools.join(", "), clip(words));
    for step in &steps[steps.len().saturating_sub(MAX_SHOWN_STEPS)..] {
        let arguments = clip(&step.call.arguments.to_string());
        case += &format!("\n\nCall: {} {arguments}\nResult:\n{}", step.call.name, clip(&step.result));
    }
    let messages = vec![Message::System(instructions.trim().to_owned()), Message::user(case)];
    Request { messages, max_tokens: Some(MAX_TOKENS), ..Request::default() }
}
