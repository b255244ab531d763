//! `bundle.toml`, which lists the contents of a bundle.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::BundleError;
use crate::store::checksums::sum_of_text;
use crate::store::manifest::{self, Format, Manifest};
use crate::store::name;

pub const FILE: &str = "bundle.toml";
pub const SUMS: &str = "SHA256SUMS";
/// Size limit for each of `bundle.toml` and `SHA256SUMS`.
pub const MAX_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub version: Format,
    /// The size of each part but the last.
    pub part_bytes: Option<u64>,
    #[serde(rename = "model")]
    pub models: Vec<Manifest>,
    #[serde(rename = "file")]
    pub files: Vec<Packed>,
}

/// A file in a bundle.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Contents {
    /// Parses and checks the texts of `bundle.toml` and `SHA256SUMS`. Every path in the result is safe to join to a
    /// folder.
    pub fn parse(text: &str, sums: &str) -> Result<Self, BundleError> {
        let unreadable = |error: toml::de::Error| BundleError::Altered(format!("{FILE}: {:?}", error.message()));
        let version = text.parse::<toml::Table>().map_err(unreadable)?.get("version").and_then(toml::Value::as_integer);
        if let Some(version @ 3..) = version {
            return Err(BundleError::Newer(version));
        }
        let contents: Self = toml::from_str(text).map_err(unreadable)?;
        contents.check()?;
        (contents.sums(text) == sums).then_some(contents).ok_or(BundleError::Altered(format!("{FILE} fails {SUMS}")))
    }

    /// Returns the contents of `SHA256SUMS`, in the form that `sha256sum -c` reads. `text` is that of `bundle.toml`.
    pub fn sums(&self, text: &str) -> String {
        let files = self.files.iter().map(|file| format!("{}  {}\n", file.sha256, file.path));
        [format!("{}  {FILE}\n", sum_of_text(text))].into_iter().chain(files).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
    }

    pub fn find(&self, path: &str) -> Option<&Packed> {
        self.files.iter().find(|file| file.path == path)
    }

    pub fn check(&self) -> Result<(), BundleError> {
        let mut seen = HashSet::new();
        for Packed { path, .. } in &self.files {
            if !is_inside(path) {
                return Err(BundleError::Escapes(path.clone()));
            } else if !seen.insert(path.to_lowercase()) {
                return Err(BundleError::Altered(format!("it lists {path} twice")));
            }
        }
        for model in &self.models {
            let folder = folder_of(&model.name).ok_or_else(|| BundleError::Escapes(model.name.clone()))?;
            let mut labels = [&model.origin, &model.source].into_iter().chain(&model.quant);
            if model.files.is_empty() || labels.any(|it| it.contains(char::is_control)) || !seen.insert(folder.clone())
            {
                return Err(BundleError::Altered(format!("its description of {} makes no sense", model.name)));
            }
            for file in model.all_files() {
                let is_reserved = [manifest::FILE, manifest::DRAFT].iter().any(|name| file.eq_ignore_ascii_case(name));
                if !is_inside(file) || file.contains('/') || is_reserved {
                    return Err(BundleError::Escapes(file.clone()));
                }
                self.find(&format!("{folder}/{file}")).ok_or(BundleError::Altered(format!("it lacks {file}")))?;
            }
        }
        Ok(())
    }
}

/// Returns the folder of a model's files in a bundle, or `None` if the name is invalid.
pub fn folder_of(model: &str) -> Option<String> {
    name::slug(model).map(|slug| format!("models/{slug}"))
}

/// Whether the path stays in its folder, on any system.
pub fn is_inside(path: &str) -> bool {
    let is_odd = |sign: char| matches!(sign, '\\' | ':') || sign.is_control();
    path.split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains(is_odd))
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use super::*;

    fn parsed(name: &str, file: &str, path: &str) -> Result<Contents, BundleError> {
        let [name, file, path] = [name, file, path].map(toml::Value::from);
        let text = format!(
            "version = 1\n[[model]]\nversion = 1\nname = {name}\norigin = ''\nsource = ''\nchat = true\n\
             files = [{file}]\nbytes = 1\n[[file]]\npath = {path}\nbytes = 1\nsha256 = ''\n"
        );
        Contents::parse(&text, &toml::from_str::<Contents>(&text).unwrap().sums(&text))
    }

    #[test]
    fn nothing_that_is_accepted_leaves_its_folder() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
        let pieces = ["..", "/", "\\", ".", "a", "b", "C:", "manifest.toml", "\n"];
        for _ in 0..3000 {
            let mut word = || (0..random.usize(1..4)).filter_map(|_| random.choice(pieces)).collect::<String>();
            let (name, file) = (word(), word());
            let path = format!("{}/{file}", folder_of(&name).unwrap_or(name.clone()));
            if parsed(&name, &file, &path).is_ok() {
                let names = Path::new(&path).components().filter(|part| matches!(part, Component::Normal(_)));
                assert!(names.count() == 3 && path.matches('/').count() == 2 && file != "manifest.toml", "{path}");
                accepted += 1;
            }
        }
        assert!(accepted > 50);
    }

    #[test]
    fn a_newer_format_is_named_before_it_is_read() {
        assert!(matches!(Contents::parse("version = 3\nshape = 'new'", ""), Err(BundleError::Newer(3))));
    }
}
