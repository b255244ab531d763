//! The files that a source holds, and which of them make up the model.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use claw_gguf::parts;

/// Quantisations to choose from if none was requested: the usual trade-off of size and quality first, then those
/// closest to it.
const PREFERRED: [&str; 11] =
    ["Q4_K_M", "Q4_K_XL", "Q4_K_S", "IQ4_XS", "Q4_0", "MXFP4", "Q5_K_M", "Q6_K", "Q8_0", "BF16", "F16"];

/// The same for a projector, which loses too much below eight bits.
const PREFERRED_PROJECTORS: [&str; 4] = ["Q8_0", "F16", "BF16", "F32"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceFile {
    /// Path relative to the source's root, with `/` between folders.
    pub path: String,
    pub size: u64,
    pub sha256: Option<String>,
}

impl SourceFile {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Listing(Vec<SourceFile>);

/// A GGUF model in a source.
#[derive(Debug)]
pub struct Gguf {
    pub parts: Vec<SourceFile>,
    pub quant: Option<String>,
}

impl Listing {
    /// Creates a listing, without any path that could escape a folder or that has control characters.
    pub fn new(mut files: Vec<SourceFile>) -> Self {
        let is_plain =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(|c: char| c == '\\' || c.is_control());
        files.retain(|file| file.path.split('/').all(is_plain));
        Self(files)
    }

    pub fn file(&self, path: &str) -> Option<&SourceFile> {
        self.0.iter().find(|file| file.path == path)
    }

    /// Returns the files that hold the licence and terms of use.
    pub fn licences(&self) -> impl Iterator<Item = &SourceFile> {
        let is_terms =
            |path: String| ["LICENSE", "LICENCE", "NOTICE", "USE_POLICY"].iter().any(|it| path.starts_with(it));
        self.0
            .iter()
            .filter(move |it| !it.path.contains(['/', ':']) && it.size < 1 << 20 && is_terms(it.path.to_uppercase()))
    }

    pub fn has_safetensors(&self) -> bool {
        self.0.iter().any(|file| file.path.ends_with(".safetensors") && !file.path.contains('/'))
    }

    /// Returns the GGUF model with the quantisation `wanted`, or else the most usual one. The error says what is
    /// missing.
    pub fn gguf(&self, wanted: Option<&str>) -> Result<Gguf, String> {
        let mut models: Vec<_> = self.0.iter().filter(|file| is_model(file.name())).collect();
        // The shortest name comes first, since a model's variants, companion files and split form all have longer
        // names.
        models.sort_by_key(|file| (file.path.len(), &file.path));
        let with = |quant: &str| models.iter().find(|file| has_word(&file.path, quant));
        let sole = || models.first().filter(|first| parts(&first.path).len() >= models.len());
        let Some(chosen) = wanted.map_or_else(|| PREFERRED.into_iter().find_map(with).or_else(sole), with) else {
            let label = |file: &&SourceFile| quant_of(&file.path).unwrap_or_else(|| file.name().to_owned());
            let offered: Vec<_> = models.iter().map(label).collect::<BTreeSet<_>>().into_iter().collect();
            return Err(match offered.as_slice() {
                [] => "holds no GGUF or safetensors model".into(),
                _ => format!(
                    "has no {} file; with --quant it offers {}",
                    wanted.unwrap_or(PREFERRED[0]),
                    offered.join(", ")
                ),
            });
        };
        let part = |path: String| self.file(&path).cloned().ok_or(format!("lacks the part {path}"));
        let parts = parts(&chosen.path).into_iter().map(part).collect::<Result<_, _>>()?;
        Ok(Gguf { parts, quant: wanted.map(str::to_uppercase).or_else(|| quant_of(&chosen.path)) })
    }

    /// Returns the projector for the model at the path `model`. Among several, the one whose name is closest to the
    /// model's wins, and then the quantisation `wanted`, or else the most usual one.
    pub fn projector(&self, model: &str, wanted: Option<&str>) -> Option<&SourceFile> {
        let model = title_of(model);
        let rank = |path: &str| {
            let title = title_of(path);
            let quant = wanted.into_iter().chain(PREFERRED_PROJECTORS).position(|quant| has_word(path, quant));
            let shared = title.intersection(&model).count();
            (!title.is_subset(&model), Reverse(shared), quant.unwrap_or(usize::MAX), path.to_owned())
        };
        self.0.iter().filter(|file| is_projector(file.name())).min_by_key(|file| rank(&file.path))
    }

    /// True if the names show that `projector` was made for `model`: it is named after it, or there is no other model.
    pub fn pairs(&self, model: &str, projector: &str) -> bool {
        let (model, projector) = (title_of(model), title_of(projector));
        let mut models = self.0.iter().filter(|file| is_model(file.name()));
        !projector.is_empty() && projector.is_subset(&model) || models.all(|file| title_of(&file.path) == model)
    }
}

/// Returns the files directly in `folder`.
pub fn files_in(folder: &Path) -> io::Result<Vec<SourceFile>> {
    let file = |entry: std::fs::DirEntry| {
        // The metadata is read through the path, so as to follow the symlinks that the hub's cache consists of.
        let facts = entry.path().metadata().ok().filter(std::fs::Metadata::is_file)?;
        Some(SourceFile { path: entry.file_name().into_string().ok()?, size: facts.len(), sha256: None })
    };
    Ok(folder.read_dir()?.flatten().filter_map(file).collect())
}

/// True if `name` is that of a GGUF model. Vision projectors, importance matrices and macOS's `._` files end in `.gguf`
/// too.
pub fn is_model(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".gguf") && !name.contains("mmproj") && !name.ends_with("imatrix.gguf") && !name.starts_with('.')
}

fn is_projector(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".gguf") && name.contains("mmproj") && !name.starts_with('.')
}

/// Returns the words of a file's name that say which model it is, in capitals.
fn title_of(path: &str) -> BTreeSet<String> {
    let name = parts(path).swap_remove(0).rsplit('/').next().unwrap_or_default().to_uppercase();
    let name = quant_of(&name).map_or(name.clone(), |quant| name.replace(&quant, ""));
    let name = name.split("-00001-OF-").next().unwrap_or_default();
    let words = name.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !matches!(*word, "" | "GGUF" | "MMPROJ" | "MODEL" | "UD")).map(String::from).collect()
}

/// True if `path` contains `word` as a whole word, in any case. An underscore may precede it but not follow it, since
/// that would be a longer quantisation name.
fn has_word(path: &str, word: &str) -> bool {
    let (path, word) = (path.to_uppercase(), word.to_uppercase());
    path.match_indices(&word).any(|(start, _)| {
        !path[..start].ends_with(char::is_alphanumeric)
            && !path[start + word.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
    })
}

fn quant_of(path: &str) -> Option<String> {
    static QUANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^A-Z0-9])([IT]?Q[0-9](?:_[A-Z0-9]+)+|B?FP?16|FP?32|MXFP4[A-Z_]*)[./-]").expect("it is valid")
    });
    Some(QUANT.captures_iter(&path.to_uppercase()).last()?[1].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(paths: &[&str], wanted: Option<&str>) -> Result<Vec<String>, String> {
        listing(paths).gguf(wanted).map(|gguf| gguf.parts.into_iter().map(|part| part.path).collect())
    }

    #[test]
    fn a_quantisation_matches_as_a_whole_word_in_any_case() {
        let paths = ["mmproj-F16.gguf", "m-BF16.gguf", "m.large.f16.gguf", "m-Q6_K_L.gguf", "model_q6_k.gguf"];
        assert_eq!(choose(&paths, Some("F16")).unwrap(), ["m.large.f16.gguf"]);
        assert_eq!(choose(&paths, Some("Q6_K")).unwrap(), ["model_q6_k.gguf"]);
        assert!(choose(&paths, Some("Q6")).unwrap_err().ends_with("offers BF16, F16, Q6_K, Q6_K_L"));
    }

    #[test]
    fn by_default_the_usual_quantisation_or_the_only_file_is_taken() {
        assert_eq!(choose(&["m-Q8_0.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf"], None).unwrap(), ["m-Q4_K_M.gguf"]);
        assert_eq!(choose(&["m-F16.gguf", "m-Q8_0.gguf"], None).unwrap(), ["m-Q8_0.gguf"]);
        assert_eq!(choose(&["README.md", "model.gguf"], None).unwrap(), ["model.gguf"]);
        assert!(choose(&["a.gguf", "b.gguf"], None).unwrap_err().ends_with("a.gguf, b.gguf"));
    }

    fn listing(paths: &[&str]) -> Listing {
        Listing::new(paths.iter().map(|&path| SourceFile { path: path.into(), ..SourceFile::default() }).collect())
    }

    #[test]
    fn a_projector_is_chosen_by_its_models_name_and_then_by_its_quantisation() {
        let plain = listing(&["m-Q4_K_M.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"]);
        assert_eq!(plain.projector("m-BF16.gguf", None).unwrap().path, "mmproj-F16.gguf");
        assert_eq!(plain.projector("m-Q4_K_M.gguf", Some("bf16")).unwrap().path, "mmproj-BF16.gguf");
        assert_eq!(plain.projector("m-Q4_K_M.gguf", Some("Q8_0")).unwrap().path, "mmproj-F16.gguf");
        let sized = listing(&["mmproj-m-2b-Q8_0.gguf", "m-8b.mmproj-f16.gguf", "._mmproj-m-8b-Q8_0.gguf"]);
        assert_eq!(sized.projector("Q4/m-8B-Q4_0-00001-of-00002.gguf", None).unwrap().path, "m-8b.mmproj-f16.gguf");
        assert_eq!(listing(&["m-F16.gguf"]).projector("m-F16.gguf", None), None);
    }

    #[test]
    fn among_several_models_a_projector_has_to_be_named_after_its_own() {
        assert!(listing(&["a-Q8_0.gguf", "a-UD-Q4_K_XL.gguf"]).pairs("a-Q8_0.gguf", "mmproj-model-f16.gguf"));
        let mixed = listing(&["a-Q8_0.gguf", "b-Q8_0.gguf"]);
        let projectors = ["mmproj-a-F16.gguf", "mmproj-b-F16.gguf", "mmproj-F16.gguf"];
        assert_eq!(projectors.map(|projector| mixed.pairs("a-Q8_0.gguf", projector)), [true, false, false]);
    }

    #[test]
    fn a_split_model_needs_all_its_parts() {
        let paths = ["Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf"];
        assert_eq!(choose(&paths, Some("q8_0")).unwrap(), [paths[1], paths[0]]);
        assert!(choose(&paths[..1], None).unwrap_err().contains(paths[1]));
    }

    #[test]
    fn no_listed_path_leaves_its_folder() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["..", "/", "\\", ".", "a", "ß", "-Q8_0", "-00001-of-00001", "-00000-of-00000", "\n"];
        let mut chosen = 0;
        for _ in 0..2000 {
            let stem: String = (0..random.usize(0..6)).filter_map(|_| random.choice(pieces)).collect();
            for path in choose(&[&format!("{stem}.gguf")], None).unwrap_or_default() {
                assert!(Path::new(&path).components().all(|part| matches!(part, std::path::Component::Normal(_))));
                chosen += 1;
            }
        }
        assert!(chosen > 100);
    }
}
