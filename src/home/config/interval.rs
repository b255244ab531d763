//! Parses durations as people write them, such as `90s` or `2h`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Deserialize;

const MAX_SECONDS: i64 = 10 * 366 * 24 * 3600;

/// A duration from one second to ten years. A day counts as 24 hours.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(i64);

impl Interval {
    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds)
    }

    pub fn milliseconds(self) -> i64 {
        self.0 * 1000
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.unsigned_abs())
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let seconds = length.ok().map(|length| length.as_secs()).filter(|it| (1..=MAX_SECONDS).contains(it));
        seconds
            .map(Self)
            .ok_or_else(|| format!("\"{text:.60}\" is no length of time; write it like 90s, 30m, 2h or 1d"))
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#}", SignedDuration::from_secs(self.0))
    }
}
