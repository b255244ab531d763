//! A test helper that runs llama.cpp's grammar matcher, over a vocabulary with one token per byte, and asserts that
//! claw's agrees with it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use regex::Regex;

use crate::grammar::{self, Grammar};

/// The first tokens of the vocabulary. The 256 byte tokens follow them.
const CONTROL_TOKENS: [&str; 3] = ["<unk>", "<s>", "</s>"];
const END: LlamaToken = LlamaToken(2);

static VOCABULARY: LazyLock<LlamaModel> = LazyLock::new(|| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, vocabulary_file()).unwrap();
    let params = LlamaModelParams::default().with_vocab_only(true);
    LlamaModel::load_from_file(claw_engine::backend(), &file, &params).unwrap()
});

pub struct Matcher {
    start: LlamaSampler,
    grammar: Arc<Grammar>,
    own: RefCell<grammar::Matcher>,
    /// Literals such as `</think>`, which a random walk through free text would never spell by chance.
    markers: Vec<String>,
}

impl Matcher {
    pub fn new(gbnf: &str) -> Self {
        Self::parse(gbnf).unwrap_or_else(|| panic!("llama.cpp refuses this grammar:\n{gbnf}"))
    }

    pub fn parse(gbnf: &str) -> Option<Self> {
        static MARKER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""((?:\\n|[\w`])*[<\[`](?:[^"\\\s]|\\[n"])+)""#).unwrap());
        let start = LlamaSampler::grammar(&VOCABULARY, gbnf, "root").ok()?;
        let markers: BTreeSet<String> =
            MARKER.captures_iter(gbnf).map(|found| found[1].replace("\\n", "\n").replace("\\\"", "\"")).collect();
        let grammar = Arc::new(Grammar::parse(gbnf).unwrap());
        Some(Self {
            start,
            own: grammar::Matcher::new(Arc::clone(&grammar)).into(),
            grammar,
            markers: markers.into_iter().collect(),
        })
    }

    /// Whether a model could write `text` and then end.
    pub fn accepts(&self, text: &str) -> bool {
        let mut walk = Walk(self.start.clone());
        let accepts = text.bytes().all(|byte| walk.take(byte)) && walk.allows(END);
        // No token holds a NUL, so it does not matter whether a grammar allows one.
        assert!(self.own_accepts(text) == accepts || text.contains('\0'), "llama.cpp says {accepts} to {text:?}");
        accepts
    }

    /// Generates a random text that matches the grammar. Returns `None` if the walk exceeds `max_bytes`, and panics if
    /// the grammar has a dead end.
    pub fn sample(&self, seed: u64, max_bytes: usize) -> Option<String> {
        self.walk(seed, max_bytes).inspect(|text| assert!(self.own_accepts(text), "claw refuses {text:?}"))
    }

    fn own_accepts(&self, text: &str) -> bool {
        let accepts = |own: &mut grammar::Matcher| own.after(own.start(), text).is_some_and(|state| own.may_end(state));
        let mut own = self.own.borrow_mut();
        let verdict = accepts(&mut own);
        if !own.is_exhausted() {
            return verdict;
        }
        // The budget is for one text, and earlier ones have used some of it.
        *own = grammar::Matcher::new(Arc::clone(&self.grammar));
        accepts(&mut own)
    }

    fn walk(&self, seed: u64, max_bytes: usize) -> Option<String> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut walk = Walk(self.start.clone());
        let mut text = Vec::new();
        while text.len() <= max_bytes {
            let hurry = random.f64() < 0.15 + 2.0 * text.len() as f64 / max_bytes as f64;
            if hurry && walk.allows(END) && whole(&text) {
                return String::from_utf8(text).ok();
            }
            let before = text.len();
            if hurry && whole(&text) {
                let closers = ["\"", "}", "]", ",", ":"];
                let marker = random.choice(&self.markers).filter(|_| random.bool());
                let exit = marker.map_or(closers[random.usize(..closers.len())], String::as_str);
                text.extend(exit.bytes().take_while(|&byte| walk.take(byte)));
            }
            if text.len() > before {
                continue;
            }
            let mut bytes: Vec<u8> = (1..=255).collect();
            random.shuffle(&mut bytes);
            // Prefer ASCII, and often try the backslash first so that escapes are covered.
            match random.u8(..10) {
                0 => {}
                1 => bytes.insert(0, b'\\'),
                _ => bytes.sort_by_key(|byte| !byte.is_ascii()),
            }
            match bytes.into_iter().find(|&byte| continues_utf8(&text, byte) && walk.take(byte)) {
                Some(byte) => text.push(byte),
                None if walk.allows(END) => return String::from_utf8(text).ok(),
                None => panic!("the grammar has a dead end after {:?}", String::from_utf8_lossy(&text)),
            }
        }
        None
    }
}

struct Walk(LlamaSampler);

impl Walk {
    fn allows(&mut self, token: LlamaToken) -> bool {
        let mut candidates = LlamaTokenDataArray::new(vec![LlamaTokenData::new(token, 0.0, 0.0)], false);
        self.0.apply(&mut candidates);
        candidates.data[0].logit().is_finite()
    }

    /// Accepts `byte` if the grammar allows it. It checks first, because llama.cpp aborts on a rejected token.
    fn take(&mut self, byte: u8) -> bool {
        let token = LlamaToken(CONTROL_TOKENS.len() as i32 + i32::from(byte));
        let allowed = self.allows(token);
        if allowed {
            self.0.accept(token);
        }
        allowed
    }
}

fn whole(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok()
}

/// True if `text` followed by `byte` is a prefix of valid UTF-8. llama.cpp by itself also accepts overlong encodings.
fn continues_utf8(text: &[u8], byte: u8) -> bool {
    let done = str::from_utf8(text).map_or_else(|error| error.valid_up_to(), str::len);
    str::from_utf8(&[&text[done..], &[byte]].concat()).err().is_none_or(|error| error.error_len().is_none())
}

/// Builds a GGUF file that has the byte vocabulary and no tensors.
fn vocabulary_file() -> Vec<u8> {
    const INT: [u8; 4] = 5u32.to_le_bytes();
    const TEXT: [u8; 4] = 8u32.to_le_bytes();
    const LIST: [u8; 4] = 9u32.to_le_bytes();
    const CONTROL: i32 = 3;
    const BYTE: i32 = 6;
    let count = |count: usize| (count as u64).to_le_bytes();
    let text = |text: &str| [&count(text.len()), text.as_bytes()].concat();
    let list = |kind: [u8; 4], items: Vec<Vec<u8>>| [&LIST[..], &kind, &count(items.len()), &items.concat()].concat();

    let bytes = (0..=255).map(|byte| (format!("<0x{byte:02X}>"), BYTE));
    let tokens = CONTROL_TOKENS.into_iter().map(|token| (token.to_owned(), CONTROL)).chain(bytes);
    let (tokens, kinds) = tokens.map(|(token, kind)| (text(&token), kind.to_le_bytes().to_vec())).unzip();
    let entries = [
        [text("general.architecture"), TEXT.to_vec(), text("llama")].concat(),
        [text("tokenizer.ggml.model"), TEXT.to_vec(), text("llama")].concat(),
        [text("tokenizer.ggml.tokens"), list(TEXT, tokens)].concat(),
        [text("tokenizer.ggml.token_type"), list(INT, kinds)].concat(),
    ];
    [&b"GGUF"[..], &3u32.to_le_bytes(), &count(0), &count(entries.len()), &entries.concat()].concat()
}
