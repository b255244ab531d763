//! The `start_task`, `ask_user` and `schedule_*` tools.

use std::sync::{Arc, Mutex};

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::error::{QueueError, Result, refused};
use super::{JobSpec, Kind, Queue, QueueTx, Schedule, TimeReading, now, zone_named};
use claw_assistant::AgentPermissions;
use claw_chat::ToolSpec;
use claw_tools::arguments::Parameter::{Count, OptionalText, Text};
use claw_tools::arguments::{count, optional_text, spec, text};
use claw_tools::{Action, Context, Effect, Group, Preview, Registry, Tool, ToolError};
use claw_util::locked;

pub const ASK: &str = "ask_user";

/// The agent and conversation that call these tools. A task or schedule that they create inherits all of this.
#[derive(Clone)]
pub struct Caller {
    pub queue: Queue,
    pub permissions: AgentPermissions,
    pub folder: String,
    /// Folders of the agents that spawned the caller.
    pub above: Vec<String>,
    pub origin: Option<i64>,
    pub chat: Option<String>,
    /// The user's time zone, if it is not this machine's.
    pub zone: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Start,
    Add,
    List,
    Remove,
}

struct SchedulingTool {
    caller: Caller,
    verb: Verb,
    /// True if the caller may start a task for its own agent. Only a person's message may, so that jobs cannot
    /// multiply.
    may_start_own: bool,
}

struct Ask(Arc<Mutex<String>>);

impl Caller {
    /// Returns the caller for a person's own conversation, which is no job of the queue.
    pub fn direct(queue: Queue, permissions: AgentPermissions, folder: String) -> Self {
        Self { queue, permissions, folder, above: Vec::new(), origin: None, chat: None, zone: None }
    }
}

/// Registers the tools that a job of this kind may use. `ask_user` reads the user's answer from `words`.
pub fn register(caller: Caller, kind: Kind, words: &Arc<Mutex<String>>, registry: &mut Registry) {
    let verbs: &[Verb] = match kind {
        Kind::Message => &[Verb::Start, Verb::Add, Verb::List, Verb::Remove],
        _ if caller.permissions.agent().spawn.is_empty() => &[],
        _ => &[Verb::Start],
    };
    for &verb in verbs {
        registry.register_in(
            Group::SCHEDULE,
            SchedulingTool { caller: caller.clone(), verb, may_start_own: kind == Kind::Message },
        );
    }
    if kind == Kind::Task {
        registry.register_in(Group::new("questions", "ask the user"), Ask(Arc::clone(words)));
    }
}

/// Returns the question if the preview is of an `ask_user` call.
pub(super) fn question_in(preview: &Preview) -> Option<String> {
    match preview {
        Preview::Call { name, arguments, .. } if name == ASK => Some(arguments.clone()),
        _ => None,
    }
}

impl Tool for SchedulingTool {
    fn spec(&self) -> ToolSpec {
        match (self.verb, &self.caller.permissions.agent().spawn[..]) {
            (Verb::Start, []) => spec(
                "start_task",
                "Have a long job done in the background.",
                r#"goal="Sort the photos by year""#,
                &[Text("goal")],
            ),
            (Verb::Start, agents @ [first, ..]) => {
                let summary =
                    format!("Have a job done in the background, or by one of these agents: {}.", agents.join(", "));
                let example = format!(r#"goal="Sort the photos by year", agent="{first}""#);
                spec("start_task", &summary, &example, &[Text("goal"), OptionalText("agent")])
            }
            (Verb::Add, _) => spec(
                "schedule_add",
                "Have something done later, or regularly. Give the time in the user's own words, like \"in 20 minutes\" or \
                \"tomorrow at 17:00\". For a plain reminder, start the goal with \"Remind me:\".",
                r#"when="every monday at 9:00", goal="Read plan.txt and tell me what is due""#,
                &[Text("when"), Text("goal")],
            ),
            (Verb::List, _) => spec("schedule_list", "List the reminders and schedules.", "", &[]),
            (Verb::Remove, _) => spec("schedule_remove", "Remove a reminder or schedule.", "id=3", &[Count("id")]),
        }
    }

    fn effect(&self) -> Effect {
        if self.verb == Verb::List { Effect::Read } else { Effect::Store }
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let Caller { permissions, folder, chat, .. } = self.caller.clone();
        // An agent sees only its own schedules, and a chat sees only those that report to it or its topics.
        let (ids, service) =
            (permissions.ids(), chat.as_ref().and_then(|chat| chat.split(':').next().map(String::from)));
        let whole_chat = |address: &Option<String>| address.as_deref().map(|it| super::split_topic(it).0.to_owned());
        let own_chat = whole_chat(&chat);
        let is_own = move |it: &Schedule| {
            let is_agents =
                it.spec.agents == ids || it.spec.agents.is_empty() && ids == AgentPermissions::default().ids();
            is_agents && (own_chat.is_none() || [&own_chat, &service].contains(&&whole_chat(&it.spec.chat)))
        };
        Ok(match self.verb {
            Verb::Start => {
                let (permissions, own) = self.delegate(optional_text(arguments, "agent")?).map_err(failed)?;
                let mut spec = self.job_spec(arguments, Kind::Task, &permissions)?;
                spec.above.extend((own != folder).then_some(folder));
                self.action(arguments, move |it| Ok(format!("Task {} is started.", it.start(&own, spec)?.id)))
            }
            Verb::Add => {
                let when = text(arguments, "when")?;
                let reading = TimeReading::without_model(when, &self.zone()?, now()).map_err(failed)?;
                self.add(arguments, reading.ok_or_else(|| failed(TimeReading::unread(when, "there is none here")))?)?
            }
            Verb::List => self.action(arguments, move |tx| {
                let line = |it: Schedule| {
                    format!("id {}: {} ({}; next: {})", it.id, it.summary_line(), it.recurrence(), it.next_run())
                };
                let lines: Vec<_> = tx.schedules().all()?.into_iter().filter(is_own).map(line).collect();
                Ok(if lines.is_empty() { "There are none.".to_owned() } else { lines.join("\n") })
            }),
            Verb::Remove => {
                let id = count(arguments, "id")? as i64;
                self.action(arguments, move |tx| match tx.schedules().get(id).is_ok_and(|it| is_own(&it)) {
                    true => Ok(format!("Removed: {}", tx.schedules().remove(id)?.summary_line())),
                    false => refused("There is no such id. Use schedule_list"),
                })
            }
        })
    }

    /// Has the model read a time that is in none of the fixed forms. The user then sees its runs before it is saved.
    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        mut context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            if self.verb != Verb::Add {
                return self.plan(arguments);
            }
            let (when, zone) = (text(arguments, "when")?, self.zone()?);
            if let Some(reading) = TimeReading::without_model(when, &zone, now()).map_err(failed)? {
                return self.add(arguments, reading);
            }
            let reading = TimeReading::by_model(when, &zone, now(), &mut context.model).await.map_err(failed)?;
            let mut action = self.add(arguments, reading)?;
            action.needs_review = true;
            Ok(action)
        })
    }
}

impl SchedulingTool {
    fn add(&self, arguments: &Value, reading: TimeReading) -> Result<Action, ToolError> {
        let (zone, now) = (self.zone()?, now());
        let timing = match reading {
            TimeReading::Clear(timing) => timing,
            TimeReading::Unclear { question, options } => {
                let options: String =
                    options.iter().map(|timing| format!("\n- {}", timing.preview(&zone, now))).collect();
                return Err(ToolError::Other(format!(
                    "Nothing is set. Do not guess, but ask the user: {question}{options}"
                )));
            }
        };
        let spec = self.job_spec(arguments, Kind::Schedule, &self.caller.permissions)?;
        let schedule = Schedule::phrased(&timing, text(arguments, "when")?, &zone, spec, now).map_err(failed)?;
        let (schedule, runs) =
            (Schedule { folder: Some(self.caller.folder.clone()), ..schedule }, timing.preview(&zone, now));
        let preview = Preview::call(self.spec().name, format!("{}\n{runs}", schedule.spec.words));
        let mut action = self
            .action(arguments, move |tx| Ok(format!("Schedule {} is set. {runs}.", tx.schedules().add(schedule)?.id)));
        action.preview = Some(preview);
        Ok(action)
    }

    fn zone(&self) -> Result<jiff::tz::TimeZone, ToolError> {
        zone_named(self.caller.zone.as_deref()).or_else(|_| zone_named(None)).map_err(failed)
    }

    fn job_spec(&self, arguments: &Value, kind: Kind, permissions: &AgentPermissions) -> Result<JobSpec, ToolError> {
        let Caller { above, origin, chat, zone, .. } = self.caller.clone();
        let words = text(arguments, "goal")?.trim().to_owned();
        Ok(JobSpec {
            kind,
            words,
            agents: permissions.ids(),
            above,
            chat,
            origin,
            zone,
            is_delegated: true,
            ..JobSpec::default()
        })
    }

    /// Returns the agent that is to run a task, and the folder that it runs in.
    fn delegate(&self, agent: Option<&str>) -> Result<(AgentPermissions, String)> {
        let Caller { queue, permissions, folder, .. } = &self.caller;
        match agent.map(str::trim).filter(|id| !id.is_empty() && !permissions.agent().spawn.is_empty()) {
            Some(id) => {
                let child = permissions.child(&queue.home.config()?, id)?;
                Ok((child.clone(), child.folder(folder.as_ref())?))
            }
            None if self.may_start_own => Ok((permissions.clone(), folder.clone())),
            None => refused("Call again with an agent"),
        }
    }

    fn action(&self, arguments: &Value, work: impl FnOnce(&QueueTx) -> Result<String> + Send + 'static) -> Action {
        let (queue, verb) = (self.caller.queue.clone(), self.verb);
        let preview = Preview::call(self.spec().name, arguments);
        Action::new((verb != Verb::List).then_some(preview), async move {
            let is_idle = matches!(verb, Verb::Start | Verb::Add) && !queue.is_served();
            Ok(queue.change(work).map_err(failed)? + if is_idle { " It waits until `claw serve` runs." } else { "" })
        })
    }
}

fn failed(error: QueueError) -> ToolError {
    ToolError::Other(format!("{error}."))
}

impl Tool for Ask {
    fn spec(&self) -> ToolSpec {
        let summary = "Ask the user for something that the goal needs and no file has.";
        spec(ASK, summary, r#"question="Which date shall I put?""#, &[Text("question")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    /// Asks the question as an approval request, so that it survives a restart.
    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (preview, words) = (Preview::call(ASK, text(arguments, "question")?), self.0.clone());
        Ok(Action::new(Some(preview), async move { Ok(format!("The user says: {}", locked(&words))) }))
    }
}
