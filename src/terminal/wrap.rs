//! Breaks a line into rows at its words.

use std::ops::Range;

use crate::text::{Cell, Line};

/// Chinese and Japanese text may break between any two characters, except before these and after [`OPENING`].
const CLOSING: &str = "、。，．！？：；）」』】〉》〕…ー々,.!?:;)]}”’";
const OPENING: &str = "（「『【〈《〔([{“‘";

impl Line {
    /// Breaks the line into rows of at most `width` columns. Only a word that is wider than a row is split.
    pub fn wrapped(&self, width: usize) -> Vec<Self> {
        self.hanging(&Self::default(), &Self::default(), width)
    }

    /// Like [`Self::wrapped`], with `first` before the first row, and `rest`, which is no wider, before the others.
    pub fn hanging(&self, first: &Self, rest: &Self, width: usize) -> Vec<Self> {
        let cells: Vec<_> = self.cells().collect();
        let rows = rows(&cells, width.saturating_sub(first.width())).into_iter().enumerate();
        let prefix = |index| if index == 0 { first } else { rest };
        rows.map(|(index, row)| prefix(index).clone().with_cells(cells[row].iter().copied())).collect()
    }
}

/// Returns the cells of each row. The spaces at a break belong to neither row.
fn rows(cells: &[Cell], width: usize) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut start = 0;
    loop {
        let mut used = 0;
        let overflow = (start..cells.len()).find(|&index| {
            used += cells[index].width;
            used > width && index > start
        });
        let Some(overflow) = overflow else {
            rows.push(start..cells.len());
            return rows;
        };
        let end = (start + 1..=overflow).rfind(|&index| may_break(cells[index - 1], cells[index])).unwrap_or(overflow);
        rows.push(start..end);
        match (end..cells.len()).find(|&index| !is_space(cells[index])) {
            Some(next) => start = next,
            None => return rows,
        }
    }
}

fn may_break(before: Cell, after: Cell) -> bool {
    let is_beside_wide = before.width > 1 || after.width > 1;
    let is_bound = CLOSING.contains(after.text) || OPENING.contains(before.text);
    !is_space(before) && (is_space(after) || is_beside_wide && !is_bound)
}

fn is_space(cell: Cell) -> bool {
    cell.text.bytes().all(|byte| byte == b' ')
}

#[cfg(test)]
mod tests {
    use crate::text::{Line, style, texts};

    fn wrapped(text: &str, width: usize) -> Vec<String> {
        texts(&Line::new(text, style::PLAIN).wrapped(width))
    }

    #[test]
    fn only_a_word_that_is_wider_than_a_row_is_split() {
        assert_eq!(wrapped("one two three abcdefghij", 7), ["one two", "three", "abcdefg", "hij"]);
    }

    #[test]
    fn chinese_breaks_between_characters_but_not_before_a_full_stop() {
        assert_eq!(wrapped("你好世界。再见", 8), ["你好世", "界。再见"]);
    }

    #[test]
    fn a_joined_emoji_stays_whole_and_takes_two_columns() {
        assert_eq!(wrapped("👨‍👩‍👧👨‍👩‍👧👨‍👩‍👧", 5), ["👨‍👩‍👧👨‍👩‍👧", "👨‍👩‍👧"]);
    }

    #[test]
    fn rows_fit_and_lose_nothing_but_spaces() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "word", " ", "  ", "語", "。", "（", "é", "e\u{301}", "👍🏽", "ภาษา"];
        for _ in 0..500 {
            let text: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let width = random.usize(2..30);
            let rows = Line::new(&text, style::PLAIN).wrapped(width);
            assert!(rows.iter().all(|row| row.width() <= width), "{text:?} at {width}");
            assert_eq!(texts(&rows).concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
