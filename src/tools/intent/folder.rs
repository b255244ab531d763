//! Answers a question about what a folder is.

use super::answer::answer_from;
use super::{Context, unblocked};
use crate::workspace::listing;
use crate::{Output, ToolError, Workspace};

/// Answers a question about a folder from the names of its files and the start of its README.
pub async fn describe_folder(
    workspace: &Workspace,
    max_bytes: usize,
    folder: &str,
    question: &str,
    context: &mut Context<'_>,
) -> Result<Output, ToolError> {
    let mut text = listing(workspace, folder, max_bytes / 5);
    let readme = text.lines().find(|path| crate::base_name(path).to_lowercase().starts_with("readme"));
    if let Some(path) = readme.and_then(|path| workspace.file_behind(path)) {
        let (workspace, file) = (workspace.clone(), path.clone());
        let body = unblocked(move || workspace.reader().read_text(&file)).await.unwrap_or_default().body;
        text += &format!("\n\n{path}:\n{}", &body[..body.floor_char_boundary(max_bytes / 5)]);
    }
    Ok(answer_from(context, "The folder's files", &text, false, question).await?.into())
}
