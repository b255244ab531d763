//! Decides which actions are approved in advance, and what the user is asked about the others.

use super::Need;
use claw_home::HomeError;
use claw_tools::{Approvals, Effect, Preview};

/// The approvals that the user has given in advance, by settings or by remembered answers.
pub struct ApprovalPolicy {
    /// The strongest effect that a tool may have without asking.
    pub approved: Effect,
    /// True if text that the model wrote may be sent to the web without asking.
    pub has_web: bool,
    pub approvals: Option<Approvals>,
}

impl ApprovalPolicy {
    pub const NEVER: &str = "you have said never to that; `claw approvals` can forget it";

    /// The policy that approves nothing in advance.
    pub const NONE: Self = Self { approved: Effect::Read, has_web: false, approvals: None };

    /// Returns this policy as it would be with `--yes`.
    pub fn with_yes(&self) -> Self {
        Self { approved: self.approved.max(Effect::Run), has_web: self.has_web, approvals: self.approvals.clone() }
    }

    /// Returns whether the action is allowed or denied in advance, or `None` if the user has to be asked.
    pub fn given(&self, preview: &Preview, need: Need) -> Option<bool> {
        let effect = if matches!(preview, Preview::Diff { .. }) { Effect::Write } else { Effect::Run };
        // If the lookup fails, the user is asked, so that a remembered "never" is not bypassed.
        match self.approvals.as_ref().map_or(Ok(None), |approvals| approvals.of(preview)).ok()? {
            Some(false) => Some(false),
            Some(true) => {
                (!matches!(need, Need::MayHaveRun | Need::AfterUntrustedText | Need::LosesText)).then_some(true)
            }
            None if need == Need::Web => self.has_web.then_some(true),
            None => (matches!(need, Need::Usual | Need::Review) && effect <= self.approved).then_some(true),
        }
    }

    pub fn question(preview: &Preview, need: Need) -> &'static str {
        match (need, preview) {
            (Need::MayHaveRun, _) => "This may have run before. Do it again?",
            (Need::AfterUntrustedText, _) => {
                "The model has read text from the web or another program, which may have asked for this. Allow it?"
            }
            (Need::Review, _) => "Is this what you meant?",
            (Need::History, _) => "This pushes, or rewrites git's history. Run it?",
            (Need::Application, _) => "Send this to the application? It cannot be undone.",
            (Need::Web, _) => "Send this to the web?",
            (Need::Secret, _) => "This file holds secrets, and the model is on another machine. Send it there?",
            (Need::LosesText, _) => "This takes most of the text out. Make this change?",
            (_, Preview::Diff { .. }) => "Make this change?",
            (Need::Unconfined, _) => "Run this, without a full sandbox?",
            (Need::Usual, _) => "Run this?",
        }
    }

    /// True if the user may answer "always" or "never" to this question.
    pub fn can_remember(&self, preview: &Preview, need: Need) -> bool {
        self.approvals.is_some() && preview.subject(true).is_some() && need != Need::AfterUntrustedText
    }

    pub fn remember(&self, preview: &Preview, is_allowed: bool) -> Result<(), HomeError> {
        let memory = self.approvals.as_ref().zip(preview.subject(is_allowed));
        memory.map_or(Ok(()), |(approvals, subject)| approvals.remember(&subject, is_allowed))
    }
}
