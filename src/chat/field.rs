//! Reading JSON from other programs, so that every complaint names its place.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;

use super::Error;

/// A value and the way to it, such as `messages[2].role`. Null and absent are the same.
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

    /// The object under `key`, which may be absent.
    pub fn object(&self, key: &str) -> Result<Self, Error> {
        let field = self.get(key);
        if field.value.is_object() || !field.is_given() { Ok(field) } else { Err(field.fault("must be an object")) }
    }

    /// This field, or where it is absent, `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_given() { self } else { other }
    }

    pub fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    /// `reason` goes on from the field's name, as in "must be a list".
    pub fn fault(&self, reason: impl Display) -> Error {
        Error::InvalidField { field: self.place.clone(), reason: reason.to_string() }
    }

    pub fn optional<T: Deserialize<'a>>(&self) -> Result<Option<T>, Error> {
        // Some languages write every number with a fraction.
        let whole = self.value.as_f64().filter(|number| self.value.is_f64() && *number == *number as i64 as f64);
        let read =
            whole.map_or_else(|| Option::deserialize(self.value), |it| Option::deserialize(Value::from(it as i64)));
        read.map_err(|error| self.fault(format!("cannot be read: {:.200}", error.to_string())))
    }

    pub fn required<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        self.optional()?.ok_or_else(|| self.fault("is missing"))
    }

    /// Empty where it is absent.
    pub fn text(&self) -> Result<String, Error> {
        Ok(self.optional()?.unwrap_or_default())
    }

    /// False where it is absent.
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

    /// A list of strings, or one alone.
    pub fn texts(&self) -> Result<Vec<String>, Error> {
        if self.value.is_string() { Ok(vec![self.text()?]) } else { self.each(|item| item.required()) }
    }

    /// The content of a message: a string, or a list of parts that hold text.
    pub fn content(&self) -> Result<String, Error> {
        if self.value.is_array() { Ok(self.each(|part| part.part())?.join("\n")) } else { self.text() }
    }

    pub fn part(&self) -> Result<String, Error> {
        match self.get("type").required()? {
            "text" | "input_text" | "output_text" | "reasoning_text" | "summary_text" => self.get("text").required(),
            "refusal" => self.get("refusal").text(),
            kind => Err(self.get("type").fault(format!("is {kind:?}, but claw reads only text; leave this part out"))),
        }
    }

    /// Refuses each of `keys` that asks for something: absent, false and empty ones do not.
    pub fn without(&self, keys: &[&str]) -> Result<(), Error> {
        let asks = |field: &Field| match field.value {
            Value::Array(items) => !items.is_empty(),
            value => !(value.is_null() || *value == false || *value == ""),
        };
        let asking = keys.iter().map(|key| self.get(key)).find(asks);
        asking.map_or(Ok(()), |field| Err(field.fault("is not supported by claw; leave it out")))
    }
}
