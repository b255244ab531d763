//! Infers a column's type and format from all of its cells.

use serde::{Deserialize, Serialize};

use super::Value;
use super::cell::Cell;
use super::dates::{self, Order, Written};
use super::numbers::{self, Mark, Number, Style};

/// Texts that mean "no value" in a column of numbers or dates.
const PLACEHOLDERS: [&str; 12] = ["-", "--", "–", "—", "?", "n/a", "n.a.", "na", "#n/a", "null", "nan", "none"];
/// A column gets a type if this share of its cells has that type. From the lower `COMPANION_SHARE`, a text column gets
/// a companion column of that type.
const KIND_SHARE: f64 = 0.8;
const COMPANION_SHARE: f64 = 0.6;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Type {
    #[default]
    Text,
    Number,
    Date,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Column {
    /// The column's name in SQL.
    pub name: String,
    /// The assumptions made in reading the column, to be shown with an answer that depends on it.
    pub note: Option<String>,
    /// The column's name in the file.
    pub(super) header: String,
    pub(super) kind: Type,
    pub(super) unit: String,
    /// Index of the column's field in the file's records.
    pub(super) field: usize,
    /// True for a companion: a second interpretation of the previous column, such as the numbers that its texts start
    /// with.
    pub(super) is_companion: bool,
    pub(super) style: Style,
    pub(super) has_decimal_comma: bool,
    pub(super) is_day_first: bool,
    pub(super) date_sample: String,
}

/// Counts of the cells that indicate each decimal mark and each order of day and month.
#[derive(Debug, Clone, Copy, Default)]
pub struct Votes {
    point: usize,
    comma: usize,
    day_first: usize,
    month_first: usize,
}

/// Counts how many of one field's cells can be read as each type.
#[derive(Debug, Default)]
pub struct Profile {
    /// Number of cells that are neither empty nor placeholders.
    filled: usize,
    numbers: usize,
    leading_numbers: usize,
    dates: usize,
    has_codes: bool,
    units: Vec<String>,
    pub votes: Votes,
    ambiguous_number: Option<String>,
    ambiguous_date: Option<String>,
    date_sample: String,
    /// The first cell that is not a number, and the first that is not a date.
    strays: [Option<String>; 2],
}

impl Profile {
    pub fn add(&mut self, cell: &Cell) {
        let text = match cell {
            Cell::Text(text) if is_blank(text.trim()) => return,
            Cell::Text(text) => text.trim(),
            Cell::Number(_) => "0",
        };
        self.filled += 1;
        let number = Number::scan(text);
        self.leading_numbers += usize::from(number.is_some());
        let whole = number.filter(|number| number.is_whole);
        let date = whole.is_none().then(|| Written::scan(text)).flatten();
        for (stray, fits) in self.strays.iter_mut().zip([whole.is_some(), date.is_some()]) {
            if !fits {
                stray.get_or_insert_with(|| format!("{text:.30}"));
            }
        }
        if let Some(number) = whole {
            self.add_number(&number, text);
        } else if let Some(date) = date {
            self.add_date(&date, text);
        }
    }

    fn add_number(&mut self, number: &Number, text: &str) {
        self.numbers += 1;
        self.has_codes |= number.is_code(text);
        if !number.unit().is_empty() && self.units.len() < 2 && !self.units.iter().any(|unit| unit == number.unit()) {
            self.units.push(number.unit().to_owned());
        }
        match number.mark {
            Mark::Point => self.votes.point += 1,
            Mark::Comma => self.votes.comma += 1,
            Mark::Ambiguous => _ = self.ambiguous_number.get_or_insert_with(|| text.to_owned()),
            Mark::Unknown => {}
        }
    }

    fn add_date(&mut self, date: &Written, text: &str) {
        self.dates += 1;
        // Keep the shortest date as the sample, since it shows whether days and months are zero-padded.
        if self.date_sample.is_empty() || text.len() < self.date_sample.len() {
            text.clone_into(&mut self.date_sample);
        }
        match date.order {
            Order::DayFirst => self.votes.day_first += 1,
            Order::MonthFirst => self.votes.month_first += 1,
            Order::Ambiguous => _ = self.ambiguous_date.get_or_insert_with(|| text.to_owned()),
            Order::Plain => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    pub fn kind(&self) -> Type {
        self.kind_by(self.numbers, KIND_SHARE)
    }

    fn kind_by(&self, numbers: usize, share: f64) -> Type {
        let reaches = |count: usize| count > 0 && count as f64 >= self.filled as f64 * share;
        match () {
            () if reaches(self.dates) => Type::Date,
            () if reaches(numbers) && !self.has_codes => Type::Number,
            () => Type::Text,
        }
    }

    /// Returns the field's column and possibly a companion, both without names. If the field's own cells leave the
    /// format ambiguous, the votes of the whole `file` decide.
    pub fn columns(&self, field: usize, file: Votes, prefers_comma: bool) -> Vec<Column> {
        let marks = [self.votes, file].into_iter().find(|votes| votes.point + votes.comma > 0);
        let has_decimal_comma = marks.map_or(prefers_comma, |votes| votes.comma > votes.point);
        let orders = [self.votes, file].into_iter().find(|votes| votes.day_first + votes.month_first > 0);
        let is_day_first = orders.map_or(has_decimal_comma, |votes| votes.day_first > votes.month_first);
        let column = |kind, is_companion| {
            let mut column = Column { kind, field, is_companion, has_decimal_comma, is_day_first, ..Column::default() };
            column.date_sample.clone_from(&self.date_sample);
            column.unit = self.units.join(" and ");
            let notes = self.notes(&column, marks.is_none(), orders.is_none());
            Column { note: (!notes.is_empty()).then(|| notes.join(" ")), ..column }
        };
        let companion = match self.kind() {
            Type::Text => Some(self.kind_by(self.leading_numbers, COMPANION_SHARE)).filter(|&kind| kind != Type::Text),
            _ => (self.numbers.max(self.dates) < self.filled).then_some(Type::Text),
        };
        [column(self.kind(), false)].into_iter().chain(companion.map(|kind| column(kind, true))).collect()
    }

    fn notes(&self, column: &Column, is_mark_open: bool, is_order_open: bool) -> Vec<String> {
        let reading = |text: &String| column.value(&Cell::Text(text.into()));
        let mut notes = Vec::new();
        if column.kind == Type::Number {
            if let Some(text) = self.ambiguous_number.as_ref().filter(|_| is_mark_open) {
                notes.push(format!("The decimal mark is ambiguous; {text} was read as {}.", show(&reading(text))));
            }
            notes
                .extend((self.units.len() > 1).then(|| format!("It mixes {}, which were not converted.", column.unit)));
        }
        if column.kind == Type::Date {
            let is_mixed = self.votes.day_first > 0 && self.votes.month_first > 0;
            if let Some(text) = self.ambiguous_date.as_ref().filter(|_| is_order_open || is_mixed) {
                let order = if column.is_day_first { "day" } else { "month" };
                notes.push(format!("Day and month are ambiguous; {text} was read with the {order} first."));
            }
        }
        let strays = match column.kind {
            _ if column.is_companion => None,
            Type::Number => Some((self.filled - self.leading_numbers, "number", &self.strays[0])),
            Type::Date => Some((self.filled - self.dates, "date", &self.strays[1])),
            Type::Text => None,
        };
        if let Some((count @ 1.., kind, Some(first))) = strays {
            notes.push(format!("Cells without a {kind}, such as \"{first}\", count as empty; there are {count}."));
        }
        notes
    }
}

impl std::iter::Sum for Votes {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, votes| Self {
            point: sum.point + votes.point,
            comma: sum.comma + votes.comma,
            day_first: sum.day_first + votes.day_first,
            month_first: sum.month_first + votes.month_first,
        })
    }
}

impl Column {
    pub(super) fn value(&self, cell: &Cell) -> Value {
        match (self.kind, cell) {
            _ if cell.is_empty() => Value::Null,
            (Type::Number, Cell::Number(number)) => Value::Real(*number),
            (Type::Number, _) => Number::scan(&cell.text()).and_then(|it| it.value(self.has_decimal_comma)).into(),
            (Type::Date, _) => Written::scan(&cell.text()).and_then(|it| it.iso(self.is_day_first)).into(),
            (Type::Text, _) => Value::Text(crate::words::normalized(&cell.text()).into_owned()),
        }
    }

    pub(super) fn learn_style(&mut self, cell: &Cell) {
        if let (Type::Number, Some(number)) = (self.kind, Number::scan(&cell.text())) {
            self.style.learn(&number, self.has_decimal_comma);
        }
    }

    /// Formats a value the way this column writes its values in a text file.
    pub(super) fn spell(&self, value: &Value) -> String {
        match value {
            Value::Real(number) => self.style.spell(*number, self.has_decimal_comma),
            Value::Integer(number) if self.kind == Type::Number => self.spell(&Value::Real(*number as f64)),
            Value::Text(iso) if self.kind == Type::Date => dates::spell(iso, &self.date_sample, self.is_day_first),
            other => show(other),
        }
    }

    /// Like `spell`, but escapes text that a spreadsheet program would take for a formula.
    pub(super) fn spell_inert(&self, value: &Value) -> String {
        if matches!(value, Value::Text(_)) { super::delimited::inert(self.spell(value)) } else { self.spell(value) }
    }

    /// Returns a new column for the same file, with the same decimal mark.
    pub(super) fn sibling(&self, name: &str) -> Self {
        let (name, header) = (name.to_owned(), name.to_owned());
        Self { name, header, has_decimal_comma: self.has_decimal_comma, ..Self::default() }
    }
}

pub fn show(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => numbers::plain(*number),
        Value::Text(text) => text.clone(),
        Value::Blob(bytes) => format!("({} bytes)", bytes.len()),
    }
}

pub fn is_blank(text: &str) -> bool {
    text.is_empty() || text.len() <= 4 && PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(text))
}
