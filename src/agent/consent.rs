//! What the user has approved ahead, and what they are asked otherwise.

use super::Need;
use crate::home::HomeError;
use crate::tools::{Approvals, Effect, Preview};

pub struct Consent {
    /// The most that a tool may do without asking.
    pub approved: Effect,
    pub approvals: Option<Approvals>,
}

impl Consent {
    pub const NEVER: &str = "you have said never to that; `claw approvals` can forget it";

    /// `None` where a person has to be asked.
    pub fn given(&self, preview: &Preview, need: Need) -> Option<bool> {
        let effect = if matches!(preview, Preview::Diff { .. }) { Effect::Write } else { Effect::Run };
        // A "never" that cannot be looked up must not be passed over.
        match self.approvals.as_ref().map_or(Ok(None), |approvals| approvals.of(preview)).ok()? {
            Some(false) => Some(false),
            Some(true) => matches!(need, Need::Usual | Need::Unconfined).then_some(true),
            None => (need == Need::Usual && effect <= self.approved).then_some(true),
        }
    }

    pub fn question(preview: &Preview, need: Need) -> &'static str {
        match (need, preview) {
            (Need::MayHaveRun, _) => "This may have run before. Do it again?",
            (Need::AfterWeb, _) => "The model has read text from the web, which may have asked for this. Allow it?",
            (Need::LosesText, _) => "This takes most of the text out. Make this change?",
            (_, Preview::Diff { .. }) => "Make this change?",
            (Need::Unconfined, _) => "Run this, without a sandbox?",
            (Need::Usual, _) => "Run this?",
        }
    }

    /// Whether "always" and "never" are among the answers.
    pub fn can_remember(&self, preview: &Preview, need: Need) -> bool {
        self.approvals.is_some() && preview.subject().is_some() && need != Need::AfterWeb
    }

    pub fn remember(&self, preview: &Preview, is_allowed: bool) -> Result<(), HomeError> {
        let memory = self.approvals.as_ref().zip(preview.subject());
        memory.map_or(Ok(()), |(approvals, subject)| approvals.remember(&subject, is_allowed))
    }
}
