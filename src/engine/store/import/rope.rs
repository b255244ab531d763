//! Rotary position embeddings, and the ways in which models stretch them over a longer window.

use std::f64::consts::TAU;

use serde_json::Value as Json;

use super::ImportError;
use super::config::{Architecture, FILE};
use claw_gguf::Value;

#[derive(Debug, PartialEq)]
pub struct Rope {
    base: f64,
    scaling: Scaling,
}

#[derive(Debug, PartialEq)]
enum Scaling {
    None,
    Linear { factor: f64 },
    Yarn { factor: f64, trained: Option<f64> },
    Llama3 { factor: f64, trained: f64, low: f64, high: f64 },
}

impl Rope {
    pub fn parse(architecture: Architecture, config: &Json) -> Result<Self, ImportError> {
        // transformers 5 gathers the base and the scaling under `rope_parameters`.
        let given = config.get("rope_parameters").filter(|json| json.is_object()).unwrap_or(&config["rope_scaling"]);
        let number = |key: &str| {
            let fault = || ImportError::faulty(FILE, format!("its RoPE scaling needs a positive {key}"));
            given[key].as_f64().filter(|number| *number > 0.0).ok_or_else(fault)
        };
        let trained = number("original_max_position_embeddings");
        let scaling = match given["rope_type"].as_str().or(given["type"].as_str()) {
            // Dynamic scaling only begins beyond the window that the model declares.
            None | Some("default" | "dynamic") => Scaling::None,
            Some("linear") => Scaling::Linear { factor: number("factor")? },
            Some("yarn") => Scaling::Yarn { factor: number("factor")?, trained: trained.ok() },
            Some("llama3") if architecture == Architecture::Llama => Scaling::Llama3 {
                factor: number("factor")?,
                trained: trained?,
                low: number("low_freq_factor")?,
                high: number("high_freq_factor")?,
            },
            Some(other) => return Err(ImportError::Unsupported(format!("the RoPE scaling {other:?}"))),
        };
        let usual = if architecture == Architecture::SmolLm3 { 2e6 } else { 1e4 };
        Ok(Self { base: given["rope_theta"].as_f64().or(config["rope_theta"].as_f64()).unwrap_or(usual), scaling })
    }

    /// Returns the GGUF metadata for RoPE, with keys that lack the architecture's prefix.
    pub fn settings(&self, context: u32) -> Vec<(&'static str, Value)> {
        let mut settings = vec![("rope.freq_base", Value::Float(self.base))];
        let scaled = |kind: &str, factor| {
            [("rope.scaling.type", Value::Text(kind.into())), ("rope.scaling.factor", Value::Float(factor))]
        };
        match self.scaling {
            Scaling::Linear { factor } => settings.extend(scaled("linear", factor)),
            Scaling::Yarn { factor, trained } => {
                settings.extend(scaled("yarn", factor));
                let trained = trained.map_or(context, |length| length as u32);
                settings.push(("rope.scaling.original_context_length", Value::Int(trained.into())));
            }
            Scaling::None | Scaling::Llama3 { .. } => {}
        }
        settings
    }

    /// Returns the divisor of each frequency for Llama 3's scaling, which llama.cpp takes as a tensor. Returns `None`
    /// for any other scaling.
    pub fn divisors(&self, head_width: usize) -> Option<Vec<f32>> {
        let Scaling::Llama3 { factor, trained, low, high } = self.scaling else { return None };
        let divisor = |pair: usize| {
            let turns = trained / (TAU * self.base.powf(2.0 * pair as f64 / head_width as f64));
            // High frequencies, which complete many turns within the trained window, are kept, and low ones are scaled
            // down.
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            (1.0 / (kept + (1.0 - kept) / factor)) as f32
        };
        Some((0..head_width / 2).map(divisor).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_old_and_the_new_spelling_mean_the_same() {
        let old = json!({"rope_theta": 1e6, "rope_scaling": {"type": "yarn", "factor": 4}});
        let new = json!({"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1_000_000}});
        let [old, new] = [old, new].map(|config| Rope::parse(Architecture::Qwen3, &config).unwrap());
        assert_eq!(old, new);
        assert!(new.settings(4096).contains(&("rope.scaling.original_context_length", Value::Int(4096))));
    }
}
