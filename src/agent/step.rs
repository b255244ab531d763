//! Making one call. It is on the record before it runs, so that after a crash it is known to be doubtful.

use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;

use super::checks::{self, REPEAT_NOTE};
use super::listen::progress;
use super::record::{Call, Outcome, Step};
use super::turn::Progress;
use super::{Agent, Aid, Approval, Event, Frontend, Need};
use crate::chat::Model;
use crate::tools::{Action, Context, Effect, Output, Preview, Report, Scope, ToolError};

const LOSS_NOTE: &str = "Not done, because most of the file's text would be lost. If that is meant, call again.";
const DOUBLE_NOTE: &str = "You have made that change. For another place, say which; otherwise go on, or answer.";

impl Agent {
    /// Makes a call that does not come from the loop, as a step of the goal at hand. False if the user refuses it.
    pub async fn make(&mut self, call: Call, model: &dyn Model, frontend: &mut impl Frontend) -> bool {
        let step = Step { is_vouched: true, ..Step::new(call) };
        self.execute(step, model, frontend).await != Progress::Refused
    }

    /// Checks a call, has it approved, runs it as it was written, and stores the step.
    pub(super) async fn execute(&mut self, step: Step, model: &dyn Model, frontend: &mut impl Frontend) -> Progress {
        let call = step.call.clone();
        frontend.show(Event::Call { name: call.name.clone(), arguments: call.arguments.clone() });
        let effect = self.registry.get(&call.name).map_or(Effect::Read, |tool| tool.effect());
        let steps = self.conversation.visible_steps();
        let earlier = checks::earlier_step(&call, steps).filter(|_| self.options.has(Aid::Guards)).cloned();
        let doubles_change = checks::doubles_change(effect, earlier.as_ref());
        let may_have_run = self.conversation.is_doubtful(&call);
        let planned = match doubles_change {
            true => Ok(Err(ToolError::Other(DOUBLE_NOTE.to_owned()))),
            false => self.plan(&step, effect, model, frontend).await,
        };
        self.goal().steps.push(step);

        let result = match planned {
            Ok(Ok(action)) => match self.approval(&action, effect, may_have_run, earlier.as_ref(), frontend).await {
                Approval::Yes => self.run_action(action, effect, frontend).await,
                Approval::Nobody if action.loses_text && !may_have_run && !was_warned(earlier.as_ref()) => {
                    self.conversation.last_step().is_doubted = true;
                    Err(ToolError::Other(LOSS_NOTE.to_owned()))
                }
                refusal => return self.take_refusal(refusal, call.name, frontend),
            },
            Ok(Err(error)) => Err(error),
            Err(refusal) => return self.take_refusal(refusal, call.name, frontend),
        };
        let ok = result.is_ok();
        let output = result.unwrap_or_else(|error| {
            let succeeded = matches!(error, ToolError::TimedOut { .. }).then_some(false);
            Output { succeeded, ..error.to_string().into() }
        });
        frontend.show(Event::Result { name: call.name, ok, content: output.text.clone() });
        self.known_files.learn(&output.known);

        let footnotes = &mut self.goal().footnotes;
        footnotes.extend(output.footnote.clone().filter(|footnote| !footnotes.contains(footnote)));
        let step = self.conversation.last_step();
        step.settle(ok.then_some(effect), output);
        let has_same_result = earlier.is_some_and(|it| it.result == step.result) && step.changes.is_empty();
        step.is_repeat = doubles_change || has_same_result;
        if has_same_result {
            step.result = format!("{}\n{REPEAT_NOTE}", step.result);
        }
        self.save(frontend);
        Progress::Continue
    }

    fn take_refusal(&mut self, refusal: Approval, name: String, frontend: &mut impl Frontend) -> Progress {
        let Approval::NoBecause(reason) = refusal else { return Progress::Refused };
        self.decline(reason);
        frontend.show(Event::Result { name, ok: false, content: "Not approved.".to_owned() });
        Progress::Redirected
    }

    /// The user has given a reason in place of approving the last call. The model tries again with it.
    pub fn decline(&mut self, reason: String) {
        if let Some(step) = self.goal().steps.last_mut().filter(|step| step.outcome == Outcome::NotRun) {
            step.outcome = Outcome::Failed;
        }
        self.goal().steer(reason, None);
    }

    /// The outer error is a refusal of something that the tool had to run first.
    async fn plan(
        &self,
        Step { call, is_vouched, .. }: &Step,
        effect: Effect,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Result<Result<Action, ToolError>, Approval> {
        let fault = |message: &str| Ok(Err(ToolError::Other(message.to_owned())));
        let Some(tool) = self.registry.get(&call.name) else { return fault("Use a declared tool.") };
        if self.options.read_only && effect.changes_things() {
            return fault("This run is read-only. Use a tool that only reads, or tell the user.");
        }
        let goal = self.conversation.current();
        let request = goal.request();
        let (mut context, reports) = Context::new(model, &self.options.prompts, &request);
        context.input = goal.digest.as_deref().or(goal.input.as_deref());
        context.language = goal.language();
        context.scope = match goal.wants().scope() {
            Scope::Lines | Scope::Summary if self.options.schema.is_some() => Scope::Whole,
            scope => scope,
        };
        let planned = self.supervise(tool.plan_with(&call.arguments, context), reports, frontend).await?;
        Ok(planned.and_then(|mut action| {
            action.loses_text &= self.options.has(Aid::Guards);
            if self.options.has(Aid::Guards) && !is_vouched {
                self.known_files.check(&action.must_know, &self.workspace, self.options.profile().unread_advice)?;
            }
            Ok(action)
        }))
    }

    /// Passes on what a tool reports while it works. A refusal ends the work.
    pub(super) async fn supervise<T>(
        &self,
        work: impl Future<Output = T>,
        mut reports: UnboundedReceiver<Report>,
        frontend: &mut impl Frontend,
    ) -> Result<T, Approval> {
        let mut work = std::pin::pin!(work);
        let mut outcome = None;
        loop {
            let report = tokio::select! {
                biased;
                Some(report) = reports.recv(), if outcome.is_none() || !reports.is_empty() => report,
                done = &mut work, if outcome.is_none() => {
                    outcome = Some(done);
                    continue;
                }
                else => return Ok(outcome.expect("the work has ended")),
            };
            match report {
                Report::Model(event) => progress(frontend)(&event),
                Report::Note(text) => frontend.show(Event::Note { text }),
                Report::Answer(text) => frontend.show(Event::Answer { text }),
                Report::Approval { preview, is_unconfined, reply } => {
                    let need = match () {
                        () if self.has_read_web() => Need::AfterWeb,
                        () if is_unconfined => Need::Unconfined,
                        () => Need::Usual,
                    };
                    frontend.show(preview.clone().into());
                    match frontend.approve(&preview, need).await {
                        Approval::Yes => _ = reply.send(()),
                        refusal => return Err(refusal),
                    }
                }
            }
        }
    }

    async fn approval(
        &mut self,
        action: &Action,
        effect: Effect,
        may_have_run: bool,
        earlier: Option<&Step>,
        frontend: &mut impl Frontend,
    ) -> Approval {
        let Call { name, arguments } = self.conversation.last_step().call.clone();
        let as_call = may_have_run.then(|| Preview::Call { name, arguments: arguments.to_string() });
        let Some(preview) = action.preview.clone().or(as_call) else { return Approval::Yes };
        let need = match effect {
            _ if may_have_run => Need::MayHaveRun,
            Effect::Store | Effect::Run if self.has_read_web() => Need::AfterWeb,
            Effect::Store => return Approval::Yes,
            _ if action.is_unconfined => Need::Unconfined,
            _ if action.loses_text && !was_warned(earlier) => Need::LosesText,
            _ => Need::Usual,
        };
        // The approval may come after a restart.
        self.save(frontend);
        frontend.show(preview.clone().into());
        frontend.approve(&preview, need).await
    }

    async fn run_action(
        &mut self,
        action: Action,
        effect: Effect,
        frontend: &mut impl Frontend,
    ) -> Result<Output, ToolError> {
        if effect.changes_things() {
            let step = self.conversation.last_step();
            step.outcome = Outcome::Doubtful;
            step.result = "Interrupted; it may have run.".to_owned();
            self.save(frontend);
        }
        let before = (effect == Effect::Run).then(|| self.workspace.scan()).flatten();
        let started = Instant::now();
        let result = action.run().await;
        self.conversation.last_step().millis = started.elapsed().as_millis() as u64;
        if let Some((before, after)) = before.and_then(|before| Some((before, self.workspace.scan()?))) {
            self.conversation.last_step().changes = before.changes(&after);
        }
        result
    }

    /// True if this turn has text from the web. Failed calls count, since an error can contain page text.
    pub fn has_read_web(&self) -> bool {
        let tools = self.conversation.current().steps.iter().filter_map(|step| self.registry.get(&step.call.name));
        self.conversation.current().is_foreign || tools.map(|tool| tool.effect()).any(Effect::brings_untrusted_text)
    }
}

/// Whether the model has been told that this very call loses text, and has made it again.
fn was_warned(earlier: Option<&Step>) -> bool {
    earlier.is_some_and(|step| step.is_doubted)
}
