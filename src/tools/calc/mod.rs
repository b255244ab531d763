//! The `calc` tool, which does exact arithmetic, because models calculate unreliably.

mod error;
mod number;
mod parser;

use serde_json::Value;

use super::arguments::{self, Parameter::Text};
use super::{Action, Effect, Tool, ToolError};
use claw_chat::ToolSpec;
pub use error::CalcError;

pub struct Calc;

impl Tool for Calc {
    fn spec(&self) -> ToolSpec {
        arguments::spec("calc", "Do arithmetic.", "expression='(2+3)*4'", &[Text("expression")])
    }

    fn effect(&self) -> Effect {
        Effect::Read
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let expression = arguments::text(arguments, "expression")?.to_owned();
        Ok(Action::blocking(None, move |_| calculate(&expression).map_err(|fault| ToolError::Other(fault.to_string()))))
    }
}

pub fn calculate(expression: &str) -> Result<String, CalcError> {
    parser::evaluate(expression).map(|number| number.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{Scratch, seeded};

    #[track_caller]
    fn assert_results(cases: &[(&str, &str)]) {
        for &(expression, expected) in cases {
            assert_eq!(calculate(expression).as_deref(), Ok(expected), "{expression}");
        }
    }

    #[test]
    fn decimals_are_exact() {
        assert_eq!(Scratch::with(&[]).call("calc", json!({ "expression": "0.1 + 0.2" })), "0.3");
        assert_results(&[
            ("19.99 * 3", "59.97"),
            ("2.50 * 40", "100"),
            ("1 / 3 * 3 - 1", "0"),
            ("1 / -8", "-0.125"),
            ("2 ^ 100", "1267650600228229401496703205376"),
            ("1.5e3 + .5 + 1E-2", "1500.51"),
            ("$12 × 3 ÷ 4 − 1 =", "8"),
        ]);
    }

    #[test]
    fn operators_have_the_usual_precedence() {
        assert_results(&[
            ("2 + 3 * 4", "14"),
            ("(2 + 3) * 4", "20"),
            ("10 - 3 - 2", "5"),
            ("-2 ^ 2", "-4"),
            ("2 ** 3 ** 2", "512"),
            ("2 ^ -2 * --3", "0.75"),
            ("7.5 % 2", "1.5"),
            ("-7%3", "2"),
            ("0 ^ 0", "1"),
        ]);
    }

    #[test]
    fn functions_do_what_people_expect() {
        assert_results(&[
            ("sqrt(2.25) + ABS(-1)", "2.5"),
            ("round(2.5) + round(-0.5)", "2"),
            ("round(10 / 3, 2)", "3.33"),
            ("round(1250, -2)", "1300"),
            ("floor(-1.5) * ceil(1 / 3 * 3)", "-2"),
            ("min(3, 1/2, 2) + max(-1,-2)", "-0.5"),
            ("sum([1, 2, 3]) + avg(1, 2)", "7.5"),
        ]);
    }

    #[test]
    fn a_rounded_result_says_so() {
        assert_results(&[
            ("2 / 3", "0.666666666666667 (rounded)"),
            ("sqrt(2)", "1.4142135623731 (rounded)"),
            ("8 ^ (1/3)", "2 (rounded)"),
            ("1e30 / 3", "3.33333333333333e29 (rounded)"),
            ("round(1000 * (1 + 0.05/365) ^ (365*30), 2)", "4481.23 (rounded)"),
        ]);
    }

    #[test]
    fn a_comma_is_never_guessed_at() {
        assert_results(&[("1,234.5 + 1,000,000", "1001234.5"), ("sqrt(10,000)", "100"), ("sum(1,2, 300)", "303")]);
        for unclear in ["1,5 + 1", "1.234,5", "0,125", "1,2345", "sum(1,234.5, 2)", "max(1,234)"] {
            assert_eq!(calculate(unclear), Err(CalcError::Comma), "{unclear}");
        }
    }

    #[test]
    fn faults_are_named() {
        for (expression, fault) in [
            ("", CalcError::Unfinished),
            ("(1 + 2", CalcError::Unfinished),
            ("3 apples", CalcError::Unexpected("apples".into())),
            ("price * 2", CalcError::UnknownName("price".into())),
            ("pow(2)", CalcError::Usage("pow(x, y)")),
            ("80 * 15%", CalcError::Percent),
            ("20% - 5", CalcError::Percent),
            ("1 / (2 - 2)", CalcError::DivisionByZero),
            ("0 ^ -1", CalcError::DivisionByZero),
            ("1 % 0", CalcError::DivisionByZero),
            ("sqrt(-1)", CalcError::NegativeRoot),
            ("9 ^ 9 ^ 9", CalcError::OutOfRange),
            ("0.1 ^ 99999999", CalcError::OutOfRange),
            ("1e999999999999", CalcError::OutOfRange),
            ("round(1, 1e15)", CalcError::OutOfRange),
            (&"(".repeat(5000), CalcError::TooComplex),
            (&"-".repeat(5000), CalcError::TooComplex),
            (&"1+".repeat(50_000), CalcError::TooComplex),
        ] {
            assert_eq!(calculate(expression), Err(fault), "{expression:.20}");
        }
        assert_eq!(calculate("0e999999999999 + 1").as_deref(), Ok("1"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whole_numbers_agree_with_native_integer_arithmetic(a: i32, b: i32, c in 1..i32::MAX) {
            let expected = (i128::from(a) * i128::from(b) - i128::from(a)).rem_euclid(c.into());
            prop_assert_eq!(calculate(&format!("({a} / {c} * {b} * {c} - {a}) % {c}")), Ok(expected.to_string()));
        }

        #[test]
        fn any_text_gets_a_short_answer(expression in r"([0-9]{1,3}|[-+*/%^(),.e é]|sqrt\(|round\(|max\(){0,12}") {
            let answer = calculate(&expression).unwrap_or_else(|fault| fault.to_string());
            prop_assert!((1..1024).contains(&answer.len()));
        }
    }
}
