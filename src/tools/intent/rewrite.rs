//! Helpers for a model's rewrite of a text: they split the text into pieces, and undo the model's copying mistakes.

use std::ops::Range;

use claw_content::code::Source;
use claw_content::{Kind, extension};
use claw_prompts::fence_for;

/// A text up to this size is rewritten in one piece. Beyond it, a small model's copy is slow and starts to drift.
pub const PIECE_BYTES: usize = 600;

/// A range of lines, and the whole lines that replace it.
pub type Edit = (Range<usize>, String);

/// Splits lines into consecutive ranges of about [`PIECE_BYTES`].
pub fn pieces(lines: &[&str]) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (number, line) in lines.iter().enumerate() {
        bytes += line.len() + 1;
        // A blank line is the best place to stop.
        if bytes > PIECE_BYTES * 2 || bytes > PIECE_BYTES && line.trim().is_empty() || number + 1 == lines.len() {
            pieces.push(start..number + 1);
            start = number + 1;
            bytes = 0;
        }
    }
    pieces
}

/// Returns the lines of a rewritten region with two common copying mistakes undone: a model drops the blank lines at
/// the edges, and may run on into the lines that follow.
pub fn fitted(block: &str, lines: &[&str], region: Range<usize>) -> Vec<String> {
    let old = &lines[region.clone()];
    let is_blank = |line: &&&str| line.trim().is_empty();
    let leading = old.iter().take_while(is_blank).count();
    let trailing = old[leading..].iter().rev().take_while(is_blank).count();
    let mut new: Vec<_> = block.trim_matches('\n').lines().collect();

    let last_old = old[..old.len() - trailing].last().map(|line| line.trim());
    let following = &lines[region.end - trailing..];
    let overrun = (1..new.len().saturating_sub(old.len() - leading - trailing) + 1).rev().find(|&count| {
        let (kept, extra) = new.split_at(new.len() - count);
        let is_closer = |line: &&str| line.chars().all(|sign| !sign.is_alphanumeric());
        let is_overrun = following.starts_with(extra) || !following.is_empty() && extra.iter().all(is_closer);
        is_overrun && kept.last().map(|line| line.trim()) == last_old
    });
    new.truncate(new.len() - overrun.unwrap_or(0));
    old[..leading].iter().chain(&new).chain(&old[old.len() - trailing..]).map(|&line| line.to_owned()).collect()
}

/// Returns the ranges of old lines that differ from `new`, each with its new text.
///
/// If there is any real change, a line that differs only in trailing whitespace counts as a copying mistake and stays
/// as it was.
pub fn differences(old: &[&str], new: &[String]) -> Vec<Edit> {
    let by = |key: fn(&str) -> &str| {
        let old_keys: Vec<_> = old.iter().map(|line| key(line)).collect();
        let new_keys: Vec<_> = new.iter().map(|line| key(line)).collect();
        let operations = similar::capture_diff_slices(similar::Algorithm::Myers, &old_keys, &new_keys);
        let changed = operations.into_iter().filter(|operation| operation.tag() != similar::DiffTag::Equal);
        let text = |lines: &[String]| lines.iter().map(|line| format!("{line}\n")).collect();
        changed.map(|operation| (operation.old_range(), text(&new[operation.new_range()]))).collect::<Vec<_>>()
    };
    let real = by(str::trim_end);
    if real.is_empty() { by(|line| line) } else { real }
}

/// Returns the line `new` with the indentation and the trailing comma or semicolon of `old`, the line that it replaces.
pub fn shaped_like(old: &str, new: &str) -> String {
    let indentation = &old[..old.len() - old.trim_start().len()];
    let separator = &old[old.trim_end().trim_end_matches([',', ';']).len()..];
    format!("{indentation}{}{separator}", new.trim().trim_end_matches([',', ';']))
}

/// True if a code, JSON or TOML file has more syntax errors in `new` than in `old`. Always false for other files.
pub fn breaks(path: &str, old: &str, new: &str) -> bool {
    let faults = |text: &str| match extension(path).as_str() {
        "json" => usize::from(serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()),
        "toml" => usize::from(toml::from_str::<toml::Table>(text).is_err()),
        _ => Source::parse(path, text).map_or(0, |source| source.faults()),
    };
    faults(new) > faults(old)
}

/// Returns the code fence to put around a file's new text. Markdown may gain code blocks of its own, which must not
/// close that fence.
pub fn fence_in(path: &str, old: &str) -> String {
    let is_markdown = matches!(extension(path).as_str(), "md" | "markdown" | "mdx");
    fence_for(&format!("{old}{}", if is_markdown { " ```" } else { "" }))
}

/// Removes an unmatched fence from the end of a block. A model may close a longer fence with the usual three backticks.
pub fn without_stray_fence(block: String) -> String {
    let fences = block.lines().filter(|line| line.starts_with("```")).count();
    match block.trim_end().strip_suffix("\n```") {
        Some(text) if fences % 2 == 1 => text.to_owned(),
        _ => block,
    }
}

/// Whether a file is source code, where a change often takes several lines.
pub fn is_code(path: &str) -> bool {
    Kind::of(path) == Kind::Code
}
