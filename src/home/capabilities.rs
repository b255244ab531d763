//! How best to drive a model, as measured by `claw probe` or guessed from the model's size.

use serde::{Deserialize, Serialize};

use super::error::HomeError;
use super::{Home, ModelProfile};

const TOPIC: &str = "habits";
/// Number of parameters, in billions, from which a model counts as capable if it has no catalog entry or measurement.
const CAPABLE_BILLIONS: f64 = 7.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelCapabilities {
    /// True if the model makes better tool calls in the generic format than in its own family's format.
    pub generic_calls: bool,
    /// True if the model does better with the capable profile.
    #[serde(rename = "free_prose")]
    pub is_capable: bool,
}

impl ModelCapabilities {
    /// Returns the capabilities that were measured for the model with this key, if any.
    pub fn of(home: &Home, key: &str) -> Option<Self> {
        home.finding(key, TOPIC)
    }

    /// Returns the measured or default capabilities of a model on another server. Unless its name gives a size, it is
    /// assumed to be a large hosted model.
    pub fn of_remote(home: &Home, name: &str) -> Self {
        Self::of(home, name).unwrap_or(Self::usual_for_remote(name))
    }

    pub fn usual_for_remote(name: &str) -> Self {
        Self { is_capable: is_large(name).unwrap_or(true), ..Self::default() }
    }

    /// Returns the default capabilities of a local model that has not been measured, from its catalog entry or else its
    /// name.
    pub fn usual_for_local(name: &str, profile: Option<ModelProfile>) -> Self {
        let is_capable = profile.map(|profile| profile == ModelProfile::Capable).or(is_large(name));
        Self { is_capable: is_capable.unwrap_or(false), ..Self::default() }
    }

    pub fn profile(self) -> ModelProfile {
        if self.is_capable { ModelProfile::Capable } else { ModelProfile::Small }
    }

    pub fn keep(self, home: &Home, key: &str) -> Result<(), HomeError> {
        home.keep_finding(key, TOPIC, &self)
    }
}

/// Returns whether the first size in a model's name, such as `8b` or `135M`, is that of a capable model. Returns `None`
/// if the name has no size.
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
