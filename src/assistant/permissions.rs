//! The permissions of a configured agent, which never exceed those of the agents that spawned it.

use std::path::{Path, PathBuf};

use claw_agent::Options;
use claw_home::{AgentConfig, AutoApprove, Config, Home, HomeError, ToolProfile, expanded};
use claw_tools::{Effect, Registry, Workspace, exact_tools_behind};

/// Id of the agent that is used when none is named. It needs no entry in the config.
pub const MAIN: &str = "main";
/// Maximum length of a lineage: the root agent and two generations of spawned agents.
const MAX_LINEAGE: usize = 3;

/// An agent's permissions, held as its lineage: the chain of configs from the root agent to the running one.
#[derive(Debug, Clone, PartialEq)]
pub struct AgentPermissions(Vec<AgentConfig>);

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("there is no agent \"{0:.60}\"; `claw agents` lists them")]
    Unknown(String),
    #[error("two agents have the id {0}; fix config.toml")]
    Twice(String),
    #[error("the agent {parent} may not start {child}; add that to its `spawn` in config.toml")]
    Barred { parent: String, child: String },
    #[error("agents may be nested only {MAX_LINEAGE} deep; do this without another one")]
    Deep,
    #[error("the workspace of {0} is outside that of the agent which starts it; change one in config.toml")]
    Outside(String),
    #[error("{0}")]
    Folder(String),
}

impl AgentPermissions {
    /// Looks up a lineage by its agent ids, root first. An empty list means the main agent.
    pub fn of(config: &Config, ids: &[String]) -> Result<Self, AgentError> {
        let first = Self(vec![entry(config, ids.first().map_or(MAIN, String::as_str))?]);
        ids.iter().skip(1).try_fold(first, |permissions, id| permissions.child(config, id))
    }

    /// Returns all configured agents, with the main agent first.
    pub fn all(config: &Config) -> Vec<AgentConfig> {
        let others = config.agents.iter().filter(|agent| !agent.id.eq_ignore_ascii_case(MAIN)).cloned();
        entry(config, MAIN).into_iter().chain(others).collect()
    }

    pub fn child(&self, config: &Config, id: &str) -> Result<Self, AgentError> {
        let child = entry(config, id)?;
        if !self.agent().spawn.iter().any(|allowed| allowed.eq_ignore_ascii_case(&child.id)) {
            return Err(AgentError::Barred { parent: self.agent().id.clone(), child: child.id });
        }
        (self.0.len() < MAX_LINEAGE).then(|| Self([&self.0[..], &[child]].concat())).ok_or(AgentError::Deep)
    }

    pub fn agent(&self) -> &AgentConfig {
        self.0.last().expect("a lineage is never empty")
    }

    pub fn ids(&self) -> Vec<String> {
        self.0.iter().map(|agent| agent.id.clone()).collect()
    }

    pub fn model(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|agent| agent.model.as_deref())
    }

    pub fn max_steps(&self) -> Option<usize> {
        self.0.iter().filter_map(|agent| agent.max_steps).min().map(usize::from)
    }

    /// Returns the strongest effect that a tool may have without asking.
    pub fn approved(&self) -> Effect {
        match self.0.iter().map(|agent| agent.approve).min().unwrap_or_default() {
            AutoApprove::Nothing => Effect::Read,
            AutoApprove::Changes => Effect::Write,
            AutoApprove::Commands => Effect::Run,
        }
    }

    /// True if the agent may send text that its model wrote to the web without asking.
    pub fn has_web(&self) -> bool {
        self.0.iter().all(|agent| agent.web || agent.tools == ToolProfile::Web)
    }

    /// True if every agent in the lineage may use this tool.
    pub fn admits(&self, tool: &str) -> bool {
        let matches = |pattern: &str| {
            let (pattern, tool) = (pattern.trim().to_lowercase(), tool.to_lowercase());
            pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
        };
        exact_tools_behind(tool).iter().all(|other| self.admits(other))
            && self.0.iter().all(|agent| {
                let own: &[&str] = match agent.tools {
                    ToolProfile::Full => &["*"],
                    ToolProfile::Coding => &["file_*", "shell_run", "terminal_*", "git_*"],
                    ToolProfile::Web => &["web_*", "browser_*", "memory_*"],
                    ToolProfile::Minimal => &[],
                };
                let reading = [
                    "file_list",
                    "file_read",
                    "file_ask",
                    "file_grep",
                    "file_search",
                    "file_query",
                    "file_outline",
                    "file_symbol",
                ];
                let common = [&reading[..], &["calc", "time_now", "ask_user"]].concat();
                let spawns = tool == "start_task" && !agent.spawn.is_empty();
                (spawns || own.iter().chain(&common).any(|it| matches(it))) && !agent.deny.iter().any(|it| matches(it))
            })
    }

    pub fn confine(&self, registry: &mut Registry) {
        registry.retain(|name| self.admits(name));
    }

    /// Returns the folder in which the agent works for a typed command: its own workspace, or else the current
    /// directory.
    pub fn place(&self) -> PathBuf {
        self.agent().workspace.as_deref().map_or_else(|| ".".into(), expanded)
    }

    /// Returns the folder for work that was set up earlier in `folder`. If `folder` is outside the agent's current
    /// workspace, it returns that workspace instead.
    pub fn confined(&self, folder: String) -> Result<String, AgentError> {
        let Some(own) = self.0.iter().rev().find_map(|agent| agent.workspace.as_deref()) else { return Ok(folder) };
        let own = Workspace::open(&expanded(own)).map_err(|error| AgentError::Folder(error.to_string()))?;
        Ok(if Path::new(&folder).starts_with(own.root()) { folder } else { own.key() })
    }

    /// Returns the database key of the agent's folder, which is its own workspace or else `started_in`.
    pub fn folder(&self, started_in: &Path) -> Result<String, AgentError> {
        let own: Option<PathBuf> = self.agent().workspace.as_deref().map(expanded);
        if own.as_ref().is_some_and(|own| own.is_relative()) {
            return Err(AgentError::Folder(format!("give an absolute path for the workspace of {}", self.agent().id)));
        }
        let open = |folder| Workspace::open(folder).map_err(|error| AgentError::Folder(error.to_string()));
        let workspace = open(own.as_deref().unwrap_or(started_in))?;
        if self.0.len() > 1 && !workspace.root().starts_with(open(started_in)?.root()) {
            return Err(AgentError::Outside(self.agent().id.clone()));
        }
        Ok(workspace.key())
    }

    /// Builds the agent's options from the config. The system prompt starts with the home's profile.
    pub fn options(&self, home: &Home, config: &Config) -> Result<Options, HomeError> {
        let AgentConfig { id, name, description, minimal_prompt, .. } = self.agent();
        let profile = if *minimal_prompt { Vec::new() } else { super::profile::parts(home)? };
        let own = (name.is_some() || description.is_some()).then(|| {
            format!("You are {}. {}", name.as_ref().unwrap_or(id), description.as_deref().unwrap_or_default())
        });
        let texts = profile.into_iter().map(|part| part.text).chain(own).chain(config.system.clone());
        let system: Vec<_> = texts.filter(|text| !text.trim().is_empty()).collect();
        let usual = Options::default();
        let sampling = claw_chat::Sampling { temperature: config.temperature, seed: config.seed, ..usual.sampling };
        Ok(Options {
            system: (!system.is_empty()).then(|| system.join("\n\n")),
            tools: !config.no_tools.unwrap_or(false),
            think: config.think.unwrap_or(false),
            max_steps: self.max_steps().or(config.max_steps.map(usize::from)),
            chosen_profile: config.profile,
            read_only: config.read_only.unwrap_or(false),
            max_tokens: config.max_tokens.map_or(usual.max_tokens, usize::from),
            sampling,
            ..usual
        })
    }
}

impl Default for AgentPermissions {
    fn default() -> Self {
        Self(vec![AgentConfig { id: MAIN.into(), ..AgentConfig::default() }])
    }
}

fn entry(config: &Config, id: &str) -> Result<AgentConfig, AgentError> {
    let mut entries = config.agents.iter().filter(|agent| agent.id.eq_ignore_ascii_case(id));
    match (entries.next(), entries.next()) {
        (Some(_), Some(_)) => Err(AgentError::Twice(id.to_owned())),
        (Some(agent), None) => Ok(agent.clone()),
        (None, _) if id.eq_ignore_ascii_case(MAIN) => Ok(AgentPermissions::default().agent().clone()),
        (None, _) => Err(AgentError::Unknown(id.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spawned_agent_has_no_right_that_its_parent_lacks() {
        let folder = claw_testing::folder_with([("inner/a", "")]);
        let config = format!(
            "[[agents]]\nid = 'lead'\ntools = 'Coding'\ndeny = ['file_delete*']\napprove = 'changes'\nspawn = ['all']\nmax_steps = 5\n\
             [[agents]]\nid = 'all'\napprove = 'commands'\nspawn = ['all']\nmax_steps = 9\nworkspace = '{}'",
            folder.path().display()
        );
        let config: Config = toml::from_str(&config).unwrap();
        let permissions =
            |ids: &[&str]| AgentPermissions::of(&config, &ids.iter().map(ToString::to_string).collect::<Vec<_>>());
        let (alone, spawned) = (permissions(&["ALL"]).unwrap(), permissions(&["lead", "all"]).unwrap());
        let tools = ["shell_run", "web_read", "file_delete_lines"];
        assert_eq!([&alone, &spawned].map(|it| tools.map(|tool| it.admits(tool))), [[true; 3], [true, false, false]]);
        assert_eq!((alone.approved(), spawned.approved(), spawned.max_steps()), (Effect::Run, Effect::Write, Some(5)));
        let inner = folder.path().join("inner");
        assert!(alone.folder(&inner).is_ok() && matches!(spawned.folder(&inner), Err(AgentError::Outside(_))));
        assert!(matches!(permissions(&["all", "lead"]), Err(AgentError::Barred { .. })));
        assert!(permissions(&["all"; 3]).is_ok() && matches!(permissions(&["all"; 4]), Err(AgentError::Deep)));
    }
}
