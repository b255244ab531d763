//! The agent's settings, and the profiles for small and capable models.

use serde_json::Value;

use claw_chat::Sampling;
use claw_home::{ModelCapabilities, ModelProfile};
use claw_prompts::Prompts;
use claw_tools::Group;

/// Default token limit of a reply. It is enough for a file of about 300 lines, and stops a runaway model.
const MAX_TOKENS: usize = 4096;

/// The settings of the agent loop that depend on how capable the model is.
pub struct Profile {
    /// The tool groups that are offered from the start. The model loads any other group with a tool call.
    groups: &'static [Group],
    /// True if every reply has to be exactly one tool call, including the answer.
    pub forces_calls: bool,
    pub has_examples: bool,
    /// True if the model classifies the request before its first step, and then sees the result as a heading.
    asks_first: bool,
    max_steps: usize,
    /// The advice in the error for a change to a file that the model has not read.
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
    // This allows a read, a change and a check for each of 50 files.
    max_steps: 160,
    unread_advice: "Read it first.",
};

#[derive(Debug, Clone)]
pub struct Options {
    /// Text that is appended to the agent's own system prompt.
    pub system: Option<String>,
    pub tools: bool,
    /// If true, every tool call that could change anything returns an error.
    pub read_only: bool,
    pub think: bool,
    /// The profile that suits the model. `chosen_profile` overrides it if the user has set one.
    pub usual_profile: ModelProfile,
    pub chosen_profile: Option<ModelProfile>,
    /// A JSON Schema for the answer.
    pub schema: Option<Value>,
    /// Maximum number of tool calls in a run. `None` means the profile's limit.
    pub max_steps: Option<usize>,
    pub max_tokens: usize,
    pub sampling: Sampling,
    /// The aids that are switched off.
    pub without: Vec<Aid>,
    /// The prompts, which have to have passed [`checked`](super::checked).
    pub prompts: Prompts,
}

/// A feature that claw's loop adds to an ordinary agent loop. `claw eval` measures the effect of each.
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

    /// Returns the tool groups that are offered from the start, or `None` if every tool is.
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
