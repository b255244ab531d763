//! One task as a suite file writes it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use claw_home::read_text;

const MAX_GENERATED_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a file's text, a table with `from`, or one with `lines` and `text`")]
pub(super) enum Content {
    Text(String),
    /// Contents copied from a file, whose path is relative to the TOML file's folder.
    Copied {
        from: PathBuf,
    },
    Lines {
        lines: usize,
        text: String,
        #[serde(default)]
        except: BTreeMap<String, String>,
    },
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Entry {
    pub(super) name: String,
    pub(super) workspace: Option<String>,
    pub(super) home: Option<String>,
    pub(super) site: Option<String>,
    pub(super) restarts: bool,
    pub(super) kind: String,
    pub(super) language: Option<String>,
    pub(super) goal: String,
    pub(super) input: Option<Content>,
    pub(super) impossible: bool,
    pub(super) after: Vec<String>,
    pub answer: Vec<String>,
    pub not_answer: Vec<String>,
    pub edits: BTreeMap<String, (String, String)>,
    pub contains: BTreeMap<String, Vec<String>>,
    pub gone: Vec<String>,
    /// A correct outcome, which proves that the checks can be passed.
    pub example: Option<Example>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Example {
    pub answer: String,
    pub files: BTreeMap<String, String>,
}

impl Content {
    pub(super) fn written(self, path: &str, folder: &Path) -> Result<String, String> {
        let is_plain = |part| matches!(part, Component::Normal(_));
        match self {
            _ if path.is_empty() || !Path::new(path).components().all(is_plain) => {
                Err(format!("{path:?} must be a path inside it"))
            }
            Self::Text(text) => Ok(text),
            Self::Copied { from } => read_text(&folder.join(from)).map_err(|error| error.to_string()),
            Self::Lines { lines, text, .. } if lines.saturating_mul(text.len() + 1) > MAX_GENERATED_BYTES => {
                Err(format!("{path} is over the limit of {} MiB", MAX_GENERATED_BYTES >> 20))
            }
            Self::Lines { lines, text, except } => {
                let line = |number: String| {
                    except.get(&number).cloned().unwrap_or_else(|| text.replace("{n}", &number)) + "\n"
                };
                Ok((1..=lines).map(|number| line(number.to_string())).collect())
            }
        }
    }
}
