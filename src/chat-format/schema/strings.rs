//! Compiles string schemas: patterns, formats and lengths, and the escaping of characters.

use jsonschema::Draft;
use jsonschema::canonical::StringView;

use super::compiler::Compiler;
use super::dfa::{Class, Dfa};
use super::formats::Format;
use super::notation::{Quotes, choice};
use super::patterns;
use super::shape::counts;
use crate::gbnf::Expr;

const SHORT_ESCAPES: [(char, char); 8] =
    [('"', '"'), ('/', '/'), ('\\', '\\'), ('\u{8}', 'b'), ('\u{C}', 'f'), ('\n', 'n'), ('\r', 'r'), ('\t', 't')];
/// A class with more ranges than this, such as `\p{L}`, gets `\u` escapes only for its control characters.
const MAX_ESCAPED_RANGES: usize = 16;

pub fn string(compiler: &mut Compiler, hint: &str, view: Option<&StringView>, quotes: Quotes) -> Option<Expr> {
    let (min, max) = view.map_or((0, None), |view| counts(&view.min_length, &view.max_length));
    let content = view.and_then(|view| content(compiler, view));
    if content.is_none() && quotes == Quotes::Json {
        compiler.exact &= compiler.marker.is_none();
        return Some(match (min, max) {
            (0, None) => Expr::rule("string"),
            _ => Expr::seq([Expr::text("\""), compiler.repeat(hint, Expr::rule("char"), min, max), Expr::text("\"")]),
        });
    }
    let language = writable(compiler, content.unwrap_or_else(Dfa::anything), quotes);
    let language = within_lengths(compiler, language, min, max);
    spell(compiler, hint, &language, quotes)
}

/// Builds an automaton for every constraint that one can express, except the lengths. `None` stands for any text.
pub fn content(compiler: &mut Compiler, view: &StringView) -> Option<Dfa> {
    compiler.exact &= view.excluded_formats.is_empty();
    compiler.exact &= view.content_encodings.is_empty() && view.content_media_types.is_empty();
    let mut wanted: Vec<_> = view.patterns.iter().map(|pattern| patterns::language(pattern)).collect();
    for name in &view.formats {
        match Format::named(name) {
            Some(format) => {
                compiler.exact &= format.exact;
                wanted.push(format.language());
            }
            None => compiler.exact &= !jsonschema::options().is_known_format(Draft::default(), name),
        }
    }
    let mut barred: Vec<_> = view.excluded_patterns.iter().map(|pattern| patterns::language(pattern)).collect();
    barred.extend((!view.excluded.is_empty()).then(|| Dfa::of_words(view.excluded.iter().map(String::as_str))));
    wanted.extend(barred.into_iter().map(|barred| Dfa::anything().minus(&barred?)));

    compiler.exact &= wanted.iter().all(Option::is_some);
    wanted.into_iter().flatten().reduce(|all, one| narrow(compiler, all, Some(one)))
}

pub fn within_lengths(compiler: &mut Compiler, language: Dfa, min: usize, max: Option<usize>) -> Dfa {
    let language = if min > 0 { narrow(compiler, language, Dfa::of_length(min, None)) } else { language };
    match max {
        Some(_) => narrow(compiler, language, Dfa::of_length(0, max)),
        None => language,
    }
}

/// Intersects `language` with `other`. If `other` is `None` or the result would be too large, it returns `language`
/// unchanged and marks the grammar as inexact.
pub fn narrow(compiler: &mut Compiler, language: Dfa, other: Option<Dfa>) -> Dfa {
    let both = other.and_then(|other| language.and(&other));
    compiler.exact &= both.is_some();
    both.unwrap_or(language)
}

/// Restricts `language` to the texts that can be written between `quotes`.
pub fn writable(compiler: &mut Compiler, language: Dfa, quotes: Quotes) -> Dfa {
    match quotes {
        Quotes::Json => language,
        Quotes::Raw { close, .. } => narrow(compiler, Dfa::before(close).unwrap_or_default(), Some(language)),
    }
}

/// Matches a text of `language` between `quotes`. `language` must already be restricted by `writable`.
pub fn spell(compiler: &mut Compiler, hint: &str, language: &Dfa, quotes: Quotes) -> Option<Expr> {
    if language.is_empty() {
        return None;
    }
    let any_text;
    let language = if compiler.afford(language.size()) {
        language
    } else {
        any_text = writable(compiler, Dfa::anything(), quotes);
        &any_text
    };
    let (open, steps) = match quotes {
        Quotes::Json => {
            compiler.exact &= compiler.marker.is_none();
            ("\"", language.steps(|class| json_class(compiler, class), &Expr::text("\"")))
        }
        Quotes::Raw { open, close } => (open, language.steps(|class| Expr::chars(&class), &Expr::text(close))),
    };
    Some(Expr::seq([Expr::text(open), compiler.rules.automaton(hint, steps)]))
}

/// Matches one character of `class` inside a JSON string, written plainly or escaped.
fn json_class(compiler: &mut Compiler, class: Class) -> Expr {
    if class == [('\0', char::MAX)] {
        return Expr::rule("char");
    }
    if let Some(known) = compiler.json_classes.get(&class) {
        return known.clone();
    }
    let plain = clip(&class, &[(' ', '!'), ('#', '['), (']', char::MAX)]);
    let plain = (!plain.is_empty()).then(|| Expr::chars(&plain));
    let expr = match escapes(compiler, &class) {
        Some(escapes) => {
            let escaped = Expr::seq([Expr::text("\\"), escapes]);
            compiler.rules.add("char", Expr::one_of(plain.into_iter().chain([escaped])))
        }
        None => Expr::one_of(plain),
    };
    compiler.json_classes.insert(class, expr.clone());
    expr
}

/// Matches what may follow a backslash for `class`. Printable ASCII gets no `\u` escapes, since nobody writes them.
fn escapes(compiler: &mut Compiler, class: &[(char, char)]) -> Option<Expr> {
    let holds = |first, last| class.iter().any(|&(low, high)| low <= first && last <= high);
    let short: Class = SHORT_ESCAPES.iter().filter(|&&(c, _)| holds(c, c)).map(|&(_, name)| (name, name)).collect();
    let mut numbered = clip(class, &[('\0', '\x1F'), ('\u{80}', '\u{D7FF}'), ('\u{E000}', '\u{FFFF}')]);
    if numbered.len() > MAX_ESCAPED_RANGES {
        numbered.retain(|range| range.0 < ' ');
    }
    let pair = holds('\u{10000}', char::MAX).then(|| Expr::rule("surrogate-pair"));
    let numbers = numbered.iter().map(|&(low, high)| hex_between(low.into(), high.into(), 4)).chain(pair);
    let numbers = choice(numbers).map(|numbers| Expr::seq([Expr::text("u"), compiler.rules.add("code", numbers)]));
    choice((!short.is_empty()).then(|| Expr::chars(&short)).into_iter().chain(numbers))
}

fn clip(class: &[(char, char)], bounds: &[(char, char)]) -> Class {
    let overlaps = class.iter().flat_map(|a| bounds.iter().map(|b| (a.0.max(b.0), a.1.min(b.1))));
    overlaps.filter(|(low, high)| low <= high).collect()
}

/// Matches the numbers from `low` to `high`, written with `digits` hexadecimal digits.
fn hex_between(low: u32, high: u32, digits: u32) -> Expr {
    if low == 0 && high + 1 == 16u32.pow(digits) {
        return Expr::seq((0..digits).map(|_| Expr::rule("hex")));
    }
    let unit = 16u32.pow(digits - 1);
    let rest = |digit: u32| (low.saturating_sub(digit * unit), (high - digit * unit).min(unit - 1));
    let firsts: Vec<u32> = (low / unit..=high / unit).collect();
    Expr::one_of(firsts.chunk_by(|&a, &b| rest(a) == rest(b)).map(|alike| {
        let letters = alike.iter().filter_map(|&digit| char::from_digit(digit, 16));
        let cases = letters.flat_map(|c| [Some(c), c.is_alphabetic().then(|| c.to_ascii_uppercase())]).flatten();
        let (low, high) = rest(alike[0]);
        Expr::seq([Expr::chars(&cases.map(|c| (c, c)).collect::<Class>()), hex_between(low, high, digits - 1)])
    }))
}
