//! Short prompts with no tools and no history. A small model gets tasks right this way that it gets wrong with tools.

use futures_util::StreamExt;

use super::Prompts;
use super::choices::{Choice, Question};
use super::examples::Examples;
use super::fences::first_block;
use claw_chat::{Error, Event, FinishReason, Message, Model, Request, Sampling, Transcript};

/// A model wrapper for standalone prompts.
pub struct PlainModel<'a> {
    pub model: &'a dyn Model,
    pub prompts: &'a Prompts,
    /// Callback that receives every event, to show progress and count tokens.
    watch: Box<dyn FnMut(&Event) + 'a>,
}

impl<'a> PlainModel<'a> {
    pub fn new(model: &'a dyn Model, prompts: &'a Prompts, watch: impl FnMut(&Event) + 'a) -> Self {
        Self { model, prompts, watch: Box::new(watch) }
    }

    pub fn reborrow(&mut self) -> PlainModel<'_> {
        PlainModel::new(self.model, self.prompts, &mut self.watch)
    }

    pub fn window(&self) -> usize {
        self.model.window()
    }

    /// Asks one of the questions in `choices.toml` about `subject`.
    ///
    /// `None` means that the model gave no usable answer. Callers go on without one, since a model that has broken
    /// down fails the next request too.
    pub async fn choose(&mut self, name: &str, subject: &str) -> Option<Choice> {
        let question = Question::named(self.prompts, name).ok()?;
        let reply = self.complete(question.request(subject, self.model.is_steerable())).await.ok()?;
        question.read(&reply.reply.text)
    }

    /// True if the model answers the question `name` about `subject` with `word`.
    pub async fn answers(&mut self, word: &str, name: &str, subject: &str) -> bool {
        self.choose(name, subject).await.is_some_and(|choice| choice.word == word)
    }

    /// Sends `messages` after the examples called `name` in `examples.toml`, and returns the content of the reply's
    /// code block. `None` if there is no block, or it was cut off.
    pub async fn like_examples(
        &mut self,
        name: &str,
        messages: Vec<Message>,
        max_tokens: usize,
    ) -> Result<Option<String>, Error> {
        let examples = Examples::named(self.prompts, name).map_err(Error::InvalidRequest)?;
        self.block_until(examples.request(messages, max_tokens), "```", "\n```").await
    }

    /// Sends `message` after the examples called `name` in `examples.toml`, and returns a reply in JSON like theirs.
    /// With a `schema`, it is forced to satisfy that.
    pub async fn json_like_examples(
        &mut self,
        name: &str,
        message: String,
        schema: Option<serde_json::Value>,
        max_tokens: usize,
    ) -> Result<String, Error> {
        let examples = Examples::named(self.prompts, name).map_err(Error::InvalidRequest)?;
        Ok(self.complete(examples.json_request(message, schema, max_tokens)).await?.reply.text)
    }

    /// Returns the model's reply as trimmed text.
    pub async fn answer(&mut self, messages: Vec<Message>, max_tokens: usize) -> Result<String, Error> {
        let reply = self.complete(Request { messages, max_tokens: Some(max_tokens), ..Request::default() }).await?;
        Ok(reply.reply.text.trim().to_owned())
    }

    /// Returns the first non-empty line of the code block that answers the prompt.
    pub async fn line(&mut self, messages: Vec<Message>, max_tokens: usize) -> Result<Option<String>, Error> {
        let block = self
            .block_until(Request { messages, max_tokens: Some(max_tokens), ..Request::default() }, "```", "\n")
            .await?;
        Ok(block.and_then(|block| block.lines().find(|line| !line.trim().is_empty()).map(str::to_owned)))
    }

    /// Returns the content of the code block that answers the prompt. `None` if there is no block, or it was cut off.
    pub async fn block(
        &mut self,
        messages: Vec<Message>,
        fence: &str,
        max_tokens: usize,
    ) -> Result<Option<String>, Error> {
        let request = Request { messages, max_tokens: Some(max_tokens), ..Request::default() };
        self.block_until(request, fence, &format!("\n{fence}")).await
    }

    /// Returns the content of the reply's code block. If the model allows it, the reply is prefilled with the opening
    /// fence, so that the model cannot explain instead, and stops at `end`.
    pub async fn block_until(&mut self, mut request: Request, fence: &str, end: &str) -> Result<Option<String>, Error> {
        if self.model.is_steerable() {
            request.prefill = format!("{fence}\n");
            request.stop = vec![end.to_owned()];
        }
        let opening = request.prefill.clone();
        let reply = self.complete(request).await?;
        if reply.reason == Some(FinishReason::Length) {
            return Ok(None);
        }
        Ok(first_block(&(opening + &reply.reply.text)))
    }

    /// Returns one complete reply. Decoding is greedy unless the request sets a temperature.
    pub async fn complete(&mut self, mut request: Request) -> Result<Transcript, Error> {
        request.sampling = request.sampling.or(Sampling { temperature: Some(0.0), ..Sampling::default() });
        let mut events = self.model.chat(request);
        let mut transcript = Transcript::default();
        while let Some(event) = events.next().await.transpose()? {
            (self.watch)(&event);
            transcript.add(&event);
        }
        tracing::info!("plain reply: {:?}", transcript.reply.text);
        Ok(transcript)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fences::fenced;

    #[test]
    fn the_first_block_is_taken_even_if_it_is_not_closed() {
        assert_eq!(first_block("Here:\n```py\nx = 1\n```\nUse it so:\n```\nx\n```").unwrap(), "x = 1");
        assert_eq!(first_block("```\nx = 1").unwrap(), "x = 1");
        assert_eq!(first_block("x = 1"), None);
    }

    #[test]
    fn a_text_with_fences_of_its_own_stays_inside_its_block() {
        let text = "Run it:\n```sh\nmake\n```\nDone.";
        assert_eq!(first_block(&fenced(text)).unwrap(), text);
    }
}
