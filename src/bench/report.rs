//! The results of a benchmark run: their JSON form, statistics and formatting.

use serde::{Deserialize, Serialize};

use claw_engine::{AutoConfig, kernels, machine};
use claw_home::Format;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub version: Format,
    pub claw: String,
    pub date: String,
    pub model: String,
    pub machine: String,
    pub back_ends: Vec<String>,
    pub settings: String,
    /// Description of the server on which the `peer_samples` were measured.
    pub against: Option<String>,
    pub figures: Vec<Figure>,
}

/// One measured quantity, such as decode speed, with a sample for each round.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub unit: Unit,
    pub samples: Vec<f64>,
    /// The peer server's samples. Each comes from the same round as the entry of `samples` with the same index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peer_samples: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Microseconds,
    TokensASecond,
    Gigabytes,
    GigabytesASecond,
    BillionsASecond,
    Percent,
}

impl Report {
    pub fn new(model: &str, fit: AutoConfig, figures: Vec<Figure>) -> Self {
        let (cores, memory) = (machine::threads(), machine::memory().total as f64 / 1e9);
        Self {
            version: Format,
            claw: env!("CARGO_PKG_VERSION").to_owned(),
            date: jiff::ZonedDateTime::now().strftime("%F %R").to_string(),
            model: model.to_owned(),
            machine: format!("{}, {cores} cores, {memory:.1} GB", machine::processor()),
            back_ends: [claw_engine::features(), vec![format!("kernels: {}", kernels::describe(fit.kernels))]].concat(),
            settings: fit.to_string(),
            against: None,
            figures,
        }
    }

    /// Returns label and value pairs that describe the model, the machine and the settings.
    pub fn facts(&self, earlier: Option<&Self>) -> Vec<[String; 2]> {
        let earlier = earlier.map(|it| format!("{} on {}, {}; {}", it.model, it.machine, it.date, it.settings));
        let facts = [("model", &self.model), ("machine", &self.machine)].into_iter();
        let facts =
            facts.chain(self.back_ends.iter().map(|line| ("back end", line))).chain([("settings", &self.settings)]);
        let facts =
            facts.chain(self.against.iter().map(|it| ("peer", it))).chain(earlier.iter().map(|it| ("earlier", it)));
        facts.map(|(label, fact)| [label.to_owned(), fact.clone()]).collect()
    }

    /// Returns this report's figure with the same name and unit as `figure`, if it has samples.
    pub fn like(&self, figure: &Figure) -> Option<&Figure> {
        self.figures.iter().find(|it| it.name == figure.name && it.unit == figure.unit && !it.samples.is_empty())
    }
}

impl Figure {
    pub fn new(name: &str, unit: Unit, samples: Vec<f64>) -> Self {
        Self { name: name.to_owned(), unit, samples, peer_samples: Vec::new() }
    }

    pub fn median(&self) -> f64 {
        median(self.samples.clone()).unwrap_or(f64::NAN)
    }

    pub fn peer_median(&self) -> Option<f64> {
        median(self.peer_samples.clone())
    }

    /// Returns the minimum and maximum, or `None` if there are fewer than two samples.
    pub fn spread(&self) -> Option<[f64; 2]> {
        let [least, greatest] = [f64::min, f64::max].map(|pick| self.samples.iter().copied().reduce(pick));
        Some([least?, greatest?]).filter(|_| self.samples.len() > 1)
    }

    /// Returns how many times better claw did than the peer, as the median of the per-round ratios.
    pub fn against_peer(&self) -> Option<f64> {
        let pairs = self.samples.iter().zip(&self.peer_samples);
        median(pairs.map(|(&own, &peer)| self.unit.ratio(own, peer)).collect())
    }

    pub fn against(&self, earlier: &Self) -> f64 {
        self.unit.ratio(self.median(), earlier.median())
    }
}

impl Unit {
    /// True if lower values are better.
    pub fn is_cost(self) -> bool {
        matches!(self, Self::Seconds | Self::Microseconds | Self::Gigabytes)
    }

    fn ratio(self, own: f64, other: f64) -> f64 {
        if self.is_cost() { other / own } else { own / other }
    }

    pub fn show(self, value: f64) -> String {
        let symbol = match self {
            Self::Seconds => "s",
            Self::Microseconds => "µs",
            Self::TokensASecond => "tokens/s",
            Self::Gigabytes => "GB",
            Self::GigabytesASecond => "GB/s",
            Self::BillionsASecond => "billion/s",
            Self::Percent => "%",
        };
        format!("{} {symbol}", Self::round(value))
    }

    /// Formats a value to three significant digits, or as a whole number if it is larger.
    pub fn round(value: f64) -> String {
        let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
        format!("{value:.decimals$}")
    }
}

fn median(mut samples: Vec<f64>) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    Some((samples.get(samples.len() / 2)? + samples[(samples.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_above_one_is_better_whatever_the_unit() {
        let figure =
            |unit| Figure { peer_samples: vec![2.0, 40.0, 8.0], ..Figure::new("", unit, vec![1.0, 10.0, 4.0]) };
        assert_eq!(
            [Unit::Seconds, Unit::TokensASecond].map(|unit| figure(unit).against_peer()),
            [Some(2.0), Some(0.5)]
        );
        assert_eq!(figure(Unit::Gigabytes).against(&Figure::new("", Unit::Gigabytes, vec![1.0, 3.0])), 0.5);
        assert_eq!(figure(Unit::Seconds).spread(), Some([1.0, 10.0]));
        assert_eq!([0.01234, 5.678, 1234.4].map(Unit::round), ["0.0123", "5.68", "1234"]);
    }
}
