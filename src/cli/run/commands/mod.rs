//! The chat's commands. One table gives their names, `/help` and completion.

mod conversation;
mod settings;

use anyhow::{Context, bail};
use clap::{Args, FromArgMatches};

use super::chat::{Chat, unless_stopped};
use crate::cli::{candidates, changes, memory, skills};
use claw_assistant::Skills;
use claw_assistant::skills::Skill;
use claw_tools::{Direction, OnConflict};

struct Command {
    action: Action,
    /// The name, followed by the other names that it answers to.
    names: &'static [&'static str],
    /// How `/help` shows the argument. It is empty for a command that takes none.
    argument: &'static str,
    about: &'static str,
}

#[derive(Clone, Copy)]
enum Action {
    Help,
    Model,
    Think,
    Tools,
    ReadOnly,
    Diff,
    Undo,
    Redo,
    Retry,
    Copy,
    Save,
    Chart,
    Context,
    Compact,
    Pin,
    Clear,
    Resume,
    Memory,
    Skills,
    Bye,
}

const COMMANDS: [Command; 20] = [
    command(Action::Help, &["help", "?"], "", "Show this list"),
    command(Action::Model, &["model", "models"], "[NAME]", "Go on with another model, or pull one"),
    command(Action::Think, &["think"], "[on|off]", "Let the model reason before each step"),
    command(Action::Tools, &["tools"], "[on|off]", "List the tools, or turn them on or off"),
    command(Action::ReadOnly, &["read-only"], "[on|off]", "Allow no change and no command"),
    command(Action::Diff, &["diff"], "[TURN]", "Show what the last turn changed"),
    command(Action::Undo, &["undo"], "[TURN]", "Take those changes back"),
    command(Action::Redo, &["redo"], "[TURN]", "Make the changes again that were taken back"),
    command(Action::Retry, &["retry"], "", "Go on with a goal that was stopped"),
    command(Action::Copy, &["copy"], "[code]", "Copy the last answer, or its last code block"),
    command(Action::Save, &["save"], "[FILE]", "Save the conversation as Markdown or JSON"),
    command(Action::Chart, &["chart"], "[COLUMN]", "Draw the last query's result"),
    command(Action::Context, &["context"], "", "Show what fills the context window"),
    command(Action::Compact, &["compact"], "", "Shorten the earlier turns to a line each"),
    command(Action::Pin, &["pin"], "", "Keep the last turn, however full the window gets"),
    command(Action::Clear, &["clear", "new"], "", "Start a new conversation"),
    command(Action::Resume, &["resume"], "[ID|WORDS]", "Go on with an earlier conversation"),
    command(Action::Memory, &["memory"], "[ACTION]", "List, search, add or forget notes"),
    command(Action::Skills, &["skills"], "[ACTION]", "List or manage skills; /NAME calls one"),
    command(Action::Bye, &["bye", "exit", "quit"], "", "Leave"),
];

const fn command(
    action: Action,
    names: &'static [&'static str],
    argument: &'static str,
    about: &'static str,
) -> Command {
    Command { action, names, argument, about }
}

/// Returns the name and the argument of a line that is a command. A line that starts with a path is none.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_name = name == "?" || name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    is_name.then(|| (name, argument.trim()))
}

/// Runs the command called `name`, or else the skill.
pub async fn run(chat: &mut Chat, name: &str, argument: &str) -> anyhow::Result<()> {
    let Some(command) = find(name) else {
        let skill = callable_skills(chat).into_iter().find(|skill| command_name(skill) == name.to_lowercase());
        let skill = skill.with_context(|| format!("there is no command /{name}; /help lists them"))?;
        return chat.send(if argument.is_empty() { &skill.name } else { argument }, Some(&skill)).await;
    };
    if command.argument.is_empty() && !argument.is_empty() {
        bail!("/{name} takes nothing after it");
    }
    match command.action {
        Action::Help => help(chat),
        Action::Model => unless_stopped(settings::model(chat, argument)).await?,
        Action::Think => settings::think(chat, argument)?,
        Action::Tools => unless_stopped(settings::tools(chat, argument)).await?,
        Action::ReadOnly => settings::read_only(chat, argument)?,
        Action::Diff => _ = changes::diff(turn(argument)?, chat.session.workspace())?,
        Action::Undo => restore(chat, argument, Direction::Undo)?,
        Action::Redo => restore(chat, argument, Direction::Redo)?,
        Action::Retry => conversation::retry(chat).await?,
        Action::Copy => conversation::copy(chat, argument)?,
        Action::Save => conversation::save(chat, argument)?,
        Action::Chart => chat.session.terminal.chart(argument)?,
        Action::Context => conversation::context(chat)?,
        Action::Compact => conversation::compact(chat),
        Action::Pin => conversation::pin(chat)?,
        Action::Clear => conversation::clear(chat),
        Action::Resume => unless_stopped(conversation::resume(chat, argument)).await?,
        Action::Memory => _ = unless_stopped(memory::run(parse("/memory", argument)?, &chat.home)).await?,
        Action::Skills => _ = skills::run(parse("/skills", argument)?, &chat.home).await?,
        Action::Bye => chat.is_over = true,
    }
    Ok(())
}

/// Returns the commands and the skills, with the arguments that Tab offers for each.
pub fn completions(chat: &Chat) -> Vec<claw_terminal::Command> {
    let commands = COMMANDS.iter().map(|command| claw_terminal::Command {
        name: command.names[0].to_owned(),
        about: command.about.to_owned(),
        arguments: match command.action {
            Action::Model => candidates::models(&chat.home).into_iter().map(|model| model.value).collect(),
            Action::Think | Action::Tools | Action::ReadOnly => vec!["on".to_owned(), "off".to_owned()],
            Action::Copy => vec!["code".to_owned()],
            Action::Memory => actions::<memory::Args>(),
            Action::Skills => actions::<skills::Args>(),
            _ => Vec::new(),
        },
    });
    let skills = callable_skills(chat).into_iter().map(|skill| claw_terminal::Command {
        name: command_name(&skill),
        about: skill.description,
        arguments: Vec::new(),
    });
    commands.chain(skills).collect()
}

fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// Returns the enabled skills whose name no command has.
fn callable_skills(chat: &Chat) -> Vec<Skill> {
    let mut skills = Skills::of(&chat.home).map(|skills| skills.all).unwrap_or_default();
    skills.retain(|skill| skill.is_enabled && find(&command_name(skill)).is_none());
    skills
}

fn command_name(skill: &Skill) -> String {
    skill.name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-")
}

fn help(chat: &mut Chat) {
    let row = |usage: String, about: &str| vec![usage.trim_end().to_owned(), about.to_owned()];
    let mut rows: Vec<_> =
        COMMANDS.iter().map(|it| row(format!("/{} {}", it.names[0], it.argument), it.about)).collect();
    for skill in callable_skills(chat) {
        let about = console::truncate_str(&skill.description, 50, "…");
        rows.push(row(format!("/{} [GOAL]", command_name(&skill)), &about));
    }
    rows.push(row("@FILE".to_owned(), "Attach a file; so does dropping it here"));
    rows.push(row("!COMMAND".to_owned(), "Run it; its output goes with your next message"));
    chat.session.terminal.table(&["Type", "To"], &rows);
    chat.session.terminal.note(claw_terminal::KEYS);
}

fn restore(chat: &Chat, argument: &str, direction: Direction) -> anyhow::Result<()> {
    changes::restore(turn(argument)?, direction, OnConflict::Refuse, chat.session.workspace()).map(drop)
}

fn turn(argument: &str) -> anyhow::Result<Option<i64>> {
    let id = (!argument.is_empty()).then(|| argument.trim_start_matches('#').parse());
    id.transpose().ok().context("give the number of a turn from `claw undo --list`, or nothing for the last one")
}

/// Reads `argument` as the arguments of one of claw's own subcommands.
fn parse<A: Args + FromArgMatches>(name: &'static str, argument: &str) -> anyhow::Result<A> {
    let parser = A::augment_args(clap::Command::new(name).no_binary_name(true));
    let parsed = parser.try_get_matches_from(argument.split_whitespace()).and_then(|it| A::from_arg_matches(&it));
    parsed.map_err(|error| {
        let fault = error.kind().as_str().unwrap_or("that is no action");
        anyhow::anyhow!("{fault}; {name} takes one of: {}", actions::<A>().join(", "))
    })
}

fn actions<A: Args>() -> Vec<String> {
    A::augment_args(clap::Command::new("")).get_subcommands().map(|action| action.get_name().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_starts_with_a_path_is_no_command() {
        assert_eq!(split(" /read-only  On "), Some(("read-only", "On")));
        assert_eq!(split("/home/kim/a.pdf Summarise it"), None);
        assert_eq!(split("/a.pdf"), None);
    }
}
