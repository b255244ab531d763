//! Repairs of a hook, and of claw's own source. The model rewrites the code, and a trial has to pass.

use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;

use super::edit::Edit;
use super::trial::Trial;
use super::{Fix, Helper};
use claw_assistant::HookFailure;
use claw_chat::{Message, Reply, Request, Sampling};
use claw_home::log::Panic;
use claw_home::{Home, RepairConfig, expanded, keys, read_text};
use claw_prompts::{PlainModel, Prompts, fence_for, fenced};

/// The temperature of each attempt. A build takes long, so the source gets only the first two.
const TEMPERATURES: [f32; 4] = [0.0, 0.6, 0.8, 0.8];
const SOURCE_ATTEMPTS: usize = 2;
const HOOK_TIME: Duration = Duration::from_secs(10);
const BUILD_TIME: Duration = Duration::from_secs(2 * 3600);
const SOURCE_CHECK: &str = "cargo test --offline";
const MAX_HOOK_BYTES: usize = 6000;
/// The number of lines on each side of a crash that the model rewrites.
const CONTEXT_LINES: usize = 15;
const REASON_TOKENS: usize = 100;

/// A program that fails, split around the part that the model rewrites.
struct Broken<'a> {
    file: &'a Path,
    /// The file's path in the trial's copy.
    name: &'a str,
    parts: [String; 3],
    input: Option<String>,
    error: String,
}

pub async fn fix_hook(home: &Home, file: &Path, failure: &HookFailure, helper: &Helper<'_>) -> anyhow::Result<Fix> {
    let (text, name) = (read_text(file)?, file.file_name().unwrap_or_default().to_string_lossy());
    ensure!(text.len() <= MAX_HOOK_BYTES, "it is over {MAX_HOOK_BYTES} bytes, too long to rewrite");
    let trial = Trial::of(file.parent().context("it is in no folder")?, home)?;
    let input = failure.sample_event(&trial.path()).to_string();
    let command = format!("printf '%s\\n' {} | ./{}", shlex::try_quote(&input)?, shlex::try_quote(&name)?);
    let error = trial.failure(&command, HOOK_TIME).await?.context("it does not fail on a sample of that event")?;
    let error = failure.printed.clone().filter(|printed| !printed.is_empty()).unwrap_or(error);
    let broken = Broken { file, name: &name, parts: [String::new(), text, String::new()], input: Some(input), error };
    let check = format!(
        "on a sample {} event in the sandbox, the hook fails without this change and passes with it",
        failure.event
    );
    broken.mend(&trial, (&command, HOOK_TIME), &TEMPERATURES, check, helper).await
}

pub async fn fix_source(home: &Home, config: &RepairConfig, panic: &Panic, helper: &Helper<'_>) -> anyhow::Result<Fix> {
    let checkout = expanded(
        config.source.as_deref().context("no checkout is known; `claw config set repair.source FOLDER` names one")?,
    );
    let is_inside = Path::new(&panic.file).components().all(|part| matches!(part, Component::Normal(_)));
    let file = Some(checkout.join(&panic.file))
        .filter(|file| is_inside && file.is_file())
        .context("that file is not in the checkout")?;
    ensure!(super::modified(&file) / 1000 <= panic.time.as_second(), "that file has been changed since");
    let text = read_text(&file)?;
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let line = lines.get(panic.line.wrapping_sub(1)).context("the checkout is of another version")?;
    let (start, end) = (panic.line.saturating_sub(CONTEXT_LINES + 1), (panic.line + CONTEXT_LINES).min(lines.len()));
    let parts = [&lines[..start], &lines[start..end], &lines[end..]].map(<[_]>::concat);
    let error = format!("panicked at `{}`: {}", line.trim(), panic.message);
    let command = config.check.as_deref().unwrap_or(SOURCE_CHECK);
    let check = format!(
        "`{command}` passes in a copy with this change, which does not show that the crash is gone; build claw again to use it"
    );
    let broken = Broken { file: &file, name: &panic.file, parts, input: None, error };
    broken
        .mend(&Trial::of(&checkout, home)?, (command, BUILD_TIME), &TEMPERATURES[..SOURCE_ATTEMPTS], check, helper)
        .await
}

impl Broken<'_> {
    /// Returns the first rewrite with which the command passes.
    async fn mend(
        &self,
        trial: &Trial,
        (command, limit): (&str, Duration),
        temperatures: &[f32],
        check: String,
        helper: &Helper<'_>,
    ) -> anyhow::Result<Fix> {
        let (model, prompts, [before, code, after]) = (helper.model().await?, Prompts::default(), &self.parts);
        let has_key = keys::masked_with_likely(code) != *code;
        ensure!(!(has_key && model.is_remote()), "it holds a key, and the model is on another machine");
        let (mut model, mut tried) = (PlainModel::new(model, &prompts, |_| {}), vec![self.parts.concat()]);
        for &temperature in temperatures {
            let Some((reason, code)) = self.rewrite(&mut model, temperature).await? else { continue };
            let text = format!("{before}{}\n{after}", code.trim_end());
            if tried.contains(&text) {
                continue;
            }
            trial.write(self.name, &text)?;
            if trial.failure(command, limit).await?.is_none() {
                return Ok(Fix { edit: Edit::between(self.file, &tried[0], &text), reason, check });
            }
            tried.push(text);
        }
        bail!("none of the model's {} attempts passed its trial", temperatures.len())
    }

    /// Asks what is wrong, and then for the corrected code. Returns both.
    async fn rewrite(&self, model: &mut PlainModel<'_>, temperature: f32) -> anyhow::Result<Option<(String, String)>> {
        let [before, code, after] = &self.parts;
        let values = json!({
            "name": self.name,
            "is_part": !before.is_empty() || !after.is_empty(),
            "code": fenced(code.trim_end()),
            "input": self.input,
            "error": fenced(&keys::masked_with_likely(&self.error)),
        });
        let question = Message::user(model.prompts.fill("repair-code.md", &values).map_err(|fault| anyhow!(fault))?);
        let sampling = Sampling { temperature: Some(temperature), ..Sampling::default() };
        let request = |messages, tokens| Request { messages, max_tokens: Some(tokens), sampling, ..Request::default() };
        let answer = model.complete(request(vec![question.clone()], REASON_TOKENS)).await?.reply.text;
        let line = answer.trim().lines().next().unwrap_or_default();
        // What follows the last full stop is cut off, or leads to code.
        let reason = line.rfind(". ").filter(|_| !line.ends_with('.')).map_or(line, |end| &line[..=end]).to_owned();
        let messages = vec![
            question,
            Message::Assistant(Reply { text: reason.clone(), ..Reply::default() }),
            Message::user(model.prompts.text("repair-rewrite.md")),
        ];
        let fence = fence_for(code);
        let rewritten =
            model.block_until(request(messages, code.len() / 2 + 200), &fence, &format!("\n{fence}")).await?;
        // A code block's first line is often taken for its heading, and left out.
        let shebang = code.lines().next().filter(|line| line.starts_with("#!"));
        Ok(rewritten.filter(|code| !code.trim().is_empty()).map(|code| {
            match shebang.filter(|_| !code.starts_with("#!")) {
                Some(line) => (reason, format!("{line}\n{code}")),
                None => (reason, code),
            }
        }))
    }
}
