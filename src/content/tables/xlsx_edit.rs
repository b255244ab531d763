//! Writes a table edit back to an XLSX file. Only the cells of one sheet are rewritten, and the rest is preserved.
//!
//! Rows keep their numbers, and values move between them. A filled-down formula, or a sum below the table, therefore
//! still refers to the right cells.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read, Write};

use jiff::civil::{DateTime, date};
use quick_xml::escape::escape;
use rust_xlsxwriter::utility::{column_name_to_number, row_col_to_cell};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::Value;
use super::cell::Sheet;
use super::column::show;
use super::revision::{Revision, Row};
use super::table::Table;
use crate::error::ContentError;
use crate::file::MAX_FILE_BYTES;

const WORKBOOK: &str = "xl/workbook.xml";
const RELATIONS: &str = "xl/_rels/workbook.xml.rels";
const TYPES: &str = "[Content_Types].xml";
/// Excel's list of the cells that have formulas. Excel rebuilds it if it is missing, but reports an error if it is
/// wrong.
const CHAIN: &str = "xl/calcChain.xml";

#[derive(Clone, Default)]
struct XmlCell {
    /// All XML attributes except the address and the type.
    attributes: String,
    kind: String,
    formula: String,
    value: String,
}

#[derive(Clone, Default)]
struct XmlRow {
    attributes: String,
    cells: BTreeMap<u16, XmlCell>,
}

pub fn rewrite(bytes: &[u8], sheet: &Sheet, table: &Table, revision: &Revision) -> Result<Vec<u8>, ContentError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(ContentError::damaged)?;
    let mut part = |name: &str| {
        let file = archive.by_name(name).map_err(ContentError::damaged)?;
        std::io::read_to_string(file.take(MAX_FILE_BYTES)).map_err(ContentError::damaged)
    };
    let (workbook, relations, types) = (part(WORKBOOK)?, part(RELATIONS)?, part(TYPES)?);
    let name =
        sheet_part(&workbook, &relations, table.grid).ok_or_else(|| refusal("a layout that claw cannot write"))?;
    let xml =
        revised(&part(&name)?, sheet, table, revision, regex!(r#"(?i)date1904="(?:1|true)""#).is_match(&workbook))?;

    let without_chain =
        |xml: &str| regex!(r"(?i)<(?:Override|Relationship) [^>]*calcChain[^>]*/>").replace(xml, "").into_owned();
    let workbook = regex!(r#"(?i)<calcPr\b[^>]*"#).replace(&workbook, |found: &regex::Captures| {
        regex!(r#"(?i) fullCalcOnLoad="\w+""#).replace(&found[0], "").replacen(
            "<calcPr",
            r#"<calcPr fullCalcOnLoad="1""#,
            1,
        )
    });
    let replaced = [
        (&*name, xml),
        (WORKBOOK, workbook.into_owned()),
        (RELATIONS, without_chain(&relations)),
        (TYPES, without_chain(&types)),
    ];
    let mut repack = || -> zip::result::ZipResult<Vec<u8>> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index)?;
            match replaced.iter().find(|(name, _)| name.as_bytes() == file.name_raw()) {
                Some((name, xml)) => writer
                    .start_file(*name, SimpleFileOptions::default())
                    .and_then(|()| Ok(writer.write_all(xml.as_bytes())?))?,
                None if file.name_raw() == CHAIN.as_bytes() => {}
                None => writer.raw_copy_file(file)?,
            }
        }
        Ok(writer.finish()?.into_inner())
    };
    repack().map_err(ContentError::damaged)
}

fn refusal(cause: &str) -> ContentError {
    ContentError::Other(format!("has {cause}, and so stays as it is; save the rows to a new file"))
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    tag.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

fn sheet_part(workbook: &str, relations: &str, index: usize) -> Option<String> {
    let id = attribute(regex!(r"(?i)<sheet [^>]*>").find_iter(workbook).nth(index)?.as_str(), "r:id")?;
    let relation =
        regex!(r"(?i)<Relationship [^>]*>").find_iter(relations).find(|it| attribute(it.as_str(), "Id") == Some(id))?;
    let target = attribute(relation.as_str(), "Target")?;
    Some(target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned))
}

fn revised(
    xml: &str,
    sheet: &Sheet,
    table: &Table,
    revision: &Revision,
    is_1904: bool,
) -> Result<String, ContentError> {
    let data = regex!(r"(?is)<sheetData>(.*)</sheetData>").captures(xml).and_then(|it| it.get(1));
    let (data, old) = data
        .and_then(|it| Some((it, parse(it.as_str())?)))
        .ok_or_else(|| refusal("a layout that claw cannot write"))?;
    let number_of = |record: usize| sheet.origin.0 + record as u32;
    let place_of = |field: usize| (sheet.origin.1 as usize + field) as u16;
    let mut numbers: Vec<_> = (0..sheet.rows.len()).filter(|&record| table.is_data(record)).map(number_of).collect();
    let last = numbers.last().copied().or(table.header.map(number_of)).unwrap_or_default();
    numbers.extend((last + 1..).take(revision.rows.len().saturating_sub(table.rows)));

    let rows = arranged(revision, &numbers[..table.rows]);
    let moves = rows
        .iter()
        .enumerate()
        .any(|(place, row)| row.and_then(|row| row.source).is_some_and(|source| source != place));
    let is_taken = |number: &u32| {
        old.get(number).is_some_and(|row| row.cells.values().any(|it| !it.value.is_empty() || !it.formula.is_empty()))
    };
    let data_rows = || numbers[..table.rows].iter().filter_map(|number| Some((*number, old.get(number)?)));
    let places: BTreeSet<u16> = data_rows().flat_map(|(_, row)| row.cells.keys().copied()).collect();
    let filled_down: BTreeMap<u16, String> = places
        .into_iter()
        .filter_map(|place| Some((place, filled_down(&old, &numbers[..table.rows], place)?)))
        .collect();
    let cannot_move = |(place, cell): (&u16, &XmlCell)| {
        let is_constant = !cell.formula.contains("<f ") && relative(&cell.formula, 0) == cell.formula;
        !filled_down.contains_key(place) && !is_constant
    };
    let is_merged =
        |found: regex::Captures| found[1].parse::<u32>().is_ok_and(|number| numbers.contains(&number.wrapping_sub(1)));
    let has_merged_cells = regex!(r#"(?i)<mergeCell ref="[A-Z]+([0-9]+)"#).captures_iter(xml).any(is_merged);
    let has_hidden_rows =
        data_rows().any(|(_, row)| matches!(attribute(&row.attributes, "hidden"), Some("1" | "true")));
    let reshapes = revision.added + revision.renamed.len() > 0 || revision.rows.len() > table.rows;
    let causes = [
        (!revision.dropped.is_empty(), "columns that other cells may refer to"),
        (numbers[table.rows..].iter().any(is_taken), "no empty row below its table"),
        (
            moves && ["<hyperlink ", "<legacyDrawing"].iter().any(|it| xml.contains(it)),
            "links or comments that cannot move with their rows",
        ),
        (
            moves && data_rows().any(|(_, row)| row.cells.iter().any(cannot_move)),
            "formulas that differ from row to row",
        ),
        (moves && (has_merged_cells || has_hidden_rows), "merged cells or hidden rows"),
        (reshapes && xml.contains("<tablePart "), "a formatted table, whose size and headers claw cannot change"),
    ];
    if let Some((_, cause)) = causes.into_iter().find(|&(holds, _)| holds) {
        return Err(refusal(cause));
    }

    let has_gaps = rows.iter().any(Option::is_none);
    let mut new = old.clone();
    let cells_at = |number: u32| old.get(&number).map(|row| row.cells.clone()).unwrap_or_default();
    for (place, &number) in numbers.iter().enumerate() {
        let row = rows.get(place).copied().flatten();
        let source = row.and_then(|row| row.source);
        let mut cells = cells_at(source.map_or(last, |source| numbers[source]));
        for (column, cell) in &mut cells {
            let pattern = filled_down.get(column).filter(|_| row.is_some());
            let own = old.get(&number).and_then(|row| row.cells.get(column)).map(|cell| &cell.formula);
            match pattern {
                // A shared formula is written out in full, since the cell that defines it may have been removed.
                Some(pattern) if moves || source.is_none() || has_gaps => cell.formula = absolute(pattern, number),
                Some(_) => cell.formula = own.cloned().unwrap_or_default(),
                None if source.is_none() => cell.formula.clear(),
                None => {}
            }
            let is_stale = row.is_some_and(|row| !row.changes.is_empty())
                || pattern.is_some_and(|it| it.replace("{0}", "").contains('{'));
            if source.is_none() || !cell.formula.is_empty() && is_stale {
                cell.clear();
            }
        }
        for (index, value) in row.iter().flat_map(|row| &row.changes) {
            let column = &revision.columns[*index];
            let cell = cells.entry(place_of(column.field)).or_default();
            if !cell.formula.is_empty() {
                return Err(refusal(&format!("a formula in {}", row_col_to_cell(number, place_of(column.field)))));
            }
            let mut others = data_rows().filter_map(|(_, row)| row.cells.get(&place_of(column.field)));
            cell.set(value, others.find(|cell| !cell.value.is_empty()), is_1904);
        }
        new.entry(number).or_default().cells = cells;
    }
    let headers =
        revision.renamed.iter().copied().chain(revision.columns.len() - revision.added..revision.columns.len());
    for (column, header) in headers.map(|index| &revision.columns[index]).zip(std::iter::repeat(table.header)) {
        let Some(row) = header.and_then(|header| new.get_mut(&number_of(header))) else { break };
        let neighbour = row.cells.values().next_back().cloned().unwrap_or_default();
        row.cells.entry(place_of(column.field)).or_insert(neighbour).set(
            &Value::Text(column.header.clone()),
            None,
            is_1904,
        );
    }
    // Clear the stored results of formulas outside the data rows, such as totals, which are out of date.
    let others = new.iter_mut().filter(|(number, _)| numbers.binary_search(number).is_err());
    others.flat_map(|(_, row)| row.cells.values_mut()).filter(|cell| !cell.formula.is_empty()).for_each(XmlCell::clear);

    let xml = [
        &xml[..data.start()],
        &new.iter().map(|(&number, row)| row.written(number)).collect::<String>(),
        &xml[data.end()..],
    ]
    .concat();
    Ok(regex!(r"(?i)<dimension [^>]*/>").replace(&xml, "").into_owned())
}

/// Returns the row for each original position, followed by any further rows. Rows move up to fill the positions of
/// removed ones, but never across a gap or a subtotal.
fn arranged<'a>(revision: &'a Revision, numbers: &[u32]) -> Vec<Option<&'a Row>> {
    let (placed, extra) = revision.placed(numbers.len());
    let mut placed = placed.into_iter();
    let mut extra = extra.into_iter();
    let mut rows = Vec::new();
    for section in numbers.chunk_by(|one, next| one + 1 == *next) {
        let end = rows.len() + section.len();
        rows.extend(placed.by_ref().take(section.len()).filter(Option::is_some));
        rows.resize_with(end, || if end == numbers.len() { extra.next() } else { None });
    }
    rows.extend(extra.map(Some));
    rows
}

/// Returns the formula that every row has in this column, if there is one, with row numbers as offsets, such as
/// `<f>C{0}*2</f>`.
fn filled_down(rows: &BTreeMap<u32, XmlRow>, numbers: &[u32], place: u16) -> Option<String> {
    let mut shared = BTreeMap::new();
    let mut patterns = numbers.iter().map(|number| {
        let formula = &rows.get(number)?.cells.get(&place)?.formula;
        let text = regex!(r#"(?is)^<f(?: [^>]*)?>(.+)</f>$"#)
            .captures(formula)
            .filter(|_| attribute(formula, "t").is_none_or(|it| it == "shared"));
        let pattern = text.map(|text| format!("<f>{}</f>", relative(&text[1], *number)));
        match attribute(formula, "si") {
            Some(id) => shared.entry(id).or_insert(pattern).clone(),
            None => pattern,
        }
    });
    let first = patterns.next()??;
    patterns.all(|pattern| pattern.as_ref() == Some(&first)).then_some(first)
}

/// Replaces each row number in a formula that has no `$` with its offset from the 0-based row `number`.
fn relative(formula: &str, number: u32) -> String {
    let distance = |found: &regex::Captures| match found.get(2).and_then(|row| row.as_str().parse::<i64>().ok()) {
        Some(row) if !found[0].ends_with(['(', '!']) => format!("{}{{{}}}", &found[1], row - 1 - i64::from(number)),
        _ => found[0].to_owned(),
    };
    regex!(r#"(?i)"[^"]*"|&quot;.*?&quot;|'[^']*'|\b((?-i:[A-Z]){1,3})([0-9]{1,7})\b[(!]?"#)
        .replace_all(formula, distance)
        .into_owned()
}

fn absolute(pattern: &str, number: u32) -> String {
    let row = |found: &regex::Captures| {
        format!("{}{}", &found[1], i64::from(number) + 1 + found[2].parse::<i64>().unwrap_or(0))
    };
    regex!(r"(?i)([A-Z])\{(-?[0-9]+)\}").replace_all(pattern, row).into_owned()
}

/// Parses a sheet's rows. Returns `None` if a row or a cell has no address.
fn parse(xml: &str) -> Option<BTreeMap<u32, XmlRow>> {
    let without = |attributes: &str| regex!(r#"(?i) (?:r|t|spans)="[^"]*""#).replace_all(attributes, "").into_owned();
    let mut rows = BTreeMap::new();
    for row in regex!(r"(?is)<row\b([^>]*?)(?:/>|>(.*?)</row>)").captures_iter(xml) {
        let mut cells = BTreeMap::new();
        for cell in regex!(r"(?is)<c\b([^>]*?)(?:/>|>(.*?)</c>)").captures_iter(row.get(2).map_or("", |it| it.as_str()))
        {
            let letters = attribute(&cell[1], "r")?.trim_end_matches(|sign: char| sign.is_ascii_digit());
            let inner = cell.get(2).map_or("", |it| it.as_str());
            let formula = regex!(r"(?is)<f\b[^>]*?(?:/>|>.*?</f>)").find(inner).map_or("", |it| it.as_str());
            let kind = attribute(&cell[1], "t").unwrap_or_default().to_owned();
            let value = inner.replacen(formula, "", 1);
            let is_column = (1..=3).contains(&letters.len()) && letters.bytes().all(|it| it.is_ascii_uppercase());
            let column = is_column.then(|| column_name_to_number(letters))?;
            cells.insert(column, XmlCell { attributes: without(&cell[1]), kind, formula: formula.to_owned(), value });
        }
        let number = attribute(&row[1], "r")?.parse::<u32>().ok()?.checked_sub(1)?;
        rows.insert(number, XmlRow { attributes: without(&row[1]), cells });
    }
    Some(rows)
}

impl XmlRow {
    fn written(&self, number: u32) -> String {
        let cell = |(&column, XmlCell { attributes, kind, formula, value }): (&u16, &XmlCell)| {
            let kind = if kind.is_empty() { String::new() } else { format!(" t=\"{kind}\"") };
            format!("<c r=\"{}\"{attributes}{kind}>{formula}{value}</c>", row_col_to_cell(number, column))
        };
        format!(
            "<row r=\"{}\"{}>{}</row>",
            number + 1,
            self.attributes,
            self.cells.iter().map(cell).collect::<String>()
        )
    }
}

impl XmlCell {
    fn clear(&mut self) {
        self.kind.clear();
        self.value.clear();
    }

    /// Sets the cell's value. A date, time or boolean is stored the same way as the column's `sample` cell.
    fn set(&mut self, value: &Value, sample: Option<&Self>, is_1904: bool) {
        self.clear();
        let text = show(value);
        let numeric = sample.filter(|sample| matches!(sample.kind.as_str(), "" | "n") && !sample.attributes.is_empty());
        let epoch = if is_1904 { date(1904, 1, 1) } else { date(1899, 12, 30) }.at(0, 0, 0, 0);
        let moment = text.parse::<DateTime>().or_else(|_| text.parse().map(|time| epoch.date().to_datetime(time)));
        let moment = moment.ok().filter(|_| numeric.is_some() && matches!(value, Value::Text(_)));
        match (value, moment) {
            (Value::Null, _) => {}
            (_, Some(moment)) => {
                self.value = format!("<v>{}</v>", moment.duration_since(epoch).as_secs_f64() / 86_400.0);
                if self.attributes.is_empty() {
                    self.attributes = numeric.map(|sample| sample.attributes.clone()).unwrap_or_default();
                }
            }
            _ if sample.is_some_and(|it| it.kind == "b")
                && matches!(text.to_lowercase().as_str(), "true" | "false" | "1" | "0") =>
            {
                self.kind = "b".to_owned();
                self.value = format!("<v>{}</v>", u8::from(text == "1" || text.eq_ignore_ascii_case("true")));
            }
            (Value::Integer(_) | Value::Real(_), _) if text.parse::<f64>().is_ok_and(f64::is_finite) => {
                self.value = format!("<v>{text}</v>")
            }
            _ => {
                let text = text.replace(|sign: char| sign.is_control() && !sign.is_ascii_whitespace(), "");
                self.kind = "inlineStr".to_owned();
                self.value = format!("<is><t xml:space=\"preserve\">{}</t></is>", escape(text));
            }
        }
    }
}
