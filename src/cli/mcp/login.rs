//! `claw mcp login` and `claw mcp logout`: a server's OAuth tokens, and the inputs that its settings ask for.

use std::io::{self, IsTerminal};

use anstream::{eprint, eprintln};
use anyhow::ensure;
use tokio::sync::mpsc;

use crate::cli::escape_control_chars;
use claw_home::Home;
use claw_mcp::{Connection, Fault, Input, Login, McpError, ServerEntry, Servers};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Name of the server
    name: String,
    /// A further OAuth scope to ask for
    #[arg(long)]
    scope: Vec<String>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(Args { name, scope, no_browser }: Args, home: &Home) -> anyhow::Result<()> {
    let mut entry = find(&name, home)?;
    if !entry.inputs.is_empty() && scope.is_empty() {
        ask_inputs(&name, &entry, home)?;
        entry = find(&name, home)?;
        let outcome = Connection::open(&name, &entry, home).await;
        if !matches!(outcome, Err(McpError::Server { fault: Fault::LoginNeeded, .. })) {
            eprintln!("{name} works, with {} tools", outcome?.tools.len());
            return Ok(());
        }
    }
    let login = Login::begin(&name, &entry, home, &scope).await?;
    let page = login.authorization_url().to_owned();
    eprintln!("To log in, open this address:\n{page}");
    eprintln!("If the browser is on another machine, paste the address that it ends on here.");
    if !no_browser {
        // The address is printed already, so a missing browser is no error.
        tokio::spawn(claw_web::show(page));
    }
    login.finish(pasted_addresses()).await?;
    eprintln!("logged in to {name}");
    Ok(())
}

pub fn logout(name: &str, home: &Home) -> anyhow::Result<()> {
    // The server may have been taken out of mcp.json by hand, so its tokens go first.
    let had_tokens = claw_mcp::logout(home, name)?;
    let had_inputs = match find(name, home) {
        Err(McpError::Unknown(_)) if had_tokens => false,
        entry => !entry?.input_values.is_empty(),
    };
    if had_inputs {
        claw_mcp::set_input_values(home, name, &Default::default())?;
    }
    eprintln!("{} {name}", if had_tokens || had_inputs { "logged out of" } else { "there was no login for" });
    Ok(())
}

fn find(name: &str, home: &Home) -> Result<ServerEntry, McpError> {
    Servers::of(home)?.entries.remove(name).ok_or_else(|| McpError::Unknown(name.to_owned()))
}

/// Asks for each of a server's inputs, and stores the answers. An empty answer keeps the present value.
pub fn ask_inputs(name: &str, entry: &ServerEntry, home: &Home) -> anyhow::Result<()> {
    let mut values = entry.input_values.clone();
    for input in &entry.inputs {
        let has_value = entry.value_of(input).is_some();
        let answer = ask(input, has_value)?;
        if answer.is_empty() {
            ensure!(has_value, "{}", Fault::InputNeeded(input.id.clone()).explain(name));
            continue;
        }
        let is_allowed = input.options.is_empty() || input.options.contains(&answer);
        ensure!(is_allowed, "{} must be one of {}", input.id, input.options.join(", "));
        values.insert(input.id.clone(), answer);
    }
    Ok(claw_mcp::set_input_values(home, name, &values)?)
}

fn ask(input: &Input, has_value: bool) -> io::Result<String> {
    let mut prompt = if input.description.is_empty() { input.id.clone() } else { input.description.clone() };
    if !input.options.is_empty() {
        prompt += &format!(" ({})", input.options.join(", "));
    }
    if has_value {
        prompt += " [Enter keeps its value]";
    }
    eprint!("{}: ", escape_control_chars(&prompt));
    let terminal = console::Term::stderr();
    let answer = if input.password && io::stdin().is_terminal() && terminal.is_term() {
        terminal.read_secure_line()?
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    Ok(answer.trim().to_owned())
}

/// Returns the lines of stdin that are addresses. A thread reads them, since a read of stdin cannot be cancelled.
pub fn pasted_addresses() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut lines = io::stdin().lines().map_while(Result::ok);
        lines.find(|line| line.trim().starts_with("http")).map(|line| sender.blocking_send(line))
    });
    receiver
}
