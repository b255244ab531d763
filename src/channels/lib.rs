//! Chat channels (Telegram, Discord and WhatsApp), through which the user reaches the assistant from a phone.

#[macro_use]
extern crate claw_util;

mod discord;
mod http;
mod inbox;
mod markup;
pub mod pairing;
mod sender;
mod telegram;
pub mod whatsapp;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

pub use inbox::Inbox;
use markup::Markup;

use claw_background::{Queue, WarnOnce};
use claw_home::{ChannelConfig, Config};
use claw_util::locked;

pub const SERVICES: [&str; 3] = ["telegram", "discord", "whatsapp"];
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Maximum backoff delay. Discord revokes the token of a bot that connects a thousand times in a day.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

trait Channel: Send + Sync {
    fn markup(&self) -> &'static Markup;

    /// True if the service accepts a message at once, and reports a failed delivery only later.
    fn reports_failures_later(&self) -> bool {
        false
    }

    /// Checks the credentials, and returns the bot account's name.
    fn identify(&self) -> BoxFuture<'_, Result<String, Fault>>;

    /// Passes incoming messages to the inbox until the connection fails.
    fn listen<'a>(&'a self, inbox: &'a Inbox) -> BoxFuture<'a, Fault>;

    fn send<'a>(&'a self, chat: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>>;

    /// Returns the ID of the private chat with `user`.
    fn chat_with<'a>(&'a self, user: &'a str) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async { Ok(user.to_owned()) })
    }
}

/// One message as the service sees it. An outgoing message may be sent as several parts.
enum Part {
    /// Text in the service's markup, within its length limit.
    Text(String),
    /// A short plain-text prompt, and each button's label and value.
    Buttons(&'static str, Vec<(&'static str, String)>),
    File(String, Vec<u8>),
}

/// A failed request to a chat service, classified by whether it can be retried.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// A temporary failure. The duration is the retry delay, if one is known.
    #[error("{0}")]
    Later(String, Option<Duration>),
    /// The request was sent but no response came, so it may or may not have taken effect.
    #[error("{0}")]
    Doubtful(String),
    #[error("{0}")]
    Refused(String),
}

/// The current error of each service, if any.
#[derive(Default)]
pub struct Faults(Mutex<BTreeMap<(&'static str, &'static str), WarnOnce>>);

impl Faults {
    pub fn of(&self, service: &str) -> Option<String> {
        let all = locked(&self.0);
        all.iter().filter(|((its, _), _)| *its == service).find_map(|(_, warn_once)| warn_once.0.clone())
    }

    fn note<T>(
        &self,
        service: &'static str,
        work: &'static str,
        outcome: Result<T, impl std::fmt::Display>,
    ) -> Option<T> {
        locked(&self.0).entry((service, work)).or_default().about(service, outcome)
    }
}

/// Exponential backoff. It holds the number of consecutive failures.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    fn after(&mut self, fault: &Fault) -> Duration {
        self.0 += 1;
        match fault {
            Fault::Later(_, Some(asked)) => *asked,
            _ => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.0 - 1)).min(LONGEST_PAUSE),
        }
    }
}

/// Looks up a service by name, ignoring case. Returns its canonical name and its settings.
pub fn settings<'a>(config: &'a Config, service: &str) -> anyhow::Result<(&'static str, &'a ChannelConfig)> {
    let all = [&config.channels.telegram, &config.channels.discord, &config.channels.whatsapp];
    let found = SERVICES.into_iter().zip(all).find(|(name, _)| name.eq_ignore_ascii_case(service));
    found.ok_or_else(|| anyhow::anyhow!("there is no channel \"{service:.40}\"; there are {}", SERVICES.join(", ")))
}

fn open(service: &str, config: &ChannelConfig) -> Result<Box<dyn Channel>, Fault> {
    let token = required(service, "token", &config.token)?;
    Ok(match service {
        "telegram" => Box::new(telegram::Telegram::new(config, token)?),
        "discord" => Box::new(discord::Discord::new(config, token)?),
        _ => Box::new(whatsapp::WhatsApp::new(config, token)?),
    })
}

fn required<'a>(service: &str, key: &str, value: &'a Option<String>) -> Result<&'a str, Fault> {
    let advice =
        || Fault::Refused(format!("it has no {key}; `claw config set channels.{service}.{key} VALUE` sets it"));
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).ok_or_else(advice)
}

/// Runs each channel that has a token, and restarts it when its settings change. Never returns.
pub async fn serve(queue: &Queue, faults: &Faults) {
    let follow = async |service: &'static str| {
        let read = || queue.home.config().ok().and_then(|config| Some(settings(&config, service).ok()?.1.clone()));
        loop {
            let config = read().unwrap_or_default();
            let changes = async {
                while read().is_none_or(|now| now == config) {
                    tokio::time::sleep(FIRST_PAUSE).await;
                }
            };
            tokio::select! {
                () = changes => {}
                () = run(service, &config, queue, faults) => {}
            }
        }
    };
    futures_util::future::join_all(SERVICES.map(follow)).await;
}

async fn run(service: &'static str, config: &ChannelConfig, queue: &Queue, faults: &Faults) {
    for work in ["listening", "sending"] {
        faults.note(service, work, Ok::<_, Fault>(()));
    }
    let channel = config.token.as_ref().and_then(|_| faults.note(service, "listening", open(service, config)));
    let Some(channel) = channel else { return std::future::pending().await };
    let inbox = Inbox { queue: queue.clone(), service };
    let listen = async {
        let mut backoff = Backoff::default();
        loop {
            let (started, mut listening) = (Instant::now(), channel.listen(&inbox));
            let fault = match tokio::time::timeout(10 * FIRST_PAUSE, &mut listening).await {
                Ok(fault) => fault,
                Err(_) => (faults.note(service, "listening", Ok::<_, Fault>(())), listening.await).1,
            };
            if started.elapsed() > LONGEST_PAUSE {
                backoff = Backoff::default();
            }
            faults.note(service, "listening", Err::<(), _>(&fault));
            tokio::time::sleep(backoff.after(&fault)).await;
        }
    };
    let sender = sender::Sender { channel: channel.as_ref(), service, config, queue };
    tokio::join!(listen, sender.run(faults));
}

/// Checks the credentials, and sends a test message to `chat`, or else to the first authorised user. Returns a
/// description of what was done.
pub async fn test(queue: &Queue, service: &str, chat: Option<&str>) -> anyhow::Result<String> {
    let config = queue.home.config()?;
    let (service, config) = settings(&config, service)?;
    let channel = open(service, config)?;
    let name = channel.identify().await?;
    let chat = match (chat, queue.read(|tx| pairing::admitted(tx, service, config))?.first()) {
        (Some(chat), _) => chat.trim_start_matches(&format!("{service}:")).to_owned(),
        (None, Some(user)) => channel.chat_with(user).await?,
        (None, None) => {
            return Ok(format!("The credentials of {name} are good. Nobody is paired, so nothing is sent."));
        }
    };
    channel.send(&chat, &Part::Text("This is a test message from claw".into())).await?;
    Ok(format!("The credentials of {name} are good, and a test message is sent to {service}:{chat}."))
}

/// True if `signature` is `sha256=` followed by the body's HMAC in hex, as GitHub and Meta send it.
pub fn is_signed(secret: &str, body: &[u8], signature: &[u8]) -> bool {
    use aws_lc_rs::hmac;
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body);
    let expected = claw_util::hex(tag.as_ref());
    subtle::ConstantTimeEq::ct_eq(format!("sha256={expected}").as_bytes(), &signature.to_ascii_lowercase()).into()
}
