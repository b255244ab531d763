//! Lets the file tools work on the editor's unsaved text.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::editor::Editor;
use claw_chat::ToolSpec;
use claw_tools::{Action, Context, Effect, Found, Tool, ToolError, Workspace};

#[derive(Clone)]
pub struct Buffers {
    pub editor: Editor,
    pub workspace: Workspace,
}

/// A tool that sees the buffer of the file that it is called on.
pub struct Buffered(pub Arc<dyn Tool>, pub Buffers);

impl Buffers {
    /// Asks the editor for these files, and again for those that had unsaved text. The protocol has no list of open files.
    pub async fn refresh(&self, paths: impl IntoIterator<Item = String>) {
        let mut paths: Vec<_> = paths.into_iter().chain(self.workspace.unsaved().paths()).collect();
        paths.sort();
        paths.dedup();
        for path in paths {
            if let Ok(Found::File(path) | Found::SameNameElsewhere(path)) = self.workspace.find(&path) {
                let text = self.editor.buffer(self.workspace.root().join(&path)).await;
                self.workspace.unsaved().set(&path, text.as_deref());
            }
        }
    }

    /// Saves the buffers among `paths`, so that an approved change and its undo both keep the user's text. Returns
    /// their paths.
    async fn save(&self, mut paths: Vec<String>) -> Result<Vec<String>, ToolError> {
        self.refresh(paths.clone()).await;
        let unsaved = self.workspace.unsaved().paths();
        paths.retain(|path| unsaved.contains(path));
        paths.iter().try_for_each(|path| self.workspace.unsaved().save(path))?;
        Ok(paths)
    }
}

impl Tool for Buffered {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn effect(&self) -> Effect {
        self.0.effect()
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let (buffers, named) = (self.1.clone(), arguments["path"].as_str().map(str::to_owned));
            buffers.refresh(named.clone()).await;
            let action = self.0.plan_with(arguments, context).await?;
            if self.effect() != Effect::Write {
                return Ok(action);
            }
            let paths = action.must_know.iter().cloned().chain(named).collect();
            Ok(action.within(|work| async move {
                let saved = buffers.save(paths).await?;
                let output = work.await?;
                // The editor would keep its own text over the changed file, as it has not saved that itself.
                for path in saved {
                    if let Ok(Some(text)) = buffers.workspace.editor().text(&path) {
                        buffers.editor.set_buffer(buffers.workspace.root().join(path), text).await;
                    }
                }
                Ok(output)
            }))
        })
    }
}
