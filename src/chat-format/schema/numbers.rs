//! Compiles bounded numbers to automata that compare against the bounds digit by digit.

use std::cmp::Ordering;
use std::str::FromStr;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use jsonschema::canonical::{IntegerView, NumberView};
use serde_json::Number;

use super::compiler::Compiler;
use super::dfa::Dfa;
use super::notation::choice;
use super::strings;
use crate::gbnf::Expr;

/// These three limits match the `integer` and `fraction` rules in json.gbnf.
const LOWEST: i64 = -999_999_999_999_999_999;
const HIGHEST: u64 = 9_999_999_999_999_999_999;
const DECIMALS: usize = 20;
/// Magnitude above which integers and floats round differently.
const LARGEST_SAFE_FLOAT: f64 = 9e15;

/// A range of numbers with inclusive bounds.
struct Range {
    low: BigDecimal,
    high: BigDecimal,
    /// Maximum number of digits after the decimal point.
    decimals: usize,
}

pub fn integer(compiler: &mut Compiler, hint: &str, view: Option<&IntegerView>) -> Option<Expr> {
    let Some(view) = view else { return Some(Expr::rule("integer")) };
    compiler.exact &= view.not_multiple_of.is_empty();
    let range = Range::new(view.minimum.as_ref().and_then(decimal), view.maximum.as_ref().and_then(decimal), 0);
    compiler.exact &=
        [&view.minimum, &view.maximum].into_iter().flatten().all(|bound| !bound.is_f64() || is_safe(bound));
    digits(compiler, hint, &range, &view.multiple_of)
}

pub fn number(compiler: &mut Compiler, hint: &str, view: Option<&NumberView>) -> Option<Expr> {
    let Some(view) = view else { return Some(Expr::rule("number")) };
    compiler.exact &= view.not_multiple_of.is_empty() && !view.excludes_integers && view.multiple_of.is_empty();
    compiler.exact &= [&view.minimum, &view.maximum].into_iter().flatten().all(is_safe);
    // A number just inside an exclusive bound would round onto it, so move the bound inward to the next float.
    let bound = |bound: &Option<Number>, is_open: bool, inward: fn(f64) -> f64| match bound.as_ref()? {
        bound if is_open => decimal(&Number::from_f64(inward(bound.as_f64()?))?),
        bound => decimal(bound),
    };
    let low = bound(&view.minimum, view.exclusive_minimum, f64::next_up);
    let high = bound(&view.maximum, view.exclusive_maximum, f64::next_down);
    let scientific = scientific(low.as_ref(), high.as_ref()).filter(|_| view.multiple_of.is_empty());
    let plain = digits(compiler, hint, &Range::new(low, high, DECIMALS), &view.multiple_of);
    choice(plain.into_iter().chain(scientific))
}

fn digits(compiler: &mut Compiler, hint: &str, range: &Range, divisors: &[Number]) -> Option<Expr> {
    let mut language = range.language().unwrap_or_default();
    for divisor in divisors {
        compiler.exact &= divisor.is_u64();
        language = strings::narrow(compiler, language, multiples(divisor));
    }
    if language.is_empty() || !compiler.afford(language.size()) {
        // The normal form has no empty ranges, so this one lies beyond the digits that the automaton tracks.
        compiler.exact = false;
        return Some(Expr::rule(if range.decimals == 0 && !language.is_empty() { "integer" } else { "number" }));
    }
    Some(compiler.rules.automaton(hint, language.steps(|class| Expr::chars(&class), &Expr::text(""))))
}

fn decimal(number: &Number) -> Option<BigDecimal> {
    BigDecimal::from_str(&number.to_string()).ok()
}

/// True if a number written within `bound` is still within it once parsed. A huge bound is safe, because no number in
/// plain digits reaches it.
fn is_safe(bound: &Number) -> bool {
    bound.as_f64().is_some_and(|bound| !(LARGEST_SAFE_FLOAT..1e20).contains(&bound.abs()))
}

/// Matches scientific notation such as `2.5e-7`, for each exponent whose numbers all lie within the range.
fn scientific(low: Option<&BigDecimal>, high: Option<&BigDecimal>) -> Option<Expr> {
    let float = |bound: Option<&BigDecimal>, absent: f64| bound.and_then(ToPrimitive::to_f64).unwrap_or(absent);
    let (low, high) = (float(low, f64::MIN), float(high, f64::MAX));
    let signed = |sign: &str, low: f64, high: f64| {
        // The margin covers the rounding in `powi`.
        let fits = |&power: &i32| low <= 10f64.powi(power) * 0.99 && 10f64.powi(power + 1) * 1.01 <= high;
        let spellings = |power: i32| [format!("{power}"), format!("{power:+}"), format!("{power:+03}")];
        let powers = super::literals::one_word_of((-40..=40).filter(fits).flat_map(spellings).collect())?;
        let mantissa = [Expr::text(sign), Expr::chars(&[('1', '9')]), Expr::rule("fraction").optional()];
        Some(Expr::seq(mantissa.into_iter().chain([Expr::chars(&[('E', 'E'), ('e', 'e')]), powers])))
    };
    choice(signed("", low, high).into_iter().chain(signed("-", -high, -low)))
}

/// The automaton's state partway through a number.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Reading {
    negative: bool,
    whole_digits: usize,
    starts_with_zero: bool,
    /// Number of digits read after the decimal point, or `None` before the point.
    decimals: Option<usize>,
    /// How the digits so far compare with the same digits of the least and the greatest magnitude.
    order: [Option<Ordering>; 2],
}

/// The digits of a bound's magnitude.
struct Digits {
    whole: Vec<char>,
    /// The digits after the decimal point, without trailing zeros.
    fraction: Vec<char>,
}

impl Digits {
    fn of(number: &BigDecimal) -> Self {
        let text = number.abs().to_plain_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        Self { whole: whole.chars().collect(), fraction: fraction.trim_end_matches('0').chars().collect() }
    }

    /// Returns the ordering against this bound once the integer part has ended. Its length outranks its digits.
    fn settle(&self, reading: &Reading, order: Option<Ordering>) -> Option<Ordering> {
        let by_length = reading.whole_digits.cmp(&self.whole.len());
        if reading.decimals.is_none() && by_length.is_ne() { Some(by_length) } else { order }
    }

    /// Returns the ordering against this bound after one more digit. `None` means equal so far.
    fn compare(&self, reading: &Reading, order: Option<Ordering>, digit: char) -> Option<Ordering> {
        let own = match reading.decimals {
            Some(place) => self.fraction.get(place).unwrap_or(&'0'),
            None if reading.whole_digits < self.whole.len() => &self.whole[reading.whole_digits],
            None => return Some(Ordering::Greater),
        };
        order.or(Some(digit.cmp(own)).filter(|order| order.is_ne()))
    }

    fn finish(&self, reading: &Reading, order: Option<Ordering>) -> Ordering {
        let has_more = self.fraction.len() > reading.decimals.unwrap_or(0);
        self.settle(reading, order).unwrap_or(if has_more { Ordering::Less } else { Ordering::Equal })
    }
}

impl Range {
    fn new(low: Option<BigDecimal>, high: Option<BigDecimal>, decimals: usize) -> Self {
        let low = low.into_iter().fold(BigDecimal::from(LOWEST), Ord::max);
        let high = high.into_iter().fold(BigDecimal::from(HIGHEST), Ord::min);
        Self {
            low: low.with_scale_round(decimals as i64, RoundingMode::Ceiling),
            high: high.with_scale_round(decimals as i64, RoundingMode::Floor),
            decimals,
        }
    }

    fn language(&self) -> Option<Dfa> {
        // Compute the least and greatest magnitude for each sign. `-0` is not allowed.
        let least_negative = BigDecimal::new(1.into(), self.decimals as i64);
        let magnitudes = [
            (self.low.clone().max(BigDecimal::zero()), self.high.clone()),
            ((-&self.high).max(least_negative), -&self.low),
        ]
        .map(|(least, greatest)| (least <= greatest).then(|| [Digits::of(&least), Digits::of(&greatest)]));

        let step = |now: &Reading, c: char| {
            if c == '-' {
                return (*now == Reading::default()).then_some(Reading { negative: true, ..*now });
            }
            let bounds = magnitudes[usize::from(now.negative)].as_ref()?;
            let compared = || [0, 1].map(|side| bounds[side].compare(now, now.order[side], c));
            match (c, now.decimals) {
                ('.', None) if now.whole_digits > 0 && self.decimals > 0 => {
                    let order = [0, 1].map(|side| bounds[side].settle(now, now.order[side]));
                    Some(Reading { negative: now.negative, decimals: Some(0), order, ..Reading::default() })
                }
                ('0'..='9', None) if !now.starts_with_zero && now.whole_digits < bounds[1].whole.len() => {
                    let starts_with_zero = now.whole_digits == 0 && c == '0';
                    Some(Reading { whole_digits: now.whole_digits + 1, starts_with_zero, order: compared(), ..*now })
                }
                ('0'..='9', Some(place)) if place < self.decimals => {
                    Some(Reading { decimals: Some(place + 1), order: compared(), ..*now })
                }
                _ => None,
            }
        };
        let accepts = |now: &Reading| {
            let Some([least, greatest]) = &magnitudes[usize::from(now.negative)] else { return false };
            now.decimals.unwrap_or(now.whole_digits) > 0
                && least.finish(now, now.order[0]).is_ge()
                && greatest.finish(now, now.order[1]).is_le()
        };
        Dfa::explore(Reading::default(), |_| alphabet(), step, accepts)
    }
}

/// Builds an automaton for the multiples of `divisor`. It assumes that its input is a well-formed number.
fn multiples(divisor: &Number) -> Option<Dfa> {
    let divisor = decimal(divisor).filter(Signed::is_positive)?.normalized();
    let places = u32::try_from(divisor.fractional_digit_count().max(0)).ok().filter(|&places| places <= 18)?;
    let modulus = u128::from(divisor.with_scale(places.into()).into_bigint_and_exponent().0.to_u64()?);
    // A state is the remainder of the digits so far, and how many of them follow the point.
    let step = |&(remainder, decimals): &(u128, Option<u32>), c: char| match (c, decimals) {
        ('-', _) => Some((remainder, decimals)),
        ('.', _) => Some((remainder, Some(0))),
        (_, Some(place)) if place == places => (c == '0').then_some((remainder, decimals)),
        _ => Some(((remainder * 10 + u128::from(c.to_digit(10)?)) % modulus, decimals.map(|place| place + 1))),
    };
    let accepts = |&(remainder, decimals): &(u128, Option<u32>)| {
        (remainder * 10u128.pow(places - decimals.unwrap_or(0))).is_multiple_of(modulus)
    };
    Dfa::explore((0, None), |_| alphabet(), step, accepts)
}

fn alphabet() -> Vec<(char, char)> {
    "-.0123456789".chars().map(|c| (c, c)).collect()
}
