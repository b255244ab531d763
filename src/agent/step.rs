//! Executes one tool call. The call is stored before it runs, so that after a crash claw knows that it may have run.

use std::time::Instant;

use super::checks::{self, REPEAT_NOTE};
use super::record::{Call, Outcome, Step};
use super::run::Run;
use super::secrets::seek_release;
use super::secrets::settle_withheld;
use super::session::Session;
use super::{Aid, Approval, Event, Frontend, Need, trust};
use claw_home::keys;
use claw_tools::{Action, Context, Effect, Group, Output, Preview, Registry, Scope, ToolError, description};

const LOSS_NOTE: &str = "Not done, because most of the file's text would be lost. If that is meant, call again.";
const DOUBLE_NOTE: &str = "You have made that change. For another place, say which; otherwise go on, or answer.";

/// Checks a tool call, gets approval for it, runs it exactly as written, and stores the step.
pub async fn execute(run: &mut Run<'_>, step: Step, frontend: &mut impl Frontend) -> Progress {
    let call = step.call.clone();
    frontend.show(Event::Call { name: call.name.clone(), arguments: call.arguments.clone() });
    let effect = run.setup.registry.get(&call.name).map_or(Effect::Read, |tool| tool.effect());
    let steps = run.session.conversation.visible_steps();
    let earlier = checks::earlier_step(&call, steps).filter(|_| run.setup.options.has(Aid::Guards)).cloned();
    let doubles_change = checks::doubles_change(effect, earlier.as_ref());
    let may_have_run = run.session.conversation.is_doubtful(&call);
    run.session.goal_mut().steps.push(step);
    let planned = match doubles_change {
        true => Ok(Err(ToolError::Other(DOUBLE_NOTE.to_owned()))),
        false => plan_with_releases(run, effect, frontend).await,
    };

    let result = match planned {
        Ok(Ok(action)) => match approval(run, &action, effect, may_have_run, earlier.as_ref(), frontend).await {
            Approval::Yes => run_action(run, action, effect, frontend).await,
            Approval::Nobody if action.loses_text && !may_have_run && !was_warned(earlier.as_ref()) => {
                run.session.last_step().is_doubted = true;
                Err(ToolError::Other(LOSS_NOTE.to_owned()))
            }
            refusal => return take_refusal(run.session, refusal, call.name, frontend),
        },
        Ok(Err(error)) => Err(error),
        Err(refusal) => return take_refusal(run.session, refusal, call.name, frontend),
    };
    let ok = result.is_ok();
    let mut output = result.unwrap_or_else(|error| match error {
        ToolError::TimedOut { .. } => timed_out(&error, &run.setup.registry),
        error => error.to_string().into(),
    });
    settle_withheld(run, &mut output, frontend).await;
    output.text = keys::masked(&output.text);
    frontend.show(Event::Result { name: call.name, ok, content: output.text.clone() });
    run.session.known_files.learn(&output.known);

    let footnotes = &mut run.session.goal_mut().footnotes;
    footnotes.extend(output.footnote.clone().filter(|footnote| !footnotes.contains(footnote)));
    let sources = &mut run.session.goal_mut().sources;
    sources.extend(output.source.take().filter(|source| !sources.contains(source)));
    let step = run.session.last_step();
    step.settle(ok.then_some(effect), output);
    let has_same_result = earlier.is_some_and(|it| it.result == step.result) && step.changes.is_empty();
    step.is_repeat = doubles_change || has_same_result;
    if has_same_result {
        step.result = format!("{}\n{REPEAT_NOTE}", step.result);
    }
    run.session.save(frontend);
    Progress::Continue
}

/// Returns the result of a command that has timed out. It may be a server, so the model gets the tools for one.
fn timed_out(error: &ToolError, registry: &Registry) -> Output {
    let tools = registry.specs_in(&[Group::TERMINAL]);
    let offer = tools.iter().map(description).reduce(|all, next| all + "\n" + &next);
    let offer = offer.map(|offer| format!("\nFor a program that keeps running, you can now call:\n{offer}"));
    let loaded = tools.into_iter().map(|tool| tool.name).collect();
    Output { succeeded: Some(false), loaded, ..format!("{error}{}", offer.unwrap_or_default()).into() }
}

fn take_refusal(session: &mut Session, refusal: Approval, name: String, frontend: &mut impl Frontend) -> Progress {
    let Approval::NoBecause(reason) = refusal else { return Progress::Refused };
    session.decline(reason);
    frontend.show(Event::Result { name, ok: false, content: "Not approved.".to_owned() });
    Progress::Redirected
}

/// Plans the last step, and plans it again each time that the user releases a secret file that it needs.
async fn plan_with_releases(
    run: &mut Run<'_>,
    effect: Effect,
    frontend: &mut impl Frontend,
) -> Result<Result<Action, ToolError>, Approval> {
    let step = run.session.last_step().clone();
    loop {
        match plan(run, &step, effect, frontend).await? {
            Err(ToolError::Secret(path)) => match seek_release(run, path, frontend).await {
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
    run: &Run<'_>,
    Step { call, is_vouched, .. }: &Step,
    effect: Effect,
    frontend: &mut impl Frontend,
) -> Result<Result<Action, ToolError>, Approval> {
    let fault = |message: &str| Ok(Err(ToolError::Other(message.to_owned())));
    let Some(tool) = run.setup.registry.get(&call.name) else { return fault("Use a declared tool.") };
    if run.setup.options.read_only && effect.changes_things() {
        return fault("This run is read-only. Use a tool that only reads, or tell the user.");
    }
    let goal = run.session.goal();
    let request = goal.request();
    let (mut context, reports) = Context::new(run.model, &run.setup.options.prompts, &request);
    context.input = goal.digest.as_deref().or(goal.input.as_deref());
    context.language = goal.language();
    context.scope = match goal.wants().scope() {
        Scope::Lines | Scope::Summary if run.setup.options.schema.is_some() => Scope::Whole,
        scope => scope,
    };
    let planned = run.supervise(tool.plan_with(&call.arguments, context), reports, frontend).await?;
    Ok(planned.and_then(|mut action| {
        action.loses_text &= run.setup.options.has(Aid::Guards);
        if run.setup.options.has(Aid::Guards) && !is_vouched {
            run.session.known_files.check(
                &action.must_know,
                &run.setup.workspace,
                run.setup.options.profile().unread_advice,
            )?;
        }
        Ok(action)
    }))
}

async fn approval(
    run: &mut Run<'_>,
    action: &Action,
    effect: Effect,
    may_have_run: bool,
    earlier: Option<&Step>,
    frontend: &mut impl Frontend,
) -> Approval {
    let Call { name, arguments } = run.session.last_step().call.clone();
    if !frontend.may_act() {
        return Approval::No;
    }
    let is_made_up = action
        .sends
        .as_ref()
        .is_some_and(|outgoing| trust::is_made_up(outgoing, &run.session.conversation, &run.setup.registry));
    let preview = match action.preview.clone() {
        Some(preview) => preview,
        None if is_made_up => Preview::Web { name, arguments: arguments.to_string() },
        None if may_have_run => Preview::call(name, arguments),
        None => return Approval::Yes,
    };
    let need = match effect {
        _ if may_have_run => Need::MayHaveRun,
        _ if is_made_up => Need::Web,
        Effect::Store | Effect::Run
            if trust::has_untrusted_text(&run.session.conversation, &run.setup.registry, action.source.as_deref()) =>
        {
            Need::AfterUntrustedText
        }
        _ if action.needs_review => Need::Review,
        Effect::Store => return Approval::Yes,
        _ if let Some(need) = Need::of(action) => need,
        _ if action.loses_text && !was_warned(earlier) => Need::LosesText,
        _ => Need::Usual,
    };
    // The step is saved first, since the approval may come after a restart.
    run.session.save(frontend);
    frontend.show(preview.clone().into());
    match &action.proposal {
        Some(proposal) => frontend.approve_proposal(&preview, need, proposal).await,
        None => frontend.approve(&preview, need).await,
    }
}

async fn run_action(
    run: &mut Run<'_>,
    action: Action,
    effect: Effect,
    frontend: &mut impl Frontend,
) -> Result<Output, ToolError> {
    if effect >= Effect::Write {
        run.turn.open()?;
        note_turn(run);
    }
    run.session.last_step().program = action.source.clone();
    if effect.changes_things() {
        let step = run.session.last_step();
        step.outcome = Outcome::Doubtful;
        step.result = "Interrupted; it may have run.".to_owned();
        run.session.save(frontend);
    }
    // Changes that a cancelled call or a project's check left in the turn are discarded, since this step did not
    // make them.
    run.turn.take_program_changes();
    let started = Instant::now();
    let proposal = action.proposal.clone();
    let result = action.run_in(run.turn).await;
    run.session.last_step().millis = started.elapsed().as_millis() as u64;
    run.session.last_step().changes = run.turn.take_program_changes();
    note_turn(run);
    match proposal {
        Some(proposal) => Ok(proposal.report(result?)),
        None => result,
    }
}

fn note_turn(run: &mut Run<'_>) {
    let id = run.turn.id();
    let turns = &mut run.session.goal_mut().turns;
    turns.extend(id.filter(|id| !turns.contains(id)));
}

/// True if the model was already told that this same call would delete most of a file's text.
fn was_warned(earlier: Option<&Step>) -> bool {
    earlier.is_some_and(|step| step.is_doubted)
}

/// How the loop continues after a tool call.
#[derive(PartialEq)]
pub enum Progress {
    Continue,
    /// The user declined and said why, so the model is asked again before any further call.
    Redirected,
    Refused,
}
