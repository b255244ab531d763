//! What a goal asks for, as far as its English words tell. A goal in another language gets the benefit of the doubt.

use std::sync::LazyLock;

use regex::Regex;

use crate::tools::Orientation;

const CHANGES: &str = "add|append|insert|put|prepend|change|set|update|edit|modify|replace|fix|correct|repair|bump|raise|lower\
    |increase|decrease|reduce|turn|switch|enable|disable|mark|tick|rename|move|copy|duplicate|delete|remove|drop|get rid of\
    |apply|sort|uncomment|comment out|refactor|implement|save|record";
/// What these make may as well be meant for the answer.
const CREATIONS: &str = "write|create|make|generate|draft";
/// What comes before a verb that gives an order.
const LEAD: &str = r"(?:^|[.,;:!?\n-]\s*|\b(?:please|pls|and|then|now|just|you|u|let's|need to|to be)\s+)";

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("it is valid")
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Intent {
    /// It wants to know something, and nothing else.
    pub is_question: bool,
    pub wants_change: bool,
    /// Its answer is likely to be worked out from numbers.
    pub wants_figure: bool,
}

impl Intent {
    pub fn of(goal: &str, orientation: &Orientation) -> Self {
        static CHANGE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{LEAD}(?:{CHANGES})\b")));
        static CREATION: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{LEAD}(?:{CREATIONS})\b")));
        static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:files?|folder|directory)\b"));
        static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?:^|[.,;:!]\s+)(?:what'?s?|which|who'?s?|whose|when|where'?s?|why|how|is|are|does|did|do (?:we|i|you)|tell me|explain|summari[sz]e)\b",
            )
        });
        static PROPOSAL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"\b(?:what about|how about|why (?:not|don'?t))\b"));
        static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"\b(?:total|sum|altogether|combined|adds? up|average|mean|difference|how (?:much|many)|percent\w*|profit|overall|in all)\b",
            )
        });
        let goal = goal.trim();
        let names_file = FILE.is_match(goal) || !orientation.named.is_empty() || !orientation.absent.is_empty();
        let (changes, creates) = (CHANGE.is_match(&goal.replace("dd up", "dds up")), CREATION.is_match(goal));
        Self {
            is_question: QUESTION.is_match(goal) && !changes && !creates && !PROPOSAL.is_match(goal),
            wants_change: changes && (names_file || !orientation.hits.is_empty()) || creates && names_file,
            wants_figure: FIGURE.is_match(goal),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_is_told_from_a_question() {
        for (goal, is_question, wants_change) in [
            ("Which file sets the colour?", true, false),
            ("How do I delete a file?", true, false),
            ("Can you delete that file?", false, true),
            ("Why is this file wrong? Please fix it", false, true),
            ("What is the limit? Write it to a file.", false, true),
            ("Add up the numbers in that file", false, false),
            ("Write a poem about rain", false, false),
            ("what about the other one?", false, false),
            ("Kannst du die Datei löschen?", false, false),
        ] {
            let intent = Intent::of(goal, &Orientation::default());
            assert_eq!((intent.is_question, intent.wants_change), (is_question, wants_change), "{goal}");
        }
    }
}
