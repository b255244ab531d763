//! Reads the files that go with a goal.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use tokio::sync::mpsc;

use super::Terminal;
use claw_chat::{Image, Model};
use claw_content::{ContentError, MAX_FILE_BYTES, Text, tables};
use claw_prompts::Prompts;
use claw_tools::{Senses, Workspace};

/// What goes with a goal besides its words.
#[derive(Default)]
pub struct Attachments {
    /// Paths of the files inside the workspace. They are named in the goal, so the tools can also edit them.
    names: Vec<String>,
    /// Other files, piped input and the output of commands.
    texts: Vec<AttachedText>,
    pub images: Vec<Image>,
}

struct AttachedText {
    title: Option<String>,
    body: String,
    is_table: bool,
}

/// What reading a file may need.
pub struct Reader<'a> {
    pub workspace: &'a Workspace,
    pub has_tools: bool,
    pub model: &'a dyn Model,
    pub prompts: &'a Prompts,
    pub terminal: &'a mut Terminal,
}

impl Attachments {
    pub fn add_text(&mut self, body: String) {
        self.texts.push(AttachedText { title: None, body, is_table: false });
    }

    pub fn add_image(&mut self, file: &Path) -> anyhow::Result<()> {
        self.images.push(Image::open(&real_file(file)?).map_err(|cause| anyhow!("{} {cause}", file.display()))?);
        Ok(())
    }

    pub fn extend(&mut self, other: Self) {
        self.names.extend(other.names);
        self.texts.extend(other.texts);
        self.images.extend(other.images);
    }

    /// Returns the goal's words, followed by the names of the workspace's files that they do not have yet.
    pub fn words(&self, words: &str) -> String {
        let is_in_path = |letter: char| letter.is_ascii_alphanumeric() || "/\\._-".contains(letter);
        let is_named = |name: &str| words.match_indices(name).any(|(at, _)| !words[..at].ends_with(is_in_path));
        let unnamed = self.names.iter().filter(|name| !is_named(name));
        unnamed.fold(words.to_owned(), |words, name| format!("{words} ({name})"))
    }

    /// Returns the goal's input, with each text under its title. A table on its own has none, so that it is still
    /// recognised as a table.
    pub fn input(&self) -> Option<String> {
        let titled = |text: &AttachedText| match &text.title {
            Some(title) if !text.is_table || self.texts.len() > 1 => format!("{title}:\n{}", text.body.trim_end()),
            _ => text.body.clone(),
        };
        self.texts.iter().map(titled).reduce(|all, next| format!("{all}\n\n{next}"))
    }
}

impl Reader<'_> {
    pub async fn read(mut self, files: &[PathBuf]) -> anyhow::Result<Attachments> {
        let mut attachments = Attachments::default();
        for file in files {
            let real = real_file(file)?;
            if Image::has_extension(&real) {
                attachments.add_image(file)?;
            } else if let Some(name) = self.name_in_workspace(&real) {
                attachments.names.push(name);
            } else {
                attachments.texts.push(self.text_of(&real).await?);
            }
        }
        Ok(attachments)
    }

    fn name_in_workspace(&self, real: &Path) -> Option<String> {
        let name = real.strip_prefix(self.workspace.root()).ok()?.to_str()?.replace('\\', "/");
        (self.has_tools && self.workspace.open_as_named(&name).is_ok()).then_some(name)
    }

    /// Reads a table as CSV, and any other file as text.
    async fn text_of(&mut self, file: &Path) -> anyhow::Result<AttachedText> {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let unreadable = || format!("{} cannot be read", file.display());
        let size = file.metadata().with_context(unreadable)?.len();
        ensure!(size <= MAX_FILE_BYTES, "{} {}", file.display(), ContentError::TooLarge(MAX_FILE_BYTES));
        let bytes = std::fs::read(file).with_context(unreadable)?;
        let table = tables::as_csv(&name, &bytes).map_err(|cause| anyhow!("{} {cause}", file.display()))?;
        let is_table = table.is_some();
        let text = match table {
            Some(csv) => csv.into(),
            None => self.sense(&name, bytes).await?,
        };
        if let Some(caveat) = text.caveat() {
            self.terminal.warn(&format!("{name}: {caveat}"));
        }
        Ok(AttachedText { title: Some(name), body: text.body, is_table })
    }

    /// Returns the text of a file, and shows the progress of a model that has to read it or listen to it.
    async fn sense(&mut self, name: &str, bytes: Vec<u8>) -> anyhow::Result<Text> {
        let (sender, mut notes) = mpsc::unbounded_channel();
        let senses = Senses::new(self.workspace, move |note| drop(sender.send(note)));
        let mut senses = senses.beside(self.model, self.prompts);
        let mut reading = std::pin::pin!(senses.read(name, bytes));
        let text = loop {
            tokio::select! {
                text = &mut reading => break text,
                Some(note) = notes.recv() => self.terminal.status(&note),
            }
        };
        self.terminal.clear_status();
        text.map_err(|error| anyhow!(error.for_user()))
    }
}

/// Returns the canonical path of a file that can be attached.
pub fn real_file(file: &Path) -> anyhow::Result<PathBuf> {
    let real = file.canonicalize().with_context(|| format!("cannot attach {}", file.display()))?;
    ensure!(real.is_file(), "cannot attach {}: it is not a file; --each takes a folder", file.display());
    Ok(real)
}
