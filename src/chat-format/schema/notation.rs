//! The notations in which models write values: JSON, Gemma's syntax, keyword arguments and tagged arguments.

use super::dfa::Dfa;
use crate::gbnf::Expr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Json,
    /// Gemma's `{key:3,text:<|"|>raw<|"|>}`, with no white space and no escapes. Keys are quoted only if they must be.
    Gemma,
    /// The outermost object is written as Python's `(key=3, text="a")`. Values are JSON, and an argument may also be
    /// `True`, `False` or `None`. Keys are quoted only if they must be.
    Python,
    /// Each member of the outermost object is written as `before_key KEY before_value VALUE after_value`. A string
    /// value is raw text, and any other value is JSON.
    Tagged {
        before_key: &'static str,
        before_value: &'static str,
        after_value: &'static str,
    },
}

/// How a string is delimited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    Json,
    /// The string has no escapes and runs until the first `close`.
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
    /// Returns the notation of the values inside the outermost object.
    pub(super) fn inner(self) -> Self {
        if self == Self::Gemma { Self::Gemma } else { Self::Json }
    }

    pub(super) fn quotes(self) -> Quotes {
        match self {
            Self::Json | Self::Python => Quotes::Json,
            Self::Gemma => Quotes::Raw { open: GEMMA_QUOTE, close: GEMMA_QUOTE },
            Self::Tagged { after_value, .. } => Quotes::Raw { open: "", close: after_value },
        }
    }

    /// Returns the quotes around a key, and the expression between the quoted key and its value.
    pub(super) fn key_quotes(self) -> (Quotes, Expr) {
        match self {
            Self::Json => (Quotes::Json, Expr::seq([Expr::text(":"), Expr::rule("ws")])),
            Self::Gemma => (Quotes::Raw { open: "", close: ":" }, Expr::text("")),
            Self::Python => (Quotes::Raw { open: "", close: "=" }, Expr::text("")),
            Self::Tagged { before_key, before_value, .. } => {
                (Quotes::Raw { open: before_key, close: before_value }, Expr::text(""))
            }
        }
    }

    /// Returns an automaton for the undeclared keys that a model may write. An unquoted key must not look like
    /// punctuation.
    pub(super) fn free_keys(self) -> Option<Dfa> {
        match self {
            Self::Json => Some(Dfa::anything()),
            Self::Gemma => super::patterns::language(r"^[^\s:,{}\[\]<]([^\n:,{}\[\]<]*[^\s:,{}\[\]<])?$"),
            Self::Python => super::patterns::language(r"^[A-Za-z_][A-Za-z0-9_]*$"),
            Self::Tagged { .. } => super::patterns::language(r"^[^\s<>]([^\n<>]*[^\s<>])?$"),
        }
    }

    pub(super) fn brackets(self, open: &str, close: &str) -> Brackets {
        let (open, comma, close, space) = match self {
            Self::Json => (open, ",", close, Expr::rule("ws")),
            Self::Gemma => (open, ",", close, Expr::text("")),
            Self::Python => ("(", ",", ")", Expr::rule("ws")),
            Self::Tagged { .. } => ("", "", "", Expr::text("")),
        };
        let separator = Expr::seq([Expr::text(comma), space.clone()]);
        Brackets { open: Expr::text(open), close: Expr::text(close), space, separator }
    }
}

impl Brackets {
    /// Matches the brackets around `content`, or empty brackets if `may_be_empty`. Returns `None` if neither is
    /// possible.
    pub fn around(&self, content: Option<Expr>, may_be_empty: bool) -> Option<Expr> {
        let content = content.map(|content| Expr::seq([content, self.space.clone()]));
        let inside = choice(content.into_iter().chain(may_be_empty.then(|| Expr::text(""))))?;
        Some(Expr::seq([self.open.clone(), self.space.clone(), inside, self.close.clone()]))
    }
}

/// Matches any one of `choices`. Returns `None` if there are none.
pub fn choice(choices: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let mut choices = choices.into_iter().peekable();
    choices.peek().is_some().then(|| Expr::one_of(choices))
}
