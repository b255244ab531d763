//! Models that come in several files.

use std::sync::LazyLock;

use regex::Regex;

/// Returns the paths of all parts of the model that `path` belongs to, in order. For an unsplit model that is just
/// `path`.
pub fn parts(path: &str) -> Vec<String> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(.*)-[0-9]{5}-of-([0-9]{5})\.gguf$").expect("it is valid"));
    match PART.captures(path).map(|found| found.extract().1) {
        Some([stem, count]) if let Ok(last @ 1..) = count.parse::<u32>() => {
            (1..=last).map(|part| format!("{stem}-{part:05}-of-{count}.gguf")).collect()
        }
        _ => vec![path.to_owned()],
    }
}
