//! The interactive chat.

use std::process::ExitCode;

use anstream::eprintln;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::Session;
use super::terminal::is_command;
use crate::cli::{changes, escape_control_chars, print, tools};
use claw_assistant::purge;
use claw_home::Home;
use claw_tools::{Direction, OnConflict};

const HISTORY_LINES: usize = 1000;
/// Delimiter that opens and closes a multi-line message.
const FENCE: &str = "\"\"\"";
const HELP: &str = "\
/help    Show this
/tools   List the agent's tools
/diff    Show what the last turn changed; /diff ID, what that turn did
/undo    Take that back; /undo ID takes back that turn
/redo    Make a turn that was taken back again
/pin     Keep your last message and its answer, however full the window gets
/retry   Go on with a goal that was stopped
/clear   Start a new conversation
/bye     Leave; so does Ctrl-D
\"\"\"      Begin and end a message of several lines
Ctrl-C   Stop the turn; a line that you type during it goes to the model
Up       Bring back an earlier line; Ctrl-R searches them";

pub async fn run(mut session: Session, home: &Home) -> anyhow::Result<ExitCode> {
    let config = Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?;
    let mut editor = DefaultEditor::with_config(config.behavior(Behavior::PreferTerm).build())?;
    // Errors with the input history are ignored, so that the chat works with a read-only home folder.
    let history = home.join(purge::TYPED_LINES);
    drop(std::fs::create_dir_all(home.join("")));
    drop(editor.load_history(&history));
    if let Some(last) = session.agent.conversation().goals.last() {
        let answer = last.answer.as_deref().unwrap_or("(It has no answer yet; /retry goes on with it.)");
        eprintln!("{}", escape_control_chars(&format!("The conversation ended with:\n>>> {}\n{answer}", last.words)));
    }
    eprintln!("Type a goal or a question. /help lists the commands.");
    loop {
        let fullness = session.agent.fullness();
        // Input is read on a separate thread, so that a signal can end the chat while it waits.
        let mut typing = tokio::task::spawn_blocking(move || (read_message(&mut editor, fullness), editor));
        let reads_ahead = session.is_local;
        let message;
        (message, editor) = tokio::select! {
            typed = &mut typing => typed?,
            // A prefill error is ignored here. It recurs with the next goal, and is reported then.
            _ = session.read_ahead(false), if reads_ahead => typing.await?,
        };
        let message = match message {
            Ok(message) => message,
            Err(ReadlineError::Interrupted) => {
                eprintln!("Ctrl-D or /bye leaves.");
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                eprintln!("That was not UTF-8; check the terminal's encoding.");
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        drop(editor.append_history(&history));
        match message.trim().to_lowercase().as_str() {
            "" => {}
            "/help" | "/?" => eprintln!("{HELP}"),
            "/tools" if session.options.tools => {
                print(&(tools::describe(session.agent.registry()) + tools::LEGEND))?;
            }
            "/tools" => eprintln!("There are none, because of --no-tools."),
            "/pin" if session.agent.pin(&mut session.terminal) => eprintln!("That message is pinned."),
            "/pin" => eprintln!("There is no message to pin yet."),
            "/retry" if session.agent.resume() => drop(session.work(std::future::pending::<()>()).await),
            "/retry" => eprintln!("No goal is unfinished."),
            "/clear" => {
                session.forget();
                eprintln!("This is a new conversation.");
            }
            "/bye" | "/exit" | "/quit" => return Ok(ExitCode::SUCCESS),
            line if let Some(command) = regex!(r"(?i)^/(diff|undo|redo)(?:\s+#?(\d{1,18}))?$").captures(line) => {
                let (id, workspace) = (command.get(2).and_then(|id| id.as_str().parse().ok()), session.workspace());
                let outcome = match &command[1] {
                    "diff" => changes::diff(id, workspace),
                    "undo" => changes::restore(id, Direction::Undo, OnConflict::Refuse, workspace),
                    _ => changes::restore(id, Direction::Redo, OnConflict::Refuse, workspace),
                };
                drop(outcome.inspect_err(|error| eprintln!("error: {error}")));
            }
            word if is_command(word) => {
                eprintln!("There is no command {word}; /help lists them.");
            }
            _ => {
                session.ask(&message, None).await;
                session.work(std::future::pending::<()>()).await;
            }
        }
    }
}

fn read_message(editor: &mut DefaultEditor, fullness: usize) -> Result<String, ReadlineError> {
    let line = editor.readline(&if fullness > 0 { format!("{fullness}% full >>> ") } else { ">>> ".to_owned() })?;
    let Some(mut text) = line.strip_prefix(FENCE).map(str::to_owned) else { return Ok(line) };
    while !text.trim_end().ends_with(FENCE) {
        text = format!("{text}\n{}", editor.readline("... ")?);
    }
    Ok(text.trim_end().trim_end_matches(FENCE).trim_matches('\n').to_owned())
}
