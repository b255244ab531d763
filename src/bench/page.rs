//! Renders a report as a single HTML page that needs no network and no JavaScript.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::report::Unit;
use super::{Figure, Report};

const TEMPLATE: &str = include_str!("page.html");

impl Report {
    pub fn html(&self, earlier: Option<&Self>) -> Result<String, minijinja::Error> {
        let mut charts: Vec<(&str, Vec<&Figure>)> = Vec::new();
        for figure in &self.figures {
            let title = title(figure);
            match charts.iter_mut().find(|(its_title, _)| *its_title == title) {
                Some((_, figures)) => figures.push(figure),
                None => charts.push((title, vec![figure])),
            }
        }
        let charts: Vec<_> = charts.iter().map(|(title, figures)| chart(title, figures, earlier)).collect();
        let page =
            json!({"report": self, "facts": self.facts(earlier), "charts": charts, "earlier": earlier.is_some()});
        // The `.html` extension in the name turns on minijinja's auto-escaping.
        Environment::new().render_named_str("page.html", TEMPLATE, minijinja::Value::from(Serde(page)))
    }
}

/// Returns the title of the chart that a figure belongs to. Figures in one chart share a scale.
fn title(figure: &Figure) -> &'static str {
    match figure.unit {
        Unit::Seconds => "Waiting",
        Unit::TokensASecond if figure.name.starts_with("read") => "Reading",
        Unit::TokensASecond => "Writing",
        Unit::Microseconds => "Sampling",
        Unit::Gigabytes => "Memory",
        Unit::GigabytesASecond => "Bandwidth",
        Unit::BillionsASecond => "Arithmetic",
        Unit::Percent => "Share of the limit",
    }
}

fn chart(title: &str, figures: &[&Figure], earlier: Option<&Report>) -> Value {
    let bars = |figure: &Figure| {
        let earlier = earlier.and_then(|report| report.like(figure)).map(Figure::median);
        let bars = [("own", Some(figure.median())), ("peer", figure.peer_median()), ("earlier", earlier)];
        bars.into_iter().filter_map(|(side, value)| Some((side, value?)))
    };
    let values = figures.iter().flat_map(|figure| bars(figure).map(|bar| bar.1).chain(figure.samples.clone()));
    let scale = 100.0 / values.fold(if figures[0].unit == Unit::Percent { 100.0 } else { f64::MIN_POSITIVE }, f64::max);
    let row = |figure: &&Figure| {
        let bar = |(side, value): (&str, f64)| {
            let spread = figure.spread().filter(|_| side == "own").map(|ends| ends.map(|end| end * scale));
            json!({"side": side, "width": value * scale, "spread": spread, "label": figure.unit.show(value)})
        };
        json!({"name": figure.name, "bars": bars(figure).map(bar).collect::<Vec<_>>()})
    };
    json!({"title": title, "is_cost": figures[0].unit.is_cost(), "rows": figures.iter().map(row).collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_engine::{AutoConfig, Settings};

    #[test]
    fn bars_share_a_scale_and_names_are_escaped() {
        let figures = [("load", 1.0), ("wait", 4.0)].map(|(name, it)| Figure::new(name, Unit::Seconds, vec![it]));
        let report = Report::new("<script>", AutoConfig::likely("", 0, &Settings::default()).unwrap(), figures.into());
        let page = report.html(None).unwrap();
        assert!(page.contains(r#"width="25.0%""#) && page.contains(r#"width="100.0%""#) && page.contains("4.00 s"));
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("http"));
    }
}
