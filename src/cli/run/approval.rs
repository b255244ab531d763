//! The answers to an approval, which is asked on the terminal even when stdin is a pipe.

use claw_agent::Need;
use claw_terminal::Screen;

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Once,
    /// Yes, and to all else in this turn that `--yes` would cover.
    Turn,
    Always,
    No,
    Never,
    /// The user wants to edit the change first.
    Edit,
    /// The user declined, and typed this message for the model.
    Reason(String),
}

/// The answers on offer, besides yes, no and a reason.
#[derive(Debug, Clone, Copy, Default)]
pub struct Choices {
    pub can_edit: bool,
    pub can_cover_turn: bool,
    pub can_remember: bool,
}

impl Choices {
    /// Returns the user's answer, or `None` if there is no terminal to ask on.
    pub async fn ask(self, screen: &mut Screen, question: &str) -> Option<Answer> {
        let optional = [(self.can_edit, "/edit"), (self.can_cover_turn, "/turn"), (self.can_remember, "/always/never")];
        let words: String = optional.into_iter().filter_map(|(is_offered, word)| is_offered.then_some(word)).collect();
        loop {
            match self.read(screen.ask(question, &format!("y/N{words}, or say what to do")).await?.trim()) {
                Some(answer) => return Some(answer),
                None => screen.say("That is not a choice here.", claw_terminal::style::DIM),
            }
        }
    }

    fn read(self, line: &str) -> Option<Answer> {
        match line.to_lowercase().as_str() {
            "y" | "yes" => Some(Answer::Once),
            "t" | "turn" => self.can_cover_turn.then_some(Answer::Turn),
            "e" | "edit" => self.can_edit.then_some(Answer::Edit),
            "a" | "always" => Some(Answer::Always),
            "never" => Some(Answer::Never),
            "" | "n" | "no" => Some(Answer::No),
            _ => Some(Answer::Reason(line.to_owned())),
        }
    }
}

/// Asks a question outside a turn. `can_remember` adds the choices "always" and "never".
pub async fn ask(question: &str, can_remember: bool) -> Option<Answer> {
    Choices { can_remember, ..Choices::default() }.ask(&mut Screen::default(), question).await
}

/// Explains why an action was refused when there was no terminal to ask on.
pub fn unasked(need: Need) -> &'static str {
    match need {
        Need::Usual | Need::LosesText | Need::Review => {
            "this needs approval, and there is no terminal to ask on, so it was refused; --yes approves"
        }
        Need::Unconfined => {
            "without a full sandbox this needs a person's approval; run claw on a terminal, or list it in `allow` under [shell] in config.toml"
        }
        Need::AfterUntrustedText => {
            "after text from the web or another program this needs a person's approval; run claw on a terminal, or give it in a new conversation"
        }
        Need::Web => "this goes to the web, and there is no terminal to ask on, so it was not sent; --web allows it",
        Need::Secret => {
            "that file holds secrets, and the model is on another machine, so this needs a person's approval; run claw on a terminal"
        }
        Need::History => "a push or a rewrite of git's history needs a person's approval; run claw on a terminal",
        Need::Application => {
            "input to an application needs a person's approval; run claw on a terminal, where \"always\" remembers it"
        }
        Need::MayHaveRun => "this may have run before, so it needs a person's approval; run claw on a terminal",
    }
}
