//! Draws one column of a table as a chart.

use crate::table::Table;
use crate::text::{Line, spaces, style};

/// A series of up to this many values gets a bar for each. A longer one is drawn from left to right.
const MOST_BARS: usize = 40;
const LONGEST_BAR: usize = 60;
const PLOT_ROWS: usize = 8;
const BAR_ENDS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const COLUMN_TOPS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ChartError {
    #[error("this result has no column of numbers; ask for a count or a sum")]
    NoNumbers,
    #[error("there is no column of numbers named {name}; choose from {choices}")]
    NoSuchColumn { name: String, choices: String },
}

struct Point {
    label: Line,
    text: Line,
    value: Option<f64>,
}

impl Table {
    /// Draws the column with this name, or else the last column of numbers. The first other column labels the values.
    pub fn chart(&self, name: Option<&str>, width: usize) -> Result<Vec<Line>, ChartError> {
        let column = self.chart_column(name)?;
        let labels = (0..self.header.len()).find(|&index| index != column);
        let point = |(index, row): (usize, &Vec<Line>)| Point {
            label: labels.map_or_else(|| Line::new(&(index + 1).to_string(), style::PLAIN), |it| row[it].clone()),
            text: row[column].clone(),
            value: number(&row[column]),
        };
        let points: Vec<_> = self.rows.iter().enumerate().map(point).collect();
        let by = labels.map(|labels| format!(" by {}", self.header[labels].text())).unwrap_or_default();
        let title = Line::new(&(self.header[column].text() + &by), style::BOLD).wrapped(width);
        Ok([title, if points.len() <= MOST_BARS { bars(&points, width) } else { plot(&points, width) }].concat())
    }

    fn chart_column(&self, name: Option<&str>) -> Result<usize, ChartError> {
        let has_numbers = |&column: &usize| {
            let mut cells = self.rows.iter().map(|row| &row[column]).filter(|cell| cell.width() > 0).peekable();
            cells.peek().is_some() && cells.all(|cell| number(cell).is_some())
        };
        let columns: Vec<_> = (0..self.header.len()).filter(has_numbers).collect();
        let last = *columns.last().ok_or(ChartError::NoNumbers)?;
        let Some(name) = name else { return Ok(last) };
        let names: Vec<_> = columns.iter().map(|&column| self.header[column].text()).collect();
        let found = names.iter().position(|it| it.to_lowercase() == name.to_lowercase()).map(|index| columns[index]);
        found.ok_or_else(|| ChartError::NoSuchColumn { name: name.to_owned(), choices: names.join(", ") })
    }
}

fn number(cell: &Line) -> Option<f64> {
    cell.text().parse().ok().filter(|value: &f64| value.is_finite())
}

/// Draws a bar for each value. The bars start at zero, so those of negative values go left.
fn bars(points: &[Point], width: usize) -> Vec<Line> {
    let label_width = points.iter().map(|point| point.label.width()).fold(0, usize::max).min(width / 3);
    let text_width = points.iter().map(|point| point.text.width()).fold(0, usize::max);
    let room = width.saturating_sub(label_width + text_width + 4).min(LONGEST_BAR);
    let values = points.iter().filter_map(|point| point.value);
    let (least, most) = (values.clone().fold(0.0, f64::min), values.fold(0.0, f64::max));
    let columns = |value: f64| value.abs() / (most - least) * room as f64;
    let zero = columns(least) as usize;
    let bar = |value: f64| {
        let eighths = (columns(value) * 8.0).round() as usize;
        if value < 0.0 {
            let length = (eighths / 8).min(zero);
            spaces(zero - length).with(&"█".repeat(length), style::RED)
        } else {
            spaces(zero).with(&("█".repeat(eighths / 8) + BAR_ENDS[eighths % 8]), style::CYAN)
        }
    };
    let row = |Point { label, text, value }: &Point| {
        let label = label.clipped(label_width);
        let padding = spaces(label_width.saturating_sub(label.width()) + 2 + text_width - text.width());
        label.then(&padding).then(text).then(&spaces(2)).then(&value.map(bar).unwrap_or_default())
    };
    points.iter().map(row).collect()
}

/// Draws the values from left to right, between the least and the greatest. Where there are more values than columns, a
/// column shows the mean of its neighbours.
fn plot(points: &[Point], width: usize) -> Vec<Line> {
    let mut known: Vec<_> = points.iter().filter_map(|point| Some((point.value?, &point.text))).collect();
    known.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(&(least, bottom)), Some(&(most, top))) = (known.first(), known.last()) else { return Vec::new() };
    let axis_width = bottom.width().max(top.width());
    let group = points.len().div_ceil(width.saturating_sub(axis_width + 2).max(1));
    let eighths = |points: &[Point]| {
        let values: Vec<_> = points.iter().filter_map(|point| point.value).collect();
        let share = (values.iter().sum::<f64>() / values.len() as f64 - least) / (most - least);
        if values.is_empty() { 0 } else { 1 + (share * (PLOT_ROWS * 8 - 1) as f64).round() as usize }
    };
    let heights: Vec<_> = points.chunks(group).map(eighths).collect();
    let row = |level: usize| {
        let mark = [(0, bottom), (PLOT_ROWS - 1, top)].into_iter().find(|it| it.0 == level);
        let mark = mark.map(|it| it.1.clone()).unwrap_or_default();
        let tops: String = heights.iter().map(|height| COLUMN_TOPS[height.saturating_sub(level * 8).min(8)]).collect();
        spaces(axis_width - mark.width()).then(&mark).with(" │", style::DIM).with(tops.trim_end(), style::CYAN)
    };
    let [first, last] = [0, points.len() - 1].map(|index| points[index].label.clipped(heights.len() / 2));
    let gap = spaces(heights.len().saturating_sub(first.width() + last.width()));
    let labels = spaces(axis_width + 2).then(&first).then(&gap).then(&last);
    let note = (group > 1).then(|| Line::new(&format!("Each column is the mean of {group} rows."), style::DIM));
    (0..PLOT_ROWS).rev().map(row).chain([labels]).chain(note).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::texts;

    fn series(values: impl IntoIterator<Item = impl ToString>) -> Table {
        let row = |(index, value): (usize, String)| vec![format!("d{index}"), value];
        let rows: Vec<_> = values.into_iter().map(|value| value.to_string()).enumerate().map(row).collect();
        Table::new(&["day", "sum"], &rows)
    }

    #[test]
    fn bars_start_at_zero_and_are_in_proportion() {
        let expected = ["sum by day", "d0   8      ████████", "d1  -4  ████", "d2      ", "d3   1      █"];
        assert_eq!(texts(&series(["8", "-4", "", "1"]).chart(None, 20).unwrap()), expected);
    }

    #[test]
    fn a_long_series_fits_the_width_and_says_that_it_is_averaged() {
        let lines = texts(&series(0..100).chart(None, 40).unwrap());
        assert!(lines.iter().all(|line| line.chars().count() <= 40), "{lines:#?}");
        assert!(lines[1].starts_with("99 │ ") && lines[1].ends_with('█'), "{lines:#?}");
        assert_eq!(lines.last().unwrap(), "Each column is the mean of 3 rows.");
    }

    #[test]
    fn zeros_and_extreme_values_are_drawn_at_any_width() {
        for values in [vec![0.0; 3], vec![0.0; 50], vec![1e308, -1e308], [1e308, -1e308].repeat(30)] {
            for width in [0, 5, 80] {
                assert!(series(&values).chart(None, width).unwrap().len() > 1);
            }
        }
    }

    #[test]
    fn an_error_names_the_columns_that_can_be_drawn() {
        assert!(series([1]).chart(Some("day"), 40).unwrap_err().to_string().ends_with("choose from sum"));
        assert_eq!(series(["x"]).chart(None, 40), Err(ChartError::NoNumbers));
    }
}
