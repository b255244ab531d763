//! The interactive chat: reads a line, and runs it as a command or sends it to the agent.

use std::process::ExitCode;

use super::attachments::Attachments;
use super::mentions::Mentions;
use super::{Flags, Session, commands, own_command};
use claw_assistant::purge;
use claw_assistant::skills::Skill;
use claw_home::Home;
use claw_terminal::{Editor, Typed};

pub struct Chat {
    pub session: Session,
    /// The flags that the chat was started with, as commands have changed them since.
    pub flags: Flags,
    pub home: Home,
    /// What goes with the next message.
    pub pending: Attachments,
    pub is_over: bool,
}

impl Chat {
    pub async fn run(mut self) -> anyhow::Result<ExitCode> {
        let mut editor = Editor::new(self.home.join(purge::TYPED_LINES));
        self.recap();
        self.session.terminal.note("Type a goal or a question. /help lists the commands, and @ names a file.");
        while !self.is_over {
            match self.read(&mut editor).await? {
                Typed::Line(line) => {
                    if let Err(error) = self.handle(&line).await {
                        self.session.terminal.error(&format!("{error:#}"));
                    }
                }
                Typed::Interrupted => self.session.terminal.note("Ctrl-D or /bye leaves."),
                Typed::Eof => break,
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Shows how a resumed conversation ended.
    pub fn recap(&mut self) {
        let Session { agent, terminal, .. } = &mut self.session;
        let Some(last) = agent.conversation().goals.last() else { return };
        terminal.note(&format!("The conversation ended with:\n>>> {:.500}", last.words));
        match &last.answer {
            Some(answer) => terminal.markdown(answer),
            None => terminal.note("It has no answer yet; /retry goes on with it."),
        }
    }

    /// Waits for the user's next line. Meanwhile a local model reads the part of the next prompt that is known.
    async fn read(&mut self, editor: &mut Editor) -> std::io::Result<Typed> {
        editor.set_commands(commands::completions(self));
        editor.set_folder(self.session.workspace().root());
        editor.queue(self.session.terminal.typed_ahead());
        let fullness = self.session.agent.fullness();
        let prompt = if fullness > 0 { format!("{fullness}% full >>> ") } else { ">>> ".to_owned() };
        let mut typing = std::pin::pin!(editor.read(&prompt));
        let reads_ahead = self.session.is_local();
        tokio::select! {
            typed = &mut typing => typed,
            // A prefill error is ignored here. It recurs with the next goal, and is reported then.
            _ = self.session.read_ahead(false), if reads_ahead => typing.await,
        }
    }

    async fn handle(&mut self, line: &str) -> anyhow::Result<()> {
        if let Some(command) = line.trim().strip_prefix('!').filter(|command| !command.starts_with('[')) {
            self.run_own_command(command.trim()).await
        } else if let Some((name, argument)) = commands::split(line) {
            commands::run(self, name, argument).await
        } else {
            self.send(line, None).await
        }
    }

    async fn run_own_command(&mut self, command: &str) -> anyhow::Result<()> {
        anyhow::ensure!(!command.is_empty(), "put a command after the !, as in `!git status`");
        self.pending.add_text(own_command::run(command, self.session.workspace().root()).await?);
        self.session.terminal.note("That output goes with your next message.");
        Ok(())
    }

    /// Has the agent work on `message`, by the instructions of `skill` if one is given.
    pub async fn send(&mut self, message: &str, skill: Option<&Skill>) -> anyhow::Result<()> {
        let Mentions { words, files, has_request } = Mentions::find(message, self.session.workspace().root());
        if !files.is_empty() {
            let attached = unless_stopped(self.session.attach(&files)).await?;
            self.pending.extend(attached);
            let names: Vec<_> = files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy())).collect();
            let hint = if has_request { "" } else { " Now say what to do." };
            self.session.terminal.note(&format!("Attached {}.{hint}", names.join(", ")));
        }
        if has_request {
            self.session.ask(&words, std::mem::take(&mut self.pending), skill).await;
            self.session.work(std::future::pending::<()>()).await;
        }
        Ok(())
    }
}

/// Runs `work`, or drops it and fails on Ctrl-C.
pub async fn unless_stopped<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
    }
}
