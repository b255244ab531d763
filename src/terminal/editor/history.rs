//! The file of earlier messages. It has a version line, and then one message on each line, with `\` and newlines
//! escaped.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reedline::{FileBackedHistory, History, HistoryItem};

const VERSION_LINE: &str = "#V2";
const MOST_MESSAGES: usize = 1000;

pub struct HistoryFile(pub PathBuf);

impl HistoryFile {
    pub fn load(&self) -> FileBackedHistory {
        let mut history = FileBackedHistory::new(MOST_MESSAGES).expect("the capacity is valid");
        self.lines().iter().for_each(|line| remember(&mut history, &unescaped(line)));
        history
    }

    /// Adds a message. The file is read again first, since another chat may have added to it.
    pub fn append(&self, message: &str) -> io::Result<()> {
        let line = message.replace('\\', r"\\").replace('\n', r"\n");
        let mut lines = self.lines();
        if message.trim().is_empty() || lines.last() == Some(&line) {
            return Ok(());
        }
        lines.push(line);
        let folder = self.0.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{VERSION_LINE}\n{}", lines[lines.len().saturating_sub(MOST_MESSAGES)..].join("\n"))?;
        file.persist(&self.0)?;
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        let bytes = std::fs::read(&self.0).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.strip_prefix(VERSION_LINE)
            .unwrap_or(&text)
            .lines()
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect()
    }
}

pub fn remember(history: &mut dyn History, message: &str) {
    // A history that is only in memory cannot fail to save.
    drop(history.save(HistoryItem::from_command_line(message)));
}

fn unescaped(line: &str) -> String {
    line.split(r"\\").map(|part| part.replace(r"\n", "\n")).collect::<Vec<_>>().join("\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_messages_are_kept_as_they_were_typed() {
        let folder = tempfile::tempdir().unwrap();
        let file = HistoryFile(folder.path().join("history"));
        let earlier: String = (0..MOST_MESSAGES).map(|number| format!("{number}\n")).collect();
        std::fs::write(&file.0, format!("#V2\n{earlier}")).unwrap();
        let message = "C:\\new\\\nnext \\\\n";
        file.append(message).unwrap();
        let lines = file.lines();
        assert_eq!((lines.len(), lines[0].as_str()), (MOST_MESSAGES, "1"));
        assert_eq!(unescaped(lines.last().unwrap()), message);
    }
}
