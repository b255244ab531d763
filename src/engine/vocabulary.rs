//! A model's tokens: how a prompt becomes them, and what each one does in a reply.

use std::cell::OnceCell;
use std::collections::HashMap;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;

use crate::dialect::{Dialect, Prompt};

pub struct Vocabulary<'a> {
    pub model: &'a LlamaModel,
    dialect: &'a Dialect,
    /// A token that llama.cpp's grammars take for the end of the text.
    pub end: Option<LlamaToken>,
    tree: OnceCell<Tree>,
}

/// What a token does in a reply.
#[derive(Debug, PartialEq)]
pub enum Role {
    /// It adds these bytes, which may start or end inside a character.
    Text(Vec<u8>),
    End,
    /// A reply has no use for it, like the token that starts the user's turn.
    Unusable,
}

/// Each token under the longest token that it starts with. A grammar that refuses one refuses all below it.
#[derive(Default)]
pub struct Tree {
    pub roots: Vec<LlamaToken>,
    pub children: HashMap<LlamaToken, Vec<LlamaToken>>,
}

impl<'a> Vocabulary<'a> {
    pub fn new(model: &'a LlamaModel, dialect: &'a Dialect) -> Self {
        let vocab = model.vocab();
        let end = vocab.tokens().find(|&token| vocab.is_eog(token));
        Self { model, dialect, end, tree: OnceCell::new() }
    }

    pub fn prompt(&self, prompt: &Prompt) -> Vec<LlamaToken> {
        let vocab = self.model.vocab();
        let mut pieces = prompt.pieces();
        let mut tokens = vocab.tokenize(pieces.next().unwrap_or_default().as_bytes(), false, true);
        tokens.extend(pieces.flat_map(|piece| self.continuation(piece)));
        // Some templates write the token themselves, and others leave it to the tokenizer.
        if vocab.should_add_bos() && vocab.bos().0 >= 0 && tokens.first() != Some(&vocab.bos()) {
            tokens.insert(0, vocab.bos());
        }
        tokens
    }

    /// The tokens of a text that follows another. SentencePiece would put a space before it, so it is given a lead.
    pub fn continuation(&self, text: &str) -> Vec<LlamaToken> {
        let tokenize = |text: &str| self.model.vocab().tokenize(text.as_bytes(), false, true);
        tokenize(&format!("\n{text}")).strip_prefix(&tokenize("\n")[..]).map_or_else(|| tokenize(text), <[_]>::to_vec)
    }

    pub fn role(&self, token: LlamaToken) -> Role {
        let vocab = self.model.vocab();
        let bytes = vocab.token_to_piece(token, true, None);
        let text = String::from_utf8_lossy(&bytes);
        let is_special = vocab.attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown);
        if vocab.is_eog(token) || self.dialect.is_stop(&text) {
            Role::End
        } else if bytes.is_empty() || bytes.contains(&0) || (is_special && !self.dialect.uses(&text)) {
            // llama.cpp's grammars stop reading a token at a NUL.
            Role::Unusable
        } else {
            Role::Text(bytes)
        }
    }

    /// Built on first use, since a model that follows its format never needs it.
    pub fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| {
            let roles: Vec<_> = self.model.vocab().tokens().map(|token| (token, self.role(token))).collect();
            let by_text: HashMap<&[u8], LlamaToken> =
                roles.iter().filter_map(|(token, role)| Some((role.text()?, *token))).collect();
            let mut tree = Tree::default();
            for (token, role) in roles.iter().filter(|(_, role)| *role != Role::Unusable) {
                let text = role.text().unwrap_or_default();
                match (1..text.len()).rev().find_map(|length| by_text.get(&text[..length])) {
                    Some(&parent) => tree.children.entry(parent).or_default().push(*token),
                    None => tree.roots.push(*token),
                }
            }
            tree
        })
    }
}

impl Role {
    fn text(&self) -> Option<&[u8]> {
        if let Self::Text(bytes) = self { Some(bytes) } else { None }
    }
}
