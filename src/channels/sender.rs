//! Sends one service's outbox messages in order. If the response to a send is lost, no service can tell whether that
//! part arrived, so it is sent again only when the user asks.

use std::collections::HashMap;
use std::io::Read;
use std::time::Instant;

use super::channel::{Channel, Part};
use super::fault::{Backoff, Fault, Faults};
use super::pairing;
use claw_background::{DeliveryState, OutgoingMessage, Queue, QueueError, QueueTx};
use claw_home::ChannelConfig;
use claw_tools::{Workspace, base_name, escape_control_chars};

const DOUBT: &str = "I was cut off while sending you a message. If something is missing, /again sends it.";
/// Discord's file size limit, which is the lowest of the three services.
const MAX_FILE_BYTES: u64 = 10 << 20;

pub struct Sender<'a> {
    pub channel: &'a dyn Channel,
    pub service: &'static str,
    pub config: &'a ChannelConfig,
    pub queue: &'a Queue,
}

impl Sender<'_> {
    /// Sends messages as they are queued, and never returns. A chat that is backing off does not delay other chats.
    pub async fn run(&self, faults: &Faults) {
        let mut resting = HashMap::<String, (Backoff, Instant)>::new();
        loop {
            let news = self.queue.news();
            let (outbox, started) =
                (self.queue.read(|tx| tx.outbox().pending()).unwrap_or_default().into_iter(), Instant::now());
            for message in outbox.filter(|it| {
                it.service() == self.service && matches!(it.post, DeliveryState::Due | DeliveryState::Sending)
            }) {
                let chat = message.chat.clone();
                if resting.get(&chat).is_some_and(|(_, until)| *until > started) {
                    continue;
                }
                let outcome = self.try_one(message).await;
                faults.note(self.service, "sending", outcome.as_ref());
                let mut backoff = resting.remove(&chat).map(|(backoff, _)| backoff).unwrap_or_default();
                if let Err(fault) = outcome {
                    let until = Instant::now() + backoff.after(&fault);
                    resting.insert(chat, (backoff, until));
                }
            }
            news.await;
        }
    }

    async fn try_one(&self, mut message: OutgoingMessage) -> Result<(), Fault> {
        let outcome = if message.post == DeliveryState::Sending {
            Err(Fault::Doubtful(String::new()))
        } else {
            self.deliver(&mut message).await
        };
        let keep = |post| self.store(|tx| tx.outbox().update(&OutgoingMessage { post, ..message.clone() }));
        match outcome {
            Ok(()) => Ok(()),
            Err(Fault::Refused(reason)) => {
                anstream::eprintln!(
                    "warning: a message to {} is refused: {}",
                    message.chat,
                    escape_control_chars(&reason)
                );
                keep(DeliveryState::Refused(reason))
            }
            // The notice about a doubtful delivery is simply retried, since it does no harm if it arrives twice.
            Err(Fault::Doubtful(_)) if message.text != DOUBT => self.store(|tx| {
                tx.outbox().update(&OutgoingMessage { post: DeliveryState::Doubtful, ..message.clone() })?;
                tx.outbox().add(OutgoingMessage::new(&message.chat, DOUBT))
            }),
            Err(fault) => keep(DeliveryState::Due).and(Err(fault)),
        }
    }

    async fn deliver(&self, message: &mut OutgoingMessage) -> Result<(), Fault> {
        let chat = match message.chat.split_once(':') {
            Some((_, chat)) => chat.to_owned(),
            None => {
                let admitted =
                    self.queue.read(|tx| pairing::admitted(tx, self.service, self.config)).map_err(Fault::later)?;
                let owner = admitted
                    .first()
                    .ok_or(Fault::Refused("nobody is paired; `claw channel pair` gives a code".into()))?;
                self.channel.chat_with(owner).await.map_err(|fault| match fault {
                    Fault::Doubtful(reason) => Fault::Later(reason, None),
                    fault => fault,
                })?
            }
        };
        for part in self.parts(message).iter().skip(message.sent) {
            self.store(|tx| tx.outbox().update(&OutgoingMessage { post: DeliveryState::Sending, ..message.clone() }))?;
            self.channel.send(&chat, part).await?;
            message.sent += 1;
        }
        let chat = format!("{}:{chat}", self.service);
        self.store(|tx| match self.channel.reports_failures_later() {
            true => tx.outbox().update(&OutgoingMessage {
                chat,
                sent: 0,
                post: DeliveryState::Handed(tx.now),
                ..message.clone()
            }),
            false => tx.outbox().remove(message),
        })
    }

    fn parts(&self, message: &OutgoingMessage) -> Vec<Part> {
        let texts = |text: &str| self.channel.markup().messages(text).into_iter().map(Part::Text).collect::<Vec<_>>();
        if let Some((folder, path)) = &message.file {
            let file = self.read(folder, path).map(|bytes| vec![Part::File(base_name(path).to_owned(), bytes)]);
            return file.unwrap_or_else(|error| texts(&format!("{path} is not sent: {error}")));
        }
        let buttons = message.approval.map(|(id, can_remember)| {
            let all = [("Allow", "yes"), ("Always allow", "always"), ("Decline", "no")];
            let offered = all.into_iter().filter(|&(_, word)| can_remember || word != "always");
            Part::Buttons(
                "Choose, or reply yes or no",
                offered.map(|(label, word)| (label, format!("{word}:{id}"))).collect(),
            )
        });
        texts(&message.text).into_iter().chain(buttons).collect()
    }

    fn read(&self, folder: &str, path: &str) -> anyhow::Result<Vec<u8>> {
        let (file, mut bytes) =
            (Workspace::open(folder.as_ref())?.excluding_home(&self.queue.home).open_as_named(path)?, Vec::new());
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        anyhow::ensure!(!bytes.is_empty(), "it is empty");
        Ok(bytes)
    }

    fn store(&self, change: impl FnOnce(&QueueTx) -> Result<(), QueueError>) -> Result<(), Fault> {
        self.queue.change(change).map_err(Fault::later)
    }
}
