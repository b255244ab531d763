//! The WhatsApp channel, which uses the Cloud API. Meta delivers incoming messages to the server by signed webhook.

use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::Client;
use reqwest::multipart::{self, Form};
use serde_json::{Value, json};

use super::Inbox;
use super::arrivals::{Media, MediaKind};
use super::channel::{Channel, OnConnected, Part, required};
use super::fault::Fault;
use super::http::{self, id};
use super::inbox::{Content, Incoming};
use super::markup::{Markup, Style};
use claw_home::ChannelConfig;

pub const SERVICE: &str = "whatsapp";
const URL: &str = "https://graph.facebook.com/v25.0";
/// How often the token is checked. A temporary one expires within a day.
const CHECK_INTERVAL: Duration = Duration::from_secs(900);
/// MIME types by extension. WhatsApp accepts only a few document types, so any other file is sent as plain text under
/// its own name.
const TYPES: [(&str, &str); 4] = [
    (".pdf", "application/pdf"),
    (".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    (".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    (".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
];

/// WhatsApp's markup, which has no escape sequences.
pub(super) const MARKUP: Markup = Markup {
    limit: 4096,
    marks: [("*", "*"), ("`", "`"), ("```", "```"), ("", "")],
    escape: |character, style, text| match (character, style) {
        ('`', Style::Block) => text.push_str("`\u{200b}"),
        _ => text.push(character),
    },
};

pub(super) struct WhatsApp {
    client: Client,
    base: String,
    /// API URL of the bot's phone number.
    url: String,
    token: String,
}

/// Handles the messages and delivery failures in a webhook request. The caller must have verified its signature.
pub fn receive(inbox: &Inbox, config: &ChannelConfig, call: &Value) -> Result<(), Fault> {
    fn each(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    // One app may serve several numbers.
    let is_ours =
        |change: &&Value| change["metadata"]["phone_number_id"].as_str() == config.phone_id.as_deref().map(str::trim);
    for change in each(&call["entry"]).flat_map(|entry| each(&entry["changes"])).map(|it| &it["value"]).filter(is_ours)
    {
        for status in each(&change["statuses"]) {
            let Some(error) = each(&status["errors"]).next() else { continue };
            let reason = format!("{} ({})", error["title"], error["code"]);
            claw_home::log::warn(&format!("whatsapp has not delivered a message: {reason}"));
            let chat = id(&status["recipient_id"]).or(id(&status["recipient_user_id"]));
            chat.map_or(Ok(()), |chat| inbox.take_back(&chat, &reason))?;
        }
        each(&change["messages"]).filter_map(incoming).try_for_each(|message| inbox.accept(message))?;
    }
    Ok(())
}

fn incoming(message: &Value) -> Option<Incoming> {
    let (text, button) = (id(&message["text"]["body"]), id(&message["interactive"]["button_reply"]["id"]));
    let other = (message["type"] != "reaction").then_some(Content::Other);
    // A user who has a username may hide their phone number.
    let user = id(&message["from"]).or(id(&message["from_user_id"]))?;
    let content = text.map(Content::Text).or(button.map(Content::Button)).or_else(|| media(message)).or(other)?;
    Some(Incoming { id: id(&message["id"])?, chat: user.clone(), user, is_private: true, content })
}

fn media(message: &Value) -> Option<Content> {
    let file = &message[message["type"].as_str()?];
    let context = &message["context"];
    let is_forwarded = context["forwarded"] == true || context["frequently_forwarded"] == true;
    let kind = match message["type"].as_str()? {
        "image" => MediaKind::Image,
        "audio" if file["voice"] == true && !is_forwarded => MediaKind::Voice,
        "audio" => MediaKind::Recording,
        "document" => MediaKind::of(file["mime_type"].as_str()?)?,
        _ => return None,
    };
    let media = vec![Media { kind, source: id(&file["id"])? }];
    Some(Content::Media { caption: id(&file["caption"]).unwrap_or_default(), media, album: None })
}

impl WhatsApp {
    pub fn new(config: &ChannelConfig, token: &str) -> Result<Self, Fault> {
        required(SERVICE, "app_secret", &config.app_secret)?;
        let base = config.url.as_deref().unwrap_or(URL).trim_end_matches('/');
        let url = format!("{base}/{}", required(SERVICE, "phone_id", &config.phone_id)?);
        Ok(Self { client: http::client(base)?, base: base.into(), url, token: token.into() })
    }

    async fn upload(&self, name: &str, bytes: &[u8]) -> Result<Value, Fault> {
        let kind =
            TYPES.iter().find(|(ending, _)| name.to_lowercase().ends_with(ending)).map_or("text/plain", |it| it.1);
        let file = multipart::Part::bytes(bytes.to_vec())
            .file_name(name.to_owned())
            .mime_str(kind)
            .map_err(http::unreached)?;
        let form = Form::new().text("messaging_product", SERVICE).text("type", kind).part("file", file);
        Ok(http::json(self.client.post(format!("{}/media", self.url)).bearer_auth(&self.token).multipart(form)).await?
            ["id"]
            .clone())
    }
}

impl Channel for WhatsApp {
    fn markup(&self) -> &'static Markup {
        &MARKUP
    }

    /// WhatsApp reports a failure later for any message sent more than 24 hours after the user's last one.
    fn reports_failures_later(&self) -> bool {
        true
    }

    fn identify(&self) -> BoxFuture<'_, Result<String, Fault>> {
        let request = self.client.get(&self.url).bearer_auth(&self.token);
        Box::pin(async { Ok(id(&http::json(request).await?["display_phone_number"]).unwrap_or_default()) })
    }

    /// Messages come by webhook, so this only keeps checking the token.
    fn listen<'a>(&'a self, _: &'a Inbox, on_connected: OnConnected<'a>) -> BoxFuture<'a, Fault> {
        Box::pin(async move {
            loop {
                match self.identify().await {
                    Ok(_) => on_connected(),
                    Err(fault) => return fault,
                }
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
        })
    }

    fn download<'a>(&'a self, media_id: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Fault>> {
        Box::pin(async move {
            let lookup = self.client.get(format!("{}/{media_id}", self.base)).bearer_auth(&self.token);
            let url = id(&http::json(lookup).await?["url"]).unwrap_or_default();
            http::download(http::client(&url)?.get(url).bearer_auth(&self.token)).await
        })
    }

    fn send<'a>(&'a self, chat: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            let (kind, content) = match part {
                Part::Text(text) => ("text", json!({"body": text, "preview_url": false})),
                Part::Buttons(text, buttons) => {
                    let buttons = buttons
                        .iter()
                        .map(|(label, value)| json!({"type": "reply", "reply": {"id": value, "title": label}}));
                    (
                        "interactive",
                        json!({"type": "button", "body": {"text": text}, "action": {"buttons": Value::from_iter(buttons)}}),
                    )
                }
                Part::File(name, bytes) => {
                    ("document", json!({"id": self.upload(name, bytes).await?, "filename": name}))
                }
            };
            let address = if chat.contains('.') { "recipient" } else { "to" };
            let message = json!({"messaging_product": SERVICE, address: chat, "type": kind, kind: content});
            http::json(self.client.post(format!("{}/messages", self.url)).bearer_auth(&self.token).json(&message))
                .await
                .map(drop)
        })
    }
}
