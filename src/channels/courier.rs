//! Sends the letters of one service, in order. No service can tell whether a part has arrived whose answer was lost,
//! so that part is not sent again unasked.

use std::collections::HashMap;
use std::io::Read;
use std::time::Instant;

use super::{Backoff, Channel, Fault, Faults, Part, pairing};
use crate::background::{Ledger, Letter, Post, Queue, QueueError};
use crate::home::ChannelConfig;
use crate::tools::{Workspace, base_name, harmless};

const DOUBT: &str = "I was cut off while sending you a message. If something is missing, /again sends it.";
/// What Discord takes, which is the least.
const MAX_FILE_BYTES: u64 = 10 << 20;

pub struct Courier<'a> {
    pub channel: &'a dyn Channel,
    pub service: &'static str,
    pub config: &'a ChannelConfig,
    pub queue: &'a Queue,
}

impl Courier<'_> {
    /// Never returns. A chat that has to wait holds up no other.
    pub async fn run(&self, faults: &Faults) {
        let mut resting = HashMap::<String, (Backoff, Instant)>::new();
        loop {
            let news = self.queue.news();
            let (letters, started) =
                (self.queue.read(|ledger| ledger.letters()).unwrap_or_default().into_iter(), Instant::now());
            for letter in
                letters.filter(|it| it.service() == self.service && matches!(it.post, Post::Due | Post::Sending))
            {
                let chat = letter.chat.clone();
                if resting.get(&chat).is_some_and(|(_, until)| *until > started) {
                    continue;
                }
                let outcome = self.try_one(letter).await;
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

    async fn try_one(&self, mut letter: Letter) -> Result<(), Fault> {
        let outcome = if letter.post == Post::Sending {
            Err(Fault::Doubtful(String::new()))
        } else {
            self.deliver(&mut letter).await
        };
        let keep = |post| self.store(|ledger| ledger.amend(&Letter { post, ..letter.clone() }));
        match outcome {
            Ok(()) => Ok(()),
            Err(Fault::Refused(reason)) => {
                anstream::eprintln!("warning: a message to {} is refused: {}", letter.chat, harmless(&reason));
                keep(Post::Refused(reason))
            }
            // The notice itself can do no harm by coming twice.
            Err(Fault::Doubtful(_)) if letter.text != DOUBT => self.store(|ledger| {
                ledger.amend(&Letter { post: Post::Doubtful, ..letter.clone() })?;
                ledger.post(Letter::new(&letter.chat, DOUBT))
            }),
            Err(fault) => keep(Post::Due).and(Err(fault)),
        }
    }

    async fn deliver(&self, letter: &mut Letter) -> Result<(), Fault> {
        let chat = match letter.chat.split_once(':') {
            Some((_, chat)) => chat.to_owned(),
            None => {
                let admitted =
                    self.queue.read(|ledger| pairing::admitted(ledger, self.service, self.config)).map_err(later)?;
                let owner = admitted
                    .first()
                    .ok_or(Fault::Refused("nobody is paired; `claw channel pair` gives a code".into()))?;
                self.channel.chat_with(owner).await.map_err(|fault| match fault {
                    Fault::Doubtful(reason) => Fault::Later(reason, None),
                    fault => fault,
                })?
            }
        };
        for part in self.parts(letter).iter().skip(letter.sent) {
            self.store(|ledger| ledger.amend(&Letter { post: Post::Sending, ..letter.clone() }))?;
            self.channel.send(&chat, part).await?;
            letter.sent += 1;
        }
        let chat = format!("{}:{chat}", self.service);
        self.store(|ledger| match self.channel.reports_failures_later() {
            true => ledger.amend(&Letter { chat, sent: 0, post: Post::Handed(ledger.now), ..letter.clone() }),
            false => ledger.discard(letter),
        })
    }

    fn parts(&self, letter: &Letter) -> Vec<Part> {
        let texts = |text: &str| self.channel.markup().messages(text).into_iter().map(Part::Text).collect::<Vec<_>>();
        if let Some((folder, path)) = &letter.file {
            let file = self.read(folder, path).map(|bytes| vec![Part::File(base_name(path).to_owned(), bytes)]);
            return file.unwrap_or_else(|error| texts(&format!("{path} is not sent: {error}")));
        }
        let buttons = letter.approval.map(|(id, can_remember)| {
            let all = [("Allow", "yes"), ("Always allow", "always"), ("Decline", "no")];
            let offered = all.into_iter().filter(|&(_, word)| can_remember || word != "always");
            Part::Buttons(
                "Choose, or reply yes or no",
                offered.map(|(label, word)| (label, format!("{word}:{id}"))).collect(),
            )
        });
        texts(&letter.text).into_iter().chain(buttons).collect()
    }

    fn read(&self, folder: &str, path: &str) -> anyhow::Result<Vec<u8>> {
        let (file, mut bytes) =
            (Workspace::open(folder.as_ref())?.beside(&self.queue.home).open_as_named(path)?, Vec::new());
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        anyhow::ensure!(!bytes.is_empty(), "it is empty");
        Ok(bytes)
    }

    fn store(&self, change: impl FnOnce(&Ledger) -> Result<(), QueueError>) -> Result<(), Fault> {
        self.queue.change(change).map_err(later)
    }
}

fn later(error: QueueError) -> Fault {
    Fault::Later(error.to_string(), None)
}
