//! The `file_change` tool, which changes or creates a file from an instruction in natural language.

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::create::FileCreator;
use super::excerpt::Ranking;
use super::rewrite::{PIECE_BYTES, breaks};
use super::rewriter::Rewriter;
use super::table::change_table;
use super::{Context, Scope};
use crate::arguments::{self, Parameter::Text};
use crate::edit::report;
use crate::target::Target;
use crate::{Action, Effect, Found, Tool, ToolError, Workspace};
use claw_chat::{Message, ToolSpec};
use claw_content::Kind;

const MAX_CHANGES: usize = 5;
const MAX_LIST_TOKENS: usize = 300;

pub struct FileChange {
    pub workspace: Workspace,
    /// Maximum number of bytes of a file that the model is shown.
    pub max_bytes: usize,
}

impl Tool for FileChange {
    fn spec(&self) -> ToolSpec {
        let summary = "Change, add or remove text or rows in a file, or make a new file from other files.";
        let example = "path='a.txt', instruction='Set x to 2'";
        arguments::spec("file_change", summary, example, &[Text("path"), Text("instruction")])
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        mut context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let instruction = arguments::text(arguments, "instruction")?;
            match self.workspace.paths().resolve(arguments::text(arguments, "path")?)? {
                Found::Folder(path) => Err(ToolError::Folder(path)),
                Found::File(path) => self.change(&path, instruction, &mut context).await,
                Found::SameNameElsewhere(path) | Found::Missing(path) => {
                    FileCreator { workspace: &self.workspace, max_bytes: self.max_bytes }
                        .create(&path, instruction, &mut context)
                        .await
                }
            }
        })
    }
}

impl FileChange {
    async fn change(&self, path: &str, instruction: &str, context: &mut Context<'_>) -> Result<Action, ToolError> {
        // The user asked for a file that does not exist yet, so this call names the source instead of the result, and
        // would overwrite the source.
        if matches!(context.scope, Scope::Creation | Scope::Translation)
            && let Some(new) = self.workspace.context().context_for(context.request).absent.first()
        {
            return Err(ToolError::Other(format!(
                "{path} was not changed. To make {new}, call again with that as the path."
            )));
        }
        if self.workspace.reader().is_table(path) && context.scope != Scope::Translation {
            return change_table(context, &self.workspace, path, instruction, self.max_bytes).await;
        }
        if Kind::of(path).is_binary() {
            return Err(ToolError::Other(format!(
                "{path} can only be read. Make a new .md file from it, or tell the user."
            )));
        }
        let target = Target::existing(&self.workspace, path)?;
        let mut document = target.document.clone();
        let steps = if document.body.len() > PIECE_BYTES { steps_of(instruction, context).await? } else { Vec::new() };
        let request = context.request;
        for step in if steps.is_empty() { vec![instruction] } else { steps.iter().map(String::as_str).collect() } {
            // Each step replaces the user's request, which lists every change and would lead the model to make them all
            // in one place.
            let own = Context { request: if steps.is_empty() { request } else { step }, ..context.reborrow() };
            let text = String::from_utf8_lossy(&document.body).into_owned();
            let ranking = Ranking::new(&text, &own.search_text(step));
            let mut rewriter = Rewriter {
                context: &mut { own },
                path,
                text: &text,
                instruction: step,
                ranking,
                max_bytes: self.max_bytes,
            };
            // Edits are applied from the end, so that the numbers of earlier lines stay valid.
            for (lines, content) in rewriter.edits().await?.into_iter().rev() {
                if !document.can_hold(&content) {
                    return Err(ToolError::NotUtf8(target.path));
                }
                document.body = document.with_lines(lines, &content).expect("an edit lies inside the file");
            }
            let advice = "Say exactly what to replace with what, name another file, or tell the user.";
            if document.body == text.as_bytes() {
                let which =
                    if steps.is_empty() { "That".to_owned() } else { format!("Nothing was done, because \"{step}\"") };
                return Err(ToolError::Other(format!("{which} changed nothing in {path}. {advice}")));
            }
            if breaks(path, &text, &String::from_utf8_lossy(&document.body)) {
                return Err(ToolError::Other(format!("Not done, because {path} would no longer parse. {advice}")));
            }
        }
        let report = report(path, &target.document.body, &document.body, self.max_bytes);
        // The tool has read the file itself, so the agent's model need not have seen it.
        Ok(Action { must_know: Vec::new(), ..target.change(&document.body, report)? })
    }
}

/// Asks the model to split an instruction into separate changes, each of which may affect a different region. Returns
/// an empty list if there is only one change, or more than [`MAX_CHANGES`].
async fn steps_of(instruction: &str, context: &mut Context<'_>) -> Result<Vec<String>, ToolError> {
    if !context.model.answers("several", "change_count", instruction).await {
        return Ok(Vec::new());
    }
    let list = context.model.like_examples("steps", vec![Message::user(instruction)], MAX_LIST_TOKENS).await?;
    let steps: Vec<_> =
        list.iter().flat_map(|list| list.lines()).filter(|line| !line.trim().is_empty()).map(String::from).collect();
    Ok(if (2..=MAX_CHANGES).contains(&steps.len()) { steps } else { Vec::new() })
}
