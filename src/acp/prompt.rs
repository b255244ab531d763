//! Turns the blocks of an editor's prompt into a goal.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use anyhow::{bail, ensure};
use reqwest::Url;

use claw_agent::Attachment;
use claw_chat::Image;
use claw_tools::Workspace;

#[derive(Default)]
pub struct Prompt {
    pub words: String,
    pub attachments: Vec<Attachment>,
    pub images: Vec<Image>,
    /// The workspace's files that the prompt mentions.
    pub paths: Vec<String>,
}

impl Prompt {
    pub fn read(blocks: Vec<ContentBlock>, workspace: &Workspace) -> anyhow::Result<Self> {
        let mut prompt = Self::default();
        for block in blocks {
            match block {
                ContentBlock::Text(block) => prompt.add_words(&block.text),
                ContentBlock::Image(block) => prompt.images.push(Image::from_base64(&block.data)?),
                ContentBlock::ResourceLink(link) => prompt.mention(&link.uri, None, workspace),
                ContentBlock::Resource(block) => match block.resource {
                    EmbeddedResourceResource::TextResourceContents(it) => {
                        prompt.mention(&it.uri, Some(it.text), workspace)
                    }
                    EmbeddedResourceResource::BlobResourceContents(it) => prompt.mention(&it.uri, None, workspace),
                    _ => bail!("claw cannot read that kind of attachment"),
                },
                _ => bail!("claw takes text, files and images from an editor"),
            }
        }
        ensure!(!prompt.words.trim().is_empty() || !prompt.images.is_empty(), "the message is empty");
        Ok(prompt)
    }

    fn add_words(&mut self, words: &str) {
        let is_apart = self.words.is_empty()
            || self.words.ends_with(char::is_whitespace)
            || words.starts_with(char::is_whitespace);
        self.words.extend([if is_apart { "" } else { " " }, words]);
    }

    /// Names a file of the workspace by its path, so that the tools read it. Any other text, and a selection, is attached.
    fn mention(&mut self, uri: &str, text: Option<String>, workspace: &Workspace) {
        let url = Url::parse(uri).ok();
        let file = url.as_ref().and_then(|url| url.to_file_path().ok()?.canonicalize().ok());
        let path = file.and_then(|file| Some(file.strip_prefix(workspace.root()).ok()?.to_str()?.replace('\\', "/")));
        let name = path.clone().unwrap_or_else(|| uri.to_owned());
        self.add_words(&name);
        let is_selection = url.is_some_and(|url| url.fragment().is_some());
        let text = text.filter(|_| path.is_none() || is_selection);
        self.attachments.extend(text.map(|text| Attachment { name: path.is_none().then_some(name), text }));
        self.paths.extend(path);
    }
}
