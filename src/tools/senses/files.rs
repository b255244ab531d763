//! Reads the workspace's scans, images and recordings, and keeps their text in its index.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Senses, image};
use crate::ToolError;
use crate::intent::unblocked;
use claw_content::index::Listed;
use claw_content::{ContentError, Text};

/// One question starts no page after this time. The next question, or `claw index`, goes on from there.
const MAX_READING: Duration = Duration::from_secs(120);

/// Returns the deadline for reading that starts now, for a question that may need only some of the pages.
pub(crate) fn deadline() -> Instant {
    Instant::now() + MAX_READING
}

pub(crate) struct Known {
    pub text: Text,
    version: String,
}

impl Senses<'_> {
    /// Returns the text of a workspace file of any kind. `path` must be resolved.
    pub async fn read_file(&mut self, path: &str) -> Result<Text, ToolError> {
        self.read_until(path, None).await
    }

    /// Answers a question about an image in the workspace. `path` must be resolved.
    pub(crate) async fn look_at_file(&mut self, path: &str, question: &str) -> Result<String, ToolError> {
        self.workspace.secrets().check_released(path)?;
        let image = image(path, self.bytes(path).await?)?;
        if !self.can_read(path) {
            return Err(ToolError::content(path, ContentError::Image));
        }
        (self.note)(format!("Looking at {path}."));
        self.look(&image, question).await
    }

    /// Like [`Self::read_file`], but starts no page after the deadline. Each page is stored as soon as it is read, so
    /// an interruption loses at most one.
    pub(crate) async fn read_until(&mut self, path: &str, deadline: Option<Instant>) -> Result<Text, ToolError> {
        let known = self.known(path).await?;
        self.complete(path, known, deadline).await
    }

    /// Returns what is known of a file's text without a model's work.
    pub(crate) async fn known(&self, path: &str) -> Result<Known, ToolError> {
        let version = self.workspace.file_version(path).map(|it| it.version()).unwrap_or_default();
        let (workspace, path) = (self.workspace.clone(), path.to_owned());
        Ok(Known { version, text: unblocked(move || workspace.reader().known_text(&path)).await? })
    }

    /// Reads the pages that `known` lacks.
    pub(crate) async fn complete(
        &mut self,
        path: &str,
        Known { text, version }: Known,
        deadline: Option<Instant>,
    ) -> Result<Text, ToolError> {
        if text.unread_pages.is_empty() || !self.can_read(path) {
            return text.unless_unread(path).map_err(|cause| ToolError::content(path, cause));
        }
        let bytes: Arc<[u8]> = self.bytes(path).await?.into();
        let file = Listed { path: path.to_owned(), version };
        let mut pages = BTreeMap::new();
        for &page in &text.unread_pages {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            let read = self.read_page(path, &bytes, page, text.page_starts.len()).await?;
            if self.workspace.index().may_index(path) {
                self.workspace.index().with_index(|index| index.keep_transcript(&file, page, &read))?;
            }
            pages.insert(page, read);
        }
        Ok(text.with_pages(pages))
    }

    async fn bytes(&self, path: &str) -> Result<Vec<u8>, ToolError> {
        let (workspace, path) = (self.workspace.clone(), path.to_owned());
        unblocked(move || workspace.reader().bytes(&path).map_err(|cause| ToolError::content(&path, cause))).await
    }
}
