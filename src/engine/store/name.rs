//! The names of models: which are allowed, how they are matched, and what they are called on disk.

use std::path::Path;

const MAX_BYTES: usize = 220;
const HUB_HOSTS: [&str; 2] = ["hf.co/", "huggingface.co/"];

pub fn is_valid(name: &str) -> bool {
    name.len() <= MAX_BYTES && name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed)
}

fn is_allowed(character: char) -> bool {
    character.is_alphanumeric() || "._-:/".contains(character)
}

/// Derives a model's name from the `folder` that it is imported from.
pub fn of_folder(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.trim_start_matches(|c: char| !c.is_alphanumeric()).replace(|c| !is_allowed(c), "-")
}

/// Returns a model's folder name, or `None` if `name` is invalid. It is unique, since no valid name contains `@` or
/// `+`.
pub fn slug(name: &str) -> Option<String> {
    is_valid(name).then(|| name.to_lowercase().replace(':', "@").replace('/', "+"))
}

pub fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// Returns the item named `word`, or else all items named `word:TAG`.
pub fn matching<T>(word: &str, items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
    let (exact, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| same(name(item), word));
    if !exact.is_empty() {
        return exact;
    }
    others.into_iter().filter(|item| name(item).rsplit_once(':').is_some_and(|(stem, _)| same(stem, word))).collect()
}

/// Returns the name that `word` is probably a misspelling of. The first wins a tie.
pub fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = Some(word).filter(|word| word.len() <= MAX_BYTES)?.to_lowercase();
    let distance = |name: &str| {
        let name = name.to_lowercase();
        let stem = name.rsplit_once(':').map_or(name.as_str(), |(stem, _)| stem);
        strsim::damerau_levenshtein(&word, &name).min(strsim::damerau_levenshtein(&word, stem))
    };
    let best = names.into_iter().min_by_key(|name| distance(name))?;
    (distance(best) <= 1 + word.len() / 4).then(|| best.to_owned())
}

/// Returns the `OWNER/REPO[:QUANT]` part of `word`, if `word` is an address on the hub.
pub fn on_hub(word: &str) -> Option<&str> {
    let address = word.strip_prefix("https://").unwrap_or(word);
    HUB_HOSTS.iter().find_map(|host| {
        let (start, rest) = address.split_at_checked(host.len())?;
        start.eq_ignore_ascii_case(host).then(|| rest.trim_end_matches('/'))
    })
}

/// Returns `word`, with an address on the hub normalised to start with `hf.co/`.
pub fn canonical(word: &str) -> String {
    on_hub(word).map_or_else(|| word.to_owned(), |repository| format!("hf.co/{repository}"))
}

pub fn is_repository(id: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    id.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

pub fn looks_like_path(word: &str) -> bool {
    word.starts_with(['.', '~']) || word.contains(['/', '\\']) || word.to_lowercase().ends_with(".gguf")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] = ["qwen3:4b", "qwen3:4b-2507", "smollm3:3b", "hf.co/Owner/Repo:Q8_0"];

    #[test]
    fn names_match_in_any_case_and_without_their_tag() {
        let found = |word| matching(word, NAMES, |name| name);
        assert_eq!(found("QWEN3:4B"), ["qwen3:4b"]);
        assert_eq!(found("qwen3"), ["qwen3:4b", "qwen3:4b-2507"]);
        assert_eq!(found("hf.co/owner/repo"), ["hf.co/Owner/Repo:Q8_0"]);
        assert!(found("qwen").is_empty());
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        assert_eq!(nearest("qwne3:4b", NAMES).unwrap(), "qwen3:4b");
        assert_eq!(nearest("smolm3", NAMES).unwrap(), "smollm3:3b");
        assert_eq!(nearest("whisper", NAMES), None);
    }

    #[test]
    fn a_slug_is_one_visible_folder_and_belongs_to_one_name() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut owners = std::collections::HashMap::new();
        for _ in 0..20_000 {
            let name: String =
                (0..random.usize(0..5)).filter_map(|_| random.choice(b"aA./:-@+\\ ")).map(|&b| b as char).collect();
            let Some(slug) = slug(&name) else { continue };
            assert!(!slug.starts_with('.') && Path::new(&slug).file_name() == Some(slug.as_ref()), "{name}");
            assert!(same(owners.entry(slug).or_insert(name.clone()), &name));
        }
        assert!(owners.len() > 100);
    }
}
