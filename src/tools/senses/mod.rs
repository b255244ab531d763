//! Sight and hearing: has a model read a scan, an image or a recording as text.

mod files;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;

use crate::intent::unblocked;
use crate::{ToolError, Workspace};
use claw_chat::{Content, Image, Message, Model, Request, Sampling, Transcript};
use claw_content::{ContentError, Kind, Text, isolation};
use claw_prompts::Prompts;
pub(crate) use files::deadline;

/// A full page of small print takes about this many tokens.
const MAX_PAGE_TOKENS: usize = 1500;
const MAX_ANSWER_TOKENS: usize = 400;
const MAX_DESCRIPTION_TOKENS: usize = 80;

/// The vision and speech models that the user has pulled. The engine provides them, so this crate builds without it.
pub trait SenseModels: std::fmt::Debug + Send + Sync {
    fn has_vision(&self) -> bool;

    fn has_speech(&self) -> bool;

    fn open_vision(&self) -> BoxFuture<'_, Result<Box<dyn Model>, String>>;

    /// Returns what is said in a recording, a line for each segment. Dropping the future stops the work.
    fn transcribe(&self, bytes: Arc<[u8]>, note: Note) -> BoxFuture<'_, Result<String, String>>;
}

/// Shows the user a line of progress.
pub type Note = Arc<dyn Fn(String) + Send + Sync>;

/// Reads what is not text. A vision model that it opens stays open until it is dropped.
pub struct Senses<'a> {
    pub(crate) workspace: Workspace,
    pub(crate) note: Note,
    prompts: Prompts,
    /// The conversation's model, if it can see. No other is loaded then.
    chat: Option<&'a dyn Model>,
    vision: Option<Box<dyn Model>>,
}

impl<'a> Senses<'a> {
    pub fn new(workspace: &Workspace, note: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self {
            workspace: workspace.clone(),
            note: Arc::new(note),
            prompts: Prompts::default(),
            chat: None,
            vision: None,
        }
    }

    /// Uses the conversation's prompts, and its model if that can see.
    #[must_use]
    pub fn beside(self, model: &'a dyn Model, prompts: &Prompts) -> Self {
        Self { chat: model.sees_images().then_some(model), prompts: prompts.clone(), ..self }
    }

    /// True if there is a model for this kind of file.
    pub fn can_read(&self, name: &str) -> bool {
        let models = self.workspace.sense_models();
        match Kind::of(name) {
            Kind::Recording => models.is_some_and(|it| it.has_speech()),
            _ => self.chat.is_some() || models.is_some_and(|it| it.has_vision()),
        }
    }

    /// Answers a question about an image.
    pub async fn look(&mut self, image: &Image, question: &str) -> Result<String, ToolError> {
        self.ask(image, question.to_owned(), MAX_ANSWER_TOKENS).await
    }

    /// Returns the text of a file of any kind that is not in the workspace, such as an attachment.
    pub async fn read(&mut self, name: &str, bytes: Vec<u8>) -> Result<Text, ToolError> {
        let bytes: Arc<[u8]> = bytes.into();
        let (file, content) = (name.to_owned(), bytes.clone());
        let parse = move || claw_content::read_text_layer(&file, &content, isolation::TIME_LIMIT);
        let text = unblocked(move || Ok(parse())).await?.map_err(|cause| ToolError::content(name, cause))?;
        let mut pages = BTreeMap::new();
        if self.can_read(name) {
            for &page in &text.unread_pages {
                pages.insert(page, self.read_page(name, &bytes, page, text.page_starts.len()).await?);
            }
        }
        text.with_pages(pages).unless_unread(name).map_err(|cause| ToolError::content(name, cause))
    }

    /// Returns the text of the 1-based `page` out of `pages`. An image or a recording is one page.
    pub(crate) async fn read_page(
        &mut self,
        name: &str,
        bytes: &Arc<[u8]>,
        page: usize,
        pages: usize,
    ) -> Result<String, ToolError> {
        match Kind::of(name) {
            Kind::Recording => {
                let models = self.workspace.sense_models().ok_or(ToolError::content(name, ContentError::Recording))?;
                let said = models.transcribe(bytes.clone(), self.note.clone()).await;
                said.map_err(|cause| ToolError::tell_user(format!("{name} cannot be transcribed: {cause}.")))
            }
            Kind::Image => {
                (self.note)(format!("Looking at {name}."));
                let image = image(name, bytes.to_vec())?;
                let description = self.ask(&image, self.prompt("image-describe.md"), MAX_DESCRIPTION_TOKENS).await?;
                Ok(format!("{description}\n\n{}", self.text_in(&image).await?))
            }
            _ => {
                (self.note)(format!("Reading page {page} of {pages} of the scan {name}."));
                let (file, bytes) = (name.to_owned(), bytes.clone());
                let render = move || isolation::page_image(&bytes, page).map_err(|it| ToolError::content(&file, it));
                let Some(png) = unblocked(render).await? else { return Ok(String::new()) };
                self.text_in(&image(name, png)?).await
            }
        }
    }

    async fn text_in(&mut self, image: &Image) -> Result<String, ToolError> {
        let text = self.ask(image, self.prompt("image-text.md"), MAX_PAGE_TOKENS).await?;
        Ok(without_loop(&text))
    }

    fn prompt(&self, name: &str) -> String {
        self.prompts.text(name).to_owned()
    }

    async fn ask(&mut self, image: &Image, question: String, max_tokens: usize) -> Result<String, ToolError> {
        let request = Request {
            messages: vec![Message::User(Content::with_images([image.clone()], question))],
            max_tokens: Some(max_tokens),
            sampling: Sampling { temperature: Some(0.0), ..Sampling::default() },
            ..Request::default()
        };
        let mut events = self.model().await?.chat(request);
        let mut transcript = Transcript::default();
        while let Some(event) = events.next().await.transpose()? {
            transcript.add(&event);
        }
        Ok(transcript.reply.text.trim().to_owned())
    }

    async fn model(&mut self) -> Result<&dyn Model, ToolError> {
        if let Some(chat) = self.chat {
            return Ok(chat);
        }
        let model = match self.vision.take() {
            Some(model) => model,
            None => {
                let models = self.workspace.sense_models().filter(|it| it.has_vision());
                let opened = models.ok_or(ToolError::content("This", ContentError::Image))?.open_vision().await;
                opened.map_err(|cause| ToolError::tell_user(format!("The vision model cannot be used: {cause}.")))?
            }
        };
        Ok(&**self.vision.insert(model))
    }
}

pub(crate) fn image(name: &str, bytes: Vec<u8>) -> Result<Image, ToolError> {
    Image::new(bytes).map_err(|cause| ToolError::tell_user(format!("{name} {cause}.")))
}

/// Cuts a text where it starts to repeat a few lines up to its end, as a small model does until its tokens run out.
/// Fewer repeats are kept, since a receipt may well list an item several times.
fn without_loop(text: &str) -> String {
    const MAX_PERIOD_LINES: usize = 8;
    const MIN_REPEATED_LINES: usize = 24;

    let lines: Vec<_> = text.lines().collect();
    // The last line is left out of the comparison, since the token limit may have cut it short.
    let whole = &lines[..lines.len().saturating_sub(1)];
    let repeated = |period| whole.iter().rev().zip(whole.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
    match (1..=MAX_PERIOD_LINES).map(repeated).find(|&count| count >= MIN_REPEATED_LINES) {
        Some(count) => whole[..whole.len() - count].join("\n"),
        None => text.to_owned(),
    }
}
