//! Answers a question about a folder by routing it to the file, tables or passages that hold the answer.

use super::{Context, FileAsk, Scope, unblocked};
use crate::search::{fitting, symbol_report};
use crate::workspace::listing;
use crate::{Output, ToolError};
use claw_content::{Kind, code};

const MAX_NAMED_FAULTS: usize = 3;

impl FileAsk {
    pub(super) async fn ask_folder(
        &self,
        folder: &str,
        question: &str,
        context: &mut Context<'_>,
    ) -> Result<Output, ToolError> {
        let request = context.search_text(question);
        let reach = context.model.choose("folder_reach", context.request).await.map(|choice| choice.word);
        if reach.as_deref() == Some("describe folder") {
            return self.describe(folder, question, context).await;
        }
        let (hits, unsearched) = self.find(folder, request.clone(), context).await?;
        if reach.as_deref() == Some("read every file") {
            // For a question about the whole workspace, the files to read are those in the best match's folder.
            let beside = hits.first().filter(|_| folder == ".").and_then(|hit| Some(hit.path.rsplit_once('/')?.0));
            return self.ask_each(self.workspace.reader().files_at(beside.unwrap_or(folder))?, question, context).await;
        }
        let named = self
            .workspace
            .context()
            .named_definitions(&request, folder)
            .into_iter()
            .find(|place| code::is_marked(&place.name, &request));
        if let Some(place) = named {
            let report = symbol_report(&self.workspace, &place.name, self.max_bytes / 2)?;
            let answer = context.answer_from("the code", &report, true, question).await?;
            return Ok(Output {
                footnote: Some(format!("({}, line {})", place.path, place.line + 1)),
                ..Output::from(answer)
            });
        }
        let only_file = || self.workspace.reader().files_at(folder).ok().filter(|files| files.len() == 1)?.pop();
        let needs_file = |path: &String| {
            self.workspace.reader().is_table(path) || Kind::of(path) == Kind::Code || context.scope != Scope::Lines
        };
        if let Some(path) = hits.first().map(|hit| hit.path.clone()).filter(needs_file).or_else(only_file) {
            return self.ask_file(&path, question, context).await;
        }
        if let Some(output) = context.answer_from_hits(&hits, question).await? {
            return Ok(output);
        }
        let faults = self.workspace.index().unreadable(folder)?;
        let faults = faults.iter().take(MAX_NAMED_FAULTS).map(|(path, fault)| format!("{path} {fault}."));
        let gaps = faults.chain((unsearched > 0).then(|| format!("{unsearched} files were not searched.")));
        let footnote = fitting(gaps, self.max_bytes);
        Ok(Output { footnote, ..Output::from("The folder does not have the answer. Tell the user that.".to_owned()) })
    }

    /// Answers a question about a folder from the names of its files and the start of its README.
    async fn describe(&self, folder: &str, question: &str, context: &mut Context<'_>) -> Result<Output, ToolError> {
        let mut text = listing(&self.workspace, folder, self.max_bytes / 5);
        let readme = text.lines().find(|path| crate::base_name(path).to_lowercase().starts_with("readme"));
        if let Some(path) = readme.and_then(|path| self.workspace.file_behind(path)) {
            let (workspace, file) = (self.workspace.clone(), path.clone());
            let body = unblocked(move || workspace.reader().read_text(&file)).await.unwrap_or_default().body;
            text += &format!("\n\n{path}:\n{}", &body[..body.floor_char_boundary(self.max_bytes / 5)]);
        }
        Ok(context.answer_from("The folder's files", &text, false, question).await?.into())
    }
}
