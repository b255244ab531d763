//! How a model is best driven and run, as `claw probe` and `claw bench --tune` have measured it.

use serde::{Deserialize, Serialize};

use super::ModelFile;
use crate::engine::{Settings, Tuning, machine};
use crate::home::{Home, HomeError, ModelProfile};

const TOPIC: &str = "habits";
/// From this many billion parameters, a model that nobody has described or measured counts as capable.
const CAPABLE_BILLIONS: f64 = 7.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelCapabilities {
    /// It calls better in the generic format than in its family's.
    pub generic_calls: bool,
    /// It does better with the capable profile.
    #[serde(rename = "free_prose")]
    pub is_capable: bool,
}

impl ModelCapabilities {
    /// Those that were measured for the model with this key.
    pub fn of(home: &Home, key: &str) -> Option<Self> {
        home.finding(key, TOPIC)
    }

    /// For a model on another server. Unless its name gives a size, it is taken for a large, hosted one.
    pub fn of_remote(home: &Home, name: &str) -> Self {
        Self::of(home, name).unwrap_or(Self::usual_for_remote(name))
    }

    pub fn usual_for_remote(name: &str) -> Self {
        Self { is_capable: is_large(name).unwrap_or(true), ..Self::default() }
    }

    pub fn profile(self) -> ModelProfile {
        if self.is_capable { ModelProfile::Capable } else { ModelProfile::Small }
    }

    pub fn keep(self, home: &Home, key: &str) -> Result<(), HomeError> {
        home.keep_finding(key, TOPIC, &self)
    }
}

impl ModelFile {
    /// What findings about it are kept under. Other weights under the same name have another.
    pub fn key(&self) -> String {
        format!("{} {}", self.name, self.path.metadata().map_or(0, |facts| facts.len()))
    }

    pub fn capabilities(&self, home: &Home) -> ModelCapabilities {
        ModelCapabilities::of(home, &self.key()).unwrap_or(self.default_capabilities())
    }

    pub fn default_capabilities(&self) -> ModelCapabilities {
        let is_capable = self.profile.map(|profile| profile == ModelProfile::Capable).or(is_large(&self.name));
        ModelCapabilities { is_capable: is_capable.unwrap_or(false), ..ModelCapabilities::default() }
    }

    pub fn keep_tuning(&self, home: &Home, settings: &Settings, tuning: Tuning) -> Result<(), HomeError> {
        home.keep_finding(&self.key(), &tuning_topic(settings), &tuning)
    }

    /// `settings`, with what the catalog says of this model and what has been measured.
    pub fn settings(&self, home: &Home, settings: Settings) -> Settings {
        let tuning = home.finding(&self.key(), &tuning_topic(&settings));
        Settings { sampling: self.sampling, generic_calls: self.capabilities(home).generic_calls, tuning, ..settings }
    }
}

/// A home may be carried to another machine, or used by another build.
fn tuning_topic(settings: &Settings) -> String {
    let machine = (machine::processor(), machine::threads(), crate::engine::features(), settings.gpu_layers);
    format!("tuning {machine:?}{}", settings.device.as_deref().unwrap_or_default().to_lowercase())
}

/// Whether the first size in a model's name, such as `8b` or `135M`, is that of a capable model.
fn is_large(name: &str) -> Option<bool> {
    let size = regex!(r"(?i)(?:^|[^a-z\d.]|[^a-z]e)(\d+(?:\.\d+)?)([bm])(?:$|[^a-z\d])").captures(name)?;
    Some(size[2].eq_ignore_ascii_case("b") && size[1].parse::<f64>().ok()? >= CAPABLE_BILLIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_model_is_capable_unless_its_name_gives_a_small_size() {
        for name in ["openai/gpt-5", "ollama/qwen3:8b", "Qwen3-30B-A3B-Q4_K_M.gguf"] {
            assert!(ModelCapabilities::usual_for_remote(name).is_capable, "{name}");
        }
        for name in ["ollama/qwen3:1.7b", "SmolLM3-3B-Q4_K_M.gguf", "smollm2:135m", "gemma4:e4b"] {
            assert!(!ModelCapabilities::usual_for_remote(name).is_capable, "{name}");
        }
    }

    #[test]
    fn a_finding_of_format_1_chooses_the_profile() {
        let stored = r#"{"generic_calls": true, "free_prose": true, "is_led": true}"#;
        assert_eq!(
            serde_json::from_str::<ModelCapabilities>(stored).unwrap(),
            ModelCapabilities { generic_calls: true, is_capable: true }
        );
    }
}
