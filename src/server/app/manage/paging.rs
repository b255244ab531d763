//! Pages of a long list, and the search in it.

use serde::Deserialize;

use claw_content::words::normalized;

pub const PAGE_SIZE: usize = 30;
const MAX_WORDS: usize = 16;

/// The query string of a list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub q: String,
    /// The number of the page, from 0.
    page: u32,
}

impl Listing {
    /// Returns how many entries come before this page.
    pub fn skipped(&self) -> usize {
        (self.page as usize).saturating_mul(PAGE_SIZE)
    }

    /// Returns a test of whether each word of the search starts a word of a text.
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let words: Vec<_> = folded(&self.q).split_whitespace().take(MAX_WORDS).map(str::to_owned).collect();
        move |text| {
            let text = if words.is_empty() { String::new() } else { folded(text) };
            words.iter().all(|word| text.match_indices(word.as_str()).any(|(at, _)| may_start_word(&text[..at], word)))
        }
    }
}

fn folded(text: &str) -> String {
    normalized(text).to_lowercase()
}

/// True if a word can start after the text `before`. In Thai, Chinese, Japanese and Korean it can start anywhere.
fn may_start_word(before: &str, word: &str) -> bool {
    let is_unspaced = |letter: char| matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{d7af}');
    let is_inside_word = |letter: char| letter.is_alphanumeric() && !is_unspaced(letter);
    !(before.ends_with(is_inside_word) && word.starts_with(is_inside_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_matches_the_starts_of_words_in_any_order() {
        let finds = |q: &str, text: &str| Listing { q: q.into(), page: 0 }.matcher()(text);
        assert!(finds("dent", "Call the Dentist") && finds("dent CALL", "Call the dentist") && finds("", "Anything"));
        assert!(finds("ärz", "Zum A\u{308}rztehaus") && finds("歯医", "明日歯医者へ行く") && finds(".csv", "a.csv"));
        assert!(!finds("dent", "The president") && !finds("dent bill", "Call the dentist"));
    }
}
