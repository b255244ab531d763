//! Exposes the engine's internal steps, so that `claw bench` and `benches/` can time each. This is not a stable API.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use serde_json::json;

use super::grammar::Constraint;
use super::kernels::Compute;
use super::kv_cache::{Cache, Feed};
use super::prompt_cache::DiskCache;
use super::sampler::Sampler;
use super::speculative::{Drafter, Sources};
use super::vocabulary::Vocabulary;
use super::{AutoConfig, PromptCacheDir, Settings, cache_policy, load_weights};
use claw_chat::{Error, Message, Request, Sampling, ToolChoice, ToolSpec};
use claw_chat_format::grammar::Grammar;
use claw_gguf::Header;

const PATH: &str = "src/settings/network.toml";
const CONTENT: &str = "Raise the timeout to 45 seconds, and keep the number of retries as it is.";
/// A logit bonus that is so far above the noise that its token is always sampled.
const SURE: f32 = 40.0;

/// Replays a valid tool call through the sampler, with logits that favour each of its tokens in turn.
///
/// Each method that replays the call returns the number of tokens written.
pub struct Replay {
    vocabulary: Arc<Vocabulary>,
    grammar: String,
    prompt: String,
    call: Vec<LlamaToken>,
    scores: Vec<f32>,
    sampler: Sampler,
}

impl Replay {
    pub(super) fn new(vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        let tool = |name: &str| {
            let properties = json!({"path": {"const": PATH}, "content": {"type": "string"}});
            let parameters = json!({"type": "object", "properties": properties, "required": ["path", "content"]});
            ToolSpec { name: name.into(), description: String::new(), parameters }
        };
        let turn = vocabulary.chat_format.prepare(Request {
            messages: vec![Message::user([CONTENT; 100].join("\n"))],
            tools: ["append", "create", "insert", "replace"].map(tool).into(),
            tool_choice: ToolChoice::Required,
            single_call: true,
            ..Request::default()
        })?;
        let grammar = turn.grammar().unwrap_or_default().to_owned();
        let call = vocabulary.continuation(&some_call(&vocabulary, &grammar)?);
        let mut random = fastrand::Rng::with_seed(1);
        let scores = (0..vocabulary.model.n_vocab()).map(|_| random.f32() * 10.0).collect();
        let (prompt, sampler) = (turn.prompt.to_string(), Sampler::new(Sampling::default())?);
        let mut replay = Self { vocabulary, grammar, prompt, call, scores, sampler };
        if replay.constrained() < replay.call.len().max(1) {
            let message =
                "this model's vocabulary cannot spell the call that is timed; leave `grammar` out with --only";
            return Err(Error::InvalidRequest(message.to_owned()));
        }
        Ok(replay)
    }

    /// Replays the call without a grammar.
    pub fn plain(&mut self) -> usize {
        self.write(false, None, |_| {})
    }

    pub fn constrained(&mut self) -> usize {
        self.write(true, None, |_| {})
    }

    /// Replays the call with a first choice that the grammar rejects at every step.
    pub fn rejected(&mut self) -> usize {
        self.write(true, self.vocabulary.end, |_| {})
    }

    /// Replays the call and checks the whole vocabulary against the grammar at every step, as other engines usually do.
    pub fn full_mask(&mut self) -> usize {
        let all: Vec<_> = self.vocabulary.model.vocab().tokens().collect();
        self.write(true, None, |constraint| _ = black_box(constraint.allowed(&all)))
    }

    /// Replays the call and computes a new draft before each token, after a prompt of about 2,000 tokens.
    pub fn drafted(&mut self) -> usize {
        let (vocabulary, mut drafter) = (Arc::clone(&self.vocabulary), Drafter::new(Sources::new(self.prompt.clone())));
        self.write(true, None, |constraint| {
            drafter.learn(LlamaToken(0), constraint.text());
            drafter.guess(constraint, &vocabulary, usize::MAX);
        })
    }

    pub fn compile(&self) {
        drop(black_box(Grammar::parse(&self.grammar)));
    }

    pub fn compile_cached(&self) {
        drop(black_box(Constraint::new(&self.vocabulary, Some(&self.grammar))));
    }

    fn write(
        &mut self,
        has_grammar: bool,
        wrong: Option<LlamaToken>,
        mut before: impl FnMut(&mut Constraint),
    ) -> usize {
        let constraint = Constraint::new(&self.vocabulary, has_grammar.then_some(&self.grammar));
        let mut constraint = constraint.expect("the call was written under it");
        let mut written = 0;
        for &token in &self.call {
            let favour = |scores: &mut [f32], by: f32| {
                scores[token.0 as usize] += by;
                wrong.iter().for_each(|wrong| scores[wrong.0 as usize] += 2.0 * by);
            };
            before(&mut constraint);
            favour(&mut self.scores, SURE);
            written += usize::from(self.sampler.next(&self.scores, &mut constraint).is_some_and(|it| it.0 == token));
            favour(&mut self.scores, -SURE);
            drop(constraint.check_pace());
        }
        written
    }
}

/// Builds a tool call in the grammar's format. It follows the forced text, and picks a fixed alternative at each
/// choice.
fn some_call(vocabulary: &Arc<Vocabulary>, grammar: &str) -> Result<String, Error> {
    let (mut constraint, mut call) = (Constraint::new(vocabulary, Some(grammar))?, String::new());
    while !call.contains(CONTENT) {
        let allowed = vocabulary.letters.iter().filter(|&&(_, token)| constraint.allows(token)).map(|it| it.0);
        let choices: String = allowed.filter(char::is_ascii_graphic).collect();
        let text = match constraint.certain(call.chars().next_back(), usize::MAX).text {
            _ if choices.len() > 64 => CONTENT.to_owned(),
            text if text.is_empty() => choices.chars().next_back().into_iter().collect(),
            text => text,
        };
        let is_taken = vocabulary.continuation(&text).into_iter().all(|token| constraint.take(token).is_some());
        if text.is_empty() || !is_taken || call.len() > 1000 {
            break;
        }
        call += &text;
    }
    Ok(call)
}

/// A slot that has prefilled a prompt, with a prompt cache on disk for it.
pub struct Slot {
    cache: Cache<'static>,
    cache_dir: PromptCacheDir,
    disk_cache: DiskCache,
    prompt: Vec<LlamaToken>,
}

impl Slot {
    /// Loads the model, which is never freed, and prefills `tokens` tokens. The prompt cache has room for a few such
    /// prompts.
    pub fn new(model: &Path, folder: &Path, tokens: usize) -> anyhow::Result<Self> {
        let fit = AutoConfig::new(model, &Header::read(model)?, &Settings::default())?;
        let cache = Cache::new(Box::leak(Box::new(load_weights(model, fit)?)), fit, None)?;
        let disk_cache_in = |cache_dir: &PromptCacheDir| {
            cache_dir.disk_cache_for(model, fit).ok_or(anyhow::anyhow!("the model is gone"))
        };
        let cache_dir = PromptCacheDir { folder: folder.to_owned(), bytes: 0 };
        let prompt = (100..).take(tokens).map(LlamaToken).collect();
        let mut slot = Self { cache, disk_cache: disk_cache_in(&cache_dir)?, cache_dir, prompt };
        slot.recompute();
        slot.cache_dir.bytes = slot.cache.state_bytes(0) * 7 / 2;
        slot.disk_cache = disk_cache_in(&slot.cache_dir)?;
        Ok(slot)
    }

    /// Returns the number of prompt tokens that the slot can reuse from memory.
    pub fn match_prefix(&self) -> usize {
        self.cache.overlap(0, black_box(&self.prompt))
    }

    pub fn recompute(&mut self) {
        self.cache.clear(0);
        self.reuse();
    }

    /// Evaluates the tokens that the slot lacks, which include at least the last one.
    pub fn reuse(&mut self) {
        self.cache.truncate(0, self.match_prefix());
        for tokens in self.prompt[self.cache.tokens(0).len()..].chunks(self.cache.batch_tokens()) {
            self.cache.read(&[Feed { slot: 0, tokens, predicts: true, draft: &[] }]).expect("the window holds it");
        }
    }

    /// Empties the prompt cache and saves the slot to it.
    pub fn save(&mut self) {
        drop(self.cache_dir.clear());
        cache_policy::save(&self.disk_cache, &self.cache, 0, 0);
    }

    /// Clears the slot, restores it from the prompt cache and evaluates the rest. Returns the number of tokens
    /// restored.
    pub fn restore(&mut self) -> usize {
        self.cache.clear(0);
        cache_policy::restore(&self.disk_cache, &mut self.cache, 0, &self.prompt, &[]);
        let restored = self.cache.tokens(0).len();
        self.reuse();
        restored
    }

    /// Adds an entry of the prompt's size to a prompt cache that is full of such entries. Returns how many remain.
    pub fn evict(&mut self) -> usize {
        let bytes = self.cache.state_bytes(0);
        self.disk_cache.add(bytes, |file| {
            std::fs::write(file, fastrand::u64(..).to_ne_bytes()).ok()?;
            std::fs::File::options().write(true).open(file).ok()?.set_len(bytes).ok().map(|()| bytes as usize)
        });
        self.cache_dir.entries().len()
    }
}

/// A model with an empty KV cache, on which batches are timed.
pub struct Batches {
    model: &'static LlamaModel,
    cache: Cache<'static>,
}

impl Batches {
    /// Loads the model, which is never freed.
    pub fn new(model: &Path, settings: &Settings) -> anyhow::Result<Self> {
        let fit = AutoConfig::new(model, &Header::read(model)?, settings)?;
        let model = Box::leak(Box::new(load_weights(model, fit)?));
        Ok(Self { model, cache: Cache::new(model, fit, None)? })
    }

    /// Times `steps` runs of `tokens` tokens, each of which ends with logits, after `depth` tokens in the KV cache.
    pub fn time(&mut self, depth: usize, tokens: usize, steps: usize) -> Duration {
        self.cache.clear(0);
        let compute = std::mem::replace(&mut self.cache.compute, Compute::Skipped);
        self.evaluate(depth);
        self.cache.compute = compute;
        let started = Instant::now();
        (0..steps).for_each(|_| self.evaluate(tokens));
        started.elapsed()
    }

    /// Returns the log probabilities of the whole vocabulary after each of the first `tokens` tokens of `text`.
    pub fn logprobs(&mut self, text: &str, tokens: usize) -> Vec<Vec<f32>> {
        let (all, mut rows) = (self.model.vocab().tokenize(text.as_bytes(), true, false), Vec::new());
        self.cache.clear(0);
        for batch in all[..tokens.min(all.len())].chunks(self.cache.batch_tokens()) {
            let feed = Feed { slot: 0, tokens: &batch[..1], predicts: true, draft: &batch[1..] };
            self.cache.read(&[feed]).expect("the window holds it");
            rows.extend((0..batch.len() as i32).map(|row| {
                let logits = self.cache.scores(row).iter().map(|&logit| f64::from(logit));
                let total = logits.clone().map(f64::exp).sum::<f64>().ln();
                logits.map(|logit| (logit - total) as f32).collect()
            }));
        }
        rows
    }

    fn evaluate(&mut self, count: usize) {
        let all: Vec<_> = (0..count).map(|_| LlamaToken(fastrand::i32(100..10_000))).collect();
        let mut batches = all.chunks(self.cache.batch_tokens()).peekable();
        while let Some(tokens) = batches.next() {
            let feed = Feed { slot: 0, tokens, predicts: batches.peek().is_none(), draft: &[] };
            self.cache.read(&[feed]).expect("the window holds it");
        }
    }
}

/// Returns the mean Kullback-Leibler divergence of `other` from `reference`, both from [`Batches::logprobs`].
pub fn divergence(reference: &[Vec<f32>], other: &[Vec<f32>]) -> f64 {
    let pairs = reference.iter().flatten().zip(other.iter().flatten());
    pairs.map(|(&reference, &other)| f64::from(reference.exp() * (reference - other))).sum::<f64>() / other.len() as f64
}
