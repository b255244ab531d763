//! Converts a tokenizer for llama.cpp, and verifies that both split text in the same way.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value as Json;
use tokenizers::{ModelWrapper, NormalizerWrapper, Tokenizer};

use super::config::{self, Architecture, Config};
use super::{ImportError, MAX_SETTINGS_BYTES, Metadata, read_json};
use crate::convert::tokenize;
use claw_gguf::{Value, Writer};
use claw_home::read_text;

const FILE: &str = "tokenizer.json";

/// Names of the pre-tokenizers that are built into llama.cpp.
const PRE_TOKENIZERS: [&str; 7] = ["qwen2", "smollm", "smaug-bpe", "gpt-2", "gpt-4o", "deepseek-llm", "deepseek-coder"];
/// Pre-tokenizers with which llama.cpp keeps a word whole if it is in the vocabulary, regardless of the merges.
const WHOLE_WORD_PRE_TOKENIZERS: [&str; 2] = ["llama-bpe", "tekken"];

/// Sample texts on which pre-tokenizers differ: digits, contractions, whitespace, punctuation and scripts.
const PROBES: [&str; 8] = [
    "The quick brown fox doesn't jump; I'M sure they'll say it's 'fine', and WE'VE won.",
    "In 2024, 1234567 people paid $3.50 or 1,000.25€ (12%) at 09:41 for 7 v2.10 x86_64 CPUs.",
    "fn main() {\n    let total_size = items[0].len() + 42;\n\n\tprintln!(\"{total_size:?}\");\n}\n",
    "two  spaces,   three\n\n\n  indented \t tab\r\nWindows line\r\n\r\nends with spaces   ",
    "{\"name\": \"file_read\", \"arguments\": {\"path\": \"src/camelCase.JSONParser\", \"limit\": 100}}",
    "Größe, café, niño, Việt Nam có nhiều việc hợp lý, Привет, мир! Ελληνικά مرحبا नमस्ते",
    "你好，世界！日本語のテキスト 한국어 🙂🚀 ✓ — “quoted” … ½",
    "# Title\n\n- [ ] item...\n> https://example.com/a_b?c=d&e=1#f ==> !!!\n",
];

/// The parts of `tokenizer.json` that the tokenizers crate does not expose.
#[derive(Deserialize)]
struct File {
    model: Model,
}

#[derive(Deserialize)]
struct Model {
    merges: Option<Vec<Merge>>,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(default)]
    ignore_merges: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Pair(String, String),
    Spaced(String),
}

/// llama.cpp's kinds of token.
#[derive(Clone, Copy)]
enum Kind {
    Normal = 1,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

/// Adds the vocabulary and the chat template to `metadata`, trying it out in the file `trial`.
pub fn append(metadata: &mut Metadata, folder: &Path, config: &Config, trial: &Path) -> Result<(), ImportError> {
    let (tokenizer, model) = read(folder)?;
    if config.architecture == Architecture::Bert && matches!(tokenizer.get_model(), ModelWrapper::Unigram(_)) {
        return append_unigrams(metadata, &tokenizer, config, trial);
    } else if config.architecture == Architecture::Bert {
        return append_word_pieces(metadata, &tokenizer, config, trial);
    }
    let merges = model.merges.ok_or(ImportError::Unsupported("a tokenizer other than BPE".into()))?;
    let merges = merges.into_iter().map(|merge| match merge {
        Merge::Pair(left, right) => format!("{left} {right}"),
        Merge::Spaced(both) => both,
    });
    let tokens = tokens(&tokenizer, config.vocabulary, model.byte_fallback)?;
    let list = |item: fn(&(String, Kind)) -> Value| Value::List(tokens.iter().map(item).collect());
    metadata.push(entry("tokens", list(|(text, _)| Value::Text(text.clone()))));
    metadata.push(entry("token_type", list(|(_, kind)| Value::Int(*kind as i64))));
    metadata.extend(chat_settings(folder, &tokenizer, config.vocabulary)?);

    let candidates = if model.byte_fallback {
        metadata.push(entry("model", Value::Text("llama".into())));
        metadata.push(entry("scores", scores(&tokens, merges)));
        [true, false].map(|prefix| entry("add_space_prefix", Value::Bool(prefix))).to_vec()
    } else {
        metadata.push(entry("model", Value::Text("gpt2".into())));
        metadata.push(entry("merges", Value::List(merges.map(Value::Text).collect())));
        let mut names = [PRE_TOKENIZERS.as_slice(), &WHOLE_WORD_PRE_TOKENIZERS];
        names.rotate_left(model.ignore_merges.into());
        names.concat().into_iter().map(|name| entry("pre", Value::Text(name.into()))).collect()
    };
    choose(metadata, candidates, &tokenizer, PROBES.map(String::from).to_vec(), trial)
}

/// Adds a WordPiece vocabulary to `metadata`. BERT's tokenizer marks the pieces that continue a word, whereas llama.cpp
/// marks those that start one.
fn append_word_pieces(
    metadata: &mut Metadata,
    tokenizer: &Tokenizer,
    config: &Config,
    trial: &Path,
) -> Result<(), ImportError> {
    let (ModelWrapper::WordPiece(_), Some(NormalizerWrapper::BertNormalizer(normalizer))) =
        (tokenizer.get_model(), tokenizer.get_normalizer())
    else {
        return Err(ImportError::Unsupported("a tokenizer other than BERT's WordPiece".into()));
    };
    let tokens = tokens(tokenizer, config.token_rows(), false)?;
    let texts = tokens.iter().map(|(text, kind)| match (kind, text.strip_prefix("##")) {
        (Kind::Normal, Some(rest)) if !rest.is_empty() => rest.to_owned(),
        (Kind::Normal, _) => format!("▁{text}"),
        _ => text.clone(),
    });
    let texts: Vec<_> = texts.collect();
    if texts.iter().collect::<HashSet<_>>().len() < texts.len() {
        return Err(ImportError::faulty(FILE, "a token comes twice"));
    }
    let (&[opening, closing], Some(unknown)) = (&encode(tokenizer, "", true)?[..], tokenizer.token_to_id("[UNK]"))
    else {
        return Err(ImportError::Missing("[CLS], [SEP] or [UNK] token".into()));
    };
    metadata.extend([
        entry("tokens", Value::List(texts.into_iter().map(Value::Text).collect())),
        entry("token_type", Value::List(tokens.iter().map(|(_, kind)| Value::Int(*kind as i64)).collect())),
        entry("token_type_count", Value::Int(config.token_types as i64)),
        entry("bos_token_id", Value::Int(opening.into())),
        // The misspelling is llama.cpp's.
        entry("seperator_token_id", Value::Int(closing.into())),
        entry("unknown_token_id", Value::Int(unknown.into())),
        entry("normalizer.lowercase", Value::Bool(normalizer.lowercase)),
        entry("normalizer.strip_accents", Value::Bool(normalizer.strip_accents.unwrap_or(normalizer.lowercase))),
    ]);
    // The probes with Devanagari and Hangul are skipped, since llama.cpp differs on them for every BERT: it keeps marks
    // such as Devanagari's, and leaves Hangul whole.
    let probes = PROBES.into_iter().filter(|probe| !probe.contains(['न', '한'])).chain(["Größe, CAFÉ, Привет 你好"]);
    choose(
        metadata,
        vec![entry("model", Value::Text("bert".into()))],
        tokenizer,
        probes.map(String::from).collect(),
        trial,
    )
}

/// Adds a Unigram vocabulary to `metadata`. Multilingual models split text as SentencePiece does, which llama.cpp calls
/// the T5 tokenizer.
fn append_unigrams(
    metadata: &mut Metadata,
    tokenizer: &Tokenizer,
    config: &Config,
    trial: &Path,
) -> Result<(), ImportError> {
    let ModelWrapper::Unigram(unigram) = tokenizer.get_model() else {
        return Err(ImportError::faulty(FILE, "it has no unigrams"));
    };
    let tokens = tokens(tokenizer, config.token_rows(), false)?;
    let scores = unigram.iter().map(|(_, score)| *score).chain(std::iter::repeat(0.0)).take(tokens.len());
    let (&[opening, closing], Some(unknown)) = (&encode(tokenizer, "", true)?[..], tokenizer.token_to_id("<unk>"))
    else {
        return Err(ImportError::Missing("<s>, </s> or <unk> token".into()));
    };
    metadata.extend([
        entry("scores", Value::List(scores.map(Value::Float).collect())),
        entry("token_type", Value::List(tokens.iter().map(|(_, kind)| Value::Int(*kind as i64)).collect())),
        entry("tokens", Value::List(tokens.into_iter().map(|(text, _)| Value::Text(text)).collect())),
        entry("token_type_count", Value::Int(config.token_types as i64)),
        entry("bos_token_id", Value::Int(opening.into())),
        entry("eos_token_id", Value::Int(closing.into())),
        entry("unknown_token_id", Value::Int(unknown.into())),
        entry("padding_token_id", Value::Int(tokenizer.token_to_id("<pad>").unwrap_or(unknown).into())),
    ]);
    let flags = ["add_bos_token", "add_eos_token", "add_space_prefix", "remove_extra_whitespaces"];
    metadata.extend(flags.map(|flag| entry(flag, Value::Bool(true))));
    if let Some(table) = serde_json::json!(tokenizer.get_normalizer())["precompiled_charsmap"].as_str() {
        let table = BASE64_STANDARD.decode(table).map_err(|error| ImportError::faulty(FILE, error))?;
        metadata.push(entry("precompiled_charsmap", Value::Bytes(table)));
    }
    choose(
        metadata,
        vec![entry("model", Value::Text("t5".into()))],
        tokenizer,
        PROBES.map(String::from).to_vec(),
        trial,
    )
}

fn entry(key: &str, value: Value) -> (String, Value) {
    (format!("tokenizer.ggml.{key}"), value)
}

fn read(folder: &Path) -> Result<(Tokenizer, Model), ImportError> {
    let path = folder.join(FILE);
    if !path.is_file() {
        return Err(ImportError::Missing(FILE.into()));
    }
    let parse = || -> tokenizers::Result<_> {
        let mut bytes = Vec::new();
        if std::fs::File::open(&path)?.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes)? as u64 == MAX_SETTINGS_BYTES {
            return Err(format!("it is over the limit of {} MiB", MAX_SETTINGS_BYTES >> 20).into());
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let (tokenizer, file) = rayon::join(|| text.parse::<Tokenizer>(), || serde_json::from_str::<File>(&text));
        let mut tokenizer = tokenizer?;
        // Training often leaves these switched on, and they are no part of how text is split.
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok((tokenizer, file?.model))
    };
    parse().map_err(|error| ImportError::faulty(FILE, error))
}

/// Returns one token for each row of the embedding. The embedding often has a few spare rows, which get padding tokens.
fn tokens(tokenizer: &Tokenizer, rows: usize, byte_fallback: bool) -> Result<Vec<(String, Kind)>, ImportError> {
    let added = tokenizer.get_added_tokens_decoder();
    let bytes: HashSet<String> =
        (0..=u8::MAX).filter(|_| byte_fallback).map(|byte| format!("<0x{byte:02X}>")).collect();
    let mut tokens: Vec<_> = (0..rows).map(|id| (format!("[PAD{id}]"), Kind::Unused)).collect();
    for (text, id) in tokenizer.get_vocab(true) {
        let kind = match added.get(&id) {
            _ if bytes.contains(&text) => Kind::Byte,
            Some(token) if token.special => Kind::Control,
            Some(_) => Kind::UserDefined,
            None => Kind::Normal,
        };
        let beyond = || ImportError::faulty(FILE, format!("it has token {id}, and the model has only {rows} tokens"));
        *tokens.get_mut(id as usize).ok_or_else(beyond)? = (text, kind);
    }
    // llama.cpp aborts on a duplicate token, comparing tokens as C strings, and on a missing byte token.
    let distinct: HashSet<&str> = tokens.iter().filter_map(|(text, _)| text.split('\0').next()).collect();
    if distinct.len() < rows || !bytes.iter().all(|byte| distinct.contains(byte.as_str())) {
        return Err(ImportError::faulty(FILE, "a token comes twice, or a byte has no token"));
    }
    Ok(tokens)
}

/// Derives token scores from the merges. llama.cpp's SentencePiece joins the pair whose result scores highest, so an
/// early merge gets a high score.
fn scores(tokens: &[(String, Kind)], merges: impl DoubleEndedIterator<Item = String> + ExactSizeIterator) -> Value {
    let last = merges.len();
    let ranks: HashMap<_, _> = merges.enumerate().rev().map(|(rank, pair)| (pair.replacen(' ', "", 1), rank)).collect();
    Value::List(tokens.iter().map(|(text, _)| Value::Float(-(*ranks.get(text).unwrap_or(&last) as f64))).collect())
}

/// Returns the metadata for the special tokens, such as BOS and EOS, and for the chat template.
fn chat_settings(folder: &Path, tokenizer: &Tokenizer, rows: usize) -> Result<Metadata, ImportError> {
    let json = |file| read_json::<Json>(folder, file).map(Option::unwrap_or_default);
    let (settings, generation, config) =
        (json("tokenizer_config.json")?, json("generation_config.json")?, json(config::FILE)?);
    let ids = |role: &str| -> Vec<u32> {
        let named = &settings[format!("{role}_token")];
        let named = named.as_str().or(named["content"].as_str()).and_then(|text| tokenizer.token_to_id(text));
        let numbered = [&generation, &config].map(|file| &file[format!("{role}_token_id")]);
        let numbered = numbered.into_iter().flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), |ids| ids));
        let numbered = numbered.filter_map(|id| u32::try_from(id.as_u64()?).ok());
        named.into_iter().chain(numbered).filter(|&id| (id as usize) < rows).collect()
    };
    let prefixed = encode(tokenizer, "", true)?.first().copied();
    let (bos, ends) = (ids("bos").first().copied().or(prefixed), ids("eos"));
    let eos = *ends.first().ok_or(ImportError::Missing("end-of-text token".into()))?;
    let roles = [
        ("bos_token_id", bos),
        ("eos_token_id", Some(eos)),
        ("eot_token_id", ends.iter().rfind(|&&id| id != eos).copied()),
        ("unknown_token_id", ids("unk").first().copied()),
        ("padding_token_id", ids("pad").first().copied()),
    ];
    let mut metadata: Metadata =
        roles.into_iter().filter_map(|(key, id)| Some(entry(key, Value::Int(id?.into())))).collect();
    let add_bos = bos.is_some() && (prefixed == bos || settings["add_bos_token"] == true);
    metadata.push(entry("add_bos_token", Value::Bool(add_bos)));
    metadata.extend(templates(folder, &settings["chat_template"])?);
    Ok(metadata)
}

/// Returns the metadata for the chat templates. A model has one template, in its own file or in its tokenizer settings,
/// or a list of named templates in those settings.
fn templates(folder: &Path, in_settings: &Json) -> Result<Metadata, ImportError> {
    let file = folder.join("chat_template.jinja");
    let named = |name: &str| {
        let template = in_settings.as_array()?.iter().find(|template| template["name"] == name)?;
        template["template"].as_str().map(String::from)
    };
    let default = if file.is_file() { Some(read_text(&file)?) } else { in_settings.as_str().map(String::from) };
    let templates = [("", default.or_else(|| named("default"))), (".tool_use", named("tool_use"))];
    let entry = |(suffix, text): (&str, Option<String>)| {
        Some((format!("tokenizer.chat_template{suffix}"), Value::Text(text?.replace("\r\n", "\n"))))
    };
    Ok(templates.into_iter().filter_map(entry).collect())
}

/// Adds the first of `candidates` with which llama.cpp produces the same tokens as `tokenizer`.
fn choose(
    metadata: &mut Metadata,
    candidates: Metadata,
    tokenizer: &Tokenizer,
    mut texts: Vec<String>,
    trial: &Path,
) -> Result<(), ImportError> {
    texts.extend(tokenizer.get_added_tokens_decoder().into_values().map(|token| token.content));
    let expected = texts.iter().map(|text| encode(tokenizer, text, false)).collect::<Result<Vec<_>, _>>()?;
    let mut furthest = 0;
    for candidate in candidates {
        metadata.push(candidate);
        Writer::create(trial, metadata, &[]).and_then(Writer::finish).map_err(ImportError::writing(trial))?;
        match tokenize(trial, &texts)?.iter().zip(&expected).position(|(ours, theirs)| ours != theirs) {
            None => return Ok(()),
            Some(text) => furthest = furthest.max(text),
        }
        metadata.pop();
    }
    Err(ImportError::Tokenizer(texts.swap_remove(furthest)))
}

fn encode(tokenizer: &Tokenizer, text: &str, add_special: bool) -> Result<Vec<u32>, ImportError> {
    let encoding = tokenizer.encode_fast(text, add_special).map_err(|error| ImportError::faulty(FILE, error))?;
    Ok(encoding.get_ids().to_vec())
}
