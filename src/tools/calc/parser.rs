//! Reads an expression and works it out as it goes.
//!
//! ```text
//! sum     = product { ("+" | "-") product }
//! product = signed { ("*" | "/" | "%") signed }
//! signed  = ("+" | "-") signed | atom [ "^" signed ]
//! atom    = number | "(" sum ")" | name "(" sum { "," sum } ")"
//! ```

use std::sync::LazyLock;

use regex::Regex;

use super::error::CalcError;
use super::number::Number;

const MAX_BYTES: usize = 20_000;
const MAX_DEPTH: usize = 100;
/// Maximum number of input characters that an error quotes.
const QUOTED_CHARS: usize = 20;

/// Alternative notations that models and the files they quote use, each with its replacement.
const SPELLINGS: [(&str, &str); 9] =
    [("**", "^"), ("×", "*"), ("÷", "/"), ("−", "-"), ("([", "("), ("])", ")"), ("$", " "), ("€", " "), ("£", " ")];

static PLAIN_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?").expect("the pattern is valid"));
static GROUPED_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?(?-u:\b)").expect("the pattern is valid"));

type Outcome = Result<Number, CalcError>;

pub fn evaluate(expression: &str) -> Outcome {
    if expression.len() > MAX_BYTES {
        return Err(CalcError::TooComplex);
    }
    let text = SPELLINGS.iter().fold(expression.to_owned(), |text, (other, usual)| text.replace(other, usual));
    let mut parser = Parser { rest: text.trim_end().trim_end_matches('='), depth: 0, in_list: false };
    let number = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(number) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// Whether a comma here could separate a function's arguments.
    in_list: bool,
}

impl Parser<'_> {
    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> CalcError {
        match self.rest.trim() {
            "" => CalcError::Unfinished,
            rest if rest.starts_with(',') => CalcError::Comma,
            rest => CalcError::Unexpected(rest.chars().take(QUOTED_CHARS).collect()),
        }
    }

    fn sum(&mut self) -> Outcome {
        let mut total = self.product()?;
        loop {
            total = if self.eat('+') {
                total.plus(&self.product()?)?
            } else if self.eat('-') {
                total.plus(&self.product()?.negated())?
            } else {
                return Ok(total);
            };
        }
    }

    fn product(&mut self) -> Outcome {
        let mut total = self.signed()?;
        loop {
            // If `%` were read as the remainder operator, `20% - 5` would give a wrong answer without an error.
            if let Some(after) = self.rest.strip_prefix('%')
                && !after.trim_start().starts_with(|next: char| next.is_ascii_digit() || next == '(')
            {
                return Err(CalcError::Percent);
            }
            total = if self.eat('*') {
                total.times(&self.signed()?)?
            } else if self.eat('/') {
                total.over(&self.signed()?)?
            } else if self.eat('%') {
                total.remainder(&self.signed()?)?
            } else {
                return Ok(total);
            };
        }
    }

    /// Parses a signed value or a power. Every recursion passes through here, so this is where depth is counted.
    fn signed(&mut self) -> Outcome {
        if self.depth == MAX_DEPTH {
            return Err(CalcError::TooComplex);
        }
        self.depth += 1;
        let number = if self.eat('-') {
            self.signed()?.negated()
        } else if self.eat('+') {
            self.signed()?
        } else {
            let base = self.atom()?;
            if self.eat('^') { base.power(&self.signed()?)? } else { base }
        };
        self.depth -= 1;
        Ok(number)
    }

    fn atom(&mut self) -> Outcome {
        if self.eat('(') {
            return Ok(self.enclosed(false)?.remove(0));
        }
        self.rest = self.rest.trim_start();
        if let Some(digits) = GROUPED_NUMBER.find(self.rest).or_else(|| PLAIN_NUMBER.find(self.rest)) {
            // `max(1,234)` may hold one number or two.
            if self.in_list && digits.as_str().contains(',') {
                return Err(CalcError::Comma);
            }
            self.rest = &self.rest[digits.end()..];
            return Number::parse(&digits.as_str().replace(',', ""));
        }
        let length = self.rest.find(|letter: char| !letter.is_alphabetic() && letter != '_').unwrap_or(self.rest.len());
        if length == 0 {
            return Err(self.unexpected());
        }
        let name: String = self.rest[..length].to_lowercase().chars().take(QUOTED_CHARS).collect();
        self.rest = &self.rest[length..];
        if !self.eat('(') {
            return Err(CalcError::UnknownName(name));
        }
        let takes_list = !matches!(name.as_str(), "sqrt" | "abs" | "floor" | "ceil");
        call(&name, self.enclosed(takes_list)?)
    }

    /// Parses one or more values, and the closing parenthesis after them.
    fn enclosed(&mut self, is_list: bool) -> Result<Vec<Number>, CalcError> {
        let was_in_list = std::mem::replace(&mut self.in_list, is_list);
        let mut values = vec![self.sum()?];
        while is_list && self.eat(',') {
            values.push(self.sum()?);
        }
        self.in_list = was_in_list;
        if self.eat(')') { Ok(values) } else { Err(self.unexpected()) }
    }
}

fn call(name: &str, values: Vec<Number>) -> Outcome {
    let sum = || values.iter().try_fold(Number::from(0), |total, value| total.plus(value));
    match (name, &values[..]) {
        ("sqrt", [value]) => value.sqrt(),
        ("abs", [value]) => Ok(value.clone().abs()),
        ("floor", [value]) => value.floor(),
        ("ceil", [value]) => Ok(value.clone().negated().floor()?.negated()),
        ("round", [value]) => value.round(&0.into()),
        ("round", [value, places]) => value.round(places),
        ("round", _) => Err(CalcError::Usage("round(x) or round(x, places)")),
        ("pow", [base, exponent]) => base.power(exponent),
        ("pow", _) => Err(CalcError::Usage("pow(x, y)")),
        ("sum", _) => sum(),
        ("avg" | "average" | "mean", _) => sum()?.over(&(values.len() as i64).into()),
        ("min", _) => values.into_iter().min_by(Number::compare).ok_or(CalcError::Unfinished),
        ("max", _) => values.into_iter().max_by(Number::compare).ok_or(CalcError::Unfinished),
        _ => Err(CalcError::UnknownName(name.to_owned())),
    }
}
