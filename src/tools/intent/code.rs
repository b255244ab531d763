//! Splits a source file into units: its functions, and the statements outside them. A unit is shown to the model and
//! rewritten as a whole.

use std::ops::Range;

use super::excerpt::Ranking;
use super::rewrite::{Edit, differences};
use claw_content::code::{Definition, Source, is_marked, names_in};
use claw_content::words::query_terms;

/// A unit is a clear match for a request if it scores at least this many times as high as the next one.
const CLEAR_LEAD: f64 = 1.6;
/// Score bonus for a unit whose name is in the request: first as a plain word, then when marked as code.
const NAME_BONUS: [f64; 2] = [5.0, 20.0];
/// A statement outside any function is extended with the surrounding code up to this size.
const STATEMENT_BYTES: usize = 400;
/// Minimum similarity, from 0 to 1, between a corrected line and the line that it replaces.
const MIN_LIKENESS: f64 = 0.45;

pub struct CodeFile<'a> {
    path: &'a str,
    text: &'a str,
    lines: Vec<&'a str>,
    source: Source<'a>,
    definitions: Vec<Definition>,
    /// Line ranges of long comments. They are left out of what the model copies, since copying is the slow part.
    comments: Vec<Range<usize>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Unit {
    pub lines: Range<usize>,
    /// The function's name, or `None` if the unit is a statement.
    pub name: Option<String>,
}

impl<'a> CodeFile<'a> {
    pub fn new(path: &'a str, text: &'a str) -> Option<Self> {
        let source = Source::parse(path, text)?;
        Some(Self {
            path,
            text,
            lines: text.lines().collect(),
            definitions: source.definitions(),
            comments: source.long_comments(),
            source,
        })
    }

    /// Returns the unit that best matches a request, or `None` if no unit clearly outscores the others.
    pub fn clear_match(&self, request: &str) -> Option<Unit> {
        let ranked = self.ranked(request);
        let second = ranked.get(1).map_or(0.0, |(score, _)| *score);
        ranked.into_iter().next().filter(|(best, _)| *best >= second * CLEAR_LEAD).map(|(_, unit)| unit)
    }

    /// Returns the best matching units in full and in file order, with an outline of the rest in the remaining space.
    pub fn excerpt(&self, request: &str, max_bytes: usize) -> String {
        let ranked = self.ranked(request);
        let floor = ranked.first().map_or(0.0, |(best, _)| best / 2.0);
        let mut shown = std::collections::BTreeSet::new();
        let mut bytes = 0;
        for (rank, (_, unit)) in ranked.iter().take_while(|(score, _)| *score >= floor).enumerate() {
            // A comment explains a function's purpose, so the best match keeps its comments if there is room.
            let whole: Vec<_> = unit.lines.clone().collect();
            let size = |lines: &[usize]| lines.iter().map(|&line| self.lines[line].len() + 1).sum::<usize>();
            let lines = if rank == 0 && size(&whole) <= max_bytes / 2 { whole } else { self.visible(unit) };
            if bytes + size(&lines) <= if rank == 0 { max_bytes * 3 } else { max_bytes } {
                bytes += size(&lines);
                shown.extend(lines);
            }
        }
        let is_outer = |inner: &&Definition| {
            !self
                .definitions
                .iter()
                .any(|it| it.is_function && it.lines.start < inner.lines.start && inner.lines.end <= it.lines.end)
        };
        let owners =
            self.definitions.iter().filter(|it| !it.is_function && shown.iter().any(|line| it.lines.contains(line)));
        let owners: Vec<_> = owners.map(|it| it.name_line).collect();
        let start = (0..self.lines.len().min(8)).filter(|_| shown.is_empty());
        let outline_bytes = if shown.is_empty() { max_bytes } else { max_bytes.min(bytes + max_bytes / 8) };
        for line in
            start.collect::<Vec<_>>().into_iter().chain(self.definitions.iter().filter(is_outer).map(|it| it.name_line))
        {
            bytes += self.lines[line].len() + 3;
            shown.extend((bytes <= outline_bytes).then_some(line));
        }
        shown.extend(owners);
        let with_gap = |&line: &usize| {
            let gap = if line > 0 && !shown.contains(&(line - 1)) { "…\n" } else { "" };
            format!("{gap}{:.400}", self.lines[line])
        };
        shown.iter().map(with_gap).collect::<Vec<_>>().join("\n")
    }

    /// Returns the function that contains `line` if it fits in `max_bytes`, or else the statement at that line.
    pub fn unit_at(&self, line: usize, max_bytes: usize) -> Unit {
        let mut around = self.functions().filter(|unit| unit.lines.contains(&line));
        let statement = |bytes| Unit { lines: self.within(self.source.statement_around(line, bytes)), name: None };
        around.find(|unit| self.shown(unit).len() <= max_bytes).unwrap_or_else(|| statement(STATEMENT_BYTES))
    }

    pub fn last_statement(&self, max_bytes: usize) -> Range<usize> {
        let last = self.lines.iter().rposition(|line| !line.trim().is_empty()).unwrap_or(0);
        self.within(self.source.statement_around(last, max_bytes))
    }

    /// Returns a unit's text as the model sees it, without the long comments inside it.
    pub fn shown(&self, unit: &Unit) -> String {
        self.visible(unit).into_iter().map(|line| self.lines[line]).collect::<Vec<_>>().join("\n")
    }

    /// Returns the edits that turn a unit into `block`, the model's new text for it. Imports that the model wrote above
    /// a function are moved to the top of the file.
    pub fn edits_for(&self, unit: &Unit, block: &str) -> Vec<Edit> {
        let visible = self.visible(unit);
        let old: Vec<_> = visible.iter().map(|&line| self.lines[line]).collect();
        let lines: Vec<_> = block.lines().collect();
        let rewritten = CodeFile::new(self.path, block);
        let namesake =
            rewritten.iter().flat_map(CodeFile::functions).find(|it| unit.name.is_some() && it.name == unit.name);
        let new: Vec<_> = match rewritten.as_ref().zip(namesake.as_ref()) {
            Some((file, function)) if visible.len() < unit.lines.len() => {
                file.visible(function).into_iter().map(|it| lines[it]).collect()
            }
            Some((_, function)) => lines[function.lines.clone()].to_vec(),
            // The model has given only the lines that change.
            None if unit.name.is_some() && lines.len() * 2 <= old.len() => {
                return self.corrected_lines(&visible, &lines);
            }
            None => lines.iter().copied().skip_while(|line| line.trim().is_empty()).collect(),
        };
        let new = indented_like(&old, &new);
        let mut edits = Vec::new();
        for (run, text) in differences(&old, &new) {
            // A run of changed lines may span a comment that was hidden from the model, and that comment has to stay.
            let mut added = text.split_inclusive('\n');
            let parts: Vec<_> = visible[run.clone()].chunk_by(|one, next| one + 1 == *next).collect();
            for (index, part) in parts.iter().enumerate() {
                let count = if index + 1 == parts.len() { usize::MAX } else { part.len() };
                edits.push((part[0]..part[part.len() - 1] + 1, added.by_ref().take(count).collect()));
            }
            if run.is_empty() {
                let line = visible.get(run.start).copied().unwrap_or(unit.lines.end);
                edits.push((line..line, text.clone()));
            }
        }
        let above = &lines[..namesake.map_or(0, |function| function.lines.start)];
        let is_used = |line: &str| {
            names_in(line).last().is_some_and(|name| edits.iter().any(|(_, text): &Edit| names_in(text).contains(name)))
        };
        let imports = above.iter().filter(|line| is_import(line) && is_used(line) && !self.lines.contains(line));
        let imports: String = imports.map(|line| format!("{line}\n")).collect();
        if !imports.is_empty() && !edits.is_empty() {
            let is_plain = |line: &&str| is_import(line) && !line.contains("__future__");
            let first = self.lines.iter().position(is_plain).or(self.definitions.first().map(|it| it.lines.start));
            let line = first.unwrap_or(0).min(unit.lines.start);
            edits.insert(0, (line..line, imports));
        }
        edits
    }

    /// Returns edits that put each new line in place of the most similar old line. Returns no edits if any new line has
    /// no similar old one.
    fn corrected_lines(&self, visible: &[usize], lines: &[&str]) -> Vec<Edit> {
        let is_known = |line: &str| visible.iter().any(|&old| self.lines[old].trim() == line);
        let edit = |new: &str| {
            let scored = visible.iter().map(|&old| (strsim::normalized_levenshtein(self.lines[old].trim(), new), old));
            let (_, old) = scored
                .max_by(|one, other| one.0.total_cmp(&other.0))
                .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)?;
            Some((old..old + 1, format!("{}{new}\n", indentation(self.lines[old]))))
        };
        let new_lines = lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !is_known(line));
        let mut edits: Vec<Edit> = new_lines.map(edit).collect::<Option<_>>().unwrap_or_default();
        edits.sort_by_key(|(lines, _)| lines.start);
        edits.dedup_by_key(|(lines, _)| lines.start);
        edits
    }

    /// Returns the units that share words with the request, with their scores, best first.
    fn ranked(&self, request: &str) -> Vec<(f64, Unit)> {
        let ranking = Ranking::new(self.text, request);
        let functions: Vec<_> = self.functions().collect();
        let is_outer = |inner: &&Unit| {
            !functions.iter().any(|it| it.lines.start < inner.lines.start && inner.lines.end <= it.lines.end)
        };
        let mut units: Vec<_> = functions.iter().filter(is_outer).cloned().collect();
        let mut is_taken = vec![false; self.lines.len()];
        units
            .iter()
            .map(|unit| &unit.lines)
            .chain(&self.comments)
            .for_each(|lines| is_taken[self.within(lines.clone())].fill(true));
        let loose = (0..self.lines.len())
            .filter(|&line| !is_taken[line] && !is_import(self.lines[line]) && ranking.score_of(line..line + 1) > 0.0);
        units.extend(loose.map(|line| Unit { lines: line..line + 1, name: None }));

        let names: Vec<_> = names_in(request)
            .into_iter()
            .filter(|name| !query_terms(name).is_empty() || is_marked(name, request))
            .collect();
        let named: Vec<_> = self.definitions.iter().filter(|it| names.contains(&it.name.as_str())).collect();
        let score = |unit: &Unit| {
            // A class's name adds a little to the score of each of its methods, which distinguishes methods with the
            // same name.
            let bonus = |it: &&Definition| match it.lines.contains(&unit.lines.start) {
                true if unit.lines.contains(&it.name_line) && (it.is_function || it.lines.len() < 4) => {
                    NAME_BONUS[usize::from(is_marked(&it.name, request))]
                }
                true if unit.name.is_some() => NAME_BONUS[0] / 2.0,
                _ => 0.0,
            };
            let in_code = ranking.score_of(self.visible(unit).into_iter());
            in_code + (ranking.score_of(unit.lines.clone()) - in_code) / 2.0 + named.iter().map(bonus).sum::<f64>()
        };
        let mut ranked: Vec<_> =
            units.into_iter().map(|unit| (score(&unit), unit)).filter(|(score, _)| *score > 0.0).collect();
        ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
        ranked.truncate(20);
        for (_, unit) in ranked.iter_mut().filter(|(_, unit)| unit.name.is_none()) {
            unit.lines = self.within(self.source.statement_around(unit.lines.start, STATEMENT_BYTES));
        }
        ranked.dedup_by(|one, other| one.1 == other.1);
        ranked
    }

    fn functions(&self) -> impl Iterator<Item = Unit> {
        let functions = self.definitions.iter().filter(|definition| definition.is_function);
        functions.map(|it| Unit { lines: self.within(it.lines.clone()), name: Some(it.name.clone()) })
    }

    fn visible(&self, unit: &Unit) -> Vec<usize> {
        let inside: Vec<_> =
            self.comments.iter().filter(|it| unit.lines.start < it.start && it.end <= unit.lines.end).collect();
        unit.lines.clone().filter(|line| !inside.iter().any(|comment| comment.contains(line))).collect()
    }

    fn within(&self, lines: Range<usize>) -> Range<usize> {
        lines.start.min(self.lines.len())..lines.end.min(self.lines.len())
    }
}

/// Returns the text with the edits applied. The edits must be in line order.
pub fn edited(text: &str, edits: &[Edit]) -> String {
    let mut lines: Vec<String> = text.lines().map(|line| format!("{line}\n")).collect();
    for (range, new) in edits.iter().rev() {
        lines.splice(range.clone(), [new.clone()]);
    }
    lines.concat()
}

fn is_import(line: &str) -> bool {
    regex!(r"(?i)^(?-i:import|from|use|using|#include) \S").is_match(line)
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Re-indents new lines to match the old ones, because a model tends to unindent a method and to write spaces for tabs.
fn indented_like(old: &[&str], new: &[&str]) -> Vec<String> {
    let (own, theirs) =
        (old.first().map_or("", |line| indentation(line)), new.first().map_or("", |line| indentation(line)));
    let has_tabs = old.iter().any(|line| line.starts_with('\t'));
    let moved = |line: &&str| {
        let rest = line.strip_prefix(theirs).unwrap_or(line);
        let inner = if has_tabs { indentation(rest).replace("    ", "\t") } else { indentation(rest).to_owned() };
        if line.trim().is_empty() { String::new() } else { format!("{own}{inner}{}", rest.trim_start()) }
    };
    let mut lines: Vec<_> = new.iter().map(moved).collect();
    while lines.last().is_some_and(String::is_empty) {
        lines.pop();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPES: &str = "import os\n\nLIMIT = 9\n\nclass A:\n    def area(self):\n        return self.side ** 2\n\n\
        class Box:\n    def area(self):\n        \"\"\"The floor.\n\n        In metres.\"\"\"\n        x = self.w\n        y = self.h\n        return x + y\n";

    fn rewritten(request: &str, block: &str) -> String {
        let code = CodeFile::new("a.py", SHAPES).unwrap();
        edited(SHAPES, &code.edits_for(&code.unit_at(code.ranked(request)[0].1.lines.start, 999), block))
    }

    #[test]
    fn a_method_goes_back_into_its_class_with_its_comment_and_its_imports_go_to_the_top() {
        let block = "import math\nimport re\ndef area(self, n=1):\n    x = math.w\n    y = self.h\n    return x + y\nprint(area())";
        let expected = SHAPES
            .replace("Box:\n    def area(self)", "Box:\n    def area(self, n=1)")
            .replace("x = self.w", "x = math.w");
        assert_eq!(rewritten("Box.area is wrong", block), format!("import math\n{expected}"));
    }

    #[test]
    fn a_single_corrected_line_takes_the_place_of_the_one_most_like_it() {
        assert_eq!(rewritten("Box.area is wrong", "return x * y"), SHAPES.replace("x + y", "x * y"));
    }

    #[test]
    fn a_value_outside_any_function_is_a_unit_too() {
        assert_eq!(rewritten("raise the limit", "LIMIT = 10"), SHAPES.replace('9', "10"));
    }
}
