//! Finds the text of one window: greedily, and by sampling if that ends in a loop.

use std::ops::Range;

use super::Whisper;
use super::decoder::{CONTEXT, Session};
use super::repetition::before_loop;
use super::sampler::Sampler;
use super::vocabulary::Vocabulary;
use crate::spectrogram::Spectrogram;
use crate::windows::Heard;
use crate::{Language, Options, Segment, SpeechError, vector};

const TEMPERATURES: [f32; 3] = [0.0, 0.3, 0.6];
/// The most tokens in a window's text, and in a prompt with the special tokens around it.
const MAX_TOKENS: usize = CONTEXT / 2;
const SPECIAL_TOKENS: usize = 4;
/// The end of a prompt that is read, which is more than its tokens can hold.
const PROMPT_BYTES: usize = 2048;
/// A window is dropped if the model both suspects that it is not speech, and is unsure of its words.
const NO_SPEECH: f32 = 0.6;
const UNSURE: f32 = -1.0;

pub struct Search<'a> {
    model: &'a Whisper,
    /// The language that was given, or that the first window with speech was in.
    pub language: Option<Language>,
    task: u32,
    prompt: Vec<u32>,
}

/// One decoding of a window.
struct Attempt {
    tokens: Vec<u32>,
    temperature: f32,
    average_logprob: f32,
    /// True if the text is in a loop. A loop within a segment has been cut off. Whole segments that repeat are kept,
    /// since the recording may do so too.
    repeats: bool,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Whisper, options: &Options) -> Result<Self, SpeechError> {
        let vocabulary = &model.vocabulary;
        let is_trained =
            |language| language == Language::ENGLISH || vocabulary.languages.iter().any(|it| it.0 == language);
        if let Some(language) = options.language.filter(|&language| !is_trained(language)) {
            return Err(SpeechError::UntrainedLanguage(language.name));
        }
        let mut prompt = Vec::new();
        if !options.prompt.trim().is_empty() {
            let start = options.prompt.ceil_char_boundary(options.prompt.len().saturating_sub(PROMPT_BYTES));
            let tokens = vocabulary.encode(&options.prompt[start..]);
            prompt.push(vocabulary.previous);
            prompt.extend(&tokens[tokens.len().saturating_sub(MAX_TOKENS - SPECIAL_TOKENS)..]);
        }
        let task = if options.translate { vocabulary.translate } else { vocabulary.transcribe };
        Ok(Self { model, language: options.language, task, prompt })
    }

    pub fn listen(&mut self, spectrogram: &Spectrogram) -> Heard {
        let Whisper { encoder, decoder, vocabulary, .. } = self.model;
        let mut session = decoder.start(&encoder.encode(spectrogram));
        let logits = session.feed(&[vocabulary.start]);
        let no_speech_probability = (logits[vocabulary.no_speech as usize] - vector::log_sum_exp(&logits)).exp();
        let languages = vocabulary.languages.iter().filter(|it| self.language.is_none_or(|known| known == it.0));
        let language = languages.max_by(|a, b| logits[a.1 as usize].total_cmp(&logits[b.1 as usize]));
        let mut prefix = [&self.prompt[..], &[vocabulary.start]].concat();
        prefix.extend(language.into_iter().flat_map(|&(_, token)| [token, self.task]));

        let attempts = TEMPERATURES.into_iter().map(|temperature| self.attempt(&mut session, &prefix, temperature));
        let Some(Attempt { tokens, temperature, average_logprob, .. }) = choose(attempts, no_speech_probability) else {
            return Heard::default();
        };
        self.language = Some(language.map_or(Language::ENGLISH, |it| it.0));
        let (spans, is_open) = split(vocabulary, &tokens, spectrogram.frames);
        let segments = spans.into_iter().map(|(frames, tokens)| {
            let (text, tokens) = (vocabulary.decode(tokens), tokens.to_vec());
            (
                frames,
                Segment { text, tokens, temperature, average_logprob, no_speech_probability, ..Segment::default() },
            )
        });
        Heard { segments: segments.filter(|(_, it)| it.text.contains(char::is_alphanumeric)).collect(), is_open }
    }

    fn attempt(&self, session: &mut Session, prefix: &[u32], temperature: f32) -> Attempt {
        session.restart();
        decode(&self.model.vocabulary, temperature, |tokens| match tokens {
            [] => session.feed(prefix),
            [.., last] => session.feed(&[*last]),
        })
    }
}

/// Samples tokens until the text ends or loops. `logits_after` is the model.
fn decode(vocabulary: &Vocabulary, temperature: f32, mut logits_after: impl FnMut(&[u32]) -> Vec<f32>) -> Attempt {
    let mut sampler = Sampler::new(vocabulary, temperature);
    let (mut tokens, mut logprobs, mut repeats) = (Vec::new(), Vec::new(), false);
    while tokens.len() < MAX_TOKENS {
        let (token, logprob) = sampler.sample(logits_after(&tokens), &tokens);
        logprobs.push(logprob);
        if token == vocabulary.end {
            break;
        }
        tokens.push(token);
        if let Some(length) = before_loop(&tokens) {
            // A loop makes the model sure of itself, which says nothing about the audio.
            logprobs.truncate(length);
            tokens.truncate(length);
            repeats = true;
            break;
        }
    }
    let text: Vec<_> = tokens.iter().copied().filter(|&token| token < vocabulary.end).collect();
    repeats |= before_loop(&text).is_some();
    Attempt { tokens, temperature, average_logprob: logprobs.iter().sum::<f32>() / logprobs.len() as f32, repeats }
}

/// Returns the first attempt that does not repeat itself, or else the greedy one, or `None` if there is no speech.
fn choose(mut attempts: impl Iterator<Item = Attempt>, no_speech_probability: f32) -> Option<Attempt> {
    let greedy = attempts.next()?;
    if no_speech_probability > NO_SPEECH && (greedy.average_logprob < UNSURE || greedy.repeats) {
        return None;
    }
    if !greedy.repeats {
        return Some(greedy);
    }
    attempts.find(|attempt| !attempt.repeats && attempt.average_logprob >= UNSURE).or(Some(greedy))
}

/// A segment's frames, and its text tokens.
type Span<'a> = (Range<usize>, &'a [u32]);

/// Splits a window's tokens at their timestamps, and tells whether the model began a segment that is left for the next
/// window. If its only segment has no end, that takes the whole window.
fn split<'a>(vocabulary: &Vocabulary, tokens: &'a [u32], frames: usize) -> (Vec<Span<'a>>, bool) {
    let (mut spans, mut start, mut is_open) = (Vec::new(), 0, false);
    for run in tokens.split_inclusive(|&token| vocabulary.frame(token).is_some()) {
        let Some((&last, text)) = run.split_last() else { continue };
        match vocabulary.frame(last) {
            Some(frame) if text.is_empty() => (start, is_open) = (frame, true),
            Some(end) => {
                spans.push((start..end, text));
                is_open = false;
            }
            None if spans.is_empty() => return (vec![(start..frames.max(start), run)], false),
            None => {}
        }
    }
    (spans, is_open)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(temperature: f32, average_logprob: f32, repeats: bool) -> Attempt {
        Attempt { tokens: Vec::new(), temperature, average_logprob, repeats }
    }

    #[test]
    fn a_model_that_loops_is_stopped_and_its_phrase_is_kept_once() {
        let (vocabulary, mut steps) = (Vocabulary::small(), 0);
        let attempt = decode(&vocabulary, 0.0, |tokens| {
            steps += 1;
            let mut logits = vec![0.0; vocabulary.size()];
            logits[[2, 8, 1][tokens.len() % 3]] = 20.0;
            logits
        });
        assert_eq!(vocabulary.decode(&attempt.tokens), " abab");
        assert!(attempt.repeats);
        assert!(steps < 40, "{steps}");
    }

    #[test]
    fn a_loop_gives_way_only_to_a_likely_attempt_without_one() {
        let chosen = |second, third| choose([attempt(0.0, -0.2, true), second, third].into_iter(), 0.1).unwrap();
        assert_eq!(chosen(attempt(0.3, -0.2, true), attempt(0.6, -0.5, false)).temperature, 0.6);
        assert_eq!(chosen(attempt(0.3, -0.2, true), attempt(0.6, -2.0, false)).temperature, 0.0);
    }

    #[test]
    fn unsure_words_are_dropped_only_if_the_model_doubts_that_there_is_speech() {
        assert!(choose([attempt(0.0, -1.5, false)].into_iter(), 0.9).is_none());
        assert!(choose([attempt(0.0, -1.5, false)].into_iter(), 0.1).is_some());
        assert!(choose([attempt(0.0, -0.2, false)].into_iter(), 0.9).is_some());
    }

    #[test]
    fn an_unfinished_segment_is_left_for_the_next_window_unless_it_is_the_only_one() {
        let vocabulary = Vocabulary::small();
        let at = |position: u32| vocabulary.first_timestamp + position;
        let tokens = [at(5), 1, 2, at(50), at(60), 7, at(90)];
        let (first, second) = ((10..100, &tokens[1..3]), (120..180, &tokens[5..6]));
        assert_eq!(split(&vocabulary, &tokens, 300), (vec![first.clone(), second], false));
        assert_eq!(split(&vocabulary, &tokens[..6], 300), (vec![first], true));
        assert_eq!(split(&vocabulary, &tokens[..3], 300), (vec![(10..300, &tokens[1..3])], false));
    }
}
