//! Chat channels (Telegram, Discord and WhatsApp), through which the user reaches the assistant from a phone.

#[macro_use]
extern crate claw_util;

mod arrivals;
mod channel;
mod discord;
mod fault;
mod fetcher;
mod http;
mod inbox;
mod markup;
pub mod pairing;
mod sender;
mod services;
mod telegram;
pub mod whatsapp;

use std::time::Instant;

use channel::{Channel, Part, required};
use claw_background::Queue;
use claw_home::ChannelConfig;
use fault::{Backoff, FIRST_PAUSE, MAX_BACKOFF};
pub use fault::{Fault, Faults};
pub use inbox::Inbox;
pub use services::{SERVICES, settings};

fn open(service: &str, config: &ChannelConfig) -> Result<Box<dyn Channel>, Fault> {
    let token = required(service, "token", &config.token)?;
    Ok(match service {
        "telegram" => Box::new(telegram::Telegram::new(config, token)?),
        "discord" => Box::new(discord::Discord::new(config, token)?),
        _ => Box::new(whatsapp::WhatsApp::new(config, token)?),
    })
}

/// Runs each channel that has a token, and restarts it when its settings change. Never returns. `transcribe`
/// returns what is said in a recording, or the reason that it cannot.
pub async fn serve(queue: &Queue, faults: &Faults, transcribe: impl AsyncFn(Vec<u8>) -> Result<String, String>) {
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
                () = run(service, &config, queue, faults, &transcribe) => {}
            }
        }
    };
    futures_util::future::join_all(SERVICES.map(follow)).await;
}

async fn run(
    service: &'static str,
    config: &ChannelConfig,
    queue: &Queue,
    faults: &Faults,
    transcribe: &impl AsyncFn(Vec<u8>) -> Result<String, String>,
) {
    faults.set_connected(service, false);
    for work in ["listening", "sending"] {
        faults.note(service, work, Ok::<_, Fault>(()));
    }
    let channel = config.token.as_ref().and_then(|_| faults.note(service, "listening", open(service, config)));
    let Some(channel) = channel else { return std::future::pending().await };
    let inbox = Inbox { queue: queue.clone(), service };
    let on_connected = || faults.set_connected(service, true);
    let listen = async {
        let mut backoff = Backoff::default();
        loop {
            let (started, mut listening) = (Instant::now(), channel.listen(&inbox, &on_connected));
            let fault = match tokio::time::timeout(10 * FIRST_PAUSE, &mut listening).await {
                Ok(fault) => fault,
                Err(_) => (faults.note(service, "listening", Ok::<_, Fault>(())), listening.await).1,
            };
            faults.set_connected(service, false);
            if started.elapsed() > MAX_BACKOFF {
                backoff = Backoff::default();
            }
            faults.note(service, "listening", Err::<(), _>(&fault));
            tokio::time::sleep(backoff.after(&fault)).await;
        }
    };
    let sender = sender::Sender { channel: channel.as_ref(), service, config, queue };
    let fetcher = fetcher::Fetcher { channel: channel.as_ref(), inbox: &inbox, transcribe };
    tokio::join!(listen, fetcher.run(), sender.run(faults));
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
