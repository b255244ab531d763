//! Parses a failed command's output, using the formats of common test runners.

/// Maximum number of bytes of the output that the model is shown.
const SHOWN_BYTES: usize = 1500;

/// Returns the output without separator lines, empty lines and stack frames of third-party code. Long output is cut in
/// the middle and keeps more of its start, since the first failures are the most informative.
pub fn digest(output: &str) -> String {
    let output = regex!(r#"(?im)^  File "[/<].*\n(?:    .*\n)*"#).replace_all(output, "");
    let is_noise = regex!(r"(?i)^[\s=_~^-]*$|^Traceback|^(?-i:[.EF]+)$|^E +\+ +(?:where|and) ");
    let text = output.lines().filter(|line| !is_noise.is_match(line)).collect::<Vec<_>>().join("\n");
    if text.len() <= SHOWN_BYTES {
        return text;
    }
    let (start, end) =
        (text.floor_char_boundary(SHOWN_BYTES * 2 / 3), text.ceil_char_boundary(text.len() - SHOWN_BYTES / 3));
    format!("{}\n(…)\n{}", &text[..start], &text[end..])
}

/// Returns the number of tests that passed, or `None` if the output has no counts.
pub fn passes(output: &str) -> Option<u32> {
    let sum = |counts: &regex::Regex| {
        counts.captures_iter(output).filter_map(|it| it[1].parse::<u32>().ok()).reduce(u32::saturating_add)
    };
    let unittest = sum(regex!(r"(?im)^Ran (\d+) tests?"))
        .map(|ran| ran.saturating_sub(sum(regex!(r"(?i)\b(?:failures|errors)=(\d+)")).unwrap_or(0)));
    unittest
        .or(sum(regex!(r"(?i)\b(\d+) pass(?:ed|ing)\b")))
        .or(sum(regex!(r"(?i)\b(\d+) fail(?:ed|ing)\b")).map(|_| 0))
}

/// Returns the section of the output for one failure. Successive values of `turn` cycle through the failures.
pub fn failure(output: &str, turn: usize) -> &str {
    let heads = regex!(r"(?im)^(?-i:(?:ERROR|FAIL): |_{3,} \S|---- \S|Ran \d+ test)").find_iter(output);
    let starts: Vec<_> = heads.map(|head| head.start()).chain([output.len()]).collect();
    let parts: Vec<_> =
        starts.windows(2).map(|pair| &output[pair[0]..pair[1]]).filter(|it| !it.starts_with("Ran ")).collect();
    parts.get(turn % parts.len().max(1)).map_or(output, |part| part.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_counted_and_told_apart() {
        let output = digest(
            "EF.\n====\nERROR: a\nTraceback:\n  File \"/lib/x.py\"\n    y\nBoom\nFAIL: b\nRan 3 tests\nFAILED (failures=1, errors=1)",
        );
        assert_eq!([0, 1, 2].map(|turn| failure(&output, turn)), ["ERROR: a\nBoom", "FAIL: b", "ERROR: a\nBoom"]);
        assert_eq!(
            [&output, "2 failed, 7 passed", "1 failed", "No such file"].map(passes),
            [Some(1), Some(7), Some(0), None]
        );
    }
}
