//! Collapses repeated lines in logs.

use std::collections::HashMap;

/// Minimum number of lines of one shape before they are collapsed. Collapsing must also halve the size of the text.
const MIN_REPEATS: usize = 4;

struct Run<'a> {
    count: usize,
    last: &'a str,
}

/// Returns the text with one line for each group of lines that differ only in times, ids and numbers. Returns `None` if
/// the text is not repetitive enough to be a log.
pub fn collapsed(text: &str) -> Option<String> {
    let mut runs: HashMap<String, Run> = HashMap::new();
    for line in text.lines() {
        let run = runs.entry(shape(line)).or_insert(Run { count: 0, last: line });
        run.count += 1;
        run.last = line;
    }
    let mut kept = String::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let shape = shape(line);
        match runs.get(&shape) {
            Some(&Run { count, last }) if count >= MIN_REPEATS => {
                let end = if last == line { String::new() } else { format!("; the last: {last}") };
                kept += &format!("{line}\n  ({count} lines like this{end})\n");
                runs.remove(&shape);
            }
            Some(_) => kept.extend([line, "\n"]),
            None => {}
        }
    }
    (kept.len() < text.len() / 2).then_some(kept)
}

/// Returns a line without the words that contain a digit. A three-digit number is kept if it could be an HTTP error
/// status.
fn shape(line: &str) -> String {
    let is_fault = |word: &str| {
        let word = word.trim_matches(['"', ',', '[', ']']);
        word.len() == 3 && word.parse().is_ok_and(|code: u16| matches!(code, 400..=429 | 500..=504))
    };
    let words = line.split([' ', '\t', '=', '/', ':']);
    words.filter(|word| is_fault(word) || !word.contains(|sign: char| sign.is_ascii_digit())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_lines_become_one_with_their_count_and_rare_ones_stay() {
        let line = |number| format!("10:{number:02} GET /item/{number} {}\n", if number == 30 { 500 } else { 200 });
        let expected =
            "10:00 GET /item/0 200\n  (59 lines like this; the last: 10:59 GET /item/59 200)\n10:30 GET /item/30 500\n";
        assert_eq!(collapsed(&(0..60).map(line).collect::<String>()).unwrap(), expected);
    }

    #[test]
    fn prose_is_left_alone() {
        assert_eq!(collapsed("It rained.\nWe stayed in.\nYes.\nYes.\nYes.\nYes.\nThen the sun came out at 4.\n"), None);
    }
}
