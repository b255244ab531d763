//! The server's log: one line for each event, with keys masked, in files that are rotated.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;

use super::{Home, keys};
use claw_util::{FileLock, escape_control_chars, os};

pub const FOLDER: &str = "logs";
const FILE: &str = "serve.log";
const MAX_FILE_BYTES: u64 = 1 << 20;
const OLD_FILES: usize = 3;
const MAX_LINE_CHARACTERS: usize = 2000;

/// The log that this process writes to, once it has started one.
static STARTED: OnceLock<Log> = OnceLock::new();

#[derive(Debug, Clone)]
pub struct Log {
    folder: PathBuf,
}

/// A panic that the log has recorded.
#[derive(Debug, PartialEq)]
pub struct Panic {
    pub time: Timestamp,
    /// The source file, as the compiler named it.
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl Log {
    pub fn of(home: &Home) -> Self {
        Self { folder: home.join(FOLDER) }
    }

    /// Returns the file that is being written.
    pub fn file(&self) -> PathBuf {
        self.numbered(0)
    }

    /// Makes this the log for the rest of the process, which then also records its panics.
    pub fn start(self) -> io::Result<()> {
        os::create_private_folder(&self.folder)?;
        STARTED.get_or_init(|| self);
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(|it| format!("{}:{}", it.file(), it.line())).unwrap_or_default();
            record("panic", &format!("{place}: {}", panic.payload_as_str().unwrap_or_default()));
            print(panic);
        }));
        Ok(())
    }

    /// Adds a line. Line breaks in `text` are escaped, so that no text can pose as another event.
    pub fn append(&self, level: &str, text: &str) -> io::Result<()> {
        let text = escape_control_chars(&keys::masked_with_likely(text.trim_end())).replace('\n', "\\n");
        let line = format!("{:.0} {level}: {text:.MAX_LINE_CHARACTERS$}\n", Timestamp::now());
        os::create_private_folder(&self.folder)?;
        // Several servers may share a home.
        let _lock = FileLock::wait(File::create(self.folder.join("lock"))?)?;
        let file = self.file();
        if file.metadata().is_ok_and(|it| it.len() + line.len() as u64 > MAX_FILE_BYTES) {
            self.rotate()?;
        }
        let mut file =
            if file.exists() { File::options().append(true).open(file) } else { os::create_private_file(&file) }?;
        file.write_all(line.as_bytes())
    }

    /// Returns the last `count` lines, oldest first.
    pub fn last_lines(&self, count: usize) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        for number in 0..=OLD_FILES {
            if lines.len() < count {
                lines.extend(read(&self.numbered(number))?.lines().rev().map(str::to_owned));
            }
        }
        lines.truncate(count);
        lines.reverse();
        Ok(lines)
    }

    pub fn last_panic(&self) -> io::Result<Option<Panic>> {
        let parse = |line: &String| {
            let (_, [time, file, line, message]) =
                regex!(r"^(\S+) panic: (.+?):(\d+): (.*)$").captures(line)?.extract();
            Some(Panic {
                time: time.parse().ok()?,
                file: file.into(),
                line: line.parse().ok()?,
                message: message.into(),
            })
        };
        Ok(self.last_lines(usize::MAX)?.iter().rev().find_map(parse))
    }

    /// Returns a function that gives the lines which have been added since it was last called, or since now.
    pub fn follow(self) -> io::Result<impl FnMut() -> io::Result<String>> {
        let mut seen = read(&self.file())?;
        Ok(move || {
            if self.file().metadata().map_or(0, |it| it.len()) == seen.len() as u64 {
                return Ok(String::new());
            }
            let text = read(&self.file())?;
            let added = match text.strip_prefix(&seen) {
                Some(added) => added.to_owned(),
                None => read(&self.numbered(1))?.strip_prefix(&seen).unwrap_or_default().to_owned() + &text,
            };
            seen = text;
            Ok(added)
        })
    }

    fn rotate(&self) -> io::Result<()> {
        let mut numbers = (0..OLD_FILES).rev().filter(|&number| self.numbered(number).exists());
        numbers.try_for_each(|number| fs::rename(self.numbered(number), self.numbered(number + 1)))
    }

    fn numbered(&self, number: usize) -> PathBuf {
        self.folder.join(if number == 0 { FILE.to_owned() } else { format!("{FILE}.{number}") })
    }
}

/// Adds a line to the log, if this process has started one.
pub fn info(text: &str) {
    record("info", text);
}

/// Like [`info`], for something that has failed.
pub fn error(text: &str) {
    record("error", text);
}

/// Prints a warning, and adds it to the log if this process has started one.
pub fn warn(text: &str) {
    drop(writeln!(io::stderr(), "warning: {}", escape_control_chars(&keys::masked(text))));
    record("warning", text);
}

fn record(level: &str, text: &str) {
    // A full disk must not stop the work that is being logged.
    drop(STARTED.get().map(|log| log.append(level, text)));
}

fn read(file: &Path) -> io::Result<String> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_log() -> (tempfile::TempDir, Log) {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::of(&Home::at(folder.path()));
        (folder, log)
    }

    fn fill(log: &Log) {
        let mut file = File::options().append(true).open(log.file()).unwrap();
        writeln!(file, "{}", "x".repeat(MAX_FILE_BYTES as usize)).unwrap();
    }

    #[test]
    fn keys_are_masked_and_a_text_cannot_pose_as_another_event() {
        let (_folder, log) = new_log();
        keys::register("a-key-of-the-log-test");
        let forged = "\n2026-01-01T00:00:00Z panic: src/lib.rs:1: no";
        log.append("warning", &format!("a-key-of-the-log-test, ghp_{}{forged}", "x".repeat(36))).unwrap();
        let lines = log.last_lines(9).unwrap();
        assert!(
            matches!(&lines[..], [line] if line.contains("warning: [hidden secret], [hidden secret]\\n")),
            "{lines:?}"
        );
        assert_eq!(log.last_panic().unwrap(), None);
    }

    #[test]
    fn the_oldest_file_is_dropped_and_lines_are_read_across_the_others() {
        let (_folder, log) = new_log();
        for number in 0..6 {
            log.append("info", &format!("event {number}")).unwrap();
            fill(&log);
        }
        let lines = log.last_lines(99).unwrap();
        let events: Vec<_> = lines.iter().filter_map(|line| Some(line.split_once("info: ")?.1)).collect();
        assert_eq!(events, ["event 2", "event 3", "event 4", "event 5"]);
    }

    #[test]
    fn a_follower_misses_no_line_at_a_rotation() {
        let (_folder, log) = new_log();
        log.append("info", "old").unwrap();
        let mut added = log.clone().follow().unwrap();
        log.append("info", "before").unwrap();
        fill(&log);
        log.append("info", "after").unwrap();
        let text = added().unwrap();
        assert_eq!(["old", "before", "after"].map(|word| text.matches(word).count()), [0, 1, 1]);
        assert_eq!(added().unwrap(), "");
    }
}
