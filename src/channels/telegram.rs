//! The Telegram channel, which uses the Bot API with long polling.

use futures_util::future::BoxFuture;
use reqwest::multipart::{self, Form};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::Inbox;
use super::channel::{Channel, Part};
use super::fault::Fault;
use super::http::{self, id};
use super::inbox::{Content, Incoming};
use super::markup::Markup;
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
}

impl Telegram {
    pub fn new(config: &ChannelConfig, token: &str) -> Result<Self, Fault> {
        let url = config.url.as_deref().unwrap_or(URL).trim_end_matches('/');
        Ok(Self { client: http::client(url)?, base: format!("{url}/bot{}", token.trim_start_matches("bot")) })
    }

    fn request(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}/{method}", self.base))
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value, Fault> {
        let mut answer = http::json(self.request(method).json(&body)).await?;
        let result = answer.get_mut("result").map(Value::take);
        result.ok_or_else(|| Fault::Doubtful("it does not answer as Telegram does; check its url".into()))
    }

    /// Polls for updates until an error occurs. A request's offset acknowledges all earlier updates to Telegram.
    async fn poll(&self, inbox: &Inbox) -> Result<std::convert::Infallible, Fault> {
        let mut offset = 0;
        loop {
            let asked =
                json!({"offset": offset, "timeout": POLL_SECONDS, "allowed_updates": ["message", "callback_query"]});
            let updates = self.call("getUpdates", asked).await?;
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
    let content = match press {
        Some(press) => Content::Button(text(&press["data"])?),
        None => text(&message["text"]).map(Content::Text).or(is_private.then_some(Content::Other))?,
    };
    let user = id(&press.unwrap_or(message)["from"]["id"])?;
    Some(Incoming {
        id: id(&update["update_id"])?,
        chat: id(&message["chat"]["id"]).unwrap_or(user.clone()),
        user,
        is_private,
        content,
    })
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

    fn listen<'a>(&'a self, inbox: &'a Inbox) -> BoxFuture<'a, Fault> {
        Box::pin(async { self.poll(inbox).await.unwrap_err() })
    }

    fn send<'a>(&'a self, chat: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>> {
        let request = match part {
            // Link previews are off, because Telegram would fetch any URL that the model wrote.
            Part::Text(text) => self.request("sendMessage").json(
                &json!({"chat_id": chat, "text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": true}}),
            ),
            Part::Buttons(text, buttons) => {
                let row = Value::from_iter(buttons.iter().map(|(label, value)| json!({"text": label, "callback_data": value})));
                self.request("sendMessage").json(&json!({"chat_id": chat, "text": text, "reply_markup": {"inline_keyboard": [row]}}))
            }
            Part::File(name, bytes) => {
                let file = multipart::Part::bytes(bytes.clone()).file_name(name.clone());
                self.request("sendDocument").multipart(Form::new().text("chat_id", chat.to_owned()).part("document", file))
            }
        };
        Box::pin(async { http::json(request).await.map(drop) })
    }
}
