//! Masks keys and passwords in text that is shown, stored or sent.

use std::collections::BTreeSet;
use std::sync::Mutex;

use claw_util::locked;

pub const MASK: &str = "[hidden secret]";
/// Minimum length of a key to mask. A shorter one, such as the `none` given to a local server, would match ordinary
/// text.
const MIN_KEY_BYTES: usize = 8;

/// The keys that this process has received from its settings, flags or environment variables.
static KEYS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Registers a key, so that [`masked`] hides it.
pub fn register(key: &str) {
    locked(&KEYS).extend(Some(key.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_BYTES));
}

/// Returns the text with every registered key masked. If one key is a prefix of another, the longer is masked first.
pub fn masked(text: &str) -> String {
    locked(&KEYS).iter().rev().fold(text.to_owned(), |text, key| text.replace(key, MASK))
}

/// Like [`masked`], and also masks whatever looks like a key.
pub fn masked_with_likely(text: &str) -> String {
    mask_likely(&masked(text), |_| true)
}

/// True if a variable, header, flag or setting with this name is likely to hold a key.
pub fn is_key_name(name: &str) -> bool {
    regex!(r"(?i)key|token|secret|pass|pwd|credential|auth|cookie|signature|(?:^|[_-])(?:pat|sig|dsn)$").is_match(name)
}

/// Returns the secrets in a URL: its password, the parameters that are named like keys, and the path segments that look
/// like keys.
pub fn in_url(url: &str) -> impl Iterator<Item = &str> {
    let password = regex!(r"://(?:[^/:@]*:)?([^/@]+)@").captures(url).and_then(|it| it.get(1));
    let parameters = regex!(r"[?&]([^=&]+)=([^&#]+)").captures_iter(url).filter(|it| is_key_name(&it[1]));
    let path = regex!(r"://[^/]*([^?#]*)").captures(url).and_then(|it| it.get(1)).map_or("", |path| path.as_str());
    let is_random = |part: &&str| part.len() >= 16 && part.contains(|sign: char| sign.is_ascii_digit());
    let named = password.into_iter().chain(parameters.filter_map(|it| it.get(2)));
    named.map(|found| found.as_str()).chain(path.split('/').filter(is_random))
}

/// Finds the parts of a text that look like secrets: tokens of known formats, private keys, and passwords that follow a
/// name such as `password`.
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
        // A value after such a name needs both letters and digits, since a plain word or number is more likely code.
        (number <= 3 || pattern.is_match(value.as_str()) || has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
            .then_some(value)
    })
}

/// Masks the [`likely`] keys for which `is_secret` returns true.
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
