//! The Discord channel. Messages are received over its WebSocket gateway and sent through its REST API.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt};
use reqwest::header::{AUTHORIZATION, CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE, USER_AGENT};
use reqwest::multipart::{self, Form};
use reqwest::{Client, Method, RequestBuilder, Upgraded};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::Inbox;
use super::arrivals::{Media, MediaKind};
use super::channel::{Channel, OnConnected, Part};
use super::fault::Fault;
use super::http::{self, id};
use super::inbox::{Content, Incoming};
use super::markup::{Markup, Style};
use claw_home::ChannelConfig;

const URL: &str = "https://discord.com/api/v10";
const AGENT: &str = concat!("DiscordBot (claw, ", env!("CARGO_PKG_VERSION"), ")");
/// Gateway intents for server messages and direct messages. Reading messages addressed to the bot needs no privileged
/// intent.
const INTENTS: u32 = 1 << 9 | 1 << 12;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const IS_VOICE_MESSAGE: u64 = 1 << 13;
const MAX_MISSES: u8 = 8;
const HELLO_TIME: Duration = Duration::from_secs(30);
/// Delay before reconnecting after a refusal that only the user can fix.
const LONG_WAIT: Duration = Duration::from_secs(3600);

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

pub const MARKUP: Markup = Markup {
    limit: 2000,
    marks: [("**", "**"), ("`", "`"), ("```\n", "\n```"), ("<", ">")],
    escape: |character, style, text| match (character, style) {
        // A code block has no escapes, but a zero-width space keeps a backtick from closing it.
        ('`', Style::Block) => text.push_str("`\u{200b}"),
        ('\\' | '*' | '_' | '~' | '`' | '|' | '<' | '>' | '#' | '[' | ']', Style::Plain | Style::Bold) => {
            text.extend(['\\', character])
        }
        _ => text.push(character),
    },
};

type Socket = WebSocketStream<Upgraded>;

pub struct Discord {
    client: Client,
    base: String,
    token: String,
    /// The gateway session. Resuming it makes Discord replay the events missed between two connections.
    session: Mutex<Option<Session>>,
}

struct Session {
    id: Value,
    url: String,
    sequence: Value,
    bot: String,
    /// Number of consecutive failed connection attempts.
    misses: u8,
}

impl Discord {
    pub fn new(config: &ChannelConfig, token: &str) -> Result<Self, Fault> {
        let base = config.url.as_deref().unwrap_or(URL).trim_end_matches('/').to_owned();
        Ok(Self {
            client: http::client(&base)?,
            base,
            token: token.trim_start_matches("Bot ").into(),
            session: Mutex::default(),
        })
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/{route}", self.base));
        request.header(AUTHORIZATION, format!("Bot {}", self.token)).header(USER_AGENT, AGENT)
    }

    async fn connect(&self, session: Option<&Session>) -> Result<Socket, Fault> {
        let url = match session {
            Some(session) => session.url.clone(),
            None => id(&http::json(self.request(Method::GET, "gateway/bot")).await?["url"]).unwrap_or_default(),
        };
        // Connect with an HTTP upgrade request, so that the usual proxy and offline rules apply.
        let url = format!("{}/?v=10&encoding=json", url.replacen("ws", "http", 1).trim_end_matches('/'));
        let request = http::client(&url)?.get(url).header(CONNECTION, "upgrade").header(UPGRADE, "websocket");
        let request = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, generate_key());
        let stream = request.send().await.map_err(http::unreached)?.upgrade().await.map_err(http::unreached)?;
        Ok(Socket::from_raw_socket(stream, Role::Client, None).await)
    }

    async fn follow(&self, inbox: &Inbox, on_connected: OnConnected<'_>) -> Result<Infallible, Fault> {
        let mut session = self.session.lock().await;
        let connected =
            timeout(HELLO_TIME, self.connect(session.as_ref())).await.unwrap_or_else(|_| Err(lost("is silent")));
        // Give up the session after repeated failures, because its resume URL may be gone for good.
        session.iter_mut().for_each(|it| it.misses = if connected.is_ok() { 0 } else { it.misses + 1 });
        session.take_if(|session| session.misses > MAX_MISSES);
        let mut socket = connected?;
        let (mut interval, mut beat, mut is_acknowledged) = (HELLO_TIME, Instant::now() + HELLO_TIME, false);
        loop {
            let sequence = session.as_ref().map_or(Value::Null, |session| session.sequence.clone());
            let message = tokio::select! {
                biased;
                message = socket.next() => message.and_then(Result::ok).ok_or_else(|| lost("has hung up"))?,
                () = sleep_until(beat) => {
                    std::mem::take(&mut is_acknowledged).then_some(()).ok_or_else(|| lost("is silent"))?;
                    beat = Instant::now() + interval;
                    say(&mut socket, HEARTBEAT, sequence).await?;
                    continue;
                }
            };
            let event: Value = match message {
                Message::Text(text) => serde_json::from_str(&text).unwrap_or_default(),
                Message::Close(frame) => return Err(closed(frame.map_or(0, |frame| frame.code.into()), &mut session)),
                _ => continue,
            };
            match event["op"].as_u64() {
                Some(HELLO) => {
                    interval = Duration::from_millis(
                        event["d"]["heartbeat_interval"].as_u64().unwrap_or(0).clamp(100, 600_000),
                    );
                    (beat, is_acknowledged) = (Instant::now() + interval.mul_f64(fastrand::f64()), true);
                    let properties = json!({"os": std::env::consts::OS, "browser": "claw", "device": "claw"});
                    let (op, data) = match session.as_ref() {
                        Some(session) => {
                            (RESUME, json!({"token": self.token, "session_id": session.id, "seq": sequence}))
                        }
                        None => (IDENTIFY, json!({"token": self.token, "intents": INTENTS, "properties": properties})),
                    };
                    say(&mut socket, op, data).await?;
                }
                Some(HEARTBEAT) => say(&mut socket, HEARTBEAT, sequence).await?,
                Some(HEARTBEAT_ACK) => is_acknowledged = true,
                Some(RECONNECT) => return Err(lost("asks for a new connection")),
                Some(INVALID_SESSION) => {
                    session.take_if(|_| event["d"] != true);
                    return Err(lost("has ended the session"));
                }
                Some(DISPATCH) => {
                    on_connected();
                    self.dispatch(&event, &mut session, inbox).await?;
                }
                _ => {}
            }
        }
    }

    async fn dispatch(&self, event: &Value, session: &mut Option<Session>, inbox: &Inbox) -> Result<(), Fault> {
        let (data, text) = (&event["d"], |value: &Value| id(value).unwrap_or_default());
        if event["t"] == "READY" {
            let (url, bot) = (text(&data["resume_gateway_url"]), text(&data["user"]["id"]));
            *session = Some(Session { id: data["session_id"].clone(), url, sequence: Value::Null, bot, misses: 0 });
        }
        let Some(session) = session else { return Ok(()) };
        let (id, chat, is_private) = (text(&data["id"]), text(&data["channel_id"]), data["guild_id"].is_null());
        if event["t"] == "MESSAGE_CREATE" && data["author"]["bot"] != true {
            let is_mentioned =
                data["mentions"].as_array().is_some_and(|users| users.iter().any(|it| it["id"] == *session.bot));
            let words = text(&data["content"]).replace("<@!", "<@").replace(&format!("<@{}>", session.bot), "");
            if is_private || is_mentioned {
                let content = match media(data) {
                    media if !media.is_empty() => Content::Media { caption: words, media, album: None },
                    _ if words.trim().is_empty() => Content::Other,
                    _ => Content::Text(words),
                };
                inbox.accept(Incoming { id, chat, is_private, user: text(&data["author"]["id"]), content })?;
            }
        } else if let (true, Some(value)) = (event["t"] == "INTERACTION_CREATE", data["data"]["custom_id"].as_str()) {
            let (route, user) = (
                format!("interactions/{id}/{}/callback", text(&data["token"])),
                &data.get("member").unwrap_or(data)["user"],
            );
            inbox.accept(Incoming {
                id,
                chat,
                is_private,
                user: text(&user["id"]),
                content: Content::Button(value.into()),
            })?;
            // The acknowledgement only keeps Discord from showing the button as failed, so errors are ignored.
            drop(
                timeout(
                    Duration::from_secs(3),
                    http::json(self.request(Method::POST, &route).json(&json!({"type": 6}))),
                )
                .await,
            );
        }
        session.sequence = event["s"].clone();
        Ok(())
    }
}

/// Returns the images and recordings among a message's attachments.
fn media(message: &Value) -> Vec<Media> {
    let is_voice = message["flags"].as_u64().is_some_and(|flags| flags & IS_VOICE_MESSAGE != 0);
    let media = |file: &Value| {
        let kind = if is_voice { MediaKind::Voice } else { MediaKind::of(file["content_type"].as_str()?)? };
        Some(Media { kind, source: id(&file["url"])? })
    };
    message["attachments"].as_array().into_iter().flatten().filter_map(media).collect()
}

async fn say(socket: &mut Socket, op: u64, data: Value) -> Result<(), Fault> {
    socket.send(Message::text(json!({"op": op, "d": data}).to_string())).await.map_err(|_| lost("has hung up"))
}

fn lost(how: &str) -> Fault {
    Fault::Later(format!("its gateway {how}"), None)
}

fn closed(code: u16, session: &mut Option<Session>) -> Fault {
    session.take_if(|_| matches!(code, 4003 | 4004 | 4007 | 4009..=4014));
    match code {
        4004 | 4010..=4014 => {
            Fault::Later(format!("its gateway refuses the bot with code {code}; check the token"), Some(LONG_WAIT))
        }
        _ => lost(&format!("has closed with code {code}")),
    }
}

impl Channel for Discord {
    fn markup(&self) -> &'static Markup {
        &MARKUP
    }

    fn identify(&self) -> BoxFuture<'_, Result<String, Fault>> {
        Box::pin(async {
            Ok(id(&http::json(self.request(Method::GET, "users/@me")).await?["username"]).unwrap_or_default())
        })
    }

    fn listen<'a>(&'a self, inbox: &'a Inbox, on_connected: OnConnected<'a>) -> BoxFuture<'a, Fault> {
        Box::pin(async move { self.follow(inbox, on_connected).await.unwrap_err() })
    }

    /// An attachment's URL is signed, so the token is not sent.
    fn download<'a>(&'a self, url: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Fault>> {
        Box::pin(async move { http::download(http::client(url)?.get(url).header(USER_AGENT, AGENT)).await })
    }

    fn send<'a>(&'a self, chat: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>> {
        let request = self.request(Method::POST, &format!("channels/{chat}/messages"));
        let request = match part {
            Part::Text(text) => {
                request.json(&json!({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS}))
            }
            Part::Buttons(text, buttons) => {
                let button = |(label, value): &(&str, String)| json!({"type": 2, "style": 2, "label": label, "custom_id": value});
                let row = json!({"type": 1, "components": Value::from_iter(buttons.iter().map(button))});
                request.json(&json!({"content": text, "components": [row]}))
            }
            Part::File(name, bytes) => request
                .multipart(Form::new().part("files[0]", multipart::Part::bytes(bytes.clone()).file_name(name.clone()))),
        };
        Box::pin(async { http::json(request).await.map(drop) })
    }

    fn chat_with<'a>(&'a self, user: &'a str) -> BoxFuture<'a, Result<String, Fault>> {
        let request = self.request(Method::POST, "users/@me/channels").json(&json!({"recipient_id": user}));
        Box::pin(async { Ok(id(&http::json(request).await?["id"]).unwrap_or_default()) })
    }
}
