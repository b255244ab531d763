//! Runs a reranker: a cross-encoder, which reads a query and a document together and scores how well they match.

use std::path::Path;

use llama_cpp_2::context::params::LlamaPoolingType;
use llama_cpp_2::token::LlamaToken;

use super::encoder::Encoder;
use super::store::Kind;
use super::vocabulary::check_length;
use super::{AutoConfig, Cause, LoadError, Settings, lanes};
use claw_chat::Error;
use claw_gguf::Header;

/// The metadata key for the number that turns a token into its copy for the second text of a pair. BERT tells the query
/// from the document by their token types, which llama.cpp lacks, so claw's import builds them into the vocabulary.
pub const SECOND_SEGMENT: &str = "claw.second_segment_offset";

/// The smallest context window that leaves room for a query and a document.
const MIN_WINDOW: usize = 16;

/// A loaded reranker.
pub struct Reranker {
    encoder: Encoder,
    format: PairFormat,
}

pub struct Ranking {
    /// The model's logit for each document, in the documents' order.
    pub scores: Vec<f32>,
    pub tokens: usize,
}

/// How a query and a document are joined into one input.
#[derive(Clone, Copy)]
struct PairFormat {
    opening: LlamaToken,
    closing: LlamaToken,
    /// Number of closing tokens between the two: one for BERT, and two for RoBERTa.
    separators: usize,
    /// What is added to each token of the document.
    second_segment: i32,
    window: usize,
}

impl Reranker {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self, LoadError> {
        let header = Header::read(path).map_err(Cause::from)?;
        Kind::of(&header).require(Kind::Reranker, &path.to_string_lossy()).map_err(Cause::from)?;
        let unsupported = || Cause::NoCrossEncoder(path.to_owned());
        if header.text("tokenizer.chat_template.rerank").is_some() {
            return Err(unsupported().into());
        }
        let encoder = Encoder::load(path, &header, LlamaPoolingType::Rank, settings)?;
        let (&[opening, closing], window @ MIN_WINDOW..) =
            (&encoder.tokenizer.tokens(String::new(), true)[..], encoder.fit.window)
        else {
            return Err(unsupported().into());
        };
        let separators = if header.count("tokenizer.ggml.token_type_count") == Some(1) { 2 } else { 1 };
        let second_segment = header.count(SECOND_SEGMENT).and_then(|it| it.try_into().ok()).unwrap_or(0);
        Ok(Self { encoder, format: PairFormat { opening, closing, separators, second_segment, window } })
    }

    pub fn fit(&self) -> AutoConfig {
        self.encoder.fit
    }

    /// Scores the first `max_tokens` of each document. A document that does not fit the context window is read in
    /// overlapping parts, and gets the score of its best one. The query is cut to half of the window.
    pub async fn rank(&self, query: String, documents: Vec<String>, max_tokens: usize) -> Result<Ranking, Error> {
        let bytes = query.len() + documents.iter().map(String::len).sum::<usize>();
        check_length(bytes)?;
        let (tokenizer, format) = (self.encoder.tokenizer.clone(), self.format);
        let pair_up = move || {
            let query = tokenizer.tokens(query, false);
            let pairs = |document: String| {
                let document = tokenizer.tokens(document, false);
                format.pairs(&query, &document[..document.len().min(max_tokens)])
            };
            Ok(documents.into_iter().map(pairs).collect())
        };
        let documents: Vec<Vec<_>> = lanes::spawn(bytes, pair_up).await?;
        let part_counts: Vec<_> = documents.iter().map(Vec::len).collect();
        let pairs: Vec<_> = documents.into_iter().flatten().collect();
        let tokens = pairs.iter().map(Vec::len).sum();
        let outputs = self.encoder.encode(pairs).await?;
        let mut logits = outputs.iter().map(|output| output.first().copied().unwrap_or(f32::MIN));
        let scores = part_counts.into_iter().map(|count| logits.by_ref().take(count).fold(f32::MIN, f32::max));
        Ok(Ranking { scores: scores.collect(), tokens })
    }
}

impl PairFormat {
    /// Returns one input for each part of the document. There is at least one.
    fn pairs(&self, query: &[LlamaToken], document: &[LlamaToken]) -> Vec<Vec<LlamaToken>> {
        let mut first = vec![self.opening];
        first.extend(query.iter().take(self.window / 2));
        first.extend(std::iter::repeat_n(self.closing, self.separators));
        let length = self.window - first.len() - 1;
        // The overlap keeps a sentence on the border of two parts whole in one of them.
        let step = length - length / 8;
        let starts = (0..document.len().saturating_sub(length) + step).step_by(step);
        let pair = |start: usize| {
            let second = document[start..].iter().take(length).chain([&self.closing]);
            let second = second.map(|token| LlamaToken(token.0.saturating_add(self.second_segment)));
            first.iter().copied().chain(second).collect()
        };
        starts.map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(window: usize, query: &[i32], document: &[i32]) -> Vec<Vec<i32>> {
        let (opening, closing) = (LlamaToken(1), LlamaToken(2));
        let format = PairFormat { opening, closing, separators: 1, second_segment: 10_000, window };
        let [query, document] = [query, document].map(|ids| ids.iter().copied().map(LlamaToken).collect::<Vec<_>>());
        format.pairs(&query, &document).into_iter().map(|pair| pair.into_iter().map(|it| it.0).collect()).collect()
    }

    #[test]
    fn the_document_and_its_closing_token_are_the_second_segment() {
        assert_eq!(pairs(16, &[5, 6], &[7]), [[1, 5, 6, 2, 10_007, 10_002]]);
        assert_eq!(pairs(16, &[], &[]), [[1, 2, 10_002]]);
    }

    #[test]
    fn every_token_of_a_document_is_read_and_no_part_overflows_the_window() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let (window, query) = (random.usize(MIN_WINDOW..100), vec![3; random.usize(0..120)]);
            let document: Vec<_> = (10..random.i32(10..400)).collect();
            let pairs = pairs(window, &query, &document);
            let read: std::collections::HashSet<_> = pairs.concat().into_iter().collect();
            assert!(pairs.iter().all(|pair| pair.len() <= window));
            assert!(document.iter().all(|token| read.contains(&(token + 10_000))));
        }
    }
}
