//! How an agent is to work.

use serde_json::Value;

use claw_chat::Sampling;
use claw_home::ModelCapabilities;
use claw_home::ModelProfile;
use claw_prompts::Prompts;
use claw_tools::Group;

/// Enough for a file of some 300 lines, and an end to a model that has lost its way.
const MAX_TOKENS: usize = 4096;

/// What the loop does differently for a kind of model.
pub struct Profile {
    /// The groups of tools that are offered from the start. The model loads any other with a call.
    groups: &'static [Group],
    /// Every reply is one call, and so is the answer.
    pub forces_calls: bool,
    pub has_examples: bool,
    /// The model is asked what the user wants before its first step, and is then told.
    asks_first: bool,
    max_steps: usize,
    /// What a model should do about a file that it wants to change and has not read.
    pub unread_advice: &'static str,
}

const SMALL: Profile = Profile {
    groups: &[Group::CORE, Group::INTENT],
    forces_calls: true,
    has_examples: true,
    asks_first: true,
    max_steps: 12,
    unread_advice: "Use file_change.",
};

const CAPABLE: Profile = Profile {
    groups: &[
        Group::CORE,
        Group::SEARCH,
        Group::TABLES,
        Group::CODE,
        Group::REPLACE,
        Group::CALC,
        Group::LINES,
        Group::FOLDERS,
        Group::CLOCK,
        Group::MEMORY,
        Group::SCHEDULE,
        Group::WEB,
    ],
    forces_calls: false,
    has_examples: false,
    asks_first: false,
    // A read, a change and a check for each of 50 files.
    max_steps: 160,
    unread_advice: "Read it first.",
};

#[derive(Debug, Clone)]
pub struct Options {
    /// Added to the agent's own instructions.
    pub system: Option<String>,
    pub tools: bool,
    /// Every call that could change anything returns an error.
    pub read_only: bool,
    pub think: bool,
    /// The profile that suits the model, and the one that the user has set in its place.
    pub usual_profile: ModelProfile,
    pub chosen_profile: Option<ModelProfile>,
    /// A JSON Schema for the answer.
    pub schema: Option<Value>,
    /// By default, the profile's.
    pub max_steps: Option<usize>,
    pub max_tokens: usize,
    pub sampling: Sampling,
    /// The aids that are switched off.
    pub without: Vec<Aid>,
    /// They have been [`checked`](super::checked).
    pub prompts: Prompts,
}

/// What sets claw's loop apart from an ordinary one. `claw eval` measures each.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Aid {
    /// The list of files, the search hits, and tools in groups
    Orientation,
    /// The worked examples
    Examples,
    /// Every reply is a call, and so is the answer
    Calls,
    /// The checks on calls, and on the answer
    Guards,
    /// The plain prompts: file_ask, file_change and the question of what the user wants
    Advice,
}

impl Options {
    #[must_use]
    pub fn suited_to(self, capabilities: ModelCapabilities) -> Self {
        Self { usual_profile: capabilities.profile(), ..self }
    }

    pub fn has(&self, aid: Aid) -> bool {
        self.tools && !self.without.contains(&aid)
    }

    pub fn step_limit(&self) -> usize {
        self.max_steps.unwrap_or(self.profile().max_steps)
    }

    pub(super) fn profile(&self) -> &'static Profile {
        match self.chosen_profile.unwrap_or(self.usual_profile) {
            ModelProfile::Small => &SMALL,
            ModelProfile::Capable => &CAPABLE,
        }
    }

    /// `None` where every tool is offered from the start.
    pub(super) fn listed_groups(&self) -> Option<&'static [Group]> {
        let profile = if self.has(Aid::Advice) { self.profile() } else { &CAPABLE };
        self.has(Aid::Orientation).then_some(profile.groups)
    }

    pub(super) fn forces_calls(&self) -> bool {
        self.profile().forces_calls && self.has(Aid::Calls)
    }

    pub(super) fn has_examples(&self) -> bool {
        self.profile().has_examples && self.has(Aid::Examples)
    }

    pub(super) fn asks_first(&self) -> bool {
        self.profile().asks_first && self.has(Aid::Advice)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            system: None,
            tools: true,
            read_only: false,
            think: false,
            usual_profile: ModelProfile::Small,
            chosen_profile: None,
            schema: None,
            max_steps: None,
            max_tokens: MAX_TOKENS,
            sampling: Sampling::default(),
            without: Vec::new(),
            prompts: Prompts::default(),
        }
    }
}
