//! What `claw probe` and `claw bench --tune` have measured about a model file.

use super::ModelFile;
use crate::{Settings, Tuning, machine};
use claw_home::{Home, HomeError, ModelCapabilities};

impl ModelFile {
    /// Returns the key that this model's measurements are stored under. It includes the file size, so that other
    /// weights with the same name get another key.
    pub fn key(&self) -> String {
        format!("{} {}", self.name, self.path.metadata().map_or(0, |facts| facts.len()))
    }

    pub fn capabilities(&self, home: &Home) -> ModelCapabilities {
        ModelCapabilities::of(home, &self.key()).unwrap_or(self.default_capabilities())
    }

    pub fn default_capabilities(&self) -> ModelCapabilities {
        ModelCapabilities::usual_for_local(&self.name, self.profile)
    }

    pub fn keep_tuning(&self, home: &Home, settings: &Settings, tuning: Tuning) -> Result<(), HomeError> {
        home.keep_finding(&self.key(), &tuning_topic(settings), &tuning)
    }

    /// Returns `settings` completed with the catalog's values for this model and with what has been measured.
    pub fn settings(&self, home: &Home, settings: Settings) -> Settings {
        let tuning = home.finding(&self.key(), &tuning_topic(&settings));
        Settings {
            sampling: self.sampling,
            thinking_sampling: self.thinking_sampling,
            generic_calls: self.capabilities(home).generic_calls,
            tuning,
            projector: settings.projector.or_else(|| self.projector.clone()),
            ..settings
        }
    }
}

/// Returns the topic that a tuning is stored under. It names the hardware and the build, since a home may be moved to
/// another machine or used by another build.
fn tuning_topic(settings: &Settings) -> String {
    let machine = (machine::processor(), machine::threads(), crate::features(), settings.gpu_layers);
    let kernels = crate::kernels::best().filter(|_| !settings.no_kernels).map_or("", |isa| isa.name());
    format!("tuning {machine:?}{kernels}{}", settings.device.as_deref().unwrap_or_default().to_lowercase())
}
