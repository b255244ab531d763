//! `claw init`, `prompts`, `plugins` and `trust`: manage a project's own prompts and plugins in `.claw`.

use std::process::ExitCode;

use anstream::eprintln;
use anyhow::{Context, bail, ensure};

use crate::cli::list::table;
use crate::cli::run::approval::{self, Answer};
use crate::cli::{escape_control_chars, print};
use claw_home::{Home, decode_text};
use claw_project::ProjectState;
use claw_project::overrides::{self, OwnFile, PLUGINS, PROMPTS};
use claw_prompts::BUILT_IN;
use claw_tools::Workspace;

#[derive(Debug, clap::Args)]
pub struct PromptsArgs {
    #[command(subcommand)]
    command: Option<PromptsCommand>,
}

#[derive(Debug, clap::Subcommand)]
enum PromptsCommand {
    /// List the built-in prompts, and which of them this folder overrides; this is the default
    #[command(alias = "ls")]
    List,
    /// Copy built-in prompts to .claw/prompts, to edit them there
    Copy {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        names: Vec<String>,
        /// Copy every prompt that is not there yet
        #[arg(long)]
        all: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct PluginsArgs {
    #[command(subcommand)]
    command: Option<PluginsCommand>,
}

#[derive(Debug, clap::Subcommand)]
enum PluginsCommand {
    /// List this folder's plugins; this is the default
    #[command(alias = "ls")]
    List,
    /// Create a plugin in .claw/plugins from a Python example
    Create { name: String },
}

#[derive(Debug, clap::Args)]
pub struct TrustArgs {
    /// Trust all files without asking
    #[arg(short, long)]
    yes: bool,
}

fn here(home: &Home) -> anyhow::Result<(Workspace, ProjectState)> {
    let workspace = Workspace::open(".".as_ref())?.excluding_home(home);
    ensure!(
        workspace.find(PROMPTS).is_ok(),
        "this folder's .claw is claw's own home, or a link to outside the folder; go to a project's folder"
    );
    Ok((workspace.clone(), ProjectState::of(home, &workspace)))
}

pub fn init(home: &Home) -> anyhow::Result<ExitCode> {
    here(home)?;
    [PROMPTS, PLUGINS]
        .into_iter()
        .try_for_each(|it| std::fs::create_dir_all(it).with_context(|| format!("cannot create {it}")))?;
    eprintln!("{PROMPTS} and {PLUGINS} are there. `claw prompts copy NAME` and `claw plugins create NAME` fill them.");
    Ok(ExitCode::SUCCESS)
}

pub fn prompts(PromptsArgs { command }: PromptsArgs, home: &Home) -> anyhow::Result<ExitCode> {
    let (workspace, state) = here(home)?;
    let files = overrides::files(PROMPTS, &workspace, &state)?;
    let own = |name: &str| files.iter().find(|file| file.name().eq_ignore_ascii_case(name));
    let Some(PromptsCommand::Copy { names, all }) = command else {
        let mut warnings = Vec::new();
        overrides::prompts(&workspace, &state, &mut warnings)?;
        warnings.iter().for_each(|warning| eprintln!("warning: {}", escape_control_chars(warning)));
        return print(&table(
            &BUILT_IN.map(|(name, _)| [name.into(), own(name).map_or("built in", trust_label).into()]),
        ));
    };
    let find = |word: &String| {
        let is_meant = |name: &str| {
            [name, name.split('.').next().unwrap_or_default()].iter().any(|it| it.eq_ignore_ascii_case(word))
        };
        BUILT_IN
            .into_iter()
            .find(|(name, _)| is_meant(name))
            .with_context(|| format!("there is no prompt {word}; `claw prompts list` has them"))
    };
    for (name, text) in if all { BUILT_IN.to_vec() } else { names.iter().map(find).collect::<Result<_, _>>()? } {
        match own(name) {
            Some(file) => eprintln!("{} is there already, and stays as it is", file.path),
            None => create(&format!("{PROMPTS}/{name}"), text, &workspace, &state)?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn plugins(PluginsArgs { command }: PluginsArgs, home: &Home) -> anyhow::Result<ExitCode> {
    let (workspace, state) = here(home)?;
    let files = overrides::files(PLUGINS, &workspace, &state)?;
    match command.unwrap_or(PluginsCommand::List) {
        PluginsCommand::List if files.is_empty() => {
            eprintln!("There is no plugin. `claw plugins create NAME` starts one.")
        }
        PluginsCommand::List => {
            return print(&table(&Vec::from_iter(
                files.iter().map(|it| [escape_control_chars(it.name()), trust_label(it).into()]),
            )));
        }
        PluginsCommand::Create { name }
            if !regex!(r"^\w[\w.-]*$").is_match(&name) || files.iter().any(|it| it.name() == name) =>
        {
            bail!("a plugin needs a unique name, made of letters, digits, ., - and _")
        }
        PluginsCommand::Create { name } => {
            let path = format!("{PLUGINS}/{name}");
            create(&path, include_str!("plugin.py"), &workspace, &state)?;
            claw_util::os::make_executable(path.as_ref())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn trust(TrustArgs { yes }: TrustArgs, home: &Home) -> anyhow::Result<ExitCode> {
    let (workspace, state) = here(home)?;
    let mut files: Vec<_> = overrides::files(PROMPTS, &workspace, &state)?
        .into_iter()
        .chain(overrides::files(PLUGINS, &workspace, &state)?)
        .collect();
    files.retain(|file| !file.is_trusted);
    if files.is_empty() {
        eprintln!("Nothing in .claw is new or changed.");
    }
    for OwnFile { path, bytes, .. } in files {
        if !yes {
            let text = decode_text(&bytes[..]).unwrap_or_else(|_| format!("({} bytes that are no text)", bytes.len()));
            eprintln!(
                "--- {}\n{}",
                escape_control_chars(&path),
                escape_control_chars(text.replace("\r\n", "\n").trim_end())
            );
            let question =
                if path.starts_with(PLUGINS) { "Let this run, outside the sandbox?" } else { "Use this prompt?" };
            if approval::ask(question, false).await.context("there is no terminal to ask on; --yes trusts them all")?
                != Answer::Once
            {
                continue;
            }
        }
        overrides::trust(&state, &path, &bytes)?;
        eprintln!("trusted {}", escape_control_chars(&path));
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes a file and marks it as trusted, since claw itself wrote the content.
fn create(path: &str, text: &str, workspace: &Workspace, state: &ProjectState) -> anyhow::Result<()> {
    workspace.editor().rewrite(path, |_| text.to_owned()).with_context(|| format!("cannot write {path}"))?;
    overrides::trust(state, path, text.as_bytes())?;
    eprintln!("created {path}; after you have edited it, run `claw trust`");
    Ok(())
}

fn trust_label(file: &OwnFile) -> &'static str {
    if file.is_trusted { "this folder's" } else { "not trusted" }
}
