//! What a model is for, and the error for using it for something else.

use std::fmt;

use serde::{Deserialize, Serialize};

use claw_gguf::{Header, Value};

/// llama.cpp's `pooling_type` value for a reranker.
pub const RANK_POOLING: u64 = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Chat,
    /// A model without a chat template. It writes text, but never becomes the default.
    Base,
    Embedding,
    Reranker,
    Speech,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{name} only {}, and {}; name a model that does, or fetch one with `claw pull {}`",
    .is.work().0, .wanted.work().1, .wanted.suggestion()
)]
pub struct WrongKind {
    pub name: String,
    pub is: Kind,
    pub wanted: Kind,
}

impl Kind {
    pub fn of(header: &Header) -> Self {
        let pools_to_rank = header.setting("pooling_type").and_then(Value::as_count) == Some(RANK_POOLING);
        // llama.cpp's converter gives most rerankers no pooling type, so that only their head shows what they are.
        let has_head = || header.tensors.iter().any(|it| matches!(&*it.name, "cls.weight" | "cls.output.weight"));
        if header.architecture() == "whisper" {
            Self::Speech
        } else if pools_to_rank || header.embeds() && has_head() {
            Self::Reranker
        } else if header.embeds() {
            Self::Embedding
        } else if header.text("tokenizer.chat_template").is_some() {
            Self::Chat
        } else {
            Self::Base
        }
    }

    /// True if a model of this kind can do the work of a `wanted` one.
    pub fn serves(self, wanted: Self) -> bool {
        self == wanted || (self, wanted) == (Self::Base, Self::Chat)
    }

    /// Checks that the model `name`, which is of this kind, can do the work of a `wanted` one.
    pub fn require(self, wanted: Self, name: &str) -> Result<(), WrongKind> {
        if self.serves(wanted) { Ok(()) } else { Err(WrongKind { name: name.to_owned(), is: self, wanted }) }
    }

    /// Returns the catalog's model to suggest to someone who has none of this kind.
    pub fn suggestion(self) -> &'static str {
        match self {
            Self::Chat | Self::Base => "qwen3:4b",
            Self::Embedding => "all-minilm",
            Self::Reranker => "ms-marco-minilm",
            Self::Speech => "whisper:base",
        }
    }

    /// Says that a model does this kind's work, and that it does not.
    fn work(self) -> (&'static str, &'static str) {
        match self {
            Self::Chat | Self::Base => ("writes text", "does not chat"),
            Self::Embedding => ("makes embeddings", "makes no embeddings"),
            Self::Reranker => ("reranks documents", "does not rerank"),
            Self::Speech => ("transcribes speech (`claw transcribe`)", "does not transcribe"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Chat => "chat",
            Self::Base => "base",
            Self::Embedding => "embedding",
            Self::Reranker => "reranker",
            Self::Speech => "speech",
        })
    }
}

#[cfg(test)]
mod tests {
    use claw_gguf::Tensor;

    use super::*;

    fn kind(architecture: &str, setting: Option<(&str, Value)>, tensor: &str) -> Kind {
        let metadata = [("general.architecture", Value::Text(architecture.into()))].into_iter().chain(setting);
        Kind::of(&Header {
            metadata: metadata.map(|(key, value)| (key.to_owned(), value)).collect(),
            tensors: vec![Tensor { name: tensor.into(), shape: vec![1], kind: 0, offset: 0 }],
            ..Header::default()
        })
    }

    #[test]
    fn the_header_shows_the_kind() {
        let encoder = || Some(("bert.attention.causal", Value::Bool(false)));
        assert_eq!(kind("bert", encoder(), "token_embd.weight"), Kind::Embedding);
        assert_eq!(kind("bert", encoder(), "cls.output.weight"), Kind::Reranker);
        assert_eq!(kind("qwen3", Some(("qwen3.pooling_type", Value::Int(4))), ""), Kind::Reranker);
        assert_eq!(kind("llama", Some(("tokenizer.chat_template", Value::Text("".into()))), ""), Kind::Chat);
        assert_eq!(kind("llama", None, ""), Kind::Base);
        assert_eq!(kind("whisper", None, ""), Kind::Speech);
    }
}
