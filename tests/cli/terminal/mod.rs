//! Tests of how `claw run` looks and takes keys on a pseudo-terminal, with a scripted model.

mod approvals;
mod reading;
mod restoring;
mod typing;

use portable_pty::CommandBuilder;
use serde_json::json;

use crate::provider::{Piece, Provider, text};
use crate::pty::{CTRL_C, CTRL_D, ESC, Pty};
use crate::world::World;

/// The end of every approval's question, with the cursor after it.
const QUESTION: &str = "do] █";

/// A user's machine, and a model that follows a script.
struct Desk {
    world: World,
    model: Provider,
}

impl Desk {
    fn new(replies: impl IntoIterator<Item = Vec<Piece>>) -> Self {
        Self { world: World::new(), model: Provider::start(replies) }
    }

    fn line(&self, arguments: &str) -> String {
        format!("run {} {arguments}", self.model.flags()).trim_end().to_owned()
    }

    fn command(&self, arguments: &str) -> CommandBuilder {
        Pty::command(&self.world, &self.line(arguments))
    }

    fn start(&self, arguments: &str) -> Pty {
        Pty::start(&self.world, &self.line(arguments), 80)
    }

    fn start_with(&self, variable: &str, value: &str, arguments: &str) -> Pty {
        let mut command = self.command(arguments);
        command.env(variable, value);
        Pty::spawn(command, 80)
    }

    /// Runs a shell script with job control, in which `"$@"` is claw with these arguments.
    fn start_in_shell(&self, script: &str, arguments: &str) -> Pty {
        let mut command = self.command(arguments);
        command.get_argv_mut().splice(..0, ["sh", "-mc", script, "sh"].map(Into::into));
        Pty::spawn(command, 80)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.world.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.world.path(name)).ok()
    }
}

fn writes(path: &str, content: &str) -> Piece {
    Piece::Call("file_write", json!({"path": path, "content": content}))
}

/// Waits for a question that is still open, and answers it.
#[track_caller]
fn answer(pty: &Pty, words: &str) -> String {
    let screen = pty.wait_until("a question", |screen| screen.replace('\n', " ").ends_with(QUESTION));
    let asked = screen.matches("do]").count();
    pty.press(&format!("{words}\r"));
    pty.wait_until("the answer", |screen| {
        screen.split("do]").nth(asked).is_some_and(|rest| !rest.contains('█') || rest.trim_start().contains('\n'))
    });
    screen
}
