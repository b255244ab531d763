//! Handles incoming chat messages. All effects of a message are stored in one transaction, so a redelivered message is
//! processed only once.

use rusqlite::{OptionalExtension, params};

use super::arrivals::{self, Arrival, Media};
use super::fault::Fault;
use super::fetcher::Fetched;
use super::{pairing, services};
use claw_agent::History;
use claw_background::{
    Answer, Decision, DeliveryState, Job, JobSpec, Kind, OutgoingMessage, Queue, QueueError, QueueTx, RepairCommand,
    folder_for, split_topic,
};
use claw_home::Config;
use claw_tools::{Found, Workspace, listing};

const HELP: &str = "Write to me, or send a photo or a voice note.\n/new starts a new conversation\n/stop stops what I am doing\n\
    /status tells what that is\n/files FOLDER lists files\n/get FILE sends one\n/again repeats what may not have arrived\n\
    /repair proposes a fix for what has failed";
/// How long message IDs are kept to detect duplicates. WhatsApp retries a delivery for up to a week.
const MEMORY_MILLISECONDS: i64 = 8 * 24 * 3600 * 1000;
const LISTING_BYTES: usize = 3000;
/// Maximum number of unfinished messages for one chat.
const MAX_WAITING: usize = 20;

pub struct Inbox {
    pub queue: Queue,
    pub service: &'static str,
}

pub(super) struct Incoming {
    /// Message ID, unique within the service.
    pub id: String,
    /// ID of the chat, followed by a slash and the ID of the topic if the message is in one.
    pub chat: String,
    pub user: String,
    /// True if nobody else is in the chat.
    pub is_private: bool,
    pub content: Content,
}

pub(super) enum Content {
    Text(String),
    /// A button press, with the button's value.
    Button(String),
    /// Photos or recordings, with their caption, and the id of their album if they are part of one.
    Media {
        caption: String,
        media: Vec<Media>,
        album: Option<String>,
    },
    /// A video, a sticker or the like.
    Other,
}

/// Context for handling one message from an authorised user.
struct IncomingMessage<'a> {
    inbox: &'a Inbox,
    tx: &'a QueueTx<'a>,
    config: &'a Config,
    /// The chat's address, followed by the bare service name if messages addressed to the service go to this chat.
    names: Vec<&'a str>,
    user: &'a str,
    is_private: bool,
    agents: Vec<String>,
}

impl Inbox {
    /// Marks the messages recently sent to a chat as undelivered. They are sent again after that chat's next message.
    pub(super) fn take_back(&self, chat: &str, reason: &str) -> Result<(), Fault> {
        let refuse = |tx: &QueueTx| {
            let mut outbox = tx.outbox().handed_to(&format!("{}:{chat}", self.service))?.into_iter();
            outbox.try_for_each(|message| {
                tx.outbox().update(&OutgoingMessage { post: DeliveryState::Refused(reason.to_owned()), ..message })
            })
        };
        self.queue.change(refuse).map_err(Fault::later)
    }

    /// Handles one incoming message. On an error nothing is stored, and the service must deliver the message again.
    pub(super) fn accept(&self, Incoming { id, chat, user, is_private, content }: Incoming) -> Result<(), Fault> {
        let (service, chat) = (self.service, format!("{}:{chat}", self.service));
        let accept = |tx: &QueueTx| {
            let config = self.queue.home.config()?;
            let has_paired = matches!(&content, Content::Text(text) if pairing::redeem(tx, service, &user, text)?);
            let Some(incoming) = self.admit(tx, &config, &chat, &user, is_private)? else { return Ok(()) };
            if !tx.is_new(&format!("{service}:{id}"), MEMORY_MILLISECONDS)? {
                return Ok(());
            }
            tx.outbox().handed_to(&chat)?.iter().try_for_each(|message| tx.outbox().remove(message))?;
            incoming.resend(|post| matches!(post, DeliveryState::Refused(_)))?;
            incoming.reply(match content {
                _ if has_paired => Ok(Some(format!("You are paired. {HELP}"))),
                Content::Text(text) => incoming.text(text.trim()),
                Content::Button(value) => incoming.button(&value),
                Content::Media { caption, media, album } => {
                    incoming.say(Arrival { words: caption.trim().into(), media, album, ..Arrival::default() })
                }
                Content::Other => Ok(Some("I can read only text, images and recordings.".into())),
            })
        };
        self.queue.change(accept).map_err(Fault::later)
    }

    /// Replaces an arrival with its job, or with the reply that gives the reason why there is none.
    pub(super) fn complete(&self, arrival: &Arrival, fetched: Result<Fetched, String>) -> Result<(), Fault> {
        let complete = |tx: &QueueTx| {
            if !arrivals::is_current(tx, arrival)? {
                return Ok(());
            }
            arrivals::remove(tx, arrival)?;
            let config = self.queue.home.config()?;
            // The sender may have been unpaired meanwhile.
            let Some(incoming) = self.admit(tx, &config, &arrival.chat, &arrival.user, arrival.is_private)? else {
                return Ok(());
            };
            incoming.reply(fetched.map_err(QueueError::Refused).and_then(|Fetched { spec, heard }| {
                // The sender sees what was heard, since a speech model makes mistakes.
                incoming.reply(Ok(heard.map(|heard| format!("I heard: {heard}"))))?;
                incoming.route(spec)
            }))
        };
        self.queue.change(complete).map_err(Fault::later)
    }

    /// Returns the context for a message, or `None` if its sender is not authorised.
    fn admit<'a>(
        &'a self,
        tx: &'a QueueTx<'a>,
        config: &'a Config,
        chat: &'a str,
        user: &'a str,
        is_private: bool,
    ) -> Result<Option<IncomingMessage<'a>>, QueueError> {
        let settings = services::settings(config, self.service).map_err(|it| QueueError::Refused(it.to_string()))?.1;
        let Some(rank) = pairing::admitted(tx, self.service, settings)?.iter().position(|it| it == user) else {
            return Ok(None);
        };
        let names = [chat].into_iter().chain((is_private && rank == 0).then_some(self.service)).collect();
        let agents = Vec::from_iter(settings.agent.clone());
        Ok(Some(IncomingMessage { inbox: self, tx, config, names, user, is_private, agents }))
    }
}

type Reply = Result<Option<String>, QueueError>;

impl IncomingMessage<'_> {
    /// Posts a reply, or the reason for a refusal.
    fn reply(&self, reply: Reply) -> Result<(), QueueError> {
        let text = match reply {
            Ok(text) => text,
            Err(error @ QueueError::Database(_)) => return Err(error),
            Err(error) => Some(format!("That is not done: {error}.")),
        };
        text.map_or(Ok(()), |text| self.tx.outbox().add(OutgoingMessage::new(self.names[0], text)))
    }

    fn text(&self, text: &str) -> Reply {
        let say = || self.say(Arrival { words: text.into(), ..Arrival::default() });
        // In a group, Telegram puts the bot's name after a command.
        let command = regex!(r"(?is)^/([a-z]+)(?:@\w+)?(?:\s+(.*))?$").captures(text);
        let Some(command) = command else { return say() };
        let rest = command.get(2).map_or("", |rest| rest.as_str());
        Ok(Some(match command[1].to_lowercase().as_str() {
            "new" => {
                self.stop()?;
                self.tx.sql.execute("UPDATE chats SET conversation = NULL WHERE chat = ?", [self.names[0]])?;
                "This is a new conversation.".into()
            }
            "stop" if !rest.is_empty() => {
                let job = self.open_with_topics()?.into_iter().find(|job| job.id.to_string() == rest);
                let job = job.ok_or_else(|| QueueError::Refused("/status shows the tasks of this chat".into()))?;
                format!("Task {} is cancelled.", self.tx.cancel(job.id)?.id)
            }
            "stop" if self.stop()? => "Stopped.".into(),
            "stop" => "I am not answering anything. /stop and its number cancels a task.".into(),
            "status" => return self.status(),
            "files" | "ls" | "get" => return self.fetch(rest),
            "again" if self.resend(|post| *post == DeliveryState::Doubtful)? => return Ok(None),
            "again" => "As far as I know, everything has arrived.".into(),
            "repair" => {
                return self.repair(RepairCommand::Propose((!rest.is_empty()).then(|| number(rest)).transpose()?));
            }
            "approve" => return self.repair(RepairCommand::Decide(number(rest)?, Decision::Approve)),
            "reject" => return self.repair(RepairCommand::Decide(number(rest)?, Decision::Reject)),
            "rollback" => return self.repair(RepairCommand::Decide(number(rest)?, Decision::Rollback)),
            "yes" | "no" | "always" => return say(),
            _ => HELP.into(),
        }))
    }

    /// Stores a command about repairs, which change the whole installation and so are for the owner alone.
    fn repair(&self, command: RepairCommand) -> Reply {
        if self.names.len() == 1 || !self.agents.is_empty() {
            return Err(QueueError::Refused(
                "repairs are for the first paired person, in a private chat with the main agent".into(),
            ));
        }
        self.tx.add_repair_command(self.names[0], command)?;
        Ok(matches!(command, RepairCommand::Propose(_)).then(|| "I am looking for what has failed.".into()))
    }

    /// Passes a message on to the agent. It waits if it has media, or if an earlier message of the chat still does.
    fn say(&self, message: Arrival) -> Reply {
        let earlier = self.arrivals()?;
        if self.messages()?.len() + earlier.len() >= MAX_WAITING {
            return Err(QueueError::Refused(format!("{MAX_WAITING} messages are already waiting; /status shows them")));
        } else if message.media.is_empty() && earlier.is_empty() {
            return self.route(JobSpec { words: message.words, ..JobSpec::default() });
        }
        let (chat, user) = (self.names[0].into(), self.user.into());
        arrivals::add(self.tx, Arrival { chat, user, is_private: self.is_private, ..message }).map(|()| None)
    }

    fn route(&self, spec: JobSpec) -> Reply {
        let spec = JobSpec {
            agents: self.agents.clone(),
            chat: Some(self.names[0].into()),
            is_owners: self.names.len() > 1,
            ..spec
        };
        claw_background::route_message(self.tx, self.conversation()?, &self.names, spec).map(|_| None)
    }

    fn button(&self, value: &str) -> Reply {
        let (word, id) = value.split_once(':').unwrap_or_default();
        let answer = match word {
            "yes" => Answer::Once,
            "always" => Answer::Always,
            _ => Answer::No,
        };
        claw_background::answer_question(self.tx, id.parse().unwrap_or_default(), answer).map(|_| None)
    }

    /// Cancels this chat's unfinished messages. Returns true if there were any.
    fn stop(&self) -> Result<bool, QueueError> {
        let arrivals = self.arrivals()?;
        arrivals.iter().try_for_each(|arrival| arrivals::remove(self.tx, arrival))?;
        let messages = self.messages()?;
        messages.iter().try_for_each(|job| self.tx.cancel(job.id).map(drop))?;
        Ok(!messages.is_empty() || !arrivals.is_empty())
    }

    /// Reports this chat's unfinished jobs. Open questions are asked again, since they may have scrolled out of view.
    fn status(&self) -> Reply {
        let jobs = self.open_with_topics()?;
        let lines: Vec<_> = jobs
            .iter()
            .map(|job| format!("{} {} is {}: {}", job.spec.kind, job.id, job.state, job.summary_line()))
            .chain(self.arrivals()?.first().map(|_| "I am reading your photo or recording.".to_owned()))
            .collect();
        self.tx.outbox().add(OutgoingMessage::new(
            self.names[0],
            if lines.is_empty() { "I am idle.".into() } else { lines.join("\n") },
        ))?;
        let mut asked = jobs.iter().filter_map(|job| Some(job.asking(self.names[0], job.open_question()?)));
        asked.try_for_each(|message| self.tx.outbox().add(message)).map(|()| None)
    }

    /// Lists a folder, or sends a file.
    fn fetch(&self, path: &str) -> Reply {
        let refused = |error: &dyn ToString| QueueError::Refused(error.to_string());
        if !claw_assistant::AgentPermissions::of(self.config, &self.agents)?.admits("file_read") {
            return Err(refused(&"this chat's agent may not read files"));
        }
        let folder = self.tx.folder_of(self.conversation()?)?.unwrap_or_default();
        let workspace =
            Workspace::open(folder.as_ref()).map_err(|it| refused(&it))?.excluding_home(&self.inbox.queue.home);
        match workspace.find(if path.is_empty() { "." } else { path }) {
            Ok(Found::Folder(path)) => Ok(Some(listing(&workspace, &path, LISTING_BYTES))),
            Ok(Found::File(path) | Found::SameNameElsewhere(path)) => self
                .tx
                .outbox()
                .add(OutgoingMessage { file: Some((folder, path)), ..OutgoingMessage::new(self.names[0], "") })
                .map(|()| None),
            _ => Err(refused(&"the workspace has no such file or folder; /files lists them")),
        }
    }

    /// Queues this chat's outbox messages again if their state matches `is_wanted`. Returns true if there were any.
    fn resend(&self, is_wanted: fn(&DeliveryState) -> bool) -> Result<bool, QueueError> {
        let mut outbox = self.tx.outbox().pending()?;
        outbox.retain(|message| self.names.contains(&message.chat.as_str()) && is_wanted(&message.post));
        outbox.iter().try_for_each(|message| {
            self.tx.outbox().update(&OutgoingMessage { post: DeliveryState::Due, ..message.clone() })
        })?;
        Ok(!outbox.is_empty())
    }

    fn arrivals(&self) -> Result<Vec<Arrival>, QueueError> {
        arrivals::of_chat(self.tx, self.names[0])
    }

    fn messages(&self) -> Result<Vec<Job>, QueueError> {
        Ok(self.open()?.into_iter().filter(|job| job.spec.kind == Kind::Message).collect())
    }

    fn open(&self) -> Result<Vec<Job>, QueueError> {
        let is_here = |job: &Job| job.spec.chat.as_deref().is_some_and(|chat| self.names.contains(&chat));
        Ok(self.tx.open()?.into_iter().filter(is_here).collect())
    }

    /// Like [`Self::open`], but a chat also has the jobs of its topics, since nobody can write in a closed topic.
    fn open_with_topics(&self) -> Result<Vec<Job>, QueueError> {
        let is_here = |job: &Job| job.spec.chat.as_deref().is_some_and(|chat| is_within(chat, &self.names));
        Ok(self.tx.open()?.into_iter().filter(is_here).collect())
    }

    /// Returns the ID of the chat's conversation. A new one is created if there is none or the agent's folder changed.
    fn conversation(&self) -> Result<i64, QueueError> {
        let (sql, chat) = (self.tx.sql, self.names[0]);
        let folder = folder_for(&self.inbox.queue.home, self.config, &self.agents)?;
        let query = "SELECT id FROM chats JOIN conversations ON id = conversation WHERE chat = ? AND folder = ?";
        if let Some(id) = sql.query_row(query, [chat, &folder], |row| row.get(0)).optional()? {
            return Ok(id);
        }
        let id = History::create(sql, &folder, false)?;
        sql.execute("REPLACE INTO chats VALUES (?, ?, ?)", params![chat, self.user, id])?;
        Ok(id)
    }
}

fn number(text: &str) -> Result<i64, QueueError> {
    text.parse().map_err(|_| QueueError::Refused("put a number after the command".into()))
}

/// True if `address` is one of `names`, or a topic in one of them.
fn is_within(address: &str, names: &[&str]) -> bool {
    names.contains(&address) || names.contains(&split_topic(address).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chat_reaches_its_topics_and_a_topic_only_itself() {
        for (name, is_reached) in [("t:1", true), ("t:1/5", true), ("t:1/6", false), ("t:2", false), ("t", false)] {
            assert_eq!(is_within("t:1/5", &[name]), is_reached, "{name}");
        }
    }
}
