//! Reads a workspace file as text or as tables, depending on its file type.

use std::io::{Cursor, Read};
use std::time::Duration;

use globset::GlobBuilder;

use super::walk::is_hidden;
use super::{Found, Workspace};
use crate::ToolError;
use crate::budget::Budget;
use crate::text::Lines;
use crate::workspace::Walk;
use claw_content::index::Listed;
use claw_content::tables::{self, Format, Source, Tables};
use claw_content::{ContentError, Kind, MAX_FILE_BYTES, Text, documents, isolation};

const MAX_TABLE_FILES: usize = 200;
const MAX_PATTERN_BYTES: usize = 1024;
/// A JSON file of at least this size is assumed to be tabular data, which saves parsing it just to find that out.
const DATA_BYTES: u64 = 1 << 20;

/// Reads the workspace's files as text, lines or tables.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(crate) workspace: &'a Workspace,
}

impl Reader<'_> {
    /// Returns the text of a file, with what a model has read from it before. `path` must be resolved.
    /// [`crate::Senses`] also reads what no model has read yet.
    pub fn read_text(&self, path: &str) -> Result<Text, ToolError> {
        self.known_text(path)?.unless_unread(path).map_err(|cause| ToolError::content(path, cause))
    }

    /// Like [`Self::read_text`], but also succeeds if all of the file is unread.
    pub(crate) fn known_text(&self, path: &str) -> Result<Text, ToolError> {
        self.workspace.secrets().check_released(path)?;
        let text = self.read_within(path, isolation::TIME_LIMIT).map_err(|cause| ToolError::content(path, cause))?;
        let Some(version) = self.workspace.file_version(path).filter(|_| !text.unread_pages.is_empty()) else {
            return Ok(text);
        };
        let file = Listed { path: path.to_owned(), version: version.version() };
        self.workspace.index().with_index(|index| index.with_transcripts(&file, text))
    }

    pub(super) fn read_within(&self, path: &str, time: Duration) -> Result<Text, ContentError> {
        if Kind::of(path).needs_model() {
            return Ok(Text::unread());
        }
        claw_content::read_text_layer(path, &self.bytes(path)?, time)
    }

    /// Opens a file for reading line by line. `path` must be resolved. In a document, each page's first line is
    /// prefixed with the page number.
    pub(crate) fn lines(&self, path: &str) -> Result<Lines, ToolError> {
        let is_mail = matches!(Kind::of(path), Kind::Document(documents::Format::Mail | documents::Format::Mailbox));
        if !(Kind::of(path).is_binary() || is_mail) || Kind::of(path) == Kind::Table(Format::Sqlite) {
            return Lines::new(path, self.workspace.open_file(path)?);
        }
        Self::lines_of(path, &self.read_text(path)?)
    }

    pub(crate) fn lines_of(path: &str, text: &Text) -> Result<Lines, ToolError> {
        let line = |(number, line): (usize, &str)| match text.page_starts.binary_search(&number) {
            Ok(page) => format!("[page {}] {line}\n", page + 1),
            Err(_) => format!("{line}\n"),
        };
        Lines::new(path, Cursor::new(text.body.lines().enumerate().map(line).collect::<String>()))
    }

    /// True if the file holds rows of data. A JSON file that holds settings does not count.
    pub fn is_table(&self, path: &str) -> bool {
        match Kind::of(path) {
            Kind::Table(Format::Json)
                if self.workspace.file_version(path).is_some_and(|version| version.bytes < DATA_BYTES) =>
            {
                self.read_text(path).is_ok_and(|text| tables::extension_for(&text.body) == Some("json"))
            }
            kind => matches!(kind, Kind::Table(_)),
        }
    }

    /// Loads the tables in the given files. The paths must be resolved.
    pub fn tables(&self, paths: &[String]) -> Result<Tables, ToolError> {
        if paths.len() > MAX_TABLE_FILES {
            return Err(ToolError::Other(format!("That is over {MAX_TABLE_FILES} files. Name fewer.")));
        }
        let mut tables = Tables::new().map_err(|error| ToolError::content("The table", error.into()))?;
        paths.iter().try_for_each(|path| self.add_tables(&mut tables, path))?;
        tables.unite().map_err(|cause| ToolError::content("The union of the tables", cause))?;
        Ok(tables)
    }

    fn add_tables(&self, tables: &mut Tables, path: &str) -> Result<(), ToolError> {
        self.workspace.open_file(path)?;
        let version = self.workspace.file_version(path).ok_or_else(|| self.workspace.missing(path.to_owned()))?;
        let location = self.workspace.root.join(path);
        let source = Source {
            path,
            location: &location,
            version: version.version(),
            bytes: version.bytes,
            read: &|| self.bytes(path),
        };
        tables
            .add(&source, self.workspace.search.table_cache().as_deref())
            .map_err(|cause| ToolError::content(path, cause))
    }

    /// Expands a file path, a folder or a glob into a list of files. Folders and globs leave out hidden files and files
    /// with secrets, so those have to be named by their path.
    pub fn files_at(&self, given: &str) -> Result<Vec<String>, ToolError> {
        let listed = |folder: &str| {
            let mut walk = Walk::new(self.workspace, folder, Budget::search(Default::default()));
            let files: Vec<_> = walk
                .by_ref()
                .filter(|path| {
                    !is_hidden(path.strip_prefix(&format!("{folder}/")).unwrap_or(path))
                        && !super::snapshot::is_cache(path)
                        && !self.workspace.secrets().leads_to_secrets(path)
                })
                .collect();
            walk.is_complete()
                .then_some(files)
                .ok_or_else(|| ToolError::Other(format!("{folder} has too many files. Name a folder inside it.")))
        };
        let missing = match self.workspace.paths().resolve(given)? {
            Found::File(path) => return Ok(vec![path]),
            Found::Folder(path) => return listed(&path),
            Found::SameNameElsewhere(path) | Found::Missing(path) => path,
        };
        let Some(wildcard) = missing.find(['*', '?', '[', '{']) else { return Err(self.workspace.missing(missing)) };
        let folder = missing[..wildcard].rsplit_once('/').map_or(".", |(folder, _)| folder);
        let is_modest = missing.len() <= MAX_PATTERN_BYTES && missing.matches('{').count() <= 16;
        let glob =
            is_modest.then(|| GlobBuilder::new(&missing).case_insensitive(true).literal_separator(true).build().ok());
        let glob = glob
            .flatten()
            .ok_or(ToolError::Argument { name: "path", expected: "a path, or a glob such as docs/*.md" })?;
        let matcher = glob.compile_matcher();
        let files: Vec<_> = listed(folder)?.into_iter().filter(|path| matcher.is_match(path)).collect();
        if files.is_empty() { Err(ToolError::Other(format!("No file matches {missing}."))) } else { Ok(files) }
    }

    pub(crate) fn bytes(&self, path: &str) -> Result<Vec<u8>, ContentError> {
        let unreadable = |cause: &dyn std::fmt::Display| ContentError::Other(format!("cannot be read ({cause})"));
        let file = self.workspace.open_file(path).map_err(|error| unreadable(&error))?;
        let size = file.metadata().map_err(|error| unreadable(&error))?.len();
        if size > MAX_FILE_BYTES {
            return Err(ContentError::TooLarge(MAX_FILE_BYTES));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
        Ok(bytes)
    }
}
