//! Parses and formats numbers as people write them: `1.234,50 €`, `(12)`, `7%`, `57,485[1]`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

const CURRENCY_SIGNS: &str = "$€£¥₹₽₩₺₫₴₪฿¢￥円元원";
const CURRENCY_NAMES: [&str; 27] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "RUB", "BRL", "CAD", "AUD", "MXN", "SEK", "NOK", "DKK", "PLN",
    "CZK", "TRY", "TL", "R$", "US$", "kr", "kr.", "zł", "Kč", "руб", "руб.",
];
/// A number with more digits than this would lose precision as a float, and is treated as an id.
const MAX_DIGITS: usize = 15;

/// The decimal mark that a number's digits indicate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Unknown,
    Point,
    Comma,
    /// The mark could also be a thousands separator, as in `1,234` or `1.234`.
    Ambiguous,
}

/// A number at the start of a text.
#[derive(Debug)]
pub struct Number<'a> {
    /// A currency before the digits, with its space.
    prefix: &'a str,
    digits: &'a str,
    /// A currency or percent sign after the digits, with its space.
    suffix: &'a str,
    is_negative: bool,
    pub mark: Mark,
    /// True if the number is the whole text, apart from a footnote marker.
    pub is_whole: bool,
}

/// The format in which a column writes its numbers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Style {
    prefix: String,
    suffix: String,
    thousands: Option<char>,
    /// The smallest number of decimal places in any cell.
    decimals: Option<usize>,
}

/// Converts a number or date in full-width, Arabic, Persian, Devanagari or Bengali digits to ASCII. Text that contains
/// words is left unchanged.
pub fn with_ascii_digits(text: &str) -> Cow<'_, str> {
    let digit = |sign: char| {
        let value =
            "０٠۰०০".chars().find_map(|zero| u32::from(sign).checked_sub(zero.into()).filter(|&value| value < 10));
        char::from_digit(value?, 10)
    };
    let is_word = |sign: char| sign.is_alphabetic() && !CURRENCY_SIGNS.contains(sign) && !"年月日".contains(sign);
    if text.is_ascii() || !text.contains(|sign| digit(sign).is_some()) || text.contains(is_word) {
        return text.into();
    }
    let mark = |sign| {
        "，．－／：％٬٫".chars().zip(",.-/:%,.".chars()).find_map(|(wide, plain)| (wide == sign).then_some(plain))
    };
    text.chars().map(|sign| digit(sign).or_else(|| mark(sign)).unwrap_or(sign)).collect()
}

impl<'a> Number<'a> {
    pub fn scan(text: &'a str) -> Option<Self> {
        let inner = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let text = inner.unwrap_or(text);
        let first = text.find(|sign: char| sign.is_ascii_digit())?;
        let start = first - usize::from(text[..first] == *"." || text[..first] == *"-.");
        let is_sign = |sign: char| matches!(sign, '-' | '+' | '−' | '–' | '#' | '~');
        let prefix = text[..start].trim_matches(is_sign);
        if !prefix.trim().is_empty() && !is_currency(prefix.trim()) {
            return None;
        }
        let (digits, rest) = text[start..].split_at(digits_length(&text[start..]));
        let rest = rest.split(['[', '*', '†', '‡']).next().unwrap_or_default().trim_end();
        let is_unit = rest.trim() == "%" || is_currency(rest.trim());
        let is_exponent = rest.starts_with(['e', 'E'])
            && rest[1..].parse::<i16>().is_ok()
            && (digits.contains(['.', ',']) || rest.contains(['+', '-']));
        if rest.starts_with(':') {
            return None;
        }
        Some(Self {
            prefix,
            digits: if is_exponent { &text[start..start + digits.len() + rest.len()] } else { digits },
            suffix: if is_unit { rest } else { "" },
            is_negative: inner.is_some() || text[..start].contains(['-', '−', '–']) || rest == "-",
            mark: mark_of(digits)?,
            is_whole: is_unit || is_exponent || matches!(rest, "" | "-" | "."),
        })
    }

    /// True if the number is a code, such as a postcode or a card number, that must be kept as it is written.
    pub fn is_code(&self, text: &str) -> bool {
        let is_bare = self.mark == Mark::Unknown && self.is_whole;
        let count = self.digits.bytes().filter(u8::is_ascii_digit).count();
        is_bare
            && (self.digits.starts_with('0') && count > 1 || count > MAX_DIGITS || text.starts_with('+') && count > 7)
    }

    pub fn unit(&self) -> &'a str {
        if self.prefix.trim().is_empty() { self.suffix.trim() } else { self.prefix.trim() }
    }

    /// Returns the numeric value. `has_decimal_comma` decides how an ambiguous mark is read.
    pub fn value(&self, has_decimal_comma: bool) -> Option<f64> {
        let decimal = self.decimal_mark(has_decimal_comma);
        let size: f64 = if self.digits.bytes().all(|byte| byte.is_ascii_digit()) {
            self.digits.parse().ok()?
        } else {
            let kept = self.digits.chars().filter(|&sign| Some(sign) == decimal || !is_mark(sign));
            kept.map(|sign| if sign == ',' { '.' } else { sign }).collect::<String>().parse().ok()?
        };
        Some(if self.is_negative { -size } else { size }).filter(|value| value.is_finite())
    }

    fn decimal_mark(&self, has_decimal_comma: bool) -> Option<char> {
        match self.mark {
            Mark::Unknown => None,
            Mark::Point => Some('.'),
            Mark::Comma => Some(','),
            Mark::Ambiguous => Some(if has_decimal_comma { ',' } else { '.' }),
        }
    }
}

impl Style {
    pub fn learn(&mut self, number: &Number, has_decimal_comma: bool) {
        if self.decimals.is_none() {
            number.prefix.clone_into(&mut self.prefix);
            number.suffix.clone_into(&mut self.suffix);
        }
        let decimal = number.decimal_mark(has_decimal_comma);
        let (whole, fraction) = decimal.and_then(|mark| number.digits.split_once(mark)).unwrap_or((number.digits, ""));
        let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
        self.thousands = self.thousands.or_else(|| whole.chars().find(|&sign| is_mark(sign)));
        self.decimals = Some(self.decimals.map_or(decimals, |fewest| fewest.min(decimals)));
    }

    pub fn spell(&self, value: f64, has_decimal_comma: bool) -> String {
        let digits = plain(value.abs());
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let mut text = if value < 0.0 { format!("-{}", self.prefix) } else { self.prefix.clone() };
        for (index, digit) in whole.chars().enumerate() {
            text.extend(self.thousands.filter(|_| index > 0 && (whole.len() - index) % 3 == 0));
            text.push(digit);
        }
        let fraction = format!("{fraction:0<width$}", width = self.decimals.unwrap_or(0));
        if !fraction.is_empty() {
            text.extend([if has_decimal_comma { "," } else { "." }, &fraction]);
        }
        text + &self.suffix
    }
}

/// Formats a number without floating-point noise: 0.1 + 0.2 gives `0.3`.
pub fn plain(value: f64) -> String {
    let digits = MAX_DIGITS - 1;
    (format!("{value:.digits$e}").parse().unwrap_or(value) + 0.0).to_string()
}

fn is_currency(text: &str) -> bool {
    !text.is_empty() && (text.chars().count() == 1 && CURRENCY_SIGNS.contains(text) || CURRENCY_NAMES.contains(&text))
}

fn is_mark(sign: char) -> bool {
    matches!(sign, '.' | ',' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}')
}

/// Returns the byte length of the leading digits and the separators between them. A space or an apostrophe counts only
/// before exactly three digits.
fn digits_length(text: &str) -> usize {
    let ends = |&(offset, sign): &(usize, char)| {
        let following = || text[offset + sign.len_utf8()..].bytes().take_while(u8::is_ascii_digit).count();
        match sign {
            '0'..='9' => false,
            '.' | ',' => following() == 0,
            _ => !is_mark(sign) || following() != 3,
        }
    };
    text.char_indices().find(ends).map_or(text.len(), |(offset, _)| offset)
}

/// Returns the decimal mark that the digits indicate, or `None` if they are not a number, such as `1.2.3`.
fn mark_of(digits: &str) -> Option<Mark> {
    let Some((last, mark)) = digits.char_indices().rfind(|&(_, sign)| is_mark(sign)) else {
        return Some(Mark::Unknown);
    };
    let whole = &digits[..last];
    let fraction = digits.len() - last - mark.len_utf8();
    // Indian numbers group digits in twos, except for the last three.
    let is_grouped = |digits: &str| {
        let groups: Vec<_> = digits.split(is_mark).map(str::len).collect();
        let inner = &groups[1..groups.len() - 1];
        (1..=3).contains(&groups[0]) && groups.ends_with(&[3]) && inner.iter().all(|size| matches!(size, 2 | 3))
    };
    let (own, other) = match mark {
        '.' => (Mark::Point, Mark::Comma),
        ',' => (Mark::Comma, Mark::Point),
        _ => return is_grouped(digits).then_some(Mark::Unknown),
    };
    match whole.contains(is_mark) {
        true if whole.contains(mark) => is_grouped(digits).then_some(other),
        true => is_grouped(whole).then_some(own),
        false if fraction == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') => Some(Mark::Ambiguous),
        false => Some(own),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn whole(text: &str) -> Option<f64> {
        Number::scan(text).filter(|it| it.is_whole && !it.is_code(text))?.value(false)
    }

    #[test]
    fn each_spelling_gives_its_value() {
        for text in
            ["-1234.5", "-1,234.50", "-1.234,5 €", "-$1,234.50", "(1 234,50)", "CHF -1'234.50", "1234,5-", "-1.2345E3"]
        {
            assert_eq!(whole(text), Some(-1234.5), "{text}");
        }
        assert_eq!(["7%", "12,34,567", "57,485[1]", ".409"].map(whole), [7.0, 1234567.0, 57485.0, 0.409].map(Some));
    }

    #[test]
    fn codes_and_other_texts_are_no_numbers() {
        for text in ["007", "+4930123456", "4111111111111111", "1.2.3", "12E3", "4:01", "A4", "5–0", "2024-01-05"] {
            assert_eq!(whole(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(claw_testing::seeded())]

        #[test]
        fn a_value_that_is_spelled_like_its_column_reads_the_same(cents in -99_999_999..99_999_999_i32, style in 0..4_usize) {
            let (sample, has_comma) = [("1.234,50 €", true), ("$1,234.50", false), ("1 234,5", true), ("7%", false)][style];
            let mut style = Style::default();
            style.learn(&Number::scan(sample).unwrap(), has_comma);
            let value = f64::from(cents) / 100.0;
            prop_assert_eq!(Number::scan(&style.spell(value, has_comma)).unwrap().value(has_comma), Some(value));
        }

        #[test]
        fn no_text_makes_the_scan_panic(text in "[-(0-9.,' €e%\u{202f})]{0,10}") {
            prop_assert!(Number::scan(&text).and_then(|it| it.value(true)).is_none_or(f64::is_finite));
        }
    }
}
