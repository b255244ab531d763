//! Executes one tool call. The call is stored before it runs, so that after a crash claw knows that it may have run.

use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;

use super::checks::{self, REPEAT_NOTE};
use super::listen::progress;
use super::record::{Call, Outcome, Step};
use super::turn::Progress;
use super::{Agent, Aid, Approval, Event, Frontend, Need};
use claw_chat::Model;
use claw_home::keys;
use claw_tools::{Action, Context, Effect, Output, Preview, Report, Scope, ToolError};

const LOSS_NOTE: &str = "Not done, because most of the file's text would be lost. If that is meant, call again.";
const DOUBLE_NOTE: &str = "You have made that change. For another place, say which; otherwise go on, or answer.";

impl Agent {
    /// Executes a tool call that does not come from the agent loop, as a step of the current goal. Returns false if the
    /// user refuses it.
    pub async fn make(&mut self, call: Call, model: &dyn Model, frontend: &mut impl Frontend) -> bool {
        let step = Step { is_vouched: true, ..Step::new(call) };
        self.guard_secrets(model);
        self.execute(step, &self.guarded(model), frontend).await != Progress::Refused
    }

    /// Checks a tool call, gets approval for it, runs it exactly as written, and stores the step.
    pub(super) async fn execute(&mut self, step: Step, model: &dyn Model, frontend: &mut impl Frontend) -> Progress {
        let call = step.call.clone();
        frontend.show(Event::Call { name: call.name.clone(), arguments: call.arguments.clone() });
        let effect = self.registry.get(&call.name).map_or(Effect::Read, |tool| tool.effect());
        let steps = self.conversation.visible_steps();
        let earlier = checks::earlier_step(&call, steps).filter(|_| self.options.has(Aid::Guards)).cloned();
        let doubles_change = checks::doubles_change(effect, earlier.as_ref());
        let may_have_run = self.conversation.is_doubtful(&call);
        self.goal().steps.push(step);
        let planned = match doubles_change {
            true => Ok(Err(ToolError::Other(DOUBLE_NOTE.to_owned()))),
            false => self.plan_with_releases(effect, model, frontend).await,
        };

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
        let mut output = result.unwrap_or_else(|error| {
            let succeeded = matches!(error, ToolError::TimedOut { .. }).then_some(false);
            Output { succeeded, ..error.to_string().into() }
        });
        self.settle_withheld(&mut output, frontend).await;
        output.text = keys::masked(&output.text);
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

    /// Records that the user declined the last tool call and gave a reason. The model tries again with that reason.
    pub fn decline(&mut self, reason: String) {
        if let Some(step) = self.goal().steps.last_mut().filter(|step| step.outcome == Outcome::NotRun) {
            step.outcome = Outcome::Failed;
        }
        self.goal().steer(reason, None);
    }

    /// Plans the last step, and plans it again each time that the user releases a secret file that it needs.
    async fn plan_with_releases(
        &mut self,
        effect: Effect,
        model: &dyn Model,
        frontend: &mut impl Frontend,
    ) -> Result<Result<Action, ToolError>, Approval> {
        let step = self.conversation.last_step().clone();
        loop {
            match self.plan(&step, effect, model, frontend).await? {
                Err(ToolError::Secret(path)) => match self.seek_release(path, frontend).await {
                    Approval::Yes => {}
                    refusal => return Err(refusal),
                },
                planned => return Ok(planned),
            }
        }
    }

    /// Turns a tool call into an action. The outer error means that something the tool had to run first was not
    /// approved.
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

    /// Runs `work`, and forwards its progress reports and approval requests to the frontend. A refusal cancels the
    /// work.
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
                        () if self.has_untrusted_text(None) => Need::AfterUntrustedText,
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
        if !frontend.may_act() {
            return Approval::No;
        }
        let is_made_up = action.sends.as_ref().is_some_and(|outgoing| self.is_made_up(outgoing));
        let preview = match action.preview.clone() {
            Some(preview) => preview,
            None if is_made_up => Preview::Web { name, arguments: arguments.to_string() },
            None if may_have_run => Preview::call(name, arguments),
            None => return Approval::Yes,
        };
        let need = match effect {
            _ if may_have_run => Need::MayHaveRun,
            _ if is_made_up => Need::Web,
            Effect::Store | Effect::Run if self.has_untrusted_text(action.source.as_deref()) => {
                Need::AfterUntrustedText
            }
            Effect::Store => return Approval::Yes,
            _ if action.is_unconfined => Need::Unconfined,
            _ if action.loses_text && !was_warned(earlier) => Need::LosesText,
            _ => Need::Usual,
        };
        // The step is saved first, since the approval may come after a restart.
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
        if effect >= Effect::Write {
            self.turn.open()?;
            self.note_turn();
        }
        self.conversation.last_step().program = action.source.clone();
        if effect.changes_things() {
            let step = self.conversation.last_step();
            step.outcome = Outcome::Doubtful;
            step.result = "Interrupted; it may have run.".to_owned();
            self.save(frontend);
        }
        // Changes that a cancelled call or a project's check left in the turn are discarded, since this step did not
        // make them.
        self.turn.take_program_changes();
        let started = Instant::now();
        let result = action.run_in(&self.turn).await;
        self.conversation.last_step().millis = started.elapsed().as_millis() as u64;
        self.conversation.last_step().changes = self.turn.take_program_changes();
        self.note_turn();
        result
    }

    fn note_turn(&mut self) {
        let id = self.turn.id();
        let turns = &mut self.goal().turns;
        turns.extend(id.filter(|id| !turns.contains(id)));
    }
}

/// True if the model was already told that this same call would delete most of a file's text.
fn was_warned(earlier: Option<&Step>) -> bool {
    earlier.is_some_and(|step| step.is_doubted)
}
