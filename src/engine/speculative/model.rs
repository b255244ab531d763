//! Drafts from a smaller model with the same vocabulary, for text that is neither forced by the grammar nor copied.

use std::path::Path;

use llama_cpp_2::LlamaContextLoadError;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use crate::kv_cache::{Cache, Feed};
use crate::vision::tokens::is_image;
use crate::{AutoConfig, Cause, LoadError, Settings, auto_config, load_weights};
use claw_gguf::Header;

const MAX_GUESSES: usize = 7;
/// Drafting stops when the probability of the whole draft falls below this, since each token costs a forward pass.
const LEAST_CHANCE: f32 = 0.45;
/// Number of tokens in which the two vocabularies may differ. Models of one family differ in the padding at the end of
/// their vocabulary, and in a few control tokens.
const MAX_DIFFERENT_TOKENS: usize = 512;

pub struct DraftModel {
    model: LlamaModel,
    pub fit: AutoConfig,
}

impl DraftModel {
    /// Loads the draft model at `path`, which has to fit in the part of `memory` that `main` leaves.
    pub fn load(
        path: &Path,
        main: &LlamaModel,
        main_fit: AutoConfig,
        device: Option<String>,
        memory: u64,
    ) -> Result<Self, LoadError> {
        let (window, threads) = (main_fit.window.try_into().ok(), main_fit.tuning.threads.try_into().ok());
        let gpu_layers = (main_fit.gpu_layers == 0).then_some(0);
        let (header, settings) = (
            Header::read(path).map_err(Cause::from)?,
            Settings {
                window,
                threads,
                device,
                gpu_layers,
                no_kernels: main_fit.kernels.is_none(),
                ..Settings::default()
            },
        );
        let fit = AutoConfig::within(memory.saturating_sub(main_fit.bytes), path, &header, &settings)?;
        let model = load_weights(path, fit)?;
        let same = model.tokens(true).zip(main.tokens(true)).filter(|(its, mains)| its == mains).count();
        let reason = match header.embeds() {
            _ if same + MAX_DIFFERENT_TOKENS < main.n_vocab() as usize => "its tokens are not the main model's",
            _ if auto_config::is_recurrent(&model) || auto_config::is_recurrent(main) => {
                "a recurrent model cannot take a guess back"
            }
            true => "it makes embeddings",
            false => return Ok(Self { model, fit }),
        };
        Err(Cause::NoDrafter { path: path.to_owned(), reason }.into())
    }

    pub fn start(&self, main: &LlamaModel) -> Result<Proposer<'_>, LlamaContextLoadError> {
        let known = self.model.n_vocab().min(main.n_vocab()) as usize;
        Ok(Proposer { cache: Cache::new(&self.model, self.fit, None)?, window: self.fit.window, known })
    }
}

/// A draft model with its own context, ready to propose tokens.
pub struct Proposer<'a> {
    cache: Cache<'a>,
    window: usize,
    /// Number of token ids that are in both vocabularies.
    known: usize,
}

impl Proposer<'_> {
    /// Proposes tokens to follow `tokens`, each with its probability. If more than one batch of `tokens` is still
    /// unread, it evaluates one batch and proposes nothing.
    pub fn guess(&mut self, tokens: &[LlamaToken]) -> Vec<(LlamaToken, f32)> {
        // The draft model is blind, and guesses from the text alone.
        let tokens: &Vec<_> = &tokens.iter().copied().filter(|&token| !is_image(token)).collect();
        let (cache, mut guesses) = (&mut self.cache, Vec::new());
        cache.truncate(0, cache.overlap(0, tokens));
        let unread = &tokens[cache.tokens(0).len()..];
        let (mut next, mut chance) = (unread[..unread.len().min(cache.batch_tokens())].to_vec(), 1.0);
        if tokens.len() + MAX_GUESSES > self.window || next.iter().any(|token| token.0 as usize >= self.known) {
            return guesses;
        }
        let predicts = next.len() == unread.len();
        while guesses.len() < MAX_GUESSES
            && let Ok(&[Some(row)]) = cache.read(&[Feed { slot: 0, tokens: &next, predicts, draft: &[] }]).as_deref()
        {
            let scores = &cache.scores(row)[..self.known];
            let Some((token, &top)) = (0..).zip(scores).max_by(|one, other| one.1.total_cmp(other.1)) else { break };
            let its_chance = scores.iter().map(|score| (score - top).exp()).sum::<f32>().recip();
            chance *= its_chance;
            guesses.extend(its_chance.is_finite().then_some((LlamaToken(token), its_chance)));
            if chance < LEAST_CHANCE || chance.is_nan() {
                break;
            }
            next = vec![LlamaToken(token)];
        }
        guesses
    }
}
