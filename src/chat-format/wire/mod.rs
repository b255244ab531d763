//! Wire formats, which define how each model family writes tool calls. Each module has one format's grammar and parser.

mod array;
mod gemma4;
mod generic;
mod glm;
mod harmony;
mod hermes;
mod interface;
mod lfm;
mod llama;
mod minicpm;
mod mistral;
mod parts;
mod xml;

use serde::Deserialize;

use super::gbnf::Expr;
use super::parser::Stream;
use super::schema::Notation;
pub use interface::WireFormat;

/// A wire format, as `families.toml` names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Hermes,
    Array,
    Xml,
    Llama,
    Gemma4,
    Mistral,
    Harmony,
    Glm,
    MiniCpm,
    Lfm,
    Generic,
}

impl Format {
    pub fn wire(self) -> &'static dyn WireFormat {
        match self {
            Self::Hermes => &hermes::Hermes,
            Self::Array => &array::Array,
            Self::Xml => &xml::Xml,
            Self::Llama => &llama::Llama,
            Self::Gemma4 => &gemma4::Gemma4,
            Self::Mistral => &mistral::Mistral,
            Self::Harmony => &harmony::Harmony,
            Self::Glm => &glm::Glm,
            Self::MiniCpm => &minicpm::MiniCpm,
            Self::Lfm => &lfm::Lfm,
            Self::Generic => &generic::Generic,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
