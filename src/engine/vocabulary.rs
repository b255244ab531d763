//! A model's vocabulary: how a prompt is tokenised, and what each token does in a reply.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;

use super::grammar::Grammars;
use claw_chat::{Error, Image, RawPrompt};
use claw_chat_format::{ChatFormat, Piece, Prompt, ReplyPlan};

/// Longest text that is tokenised. No context window is this long, and more would stall other requests.
const MAX_TEXT_BYTES: usize = 8 << 20;
/// Limit on the control tokens in a raw text. llama.cpp's tokenizer takes time quadratic in their number.
const MAX_CONTROL_TOKENS: usize = 30_000;

/// Returns the tokens that stand for an image.
type ImageTokens<'a> = &'a mut dyn FnMut(&Image) -> Result<Vec<LlamaToken>, Error>;

pub struct Vocabulary {
    pub grammars: Grammars,
    pub model: LlamaModel,
    pub chat_format: ChatFormat,
    /// A token that ends the text.
    pub end: Option<LlamaToken>,
    /// The tokens that are one ASCII character each.
    pub letters: Vec<(char, LlamaToken)>,
    roles: Vec<Role>,
    tree: OnceLock<Tree>,
}

/// What a token does in a reply.
#[derive(Debug, PartialEq)]
pub enum Role {
    /// It adds these bytes, which may start or end inside a character.
    Text(Box<[u8]>),
    End,
    /// The token is never allowed in a reply, like the one that starts the user's turn.
    Unusable,
}

/// A prefix tree of tokens, in which a token's parent is the longest token that it starts with. A grammar that rejects
/// a token rejects all its descendants.
#[derive(Default)]
pub struct Tree {
    pub roots: Vec<LlamaToken>,
    pub children: HashMap<LlamaToken, Vec<LlamaToken>>,
    parents: HashMap<LlamaToken, LlamaToken>,
}

pub fn check_length(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(Error::InvalidRequest(format!("the text is over the limit of {limit} MiB; shorten it")));
    }
    Ok(())
}

impl Vocabulary {
    pub fn new(model: LlamaModel, chat_format: ChatFormat) -> Self {
        let end = model.vocab().tokens().find(|&token| model.vocab().is_eog(token));
        let roles: Vec<_> = model.vocab().tokens().map(|token| Role::of(token, &model, &chat_format)).collect();
        let letter = |(token, role): (LlamaToken, &Role)| match *role.text()? {
            [byte] if byte.is_ascii() => Some((char::from(byte), token)),
            _ => None,
        };
        let letters = BTreeMap::from_iter(model.vocab().tokens().zip(&roles).filter_map(letter)).into_iter().collect();
        Self { grammars: Grammars::default(), model, chat_format, end, letters, roles, tree: OnceLock::new() }
    }

    /// Returns the tokens of a prompt without images.
    pub fn tokens_of(&self, turn: &ReplyPlan) -> Result<Vec<LlamaToken>, Error> {
        self.tokens_with_images(turn, &mut |_| Err(Error::blind()))
    }

    pub fn tokens_with_images(&self, turn: &ReplyPlan, of_image: ImageTokens) -> Result<Vec<LlamaToken>, Error> {
        let vocab = self.model.vocab();
        let mut tokens = match &turn.request.raw {
            None => self.prompt(&turn.prompt, of_image)?,
            Some(RawPrompt::Tokens(ids)) => return self.known("prompt", ids.iter().copied()),
            Some(RawPrompt::Text(text)) => self.raw(text, false, true)?,
            Some(RawPrompt::Gap { before, after }) => {
                let [prefix, suffix, middle] = [vocab.fim_pre(), vocab.fim_suf(), vocab.fim_mid()];
                if [prefix, suffix, middle].iter().any(|token| token.0 < 0) {
                    return Err(Error::field(
                        "suffix",
                        "needs a model that can fill gaps, as Qwen's can; leave it out",
                    ));
                }
                let mut text = |text: &str| self.prompt(&self.chat_format.plain(text), of_image);
                [vec![prefix], text(before)?, vec![suffix], text(after)?, vec![middle]].concat()
            }
        };
        // Some templates write the BOS token themselves, and others leave it to the tokenizer.
        if vocab.should_add_bos() && vocab.bos().0 >= 0 && tokens.first() != Some(&vocab.bos()) {
            tokens.insert(0, vocab.bos());
        }
        Ok(tokens)
    }

    /// Tokenises a text that the caller has formatted, without a chat template.
    pub fn raw(&self, text: &str, add_special: bool, parse_special: bool) -> Result<Vec<LlamaToken>, Error> {
        check_length(text.len())?;
        if self.chat_format.markers_in(text) > MAX_CONTROL_TOKENS {
            let message = format!("the text has over {MAX_CONTROL_TOKENS} control tokens; shorten it");
            return Err(Error::InvalidRequest(message));
        }
        Ok(self.model.vocab().tokenize(text.as_bytes(), add_special, parse_special))
    }

    fn prompt(&self, prompt: &Prompt, of_image: ImageTokens) -> Result<Vec<LlamaToken>, Error> {
        check_length(prompt.texts().map(str::len).sum())?;
        let mut tokens = Vec::new();
        for (index, piece) in prompt.pieces().enumerate() {
            tokens.extend(match piece {
                Piece::Text(text) if index == 0 => self.model.vocab().tokenize(text.as_bytes(), false, true),
                Piece::Text(text) => self.continuation(text),
                Piece::Image(image) => of_image(image)?,
            });
        }
        Ok(tokens)
    }

    /// Converts the ids in a request's `field` to tokens. An unknown id is an error, since llama.cpp would abort on it.
    pub fn known(&self, field: &str, ids: impl Iterator<Item = u32>) -> Result<Vec<LlamaToken>, Error> {
        let count = self.model.n_vocab() as u32;
        let unknown = |id| Error::field(field, format!("has the token {id}, but this model's are 0 to {}", count - 1));
        ids.map(|id| if id < count { Ok(LlamaToken(id as i32)) } else { Err(unknown(id)) }).collect()
    }

    /// Tokenises a text that continues another. SentencePiece would put a space before it, so it is tokenised after a
    /// prefix that is then removed.
    pub fn continuation(&self, text: &str) -> Vec<LlamaToken> {
        self.after("", text).unwrap_or_else(|| self.model.vocab().tokenize(text.as_bytes(), false, true))
    }

    /// Returns the tokens that `text` has when it follows `lead`, or `None` if a token spans both. The lead matters:
    /// after a backslash, for example, `ncoffee` is not a new word.
    pub fn after(&self, lead: &str, text: &str) -> Option<Vec<LlamaToken>> {
        let tokenize = |text: &str| self.model.vocab().tokenize(format!("\n{lead}{text}").as_bytes(), false, true);
        tokenize(text).strip_prefix(&tokenize("")[..]).map(<[_]>::to_vec)
    }

    pub fn role(&self, token: LlamaToken) -> &Role {
        // An image's tokens are not in the vocabulary.
        self.roles.get(token.0 as usize).unwrap_or(&Role::Unusable)
    }

    /// Returns the text of `tokens`, without the tokens that a reply could not repeat.
    pub fn text_of(&self, tokens: &[LlamaToken]) -> String {
        let pieces: Vec<_> = tokens.iter().filter_map(|&token| self.role(token).text()).collect();
        String::from_utf8_lossy(&pieces.concat()).into_owned()
    }

    /// Returns the tokens that are prefixes of `token`, longest first.
    ///
    /// A special token has none, since a piece of `<tool_call>` means nothing. Pure whitespace and partial characters
    /// are left out for the same reason. So are the first two quotes of `"""`, which would close the string that the
    /// model meant to open.
    pub fn prefixes(&self, token: LlamaToken) -> Vec<LlamaToken> {
        if self.model.vocab().attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::UserDefined) {
            return Vec::new();
        }
        let parent = |token: &LlamaToken| self.tree().parents.get(token).copied();
        let has_meaning = |&prefix: &LlamaToken| {
            let bytes = self.role(prefix).text().unwrap_or_default();
            let rest = &self.role(token).text().unwrap_or_default()[bytes.len()..];
            let splits_triple_quote = bytes.ends_with(b"\"\"") && rest.starts_with(b"\"");
            !splits_triple_quote && str::from_utf8(bytes).is_ok_and(|text| !text.trim().is_empty())
        };
        std::iter::successors(parent(&token), parent).filter(has_meaning).collect()
    }

    /// Whether `token` ends the value before it, as `,` or `}` ends a number.
    pub fn ends_value(&self, token: LlamaToken) -> bool {
        match self.role(token) {
            Role::Text(bytes) => bytes.trim_ascii_start().first().is_some_and(|first| b",}]".contains(first)),
            Role::End => true,
            Role::Unusable => false,
        }
    }

    /// Whether `token` could add to a number before it.
    pub fn extends_value(&self, token: LlamaToken) -> bool {
        let first = self.role(token).text().and_then(<[u8]>::first);
        first.is_some_and(|first| !first.is_ascii_whitespace() && !b",}])\"'<".contains(first))
    }

    /// Returns the prefix tree. It is built on first use, since a model that follows its format never needs it.
    pub fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| {
            let roles: Vec<_> = self.model.vocab().tokens().map(|token| (token, self.role(token))).collect();
            let by_text: HashMap<&[u8], LlamaToken> =
                roles.iter().filter_map(|(token, role)| Some((role.text()?, *token))).collect();
            let mut tree = Tree::default();
            for (token, role) in roles.iter().filter(|(_, role)| **role != Role::Unusable) {
                let text = role.text().unwrap_or_default();
                match (1..text.len()).rev().find_map(|length| by_text.get(&text[..length])) {
                    Some(&parent) => {
                        tree.children.entry(parent).or_default().push(*token);
                        tree.parents.insert(*token, parent);
                    }
                    None => tree.roots.push(*token),
                }
            }
            tree
        })
    }
}

impl Role {
    fn of(token: LlamaToken, model: &LlamaModel, chat_format: &ChatFormat) -> Self {
        let vocab = model.vocab();
        let bytes = vocab.token_to_piece(token, true, None);
        let text = String::from_utf8_lossy(&bytes);
        let is_special = vocab.attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown);
        if vocab.is_eog(token) || chat_format.is_stop(&text) {
            Self::End
        } else if bytes.is_empty() || bytes.contains(&0) || (is_special && !chat_format.uses(&text)) {
            // Grammars use NUL for what can never be written.
            Self::Unusable
        } else {
            Self::Text(bytes.into())
        }
    }

    pub fn text(&self) -> Option<&[u8]> {
        if let Self::Text(bytes) = self { Some(bytes) } else { None }
    }
}
