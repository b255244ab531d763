//! Parses the regular expression of a flag that selects tasks or benchmarks.

/// Parses the value of an `--only` flag as a case-insensitive regex.
pub(super) fn pattern(source: &str) -> Result<regex::Regex, regex::Error> {
    regex::RegexBuilder::new(source).case_insensitive(true).build()
}
