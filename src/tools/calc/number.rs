//! A number type that stays exact as long as possible and tracks whether it has been rounded.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::{BigDecimal, FromPrimitive, One, RoundingMode, Signed, ToPrimitive, Zero};

use super::error::CalcError;

/// Largest decimal exponent allowed. A nonzero number lies between `10^-MAX_MAGNITUDE` and `10^MAX_MAGNITUDE`.
const MAX_MAGNITUDE: i64 = 900;
/// A number with more digits than this, as from years of daily interest, is rounded to [`WORKING_DIGITS`].
const MAX_DIGITS: u64 = 1000;
const WORKING_DIGITS: u64 = 100;
/// A fraction with more digits than this is shown rounded, to [`SHOWN_DIGITS`].
const MAX_SHOWN_DIGITS: u64 = 40;
const SHOWN_DIGITS: u64 = 15;
/// Number of digits that can be trusted in a power computed in floating point.
const FLOAT_DIGITS: u64 = 13;

/// A fraction of two decimals, so that `1 / 3 * 3` is 1.
#[derive(Debug, Clone)]
pub struct Number {
    top: BigDecimal,
    /// The denominator, which is always positive.
    bottom: BigDecimal,
    is_rounded: bool,
}

type Outcome = Result<Number, CalcError>;

impl From<i64> for Number {
    fn from(whole: i64) -> Self {
        Self { top: whole.into(), bottom: BigDecimal::one(), is_rounded: false }
    }
}

impl Number {
    pub fn parse(digits: &str) -> Outcome {
        let value: BigDecimal = digits.parse().map_err(|_| CalcError::OutOfRange)?;
        Self::decimal(value, false)
    }

    fn decimal(value: BigDecimal, is_rounded: bool) -> Outcome {
        Self::fraction(value, BigDecimal::one(), is_rounded)
    }

    /// Builds a number from a numerator and a denominator, limiting its range and digits. Every result passes through
    /// here, which bounds the cost of the next operation.
    fn fraction(top: BigDecimal, bottom: BigDecimal, is_rounded: bool) -> Outcome {
        if bottom.is_zero() {
            return Err(CalcError::DivisionByZero);
        }
        if top.is_zero() {
            return Ok(Self { is_rounded, ..0.into() });
        }
        let magnitude = |value: &BigDecimal| i128::from(value.digits()) - i128::from(value.fractional_digit_count());
        if (magnitude(&top) - magnitude(&bottom)).abs() > MAX_MAGNITUDE.into() {
            return Err(CalcError::OutOfRange);
        }
        let (top, bottom) = if bottom.is_negative() { (-top, -bottom) } else { (top, bottom) };
        if top.digits().max(bottom.digits()) <= MAX_DIGITS && magnitude(&bottom).abs() <= MAX_MAGNITUDE.into() {
            return Ok(Self { top, bottom, is_rounded });
        }
        let value = (&top / &bottom).with_prec(WORKING_DIGITS);
        let is_rounded = is_rounded || &value * bottom != top;
        Ok(Self { top: value.normalized(), bottom: BigDecimal::one(), is_rounded })
    }

    fn value(&self) -> BigDecimal {
        &self.top / &self.bottom
    }

    pub fn negated(self) -> Self {
        Self { top: -self.top, ..self }
    }

    pub fn abs(self) -> Self {
        Self { top: self.top.abs(), ..self }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        (&self.top * &other.bottom).cmp(&(&other.top * &self.bottom))
    }

    pub fn plus(&self, other: &Self) -> Outcome {
        let top = &self.top * &other.bottom + &other.top * &self.bottom;
        Self::fraction(top, &self.bottom * &other.bottom, self.is_rounded || other.is_rounded)
    }

    pub fn times(&self, other: &Self) -> Outcome {
        Self::fraction(&self.top * &other.top, &self.bottom * &other.bottom, self.is_rounded || other.is_rounded)
    }

    pub fn over(&self, other: &Self) -> Outcome {
        Self::fraction(&self.top * &other.bottom, &self.bottom * &other.top, self.is_rounded || other.is_rounded)
    }

    /// Returns the remainder of dividing by `other`. It has the sign of `other`, as in Python and spreadsheets.
    pub fn remainder(&self, other: &Self) -> Outcome {
        self.plus(&self.over(other)?.floor()?.times(other)?.negated())
    }

    pub fn floor(&self) -> Outcome {
        let scale = self.top.fractional_digit_count().max(self.bottom.fractional_digit_count());
        let [top, bottom] = [&self.top, &self.bottom].map(|part| part.with_scale(scale).into_bigint_and_scale().0);
        let correction = i32::from((&top % &bottom).is_negative());
        Self::decimal((top / bottom - correction).into(), self.is_rounded)
    }

    /// Rounds to `places` decimal places, with halves rounded away from zero.
    pub fn round(&self, places: &Self) -> Outcome {
        let unit = Self::from(10).power(&places.floor()?)?;
        let size = self.clone().abs().times(&unit)?.plus(&Self::from(1).over(&2.into())?)?.floor()?.over(&unit)?;
        Ok(if self.top.is_negative() { size.negated() } else { size })
    }

    pub fn sqrt(&self) -> Outcome {
        let root = self.value().sqrt().ok_or(CalcError::NegativeRoot)?.normalized();
        let is_rounded = self.is_rounded || root.square() * &self.bottom != self.top;
        Self::decimal(root, is_rounded)
    }

    pub fn power(&self, exponent: &Self) -> Outcome {
        let whole = exponent.floor()?;
        if whole.compare(exponent).is_ne() {
            return self.fractional_power(exponent);
        }
        let count = whole.top.to_i64().ok_or(CalcError::OutOfRange)?;
        // With exponentiation by squaring, a power that is out of range fails within a few steps.
        let mut result = Self { is_rounded: exponent.is_rounded, ..1.into() };
        for bit in (0..u64::BITS - count.unsigned_abs().leading_zeros()).rev() {
            result = result.times(&result)?;
            if count.unsigned_abs() >> bit & 1 == 1 {
                result = result.times(self)?;
            }
        }
        if count < 0 { Self::from(1).over(&result) } else { Ok(result) }
    }

    fn fractional_power(&self, exponent: &Self) -> Outcome {
        if self.top.is_negative() {
            return Err(CalcError::NegativeRoot);
        }
        let floats = self.value().to_f64().zip(exponent.value().to_f64());
        let power = floats.map(|(base, exponent)| base.powf(exponent));
        let power = power.filter(|power| power.is_normal() || self.top.is_zero()).and_then(BigDecimal::from_f64);
        Self::decimal(power.ok_or(CalcError::OutOfRange)?.with_prec(FLOAT_DIGITS), true)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value().normalized();
        let is_exact = !self.is_rounded && &value * &self.bottom == self.top;
        if is_exact && (value.is_integer() || value.digits() <= MAX_SHOWN_DIGITS) {
            return value.write_plain_string(formatter);
        }
        let digits = SHOWN_DIGITS.cast_signed();
        let magnitude = value.order_of_magnitude();
        let shown = value.with_scale_round(digits - 1 - magnitude, RoundingMode::HalfUp).normalized();
        // In plain notation, a larger number would be padded with zeros that look like significant digits.
        let text = if magnitude.abs() < digits { shown.to_plain_string() } else { shown.to_scientific_notation() };
        write!(formatter, "{text} (rounded)")
    }
}
