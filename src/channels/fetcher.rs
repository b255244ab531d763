//! Turns one service's arrivals into messages, in order: downloads their photos, and transcribes their recordings.

use super::arrivals::{self, Arrival, MediaKind};
use super::channel::Channel;
use super::fault::{Backoff, Fault};
use super::inbox::Inbox;
use claw_agent::Attachment;
use claw_background::{JobSpec, QueueTx, WarnOnce, now};
use claw_chat::Image;

const MAX_TRIES: u8 = 5;
/// How long an album is left to wait for its next photo.
const ALBUM_MILLISECONDS: u64 = 1500;
/// The words of a message that came as a recording alone.
const WORDS_FOR_RECORDING: &str = "What is said in this recording?";

/// An arrival with its media read.
pub struct Fetched {
    pub spec: JobSpec,
    /// The transcript of the sender's voice note, if there is one.
    pub heard: Option<String>,
}

pub struct Fetcher<'a, T> {
    pub channel: &'a dyn Channel,
    pub inbox: &'a Inbox,
    /// Returns what is said in a recording, or the reason that it cannot.
    pub transcribe: &'a T,
}

impl<T: AsyncFn(Vec<u8>) -> Result<String, String>> Fetcher<'_, T> {
    /// Handles arrivals as they are stored, and never returns.
    pub async fn run(&self) {
        let Inbox { queue, service } = self.inbox;
        let mut warn_once = WarnOnce::default();
        let mut backoff = Backoff::default();
        loop {
            let news = queue.news();
            let first = queue.read(|tx| arrivals::of_service(tx, service)).unwrap_or_default().into_iter().next();
            let is_whole = |it: &Arrival| it.album.is_none() || now().abs_diff(it.time) > ALBUM_MILLISECONDS;
            let Some(arrival) = first.filter(is_whole) else {
                news.await;
                continue;
            };
            let outcome = self.try_one(arrival).await;
            warn_once.about(service, outcome.as_ref());
            match outcome {
                Ok(()) => backoff = Backoff::default(),
                Err(fault) => tokio::time::sleep(backoff.after(&fault)).await,
            }
        }
    }

    /// Returns an error if the arrival is to be tried again.
    async fn try_one(&self, arrival: Arrival) -> Result<(), Fault> {
        // The try is counted first, so that a recording that crashes the server does not do so for ever.
        let arrival = Arrival { tries: arrival.tries.saturating_add(1), ..arrival };
        let count =
            |tx: &QueueTx| if arrivals::is_current(tx, &arrival)? { arrivals::update(tx, &arrival) } else { Ok(()) };
        self.inbox.queue.change(count).map_err(Fault::later)?;
        if arrival.tries > MAX_TRIES {
            return self
                .inbox
                .complete(&arrival, Err("claw was cut off each time that it read this; send it again".into()));
        }
        let fetched = tokio::select! {
            fetched = self.fetch(&arrival) => fetched,
            () = self.cancellation(&arrival) => return Ok(()),
        };
        match fetched {
            Ok(fetched) => self.inbox.complete(&arrival, Ok(fetched)),
            Err(Fault::Refused(reason)) => self.inbox.complete(&arrival, Err(reason)),
            Err(fault) if arrival.tries < MAX_TRIES => Err(fault),
            Err(fault) => {
                self.inbox.complete(&arrival, Err(format!("the file cannot be fetched ({fault}); send it again")))
            }
        }
    }

    async fn cancellation(&self, arrival: &Arrival) {
        let queue = &self.inbox.queue;
        while queue.read(|tx| arrivals::is_current(tx, arrival)).unwrap_or(true) {
            queue.news().await;
        }
    }

    async fn fetch(&self, arrival: &Arrival) -> Result<Fetched, Fault> {
        let mut spec = JobSpec { words: arrival.words.clone(), ..JobSpec::default() };
        let mut recordings = Vec::new();
        let mut heard = None;
        for media in &arrival.media {
            let bytes = self.channel.download(&media.source).await.map_err(|fault| match fault {
                Fault::Refused(reason) => Fault::Refused(format!("the file cannot be fetched: {reason}")),
                fault => fault,
            })?;
            match media.kind {
                MediaKind::Image => {
                    let image = Image::new(bytes).map_err(|error| Fault::Refused(format!("the file {error}")))?;
                    spec.images.push(image.into());
                }
                MediaKind::Voice => {
                    let said = self.listen_to(bytes).await?;
                    spec.words = format!("{}\n{said}", spec.words).trim().to_owned();
                    heard = Some(said);
                }
                MediaKind::Recording => {
                    let name = Some("transcript of a recording".to_owned());
                    recordings.push(Attachment { name, text: self.listen_to(bytes).await? });
                }
            }
        }
        spec.input = Attachment::join(&recordings);
        spec.is_foreign = spec.input.is_some();
        if spec.words.is_empty() && spec.input.is_some() {
            spec.words = WORDS_FOR_RECORDING.to_owned();
        }
        Ok(Fetched { spec, heard })
    }

    async fn listen_to(&self, recording: Vec<u8>) -> Result<String, Fault> {
        match (self.transcribe)(recording).await.map_err(Fault::Refused)?.trim() {
            "" => Err(Fault::Refused("I heard no speech in the recording".into())),
            said => Ok(said.to_owned()),
        }
    }
}
