//! `claw show`: describes a model, or prints the prompt and grammar that it gets. Only the GGUF header is read.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use bytesize::ByteSize;

use super::list::label;
use super::print;
use super::run::{Flags, PromptFlags, read_json};
use claw_chat::{Field, Request, Sampling};
use claw_chat_format::ChatFormat;
use claw_engine::store::{Entry, Kind, ModelFile, Store};
use claw_engine::{AutoConfig, LoadError, Settings};
use claw_gguf::{Header, Value};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A name from `claw list`, or the path of a GGUF file [default: the one set by `claw use`]
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    name: Option<String>,
    /// Print only the path of the GGUF file
    #[arg(long, conflicts_with_all = ["prompt", "grammar"])]
    path: bool,
    /// Print the first prompt of `claw run` in this folder
    #[arg(long)]
    prompt: bool,
    /// Print the grammar that the reply to that prompt must match
    #[arg(long)]
    grammar: bool,
    /// The goal in that prompt
    #[arg(long, value_name = "TEXT", default_value = "Hello")]
    goal: String,
    /// Take the messages and tools from this OpenAI chat completions request instead
    #[arg(long, value_name = "FILE", conflicts_with = "goal")]
    chat: Option<PathBuf>,
    #[command(flatten)]
    flags: PromptFlags,
}

pub async fn run(mut args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let mut flags = Flags::local(None);
    flags.prompt = args.flags;
    flags.prompt.model = flags.prompt.model.or(args.name.take());
    let wants_file = args.path || args.prompt || args.grammar;
    if let Some(name) = flags.prompt.model.as_deref().filter(|_| !wants_file)
        && let Some(entry) = Store::new(home).unpulled(name)?
    {
        return print(&describe_unpulled(&entry, &flags.engine.settings(flags.prompt.ctx, &home.config()?, home)?));
    }
    let (model, plan) = flags.local_plan(home)?;
    if args.path {
        return print(&format!("{}\n", std::path::absolute(&model.path)?.display()));
    }
    let header = Header::read(&model.path)?;
    let chat_format =
        ChatFormat::new(&header, plan.settings.template.as_deref())?.with_generic_calls(plan.settings.generic_calls);
    if !args.prompt && !args.grammar {
        return print(&describe(&model, &plan.settings, &header, &chat_format));
    }
    Kind::of(&header).require(Kind::Chat, &model.name)?;

    let request = match &args.chat {
        Some(file) => {
            let request = Request::from_json(&Field::root(&read_json(file)?));
            let request = request.with_context(|| format!("in {}", file.display()))?;
            Request { think: plan.options.think, schema: plan.options.schema, ..request }
        }
        None => super::context::asked(&args.goal, plan, home).await?.first_request(),
    };
    let turn = chat_format.prepare(request)?;
    let prompt = args.prompt.then(|| turn.prompt.to_string());
    let grammar = args.grammar.then(|| turn.grammar().unwrap_or("# None: the reply is free text.\n").to_owned());
    print(&prompt.into_iter().chain(grammar).collect::<Vec<_>>().join("\n"))
}

fn describe(model: &ModelFile, settings: &Settings, header: &Header, chat_format: &ChatFormat) -> String {
    let is_split = header.count("split.count") > Some(1);
    let trained = header.setting("context_length").and_then(Value::as_count);
    let kind = Kind::of(header);
    let here = (kind != Kind::Speech).then(|| verdict(AutoConfig::new(&model.path, header, settings)));
    let projector = settings.projector.as_ref();
    let bytes = header.file_bytes + projector.and_then(|path| path.metadata().ok()).map_or(0, |facts| facts.len());
    let family = match model.family.as_deref().filter(|&listed| listed != chat_format.family()) {
        Some(listed) => format!("{}, though the catalog says {listed}", chat_format.family()),
        None => chat_format.family().to_owned(),
    };
    let chats = kind.serves(Kind::Chat);
    let rows = [
        ("name", Some(model.name.clone())),
        ("path", Some(model.path.display().to_string())),
        ("projector", projector.map(|path| path.display().to_string())),
        ("kind", Some(label(kind, projector.is_some()))),
        ("source", model.source.clone()),
        ("licence", model.licence.clone().or(header.text("general.license").map(str::to_owned))),
        ("size", (!is_split).then(|| ByteSize(bytes).display().si().to_string())),
        ("parameters", (!is_split).then(|| header.size_label())),
        ("architecture", Some(header.architecture().to_owned())),
        ("trained for", trained.map(|tokens| format!("{tokens} tokens"))),
        ("here", here),
        ("family", chats.then_some(family)),
        ("call format", chats.then(|| chat_format.format())),
        ("template", chats.then(|| chat_format.template())),
        ("sampling", sampling(model.sampling)),
        ("thinking", model.thinking_sampling.and_then(sampling)),
    ];
    lines(rows)
}

fn describe_unpulled(entry: &Entry, settings: &Settings) -> String {
    // The estimate assumes the context window of a chat model.
    let size = entry.size.filter(|_| entry.kind.serves(Kind::Chat));
    let here = size.map(|bytes| verdict(AutoConfig::likely(&entry.name, bytes, settings)) + " (judged by its size)");
    lines([
        ("name", Some(entry.name.clone())),
        ("state", Some(format!("not installed; `claw pull {}` fetches it", entry.name))),
        ("kind", Some(label(entry.kind, entry.projector.is_some()))),
        ("source", entry.sources.first().map(ToString::to_string)),
        ("licence", entry.licence.clone()),
        ("size", entry.size.map(|bytes| ByteSize(bytes).display().si().to_string())),
        ("here", here),
        ("family", entry.family.clone()),
        ("sampling", sampling(entry.sampling)),
        ("thinking", entry.thinking_sampling.and_then(sampling)),
    ])
}

fn verdict(fit: Result<AutoConfig, LoadError>) -> String {
    match fit {
        Ok(fit) => format!("fits in {}: {fit}", ByteSize(fit.bytes).display().si()),
        Err(error) => format!("cannot run: {error}"),
    }
}

fn lines<const N: usize>(rows: [(&str, Option<String>); N]) -> String {
    rows.into_iter().filter_map(|(label, value)| Some(format!("{label:<13} {}\n", value?))).collect()
}

fn sampling(Sampling { temperature, top_k, top_p, min_p, .. }: Sampling) -> Option<String> {
    let settings =
        [("temperature", temperature), ("top_k", top_k.map(|k| k as f32)), ("top_p", top_p), ("min_p", min_p)];
    let set: Vec<_> = settings.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?))).collect();
    (!set.is_empty()).then(|| set.join(", "))
}
