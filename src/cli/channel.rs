//! `claw channel`: lists, pairs and tests the chat channels.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, bail};

use super::list::table;
use super::task::note_idleness;
use super::{escape_control_chars, print};
use claw_background::{DeliveryState, OutgoingMessage, Queue};
use claw_channels::{SERVICES, pairing};
use claw_home::{Config, Home};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the channels, their users and their unsent messages; this is the default
    #[command(alias = "ls")]
    List,
    /// Print a pairing code; whoever sends it to the bot gets access
    Pair {
        /// Make every code that has not been used invalid instead
        #[arg(long)]
        cancel: bool,
    },
    /// Revoke a paired user's access
    Unpair { service: String, user: String },
    /// Check the credentials, and send a test message
    Test {
        /// telegram, discord or whatsapp [default: all that have a token]
        service: Option<String>,
        /// ID of the chat to send to [default: the first user's chat]
        #[arg(long, value_name = "CHAT", requires = "service", allow_hyphen_values = true)]
        to: Option<String>,
    },
}

pub async fn run(Args { command }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let (queue, config) = (Queue::of(home)?, home.config()?);
    match command.unwrap_or(Command::List) {
        Command::List => return list(&queue, &config),
        Command::Pair { cancel: true } => {
            eprintln!("pairing codes cancelled: {}", queue.change(pairing::cancel_codes)?)
        }
        Command::Pair { cancel: false } => {
            print(&format!("{}\n", queue.change(pairing::new_code)?))?;
            eprintln!(
                "Send this to your bot within {} minutes. It admits one person, to all that you can do.",
                pairing::LIFE_MINUTES
            );
            note_idleness(&queue);
        }
        Command::Unpair { service, user } => {
            let service = claw_channels::settings(&config, &service)?.0;
            queue.change(|tx| pairing::unpair(tx, service, &user, home))?;
            eprintln!("{user} is no longer served");
        }
        Command::Test { service, to } => {
            let is_on =
                |service: &&str| claw_channels::settings(&config, service).is_ok_and(|(_, it)| it.token.is_some());
            let services =
                service.as_deref().map_or_else(|| SERVICES.into_iter().filter(is_on).collect(), |it| vec![it]);
            if services.is_empty() {
                bail!("no channel has a token; `claw config set channels.telegram.token TOKEN` sets one");
            }
            for service in services {
                let outcome =
                    claw_channels::test(&queue, service, to.as_deref()).await.with_context(|| service.to_owned())?;
                print(&format!("{}\n", escape_control_chars(&outcome)))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(queue: &Queue, config: &Config) -> anyhow::Result<ExitCode> {
    let (outbox, mut rows) =
        (queue.read(|it| it.outbox().pending())?, vec![["CHANNEL", "STATE", "UNSENT", "USERS"].map(String::from)]);
    for service in SERVICES {
        let settings = claw_channels::settings(config, service)?.1;
        let users = queue.read(|tx| pairing::admitted(tx, service, settings))?.join(", ");
        let unsent = outbox.iter().filter(|message| message.service() == service).count().to_string();
        let is_refused = |it: &OutgoingMessage| it.service() == service && matches!(it.post, DeliveryState::Refused(_));
        rows.push([
            service.into(),
            match (&settings.token, outbox.iter().any(is_refused)) {
                (None, _) => "no token",
                (Some(_), true) => "refusing",
                (Some(_), false) => "on",
            }
            .into(),
            unsent,
            escape_control_chars(&users),
        ]);
    }
    for message in &outbox {
        if let DeliveryState::Refused(reason) = &message.post {
            eprintln!("warning: a message to {} is refused: {}", message.chat, escape_control_chars(reason));
        }
    }
    print(&table(&rows))
}
