//! Recognises the GGUF files that are published beside a model but cannot run by themselves: draft heads, projectors,
//! importance matrices and adapters.

use std::collections::HashMap;

use super::listing::{SourceFile, is_model};
use claw_gguf::{Header, parts};

/// A file whose name starts with one of these words is never a model.
const PREFIXES: [&str; 6] = ["mtp", "eagle3", "dflash", "dspark", "mmproj", "imatrix"];
/// Words that mark a companion elsewhere in a path, but that models have too. `Qwen3.6-27B-MTP-Q4_K_M.gguf` is a model
/// with its draft head built in, whereas `gemma-4-12b-it-Q8_0-MTP.gguf` is only the head.
const HINTS: [&str; 12] = [
    "mtp",
    "eagle",
    "eagle3",
    "dflash",
    "dspark",
    "draft",
    "drafter",
    "assistant",
    "projector",
    "vocoder",
    "lora",
    "adapter",
];

/// True if the file's name alone shows that it is a companion.
pub fn is_companion(name: &str) -> bool {
    words(name).next().is_some_and(|first| PREFIXES.contains(&first.as_str()))
}

/// Removes the companions from a source's files. A file with a doubtful name counts as one unless it is larger than
/// some model with a plain name, or there is no such model.
pub fn without_companions(mut files: Vec<SourceFile>) -> Vec<SourceFile> {
    files.retain(|file| !(is_model(file.name()) && is_companion(file.name())));
    let mut sizes: HashMap<String, u64> = HashMap::new();
    for file in files.iter().filter(|file| is_model(file.name())) {
        let size = sizes.entry(first_part(file)).or_default();
        *size = size.saturating_add(file.size);
    }
    let is_doubtful = |path: &str| words(path).any(|word| HINTS.contains(&word.as_str()));
    let smallest_model = sizes.iter().filter(|(path, _)| !is_doubtful(path)).map(|(_, size)| size).min();
    if let Some(smallest) = smallest_model {
        files.retain(|file| !is_doubtful(&file.path) || sizes.get(&first_part(file)).is_none_or(|it| it > smallest));
    }
    files
}

/// Says what a file is, if its header shows that it is not a model.
pub fn kind_of(header: &Header) -> Option<&'static str> {
    let setting = |key| header.setting(key).and_then(claw_gguf::Value::as_count).unwrap_or(0);
    let tensors = header.count("split.tensors.count").unwrap_or(header.tensors.len() as u64);
    // A head that is cut out of its model keeps the model's architecture and layer count, but not those layers.
    let is_only_a_head = setting("nextn_predict_layers") > 0 && tensors / 2 < setting("block_count");
    match (header.text("general.type").unwrap_or_default(), header.architecture()) {
        ("adapter", _) => Some("an adapter"),
        ("imatrix", _) => Some("an importance matrix"),
        ("mmproj", _) | (_, "clip") => Some("a projector"),
        (_, "controlvector") => Some("a control vector"),
        (_, "eagle3" | "dflash" | "gemma4-assistant") => Some("a draft head"),
        _ => is_only_a_head.then_some("a draft head"),
    }
}

fn first_part(file: &SourceFile) -> String {
    parts(&file.path).swap_remove(0)
}

fn words(path: &str) -> impl Iterator<Item = String> {
    path.split(|character: char| !character.is_alphanumeric()).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use claw_gguf::Value;

    use super::*;

    fn kept(files: &[(&str, u64)]) -> Vec<String> {
        let files = files.iter().map(|&(path, size)| SourceFile { path: path.into(), size, sha256: None });
        without_companions(files.collect()).into_iter().map(|file| file.path).collect()
    }

    #[test]
    fn a_model_with_a_companions_word_in_its_name_stays() {
        assert_eq!(kept(&[("m-MTP-Q4_K_M.gguf", 9), ("mtp-m-Q8_0.gguf", 1)]), ["m-MTP-Q4_K_M.gguf"]);
        assert_eq!(kept(&[("m-MTP-Q8_0.gguf", 9), ("m-Q4_K_M.gguf", 5)]).len(), 2);
        assert_eq!(kept(&[("Flora-imatrix-Q4_K_M.gguf", 5), ("m-F16.gguf", 16)]).len(), 2);
    }

    #[test]
    fn the_parts_of_a_split_file_count_together() {
        let model = [("m-00001-of-00002.gguf", 1), ("m-00002-of-00002.gguf", 50)];
        let head = [("m-MTP-00001-of-00002.gguf", 2), ("m-MTP-00002-of-00002.gguf", 2)];
        assert_eq!(kept(&[model, head].concat()), model.map(|(path, _)| path));
    }

    #[test]
    fn a_built_in_head_is_told_from_a_separate_one_by_its_tensors() {
        let with = |tensors: i64| {
            let metadata = [
                ("general.architecture", Value::Text("qwen35".into())),
                ("qwen35.block_count", Value::Int(25)),
                ("qwen35.nextn_predict_layers", Value::Int(1)),
                ("split.tensors.count", Value::Int(tensors)),
            ];
            kind_of(&Header { metadata: metadata.map(|(key, it)| (key.to_owned(), it)).into(), ..Header::default() })
        };
        assert_eq!([18, 335].map(with), [Some("a draft head"), None]);
    }
}
