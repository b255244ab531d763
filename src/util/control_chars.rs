//! Safe display of text that comes from a model or a file.

/// Escapes control and bidirectional formatting characters, except newlines and tabs. A model or a file could use them
/// to redraw the screen and hide what the user is approving.
pub fn escape_control_chars(text: &str) -> String {
    let spell = |character: char| match character {
        '\n' | '\t' => character.to_string(),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => character.escape_default().to_string(),
        _ if character.is_control() => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_move_the_cursor() {
        assert_eq!(super::escape_control_chars("rm x\r\x1b[2Kls\u{202e}\n\tж"), "rm x\\r\\u{1b}[2Kls\\u{202e}\n\tж");
    }
}
