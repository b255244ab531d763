//! `claw hooks` and `claw webhook`.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::ensure;
use serde_json::json;

use super::list::table;
use super::{escape_control_chars, print};
use claw_assistant::{Hooks, hooks};
use claw_home::{Home, WebhookConfig, random_token};
use claw_settings::Editor;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also send a "test" event to each hook
    #[arg(long)]
    test: bool,
}

#[derive(Debug, clap::Args)]
pub struct WebhookArgs {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Add a webhook and print its key; a POST to /hooks/ID starts the goal, with the body as input
    Add {
        id: String,
        #[arg(required = true)]
        goal: Vec<String>,
        /// Require an HMAC signature of the body instead of a Bearer token
        #[arg(long)]
        hmac: bool,
        /// An agent from `claw agents`
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Send the result to telegram, discord or whatsapp, or to one chat, such as telegram:1234
        #[arg(long, value_name = "CHAT")]
        to: Option<String>,
    },
    /// List the webhooks; this is the default
    #[command(alias = "ls")]
    List,
    /// Delete a webhook
    #[command(alias = "rm")]
    Remove { id: String },
}

pub async fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let hooks = Hooks::of(home, json!({}));
    let programs = hooks.programs();
    if programs.is_empty() {
        eprintln!("There is no hook. Put an executable file in {}.", home.join(hooks::FOLDER).display());
    }
    print(&programs.iter().map(|program| format!("{}\n", program.display())).collect::<String>())?;
    let faults = if args.test { hooks.faults_of("test", json!({})).await } else { Vec::new() };
    faults.iter().for_each(|(program, fault)| eprintln!("error: {}: {fault:#}", program.display()));
    Ok(ExitCode::from(u8::from(!faults.is_empty())))
}

pub fn webhook(WebhookArgs { command }: WebhookArgs, home: &Home) -> anyhow::Result<ExitCode> {
    match command.unwrap_or(Command::List) {
        Command::Add { id, goal, hmac, agent, to } => {
            let key = random_token()?;
            let (secret, token) = (hmac.then(|| key.clone()), (!hmac).then(|| key.clone()));
            let webhook =
                WebhookConfig { id: id.clone(), goal: goal.join(" "), token, secret, agent, to, ..Default::default() };
            Editor::open(home)?.save_webhook(&webhook, None)?;
            let how =
                if hmac { "sign the body with this key in X-Hub-Signature-256" } else { "send this as a Bearer token" };
            eprintln!("POST to /hooks/{id} on `claw serve`, and {how}:");
            return print(&format!("{key}\n"));
        }
        Command::Remove { id } => {
            ensure!(
                home.set_entry("webhooks", &id, None::<&()>)?,
                "there is no webhook {id}; `claw webhook list` shows them"
            );
            eprintln!("removed {id}");
        }
        Command::List => {
            let row = |it: WebhookConfig| {
                [
                    format!("/hooks/{}", it.id),
                    it.agent.unwrap_or_default(),
                    it.to.unwrap_or_default(),
                    escape_control_chars(&it.goal),
                ]
            };
            let rows: Vec<_> = home.config()?.webhooks.into_iter().map(row).collect();
            if !rows.is_empty() {
                return print(&table(&[vec![["PATH", "AGENT", "TO", "GOAL"].map(String::from)], rows].concat()));
            }
            eprintln!("There is no webhook. `claw webhook add ID GOAL` adds one.");
        }
    }
    Ok(ExitCode::SUCCESS)
}
