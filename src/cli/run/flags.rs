//! Flags that choose a model and configure a run. They override `config.toml`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;

use super::source::SLOTS;
use super::{Plan, Source};
use crate::background_model;
use crate::cli::engine_flags::EngineFlags;
use claw_agent::{Options, Stored};
use claw_assistant::{AgentError, AgentPermissions};
use claw_background::Queue;
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::{Config, Home, ModelCapabilities, ModelProfile, ServerInfo, ShellConfig, read_text};
use claw_project::{ProjectState, overrides};
use claw_providers::Endpoint;
use claw_tools::{Effect, Workspace, escape_control_chars};

/// Flags that affect the prompt. `claw show` and `claw context` take them too.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct PromptFlags {
    /// A name from `claw list` or `claw providers`, or the path of a GGUF file [default: the one set by `claw use`]
    #[arg(short, long)]
    pub model: Option<String>,
    /// An agent from `claw agents`, with its workspace, model and tools
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Instructions for the model
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Let the model reason before each step, which is slower
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub(super) think: Option<bool>,
    /// Chat only, with no access to files or commands
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub(super) no_tools: Option<bool>,
    /// Agent profile for the model [default: the one chosen by the catalog or `claw probe`]
    #[arg(long, ignore_case = true)]
    pub profile: Option<ModelProfile>,
    /// Answer in JSON that satisfies this JSON Schema
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A Jinja chat template to use in place of the model's own
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// Context window, in tokens [default: 8192, or what fits]
    #[arg(long, value_name = "TOKENS")]
    pub ctx: Option<NonZeroUsize>,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    pub prompt: PromptFlags,
    /// Approve every change and command without asking
    #[arg(short, long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    yes: Option<bool>,
    /// Change nothing: no edits, no commands, no notes or schedules
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub(super) read_only: Option<bool>,
    /// Let the model search the web and open URLs of its choice, without asking
    #[arg(long)]
    web: bool,
    /// Let commands use the network
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    network: Option<bool>,
    /// Print events as JSON, one per line
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    json: Option<bool>,
    /// Maximum tool calls for one goal [default: 12, or 160 for a capable model]
    #[arg(long, value_name = "N")]
    max_steps: Option<NonZeroUsize>,
    /// Maximum tokens in one reply [default: 4096]
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroUsize>,
    /// Sampling temperature, from 0 (greedy) to 2 [default: 0.2; with --think or --no-tools, the model's own]
    #[arg(long, allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sampling seed, which makes a run repeatable on one machine
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    pub engine: EngineFlags,
    /// Use a model on an OpenAI-compatible server, such as http://localhost:8080/v1
    #[arg(long, conflicts_with_all = ["local", "template"])]
    url: Option<String>,
    /// API key for --url
    #[arg(long, value_name = "KEY", env = "CLAW_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Load the model in this process, not in the background or in `claw serve`
    #[arg(long)]
    local: bool,
    /// Agent IDs (an agent and its ancestors) of the conversation being resumed. `--agent` overrides them.
    #[arg(skip)]
    inherited_agents: Option<Vec<String>>,
    /// The folder of the conversation being resumed.
    #[arg(skip)]
    inherited_folder: Option<String>,
}

impl Flags {
    /// Returns default flags for `model`, with `--local` set so that a running `claw serve` is not used.
    pub fn local(model: Option<String>) -> Self {
        Self { prompt: PromptFlags { model, ..PromptFlags::default() }, local: true, ..Self::default() }
    }

    #[must_use]
    pub fn for_model(mut self, name: String) -> Self {
        self.prompt.model = Some(name);
        // These two belong to the model that the run was started with.
        self.engine.draft_model = None;
        self.engine.mmproj = None;
        self
    }

    pub fn has_url(&self) -> bool {
        self.url.is_some()
    }

    /// Takes the agent and the folder of a stored conversation, whose paths would mean other files anywhere else. A
    /// folder that no longer exists may have been moved, so the current one is used then.
    pub fn resume(&mut self, stored: &Stored, home: &Home) -> anyhow::Result<()> {
        let job = Queue::of(home)?.read(|tx| tx.current_in(stored.id))?;
        let agents = job.map(|job| job.spec.agents).filter(|agents| !agents.is_empty());
        self.inherited_agents = Some(agents.unwrap_or_else(|| stored.conversation.agents()));
        self.inherited_folder = Some(stored.folder.clone()).filter(|folder| Path::new(folder).is_dir());
        Ok(())
    }

    /// Returns the model's file and a plan that loads it in this process. Fails if the model is remote.
    pub fn local_plan(self, home: &Home) -> anyhow::Result<(ModelFile, Plan)> {
        let plan = Self { local: true, url: None, ..self }.plan(home)?;
        let Source::File(file) = &plan.source else {
            bail!("{} is not on this machine; name one from `claw list`", plan.source.name())
        };
        Ok((file.clone(), plan))
    }

    /// Returns the permissions of the agent named by `--agent`, or else of the resumed conversation's agent.
    pub fn permissions(&self, config: &Config) -> Result<AgentPermissions, AgentError> {
        let inherited = self.inherited_agents.as_deref().filter(|_| self.prompt.agent.is_none());
        AgentPermissions::of(config, inherited.unwrap_or(self.prompt.agent.as_slice()))
    }

    pub fn plan(self, home: &Home) -> anyhow::Result<Plan> {
        let mut config = home.config()?;
        let (permissions, prompt) = (self.permissions(&config)?, self.prompt);
        config.system = prompt.system.or(config.system);
        config.no_tools = prompt.no_tools.or(config.no_tools);
        config.profile = prompt.profile.or(config.profile);
        config.read_only = self.read_only.or(config.read_only);
        config.think = prompt.think.or(config.think);
        config.max_tokens = self.max_tokens.or(config.max_tokens);
        config.temperature = self.temperature.or(config.temperature);
        config.seed = self.seed.or(config.seed);
        if let Some(temperature) = config.temperature.filter(|temperature| !Config::TEMPERATURES.contains(temperature))
        {
            bail!("the temperature is {temperature}, but must be from 0 to 2; set --temperature, or fix config.toml");
        }
        let (schema, engine) =
            (prompt.schema.as_deref().map(read_schema).transpose()?, self.engine.settings(prompt.ctx, &config, home)?);
        let (options, model) =
            (permissions.options(home, &config)?, prompt.model.or(permissions.model().map(String::from)));
        let options = Options { schema, max_steps: self.max_steps.map(usize::from).or(options.max_steps), ..options };
        let folder = match self.inherited_folder {
            Some(folder) => permissions.confined(folder)?.into(),
            None => permissions.place(),
        };
        let (workspace, mut warnings) = (Workspace::open(&folder)?.excluding_home(home), Vec::new());
        let options = Options {
            prompts: overrides::prompts(&workspace, &ProjectState::of(home, &workspace), &mut warnings)?,
            ..options
        };
        warnings.iter().for_each(|warning| anstream::eprintln!("warning: {}", escape_control_chars(warning)));
        // `-v` shows the log of this process's engine, and a server already keeps models loaded.
        let is_kept = !self.local && !tracing::enabled!(tracing::Level::INFO) && ServerInfo::running(home).is_empty();
        let keep = if is_kept { background_model::keep_time(&config)? } else { Duration::ZERO };
        let mut settings = Settings {
            // The background model serves runs with tools and without.
            slots: SLOTS.filter(|_| options.tools || !keep.is_zero()),
            template: prompt.template.or(config.template.as_ref().map(|file| home.join("").join(file))),
            ..engine
        };
        let key = self.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let is_own = self.url.is_none();
        let source = match self.url {
            Some(url) => Source::Server(Endpoint::new(&url, key)?, model),
            // A running server would use neither a custom template nor a projector.
            None if self.local || settings.template.is_some() || settings.projector.is_some() => {
                Source::own(home, &config, model)?
            }
            None => Source::nearest(home, &config, model)?,
        };
        let source = source.with_window(prompt.ctx);
        let capabilities =
            if is_own { source.capabilities(home) } else { ModelCapabilities::usual_for_remote(&source.name()) };
        if let Source::File(file) = &source {
            settings = file.settings(home, settings);
        }
        let options = options.suited_to(capabilities);
        let shell = ShellConfig { network: self.network.unwrap_or(config.shell.network), ..config.shell };
        let approved = if self.yes.or(config.yes).unwrap_or(false) {
            Effect::Run
        } else if self.yes.is_none() {
            permissions.approved()
        } else {
            Effect::Read
        };
        let (json, has_web) = (self.json.or(config.json).unwrap_or(false), self.web || permissions.has_web());
        Ok(Plan {
            home: home.clone(),
            folder,
            source,
            settings,
            keep,
            options,
            json,
            is_quiet: false,
            approved,
            has_web,
            shell,
            permissions,
        })
    }
}

pub fn read_json(path: &Path) -> anyhow::Result<Value> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("cannot read {} as JSON", path.display()))
}

fn read_schema(path: &Path) -> anyhow::Result<Value> {
    let schema = read_json(path)?;
    claw_chat_format::check_schema(&schema).with_context(|| format!("cannot use {}", path.display()))?;
    Ok(schema)
}
