//! Finds the header and data records of a grid, and tells them from titles, totals and footnotes.

use std::sync::LazyLock;

use regex::Regex;

use super::cell::Cell;
use super::column::{Profile, Type, is_blank};
use super::grid::Grid;
use super::numbers::Number;
use super::{Column, Value};

/// Number of records that are searched for the header.
const SAMPLE_RECORDS: usize = 100;
const MAX_UNIT_CHARACTERS: usize = 10;
const TOTAL_LABELS: &str = "total totals subtotal sum summe gesamt gesamtsumme insgesamt zwischensumme totale totaal \
    totaux somme suma soma razem toplam итого всего 合计 总计 合計 總計 小计 小計 합계 tổng";

pub struct Layout {
    pub title: String,
    pub header: Option<usize>,
    /// Index of the first data record.
    pub start: usize,
    pub names: Vec<String>,
    /// True if every record after the header is known to be data.
    pub is_regular: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Data,
    /// An empty row, a title, a repeated header, or the code fence that closes a pasted table.
    Filler,
    /// A row labelled as a total, either with the bare word or with more, as in "Total 2024". Its numbers and its
    /// position decide whether it really is one.
    Total {
        is_bare: bool,
    },
    /// A row that follows an empty row and has only its first cell filled.
    Footnote,
}

impl Layout {
    pub fn of(grid: &Grid) -> Option<Self> {
        let mut sample: Vec<Vec<String>> = Vec::new();
        grid.for_each(SAMPLE_RECORDS, |_, cells| sample.push(cells.iter().map(|it| it.text().into_owned()).collect()));
        let is_regular = matches!(grid, Grid::Sheet(sheet) if sheet.is_regular);
        let filled = |row: &[String]| row.iter().filter(|text| !text.is_empty()).count();
        let mut counts: Vec<_> = sample.iter().map(|row| filled(row)).filter(|&count| count > 0).collect();
        counts.sort_unstable();
        let usual = *counts.get(counts.len() * 3 / 4)?;
        // A title is narrower than the table, or has an empty row below it and a wider row after that.
        let starts_table = |number: &usize| {
            let count = filled(&sample[*number]);
            let is_apart = sample.get(number + 1).is_some_and(|next| filled(next) == 0);
            let is_narrow = count < usual && (is_apart || count == 1 || sample[*number].len() < usual);
            let is_corner = count + 1 == usual && sample[*number][0].is_empty() && !is_apart;
            // A bank's export starts with a line about the account, which may be as wide as the table.
            let next = (number + 1..sample.len()).find(|&next| filled(&sample[next]) > 0);
            let is_preamble =
                is_apart && next.is_some_and(|next| is_like_rows(&sample[next], &sample[next + 1..]) == Some(false));
            count > 0 && !is_preamble && (is_corner || !is_narrow && count * 2 > usual)
        };
        let first = if is_regular { 0 } else { (0..sample.len()).find(starts_table)? };
        let is_data = !is_regular && is_like_rows(&sample[first], &sample[first + 1..]) == Some(true);
        // A header that names only some of its columns looks like a title, so check the row above the data.
        let is_sparse_header =
            |above: &usize| filled(&sample[*above]) > 0 && sample[*above].len() == sample[first].len();
        let header = if is_data { first.checked_sub(1).filter(is_sparse_header) } else { Some(first) };
        let title = sample[..header.unwrap_or(first)].iter().flatten().filter(|text| !text.is_empty());
        let title = format!("{:.100}", title.cloned().collect::<Vec<_>>().join(" "));
        let mut names =
            header.map_or_else(|| vec![String::new(); sample[first].len()], |header| sample[header].clone());
        let mut start = header.map_or(first, |header| header + 1);
        if let [units, below @ ..] = &sample[start..]
            && header.is_some()
            && !is_regular
            && is_units(units, below)
        {
            let with_unit = names.iter_mut().zip(units).filter(|(_, unit)| !unit.is_empty());
            with_unit.for_each(|(name, unit)| *name = format!("{name} {unit}"));
            start += 1;
        }
        Some(Self { title, header, start, names, is_regular })
    }

    pub fn role(&self, number: usize, cells: &[Cell], follows_gap: bool) -> Role {
        if self.is_regular && number >= self.start {
            return Role::Data;
        }
        let Some(first) = cells.iter().position(|cell| !cell.is_empty()).filter(|_| number >= self.start) else {
            return Role::Filler;
        };
        let is_header = self.header.is_some() && cells.iter().map(Cell::text).eq(self.names.iter().map(String::as_str));
        let is_alone = self.names.len() > 1 && cells[first + 1..].iter().all(Cell::is_empty);
        match () {
            () if is_header || is_alone && cells[first].text() == "```" => Role::Filler,
            () if let Some(is_bare) = total_label(&cells[first].text()) => Role::Total { is_bare },
            () if is_alone && follows_gap && first == 0 => Role::Footnote,
            () => Role::Data,
        }
    }
}

/// Running sums of each column, used to recognize rows of totals.
pub struct Sums {
    all: Vec<f64>,
    since_total: Vec<f64>,
    rows: usize,
}

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self { all: vec![0.0; columns], since_total: vec![0.0; columns], rows: 0 }
    }

    pub fn add(&mut self, values: &[Value]) {
        self.rows += 1;
        for (index, value) in values.iter().enumerate() {
            if let Value::Real(number) = value {
                self.all[index] += number;
                self.since_total[index] += number;
            }
        }
    }

    /// True if a row is the total of the rows before it. A row with a bare label needs one matching sum, or must be the
    /// last row. In any other row, all sums must match.
    pub fn is_total(&mut self, columns: &[Column], values: &[Value], role: Role, is_last: bool) -> bool {
        let figures = || {
            values
                .iter()
                .enumerate()
                .filter_map(|(at, it)| if let Value::Real(it) = it { Some((at, *it)) } else { None })
        };
        let adds_up = |(index, figure): (usize, f64)| {
            figure != 0.0 && [self.all[index], self.since_total[index]].iter().any(|sum| (sum - figure).abs() < 0.011)
        };
        let texts =
            columns.iter().zip(values).filter(|(column, _)| column.kind != Type::Number && !column.is_companion);
        let (text_columns, texts) = (texts.clone().count(), texts.filter(|(_, value)| **value != Value::Null).count());
        let all_add_up = self.rows > 1
            && figures().count() > 0
            && figures().all(|it| it.1 == 0.0 || adds_up(it))
            && figures().any(adds_up);
        let is_total = match role {
            Role::Total { is_bare: true } => figures().any(adds_up) || is_last && texts <= 1,
            Role::Total { is_bare: false } => all_add_up,
            _ => is_last && text_columns > 0 && texts == 0 && all_add_up,
        };
        if is_total {
            self.since_total.fill(0.0);
        }
        is_total
    }
}

/// True if a row has only short words such as `kg` or `[€]`, each above a column of numbers.
fn is_units(row: &[String], below: &[Vec<String>]) -> bool {
    let is_unit = |(field, text): (usize, &String)| {
        let mut column = Profile::default();
        below.iter().filter_map(|row| row.get(field)).for_each(|other| column.add(&Cell::Text(other.into())));
        text.chars().count() <= MAX_UNIT_CHARACTERS
            && !is_blank(text)
            && Number::scan(text).is_none()
            && column.kind() == Type::Number
    };
    let mut filled = row.iter().enumerate().filter(|(_, text)| !text.is_empty()).peekable();
    below.len() > 1 && filled.peek().is_some() && filled.all(is_unit)
}

/// If a text starts or ends with a word for "total", returns whether that word is the whole text. Otherwise returns
/// `None`.
fn total_label(text: &str) -> Option<bool> {
    static LABELS: LazyLock<Regex> = LazyLock::new(|| {
        let labels = TOTAL_LABELS.split(' ').collect::<Vec<_>>().join("|");
        Regex::new(&format!(r"(?i)^((?:grand )?(?:{labels})[:.]?$)|^(?:{labels})[ :.(]| (?:{labels}):?$"))
            .expect("it is valid")
    });
    let is_possible =
        text.len() <= 40 && !text.starts_with(|sign: char| sign.is_ascii_digit()) && LABELS.is_match(text);
    is_possible.then(|| LABELS.captures(text))?.map(|found| found.get(1).is_some())
}

/// Returns whether a row resembles those below it, and so is not a header. Returns `None` if all columns are text and
/// this cannot be decided.
///
/// Years above other numbers count as a header, and so do numbers that count up from column to column.
fn is_like_rows(first: &[String], below: &[Vec<String>]) -> Option<bool> {
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let counted: Vec<i64> = first.iter().filter_map(|text| text.parse().ok()).collect();
    let counts_up = counted.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let mut typed = 0;
    for (field, text) in first.iter().enumerate().filter(|(_, text)| !is_blank(text)) {
        let others = || below.iter().filter_map(|row| row.get(field)).filter(|text| !text.is_empty());
        let (mut own, mut column) = (Profile::default(), Profile::default());
        own.add(&Cell::Text(text.into()));
        others().for_each(|other| column.add(&Cell::Text(other.into())));
        let is_numeric = Number::scan(text).is_some_and(|number| number.is_whole);
        let is_label =
            is_year(text) && !others().all(|other| is_year(other)) || is_numeric && counts_up && counted.len() > 2;
        match column.kind() {
            Type::Text => typed += usize::from(is_numeric && others().all(|other| Number::scan(other).is_some())),
            kind if kind != own.kind() || is_label => return Some(false),
            _ => typed += 1,
        }
    }
    (typed > 0 && !below.is_empty()).then_some(true)
}
