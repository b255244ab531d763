//! The ways in which models write values.

use super::dfa::Dfa;
use crate::gbnf::Expr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Json,
    /// `{key:3,text:<|"|>raw<|"|>}`, with no blanks and no escapes. A key that cannot stand bare is quoted.
    Gemma,
    /// For the outermost object: each member is `before_key KEY before_value VALUE after_value`.
    /// A string is raw text, and any other value is JSON.
    Tagged {
        before_key: &'static str,
        before_value: &'static str,
        after_value: &'static str,
    },
}

/// How a string is set off from what surrounds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    Json,
    /// No escapes: the text runs until the first `close`.
    Raw {
        open: &'static str,
        close: &'static str,
    },
}

pub const GEMMA_QUOTE: &str = "<|\"|>";

/// The punctuation of an object or an array.
pub struct Brackets {
    open: Expr,
    close: Expr,
    space: Expr,
    pub separator: Expr,
}

impl Notation {
    /// The notation of the values inside an object.
    pub(super) fn inner(self) -> Self {
        if self == Self::Gemma { Self::Gemma } else { Self::Json }
    }

    pub(super) fn quotes(self) -> Quotes {
        match self {
            Self::Json => Quotes::Json,
            Self::Gemma => Quotes::Raw { open: GEMMA_QUOTE, close: GEMMA_QUOTE },
            Self::Tagged { after_value, .. } => Quotes::Raw { open: "", close: after_value },
        }
    }

    /// The quotes of a key, and what stands between them and the value.
    pub(super) fn key_quotes(self) -> (Quotes, Expr) {
        match self {
            Self::Json => (Quotes::Json, Expr::seq([Expr::text(":"), Expr::rule("ws")])),
            Self::Gemma => (Quotes::Raw { open: "", close: ":" }, Expr::text("")),
            Self::Tagged { before_key, before_value, .. } => {
                (Quotes::Raw { open: before_key, close: before_value }, Expr::text(""))
            }
        }
    }

    /// The keys that a model may make up. Bare ones must not be mistaken for punctuation.
    pub(super) fn free_keys(self) -> Option<Dfa> {
        match self {
            Self::Json => Some(Dfa::anything()),
            Self::Gemma => super::patterns::language(r"^[^\s:,{}\[\]<]([^\n:,{}\[\]<]*[^\s:,{}\[\]<])?$"),
            Self::Tagged { .. } => super::patterns::language(r"^[^\s<>]([^\n<>]*[^\s<>])?$"),
        }
    }

    pub(super) fn brackets(self, open: &str, close: &str) -> Brackets {
        let (open, comma, close, space) = match self {
            Self::Json => (open, ",", close, Expr::rule("ws")),
            Self::Gemma => (open, ",", close, Expr::text("")),
            Self::Tagged { .. } => ("", "", "", Expr::text("")),
        };
        let separator = Expr::seq([Expr::text(comma), space.clone()]);
        Brackets { open: Expr::text(open), close: Expr::text(close), space, separator }
    }
}

impl Brackets {
    /// The brackets around `content`, or around nothing where that is allowed. None if neither can be.
    pub fn around(&self, content: Option<Expr>, may_be_empty: bool) -> Option<Expr> {
        let content = content.map(|content| Expr::seq([content, self.space.clone()]));
        let inside = super::compiler::choice(content.into_iter().chain(may_be_empty.then(|| Expr::text(""))))?;
        Some(Expr::seq([self.open.clone(), self.space.clone(), inside, self.close.clone()]))
    }
}
