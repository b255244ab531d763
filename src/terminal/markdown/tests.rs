use super::Markdown;
use crate::text::{Line, style, texts};

fn rendered(text: &str, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::new(true);
    [markdown.push(text, width), markdown.finish(width)].concat()
}

#[test]
fn emphasis_loses_its_marks_and_a_link_shows_its_address() {
    let rows = rendered("**Bold**, *slanted*, `code` and [docs](https://example.org).", 80);
    assert_eq!(texts(&rows), ["Bold, slanted, code and docs (https://example.org)."]);
    assert_eq!(rows[0].pieces(|it| it.is_bold), ["Bold"]);
    assert_eq!(rows[0].pieces(|it| it.is_italic), ["slanted"]);
}

#[test]
fn text_that_only_looks_like_markdown_is_kept() {
    for text in ["2*3*4", "2**3**4", "__init__.py", "Vec<String>", "<div>", "[1]: a.txt", r"C:\Users\.config", "a | b"]
    {
        assert_eq!(texts(&rendered(text, 80)), [text]);
    }
}

#[test]
fn lists_and_quotes_wrap_under_their_text() {
    let text = "\n# Plan\n\n\n- one two three\n  - four five six\n10. seven eight\n> nine ten eleven\n\n";
    let expected = [
        "Plan",
        "",
        "• one two",
        "  three",
        "  • four five",
        "    six",
        "10. seven",
        "    eight",
        "│ nine ten",
        "│ eleven",
    ];
    assert_eq!(texts(&rendered(text, 13)), expected);
}

#[test]
fn code_is_highlighted_but_neither_wrapped_nor_indented() {
    let rows = rendered("1. Run:\n   ```json\n   {\n   \t\"a long **key**\": 1\n\n   }\n   ```\n", 10);
    assert_eq!(texts(&rows), ["1. Run:", "```json", "{", "\t\"a long **key**\": 1", "", "}", "```"]);
    assert_eq!(rows[3].pieces(|it| it == style::CYAN), ["1"]);
}

#[test]
fn a_longer_fence_holds_a_shorter_one() {
    assert_eq!(texts(&rendered("````\n```\n# a\n````\n# b", 80)), ["````", "```", "# a", "````", "b"]);
}

#[test]
fn a_table_keeps_escaped_bars_and_empty_and_extra_cells() {
    let text = "| a | b |\r\n|---|--:|\r\n| x\\|y | 1 |\r\n| | 2 | 3 |\r\nafter";
    assert_eq!(texts(&rendered(text, 80)), ["a    b", "───  ─────", "x|y  1", "     2 | 3", "after"]);
}

#[test]
fn an_unfinished_line_is_in_the_preview() {
    let mut markdown = Markdown::new(true);
    assert_eq!(texts(&markdown.push("Done.\n\n- **Half** a", 80)), ["Done."]);
    assert_eq!(texts(&markdown.preview(80)), ["", "• Half a"]);
}

#[test]
fn without_colour_code_keeps_its_backticks() {
    assert_eq!(texts(&Markdown::new(false).push("Run `ls`.\n", 80)), ["Run `ls`."]);
}

#[test]
fn any_split_of_a_text_renders_the_same_and_holds_no_control_character() {
    let pieces = [
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "word ",
        "語。",
        "👨‍👩‍👧",
        "**",
        "*",
        "_",
        "`",
        "```",
        "```json\n",
        "~~",
        "# ",
        "- ",
        "1. ",
        "> ",
        "    ",
        "\t",
        "|",
        "| a | b |\n",
        "|--|--|\n",
        "---",
        "[a](b)",
        "<b>",
        "\\",
        ".",
        "&#27;",
        "\x1b[2J",
        "\u{9b}",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let text: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let width = random.usize(1..60);
        let mut markdown = Markdown::new(true);
        let (mut rows, mut previews) = (Vec::new(), Vec::new());
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..12)));
            rows.extend(markdown.push(piece, width));
            previews.extend(markdown.preview(width));
            rest = after;
        }
        rows.extend(markdown.finish(width));
        assert_eq!(rows, rendered(&text, width), "{text:?}");
        let shown = texts(&[rows, previews].concat()).concat();
        assert!(!shown.contains(|it: char| it.is_control() && it != '\t'), "{text:?}");
    }
}
