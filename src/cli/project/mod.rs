//! `claw project`: turns a goal into a plan and works through its tasks.

pub mod overrides;
mod screen;
mod view;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use anstream::eprintln;
use anyhow::ensure;

use super::run::{Flags, Nearest, Plan};
use super::signals::{interruption, termination};
use super::{escape_control_chars, print};
use claw_agent::ApprovalPolicy;
use claw_assistant::Toolbox;
use claw_chat::Model;
use claw_home::{Home, Interval};
use claw_project::{Control, LogLevel, Notifier, Outcome, Project, ProjectState, Settings, mcp};
use claw_tools::Workspace;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the project should achieve; omit it to continue the plan in PROJECT_PLAN.md
    goal: Vec<String>,
    /// A command that must exit with 0 before a task is marked done [default: the last one used for this goal]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Let tasks change existing tests, which --check otherwise forbids
    #[arg(long)]
    edit_tests: bool,
    /// Write the plan, and stop
    #[arg(long)]
    plan_only: bool,
    /// Keep adding phases after the goal is reached, until there is no progress
    #[arg(long)]
    perpetual: bool,
    /// Stop after this many tasks
    #[arg(long, value_name = "N")]
    max_tasks: Option<std::num::NonZeroUsize>,
    /// Stop after this long, such as 90m
    #[arg(long, value_name = "TIME")]
    max_time: Option<Interval>,
    /// Commit each task that has passed
    #[arg(long)]
    commit: bool,
    /// Hand each task to this command, on its stdin and outside the sandbox
    #[arg(long, value_name = "CMD")]
    executor: Option<String>,
    /// Print plain lines instead of the full-screen view; actions that need approval are refused
    #[arg(long)]
    non_interactive: bool,
    /// Show no desktop notifications
    #[arg(long)]
    no_notifications: bool,
    /// Show desktop notifications without a sound
    #[arg(long)]
    no_notification_sound: bool,
    /// The port of the project's MCP server [default: any free one]
    #[arg(long, value_name = "PORT")]
    mcp_port: Option<u16>,
    /// Start no MCP server
    #[arg(long, conflicts_with = "mcp_port")]
    no_mcp: bool,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    ensure!(args.check == given(args.check.clone()), "--check is empty; give it a command, or leave it out");
    let mut settings = Settings {
        goal: given(Some(args.goal.join(" "))),
        check: args.check,
        executor: given(args.executor),
        is_plan_only: args.plan_only,
        edits_tests: args.edit_tests,
        commits: args.commit,
        max_tasks: args.max_tasks.map(usize::from),
        max_time: args.max_time.map(Interval::duration),
    };
    let plan = args.flags.plan(home)?;
    ensure!(
        plan.options.schema.is_none() && !plan.json,
        "a project has no --schema and no --json; its MCP server gives JSON"
    );
    let workspace = Workspace::open(&plan.permissions.place())?.excluding_home(home);
    claw_project::check_start(&workspace, &settings)?;
    let state = ProjectState::of(home, &workspace);
    let (_occupied, (log_path, log)) = (state.occupy()?, state.open_log()?);
    let goal =
        settings.goal.clone().or(claw_project::Plan::read(&workspace)?.map(|plan| plan.goal)).unwrap_or_default();
    settings.check = state.check_for(&goal, settings.check)?;
    let server =
        if args.no_mcp || args.plan_only { None } else { Some(mcp::Server::bind(args.mcp_port.unwrap_or(0)).await?) };

    let has_terminal =
        io::stdin().is_terminal() && io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|it| it != "dumb");
    let has_view = has_terminal && !args.non_interactive && !args.plan_only;
    let notifier = Notifier { is_on: !args.no_notifications, has_sound: !args.no_notification_sound };
    let control = Arc::new(Control::new(Some(log), has_view, notifier));
    if args.perpetual {
        control.toggle_perpetual();
    }
    let protects = settings.check.as_deref().filter(|_| !args.edit_tests);
    let tests = protects.map(|check| claw_project::tests_in(&workspace, check)).unwrap_or_default();
    eprintln!("loading {}", escape_control_chars(&plan.source.name()));
    let project = assemble(plan, settings, workspace, tests, control.clone(), home).await?;

    let (view, stop) = (has_view.then(|| view::View::open(control.clone())).transpose()?, termination()?);
    let work = async {
        let Some(server) = server else { return claw_project::run(&project).await };
        let serving = server.open(&project).await?;
        tokio::select! { outcome = claw_project::run(&project) => outcome, _ = serving => unreachable!("it serves for ever") }
    };
    let interrupt = async {
        interruption(stop).await;
        control.quit.cancel();
        std::future::pending().await
    };
    let outcome = tokio::select! { outcome = work => outcome, never = interrupt => never };
    if view.map(drop).is_some() {
        outcome
            .iter()
            .try_for_each(|outcome| print(&format!("{}\n", escape_control_chars(&outcome.describe()))).map(drop))?;
    }
    eprintln!("The log is in {}", log_path.display());
    Ok(ExitCode::from(match outcome? {
        Outcome::Planned | Outcome::Complete => 0,
        Outcome::Unfinished(_) => 3,
        Outcome::Refused => 5,
        Outcome::Interrupted => 130,
    }))
}

async fn assemble(
    Plan { source, settings: engine, options, approved, has_web, shell, permissions, .. }: Plan,
    settings: Settings,
    workspace: Workspace,
    tests: std::collections::BTreeSet<String>,
    control: Arc<Control>,
    home: &Home,
) -> anyhow::Result<Project> {
    let (model, state) = (source.open(&engine, None).await?, ProjectState::of(home, &workspace));
    let (window, model) = (model.window(), Arc::from(model));
    let mut toolbox = Toolbox::persistent(home, workspace.root(), shell)?;
    toolbox.workspace = toolbox.workspace.with_protected_paths(claw_project::FILE, tests.clone());
    toolbox.workspace.secrets().guard_secrets(Model::is_remote(&*model), []);
    let mut tool_set = toolbox.tool_set(home, Some(window)).await?;
    tool_set.assistant.act_as(&permissions, &toolbox.workspace, &mut tool_set.registry);
    let mut warnings = Vec::from_iter(toolbox.warning().into_iter().chain(tool_set.warnings.clone()));
    let plugins = claw_project::overrides::plugins(&workspace, &state, &mut warnings)?;
    warnings.iter().for_each(|warning| control.log(LogLevel::Bad, &format!("warning: {warning}")));
    let advisor = claw_assistant::advisor(&home.config()?, Arc::new(Nearest(home.clone())), toolbox.database.clone());
    let (approval_policy, options) = (
        ApprovalPolicy { approved, has_web, approvals: toolbox.approvals() },
        claw_agent::Options { tools: true, ..options },
    );
    Ok(Project {
        settings,
        model,
        options,
        advisor,
        approval_policy,
        workspace,
        toolbox,
        tool_set,
        tests,
        plugins,
        state,
        control,
    })
}
