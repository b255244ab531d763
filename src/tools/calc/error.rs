//! Why an expression has no value.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CalcError {
    #[error("Cannot read \"{0}\". Use only numbers, + - * / % ^ and parentheses.")]
    Unexpected(String),
    #[error("The expression is unfinished. Add the missing number or parenthesis.")]
    Unfinished,
    #[error(
        "{0} is unknown. Use numbers, and sqrt, round, floor, ceil, abs, min, max, sum or avg. \
        For numbers in a file, use file_ask or file_query."
    )]
    UnknownName(String),
    #[error("Wrong arguments. Write {0}.")]
    Usage(&'static str),
    #[error("A comma is unclear. Write numbers like 1234.5 and lists like sum(1, 2).")]
    Comma,
    #[error("% is the remainder. Write 15% as 0.15.")]
    Percent,
    #[error("Division by zero. Check the numbers.")]
    DivisionByZero,
    #[error("A negative number has no real root. Check the numbers.")]
    NegativeRoot,
    #[error("A number is too large or too small to calculate. Check the numbers.")]
    OutOfRange,
    #[error("The expression is too long or too deeply nested. Calculate it in parts.")]
    TooComplex,
}
