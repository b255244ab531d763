//! The profile: files that describe the assistant and its user. They seldom change, so they are part of the prompt's
//! cached prefix.

use super::text::{start_of, uncommented};
use claw_home::{Home, HomeError, read_text, write_atomically};

/// Maximum size of each file in the prompt. Prefill runs at about 30 tokens a second, and a small model follows
/// instructions less well the more it gets.
pub const MAX_BYTES: usize = 1200;
pub const FACTS: &str = "MEMORY.md";

/// The profile files, each with its template. Those that change least come first.
const FILES: [(&str, &str); 5] = [
    ("IDENTITY.md", include_str!("IDENTITY.md")),
    ("SOUL.md", include_str!("SOUL.md")),
    ("TOOLS.md", include_str!("TOOLS.md")),
    ("USER.md", include_str!("USER.md")),
    ("SELF.md", include_str!("SELF.md")),
];

/// The text that one profile file contributes to the system prompt.
pub struct Part {
    pub file: &'static str,
    pub text: String,
    pub is_cut: bool,
}

/// Returns the profile files that contain more than headings and comments.
pub fn parts(home: &Home) -> Result<Vec<Part>, HomeError> {
    let mut parts = Vec::new();
    for (file, _) in FILES {
        let whole = uncommented(&read(home, file)?);
        let lines: Vec<_> = whole.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        if lines.iter().any(|line| !line.starts_with('#')) {
            let whole = lines.join("\n");
            parts.push(Part { file, text: start_of(&whole, MAX_BYTES).to_owned(), is_cut: whole.len() > MAX_BYTES });
        }
    }
    Ok(parts)
}

/// Returns the names of the files that the user is meant to edit, each with its template.
pub fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.into_iter().chain([(FACTS, include_str!("MEMORY.md"))])
}

/// Reads a file in the home. A missing file reads as empty.
pub fn read(home: &Home, file: &str) -> Result<String, HomeError> {
    let path = home.find(file);
    if path.exists() { read_text(&path) } else { Ok(String::new()) }
}

/// Creates the missing files from their templates, and returns their names. Each entry of `lines` is appended to the
/// new file that it names.
pub fn create(home: &Home, lines: &[(&str, String)]) -> Result<Vec<&'static str>, HomeError> {
    let missing = templates().filter(|(file, _)| !home.find(file).exists());
    let create = |(file, template): (&'static str, &str)| {
        let own = lines.iter().filter(|(its_file, _)| *its_file == file).map(|(_, line)| format!("{line}\n"));
        write_atomically(&home.join(file), (template.to_owned() + &own.collect::<String>()).as_bytes()).map(|()| file)
    };
    missing.map(create).collect()
}
