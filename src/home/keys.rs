//! Masking keys and passwords in text that is shown, stored or sent.

use std::collections::BTreeSet;
use std::sync::Mutex;

use claw_util::locked;

pub const MASK: &str = "[hidden secret]";
/// A shorter key, such as the `none` that a local server is given, would be found in ordinary text.
const MIN_KEY_BYTES: usize = 8;

/// The keys that this process has been given, by its settings, its flags or its variables.
static KEYS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Has [`masked`] hide a key from now on.
pub fn register(key: &str) {
    locked(&KEYS).extend(Some(key.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_BYTES));
}

/// The text without any registered key. Of two keys that start alike, the longer goes first.
pub fn masked(text: &str) -> String {
    locked(&KEYS).iter().rev().fold(text.to_owned(), |text, key| text.replace(key, MASK))
}

/// Whether a variable, a header, a flag or a setting with this name holds a key.
pub fn is_key_name(name: &str) -> bool {
    regex!(r"(?i)key|token|secret|pass|pwd|credential|auth|cookie|signature|(?:^|[_-])(?:pat|sig|dsn)$").is_match(name)
}

/// The password of a URL, its parameters that are named as keys, and the parts of its path that look like one.
pub fn in_url(url: &str) -> impl Iterator<Item = &str> {
    let password = regex!(r"://(?:[^/:@]*:)?([^/@]+)@").captures(url).and_then(|it| it.get(1));
    let parameters = regex!(r"[?&]([^=&]+)=([^&#]+)").captures_iter(url).filter(|it| is_key_name(&it[1]));
    let path = regex!(r"://[^/]*([^?#]*)").captures(url).and_then(|it| it.get(1)).map_or("", |path| path.as_str());
    let is_random = |part: &&str| part.len() >= 16 && part.contains(|sign: char| sign.is_ascii_digit());
    let named = password.into_iter().chain(parameters.filter_map(|it| it.get(2)));
    named.map(|found| found.as_str()).chain(path.split('/').filter(is_random))
}

/// The parts of a text that have the form of a key: a known kind of token, a private key, or a password with its name.
pub fn likely(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    let pattern = regex!(
        r#"(?ix)(?-i:(-----BEGIN\ [A-Z\ ]*PRIVATE\ KEY-----(?s:.*?)(?:-----END\ [A-Z\ ]*PRIVATE\ KEY-----|\z))
          |\b((?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza|tvly-)[A-Za-z0-9_-]{16,}|A[KS]IA[A-Z0-9]{16}))
        |://[^\s/:@]*:([^\s/@$<{]{4,})@
        |(?:password|passwd|secret|token|(?-i:_KEY|_PASS)|api[_-]?key|access[_-]?key|private[_-]?key|secret[_-]?key)["']?\ *[:=]\ *
          (?:["']([^\s"'$<{]{8,})["']|([\w+/~!\#%^*-]{8,}=*)(?m:\r?$))"#
    );
    pattern.captures_iter(text).filter_map(|found| {
        let (number, value) = found.iter().enumerate().skip(1).find_map(|(number, it)| Some((number, it?)))?;
        let has = |kind: fn(&u8) -> bool| value.as_str().as_bytes().iter().any(kind);
        // After a name, a word or a number is more likely code.
        (number <= 3 || has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)).then_some(value)
    })
}

/// Masks the [`likely`] keys for which `is_secret` holds.
pub fn mask_likely(text: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let (mut masked, mut end) = (String::new(), 0);
    for found in likely(text).filter(|found| is_secret(found.as_str())) {
        masked.extend([&text[end..found.start()], MASK]);
        end = found.end();
    }
    masked + &text[end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_known_by_their_form_and_code_about_them_is_not() {
        let mask = |text: &str| mask_likely(text, |_| true).replace(MASK, "_");
        assert_eq!(mask("API_KEY = \"abcd1234efgh\"\npassword: hunter2hunter2\n"), "API_KEY = \"_\"\npassword: _\n");
        assert_eq!(mask(&format!("pg://ann:opensesame@db, ghp_{}", "x".repeat(36))), "pg://ann:_@db, _");
        let code = "token = next_token(2)\npassword = os.environ[\"PASSWORD\"]\nsecret: ${SECRET_1234}\nmax_token = 100000000\n";
        assert_eq!(mask(code), code);
    }
}
