//! Reads the names of enum values in the settings.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// Deserializes an enum from its name, ignoring letter case.
pub(super) fn any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<T, D::Error> {
    T::deserialize(serde_json::Value::from(String::deserialize(input)?.to_lowercase()))
        .map_err(serde::de::Error::custom)
}
