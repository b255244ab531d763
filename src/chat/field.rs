//! Reads JSON from other programs, with errors that name the field at fault.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;

use super::Image;
use super::error::Error;

/// A JSON value with its path, such as `messages[2].role`. A null value is treated as absent.
#[derive(Clone)]
pub struct Field<'a> {
    pub value: &'a Value,
    place: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, place: String::new() }
    }

    pub fn get(&self, key: &str) -> Self {
        let dot = if self.place.is_empty() { "" } else { "." };
        Self { value: &self.value[key], place: format!("{}{dot}{key}", self.place) }
    }

    /// Returns the field under `key`, which must be an object or absent.
    pub fn object(&self, key: &str) -> Result<Self, Error> {
        let field = self.get(key);
        if field.value.is_object() || !field.is_given() { Ok(field) } else { Err(field.fault("must be an object")) }
    }

    /// Returns this field, or `other` if this one is absent.
    pub fn or(self, other: Self) -> Self {
        if self.is_given() { self } else { other }
    }

    pub fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    /// Returns an error about this field. `reason` follows the field's name in the message, as in "must be a list".
    pub fn fault(&self, reason: impl Display) -> Error {
        Error::InvalidField { field: self.place.clone(), reason: reason.to_string() }
    }

    pub fn optional<T: Deserialize<'a>>(&self) -> Result<Option<T>, Error> {
        // A float such as `1.0` is read as an integer, since some languages write every number with a fraction.
        let whole = self.value.as_f64().filter(|number| self.value.is_f64() && *number == *number as i64 as f64);
        let read =
            whole.map_or_else(|| Option::deserialize(self.value), |it| Option::deserialize(Value::from(it as i64)));
        read.map_err(|error| self.fault(format!("cannot be read: {:.200}", error.to_string())))
    }

    pub fn required<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        self.optional()?.ok_or_else(|| self.fault("is missing"))
    }

    /// Reads a string, which is empty if the field is absent.
    pub fn text(&self) -> Result<String, Error> {
        Ok(self.optional()?.unwrap_or_default())
    }

    /// Reads a boolean, which is false if the field is absent.
    pub fn flag(&self) -> Result<bool, Error> {
        Ok(self.optional()?.unwrap_or_default())
    }

    pub fn within<T: Deserialize<'a> + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Error> {
        match self.optional()? {
            Some(value) if !range.contains(&value) => {
                Err(self.fault(format!("is {value}, but must be from {} to {}", range.start(), range.end())))
            }
            value => Ok(value),
        }
    }

    /// Reads each item of a list, which may be absent.
    pub fn each<T>(&self, mut read: impl FnMut(Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let item = |(index, value)| read(Self { value, place: format!("{}[{index}]", self.place) });
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => items.iter().enumerate().map(item).collect(),
            _ => Err(self.fault("must be a list")),
        }
    }

    /// Reads a list of strings, or a single string as a list of one.
    pub fn texts(&self) -> Result<Vec<String>, Error> {
        if self.value.is_string() { Ok(vec![self.text()?]) } else { self.each(|item| item.required()) }
    }

    /// Reads the content of a message: a string, or a list of text parts, which are joined with newlines.
    pub fn content(&self) -> Result<String, Error> {
        if self.value.is_array() { Ok(self.each(|part| part.part())?.join("\n")) } else { self.text() }
    }

    pub fn part(&self) -> Result<String, Error> {
        match self.get("type").required()? {
            "text" | "input_text" | "output_text" | "reasoning_text" | "summary_text" => self.get("text").required(),
            "refusal" => self.get("refusal").text(),
            kind => {
                Err(self.get("type").fault(format!("is {kind:?}, which claw cannot read here; leave this part out")))
            }
        }
    }

    /// Reads an image from a data URL or bare base64.
    pub fn image(&self) -> Result<Image, Error> {
        Image::from_base64(self.required()?).map_err(|error| self.fault(error))
    }

    /// Returns an error if any of the unsupported `keys` is set. Absent, false and empty values are accepted.
    pub fn without(&self, keys: &[&str]) -> Result<(), Error> {
        let asks = |field: &Field| match field.value {
            Value::Array(items) => !items.is_empty(),
            value => !(value.is_null() || *value == false || *value == ""),
        };
        let asking = keys.iter().map(|key| self.get(key)).find(asks);
        asking.map_or(Ok(()), |field| Err(field.fault("is not supported by claw; leave it out")))
    }
}
