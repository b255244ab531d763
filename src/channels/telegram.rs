//! The Telegram channel, which uses the Bot API with long polling.

use futures_util::future::BoxFuture;
use reqwest::multipart::{self, Form};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::Inbox;
use super::arrivals::{Media, MediaKind};
use super::channel::{Channel, OnConnected, Part};
use super::fault::Fault;
use super::http::{self, id};
use super::inbox::{Content, Incoming};
use super::markup::Markup;
use claw_background::split_topic;
use claw_home::ChannelConfig;

const URL: &str = "https://api.telegram.org";
const POLL_SECONDS: u32 = 50;

pub const MARKUP: Markup = Markup {
    limit: 4096,
    marks: [("<b>", "</b>"), ("<code>", "</code>"), ("<pre>", "</pre>"), ("", "")],
    escape: |character, _, text| match character {
        '<' => text.push_str("&lt;"),
        '>' => text.push_str("&gt;"),
        '&' => text.push_str("&amp;"),
        _ => text.push(character),
    },
};

pub struct Telegram {
    client: Client,
    base: String,
    /// The URL under which the bot's files are downloaded.
    files: String,
}

impl Telegram {
    pub fn new(config: &ChannelConfig, token: &str) -> Result<Self, Fault> {
        let url = config.url.as_deref().unwrap_or(URL).trim_end_matches('/');
        let bot = format!("bot{}", token.trim_start_matches("bot"));
        Ok(Self { client: http::client(url)?, base: format!("{url}/{bot}"), files: format!("{url}/file/{bot}") })
    }

    fn request(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}/{method}", self.base))
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value, Fault> {
        let mut answer = http::json(self.request(method).json(&body)).await?;
        let result = answer.get_mut("result").map(Value::take);
        result.ok_or_else(|| Fault::Doubtful("it does not answer as Telegram does; check its url".into()))
    }

    async fn send_to(&self, chat: &str, topic: Option<u64>, part: &Part) -> Result<(), Fault> {
        let message = |mut body: Value| {
            body["chat_id"] = chat.into();
            if let Some(topic) = topic {
                body["message_thread_id"] = topic.into();
            }
            self.request("sendMessage").json(&body)
        };
        let request = match part {
            // Link previews are off, because Telegram would fetch any URL that the model wrote.
            Part::Text(text) => {
                message(json!({"text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": true}}))
            }
            Part::Buttons(text, buttons) => {
                let row = buttons.iter().map(|(label, value)| json!({"text": label, "callback_data": value}));
                message(json!({"text": text, "reply_markup": {"inline_keyboard": [Value::from_iter(row)]}}))
            }
            Part::File(name, bytes) => {
                let mut form = Form::new().text("chat_id", chat.to_owned());
                if let Some(topic) = topic {
                    form = form.text("message_thread_id", topic.to_string());
                }
                let file = multipart::Part::bytes(bytes.clone()).file_name(name.clone());
                self.request("sendDocument").multipart(form.part("document", file))
            }
        };
        http::json(request).await.map(drop)
    }

    /// Polls for updates until an error occurs. A request's offset acknowledges all earlier updates to Telegram.
    async fn poll(&self, inbox: &Inbox, on_connected: OnConnected<'_>) -> Result<std::convert::Infallible, Fault> {
        let mut offset = 0;
        // The first poll returns at once, which shows that the connection works.
        let mut seconds = 0;
        loop {
            let asked = json!({"offset": offset, "timeout": seconds, "allowed_updates": ["message", "callback_query"]});
            let updates = self.call("getUpdates", asked).await?;
            on_connected();
            seconds = POLL_SECONDS;
            // Each offset is used only once, because Telegram picks a random next update ID after a week of silence.
            offset = 0;
            for update in updates.as_array().into_iter().flatten() {
                incoming(update).map_or(Ok(()), |message| inbox.accept(message))?;
                offset = update["update_id"].as_i64().unwrap_or_default().saturating_add(1);
                if let Some(press) = update["callback_query"].get("id") {
                    // The acknowledgement only stops the button's spinner, so errors are ignored.
                    drop(self.call("answerCallbackQuery", json!({"callback_query_id": press})).await);
                }
            }
        }
    }
}

fn incoming(update: &Value) -> Option<Incoming> {
    let (press, text) = (update.get("callback_query"), |text: &Value| text.as_str().map(String::from));
    let message = &press.unwrap_or(update)["message"];
    let is_private = message["chat"]["type"] == "private";
    // Telegram reports a new or renamed topic as a message, which needs no answer.
    let is_about_topic = message.as_object().is_some_and(|it| it.keys().any(|key| key.starts_with("forum_topic_")));
    let content = match press {
        Some(press) => Content::Button(text(&press["data"])?),
        None if is_about_topic => return None,
        None => text(&message["text"])
            .map(Content::Text)
            .or_else(|| media(message))
            .or(is_private.then_some(Content::Other))?,
    };
    let user = id(&press.unwrap_or(message)["from"]["id"])?;
    let mut chat = id(&message["chat"]["id"]).unwrap_or(user.clone());
    // A reply outside any topic has a thread ID too, and Telegram refuses a message that is sent to that ID.
    if let Some(topic) = message["message_thread_id"].as_u64().filter(|_| message["is_topic_message"] == true) {
        chat = format!("{chat}/{topic}");
    }
    Some(Incoming { id: id(&update["update_id"])?, chat, user, is_private, content })
}

fn media(message: &Value) -> Option<Content> {
    // A photo comes in several sizes.
    let largest = message["photo"].as_array().and_then(|sizes| sizes.iter().max_by_key(|it| it["width"].as_u64()));
    let (kind, file) = match (largest, message.get("voice"), message.get("audio")) {
        (Some(photo), ..) => (MediaKind::Image, photo),
        (_, Some(voice), _) if message["forward_origin"].is_null() => (MediaKind::Voice, voice),
        (_, Some(audio), _) | (.., Some(audio)) => (MediaKind::Recording, audio),
        _ => (MediaKind::of(message["document"]["mime_type"].as_str()?)?, &message["document"]),
    };
    let media = vec![Media { kind, source: id(&file["file_id"])? }];
    Some(Content::Media {
        caption: id(&message["caption"]).unwrap_or_default(),
        media,
        album: id(&message["media_group_id"]),
    })
}

/// True if Telegram refused a message because its topic has been deleted or closed.
fn is_topic_gone(reason: &str) -> bool {
    regex!(r"(?i)thread not found|TOPIC_(?:CLOSED|DELETED)").is_match(reason)
}

impl Channel for Telegram {
    fn markup(&self) -> &'static Markup {
        &MARKUP
    }

    fn identify(&self) -> BoxFuture<'_, Result<String, Fault>> {
        Box::pin(async {
            Ok(format!("@{}", self.call("getMe", json!({})).await?["username"].as_str().unwrap_or_default()))
        })
    }

    fn listen<'a>(&'a self, inbox: &'a Inbox, on_connected: OnConnected<'a>) -> BoxFuture<'a, Fault> {
        Box::pin(async move { self.poll(inbox, on_connected).await.unwrap_err() })
    }

    fn download<'a>(&'a self, file_id: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Fault>> {
        Box::pin(async move {
            let path = id(&self.call("getFile", json!({"file_id": file_id})).await?["file_path"]).unwrap_or_default();
            http::download(self.client.get(format!("{}/{path}", self.files))).await
        })
    }

    fn send<'a>(&'a self, address: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async {
            let (chat, topic) = split_topic(address);
            let topic = topic.map(str::parse).transpose();
            let topic = topic.map_err(|_| Fault::Refused("a topic is a number, as in telegram:1234/56".into()))?;
            match self.send_to(chat, topic, part).await {
                // Nobody writes in such a topic, so the message would never be tried again.
                Err(Fault::Refused(reason)) if topic.is_some() && is_topic_gone(&reason) => {
                    self.send_to(chat, None, part).await
                }
                outcome => outcome,
            }
        })
    }
}
