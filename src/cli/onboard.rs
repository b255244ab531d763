//! `claw onboard`: creates the profile files. It never changes an existing file.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anstream::{eprint, eprintln};

use claw_assistant::profile;
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Your name
    #[arg(long)]
    name: Option<String>,
    /// Your assistant's name
    #[arg(long, value_name = "NAME")]
    assistant: Option<String>,
    /// Your assistant's manner, such as "warm and brief"
    #[arg(long, value_name = "TEXT")]
    manner: Option<String>,
}

pub fn run(Args { name, assistant, manner }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let asks = io::stdin().is_terminal() && [&name, &assistant, &manner].iter().all(|flag| flag.is_none());
    let mut lines = Vec::new();
    for (file, given, question, start) in [
        ("USER.md", name, "What is your name?", "The user's name is"),
        ("IDENTITY.md", assistant, "What shall your assistant be called?", "Your name is"),
        ("SOUL.md", manner, "What manner should it have, such as \"warm and brief\"?", "Your manner is"),
    ] {
        if home.find(file).exists() {
            given.inspect(|_| eprintln!("warning: {} is there already; edit it", home.find(file).display()));
            continue;
        }
        let answer = if asks { ask(question)? } else { given.unwrap_or_default() };
        lines.extend(
            (!answer.trim().is_empty()).then(|| (file, format!("{start} {}.", answer.trim().trim_end_matches('.')))),
        );
    }
    match &profile::create(home, &lines)?[..] {
        [] => eprintln!("The files are all there, in {}", home.join("").display()),
        files => eprintln!("Created {} in {}", files.join(", "), home.join("").display()),
    }
    eprintln!("Edit them as you like. `claw context` shows what they cost.");
    Ok(ExitCode::SUCCESS)
}

fn ask(question: &str) -> io::Result<String> {
    eprint!("{question} (Enter skips) ");
    io::stdin().lines().next().unwrap_or(Ok(String::new()))
}
