//! Keeps each reply's [`Signatures`], and finds them again when the reply is part of a later request.
//!
//! A conversation stores neither signatures nor call ids. So a reply is identified by the model, the messages before it
//! and the name of its first call. Its content is no part of that, because the agent rewrites a call's arguments.
//! Conversations that are the same up to a reply therefore share an entry, which the latest reply replaces.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};
use std::time::Duration;

use blake3::{Hash, Hasher};

use super::signatures::Signatures;
use claw_chat::Message;
use claw_home::write_atomically;
use claw_util::locked;

const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct SignatureStore {
    /// The server's address and the model's name.
    model: String,
    /// The folder that keeps signatures for other processes. It is a cache, so a failure to use it is ignored.
    folder: Option<PathBuf>,
    known: Mutex<HashMap<Hash, Signatures>>,
    pruning: Once,
}

impl SignatureStore {
    pub fn new(model: String, folder: Option<PathBuf>) -> Self {
        Self { model, folder, known: Mutex::default(), pruning: Once::new() }
    }

    /// Keeps the signatures of a reply to `messages`. `first_call` is empty if the reply calls no tool.
    pub fn keep(&self, messages: &[Message], first_call: &str, signatures: &Signatures) {
        let mut prefix = self.empty_prefix();
        messages.iter().for_each(|message| add_message(&mut prefix, message));
        let key = key(&prefix, first_call);
        if signatures.is_empty() {
            self.remove(&key);
            return;
        }
        locked(&self.known).insert(key, signatures.clone());
        if let (Some(folder), Ok(json)) = (&self.folder, serde_json::to_vec(signatures)) {
            self.pruning.call_once(|| prune(folder));
            write_atomically(&file(folder, &key), &json).ok();
        }
    }

    /// Returns the signatures of each message, which are empty where none are known.
    pub fn find(&self, messages: &[Message]) -> Vec<Signatures> {
        let read = |key: &Hash| serde_json::from_slice(&std::fs::read(file(self.folder.as_ref()?, key)).ok()?).ok();
        let mut known = locked(&self.known);
        let mut find = |key: Hash| known.entry(key).or_insert_with(|| read(&key).unwrap_or_default()).clone();
        self.keys(messages).into_iter().map(|key| key.map(&mut find).unwrap_or_default()).collect()
    }

    /// Discards the signatures of these messages.
    pub fn forget(&self, messages: &[Message]) {
        self.keys(messages).iter().flatten().for_each(|key| self.remove(key));
    }

    fn remove(&self, key: &Hash) {
        locked(&self.known).insert(*key, Signatures::default());
        if let Some(folder) = &self.folder {
            std::fs::remove_file(file(folder, key)).ok();
        }
    }

    /// Returns the key of each assistant message, and `None` for each other message.
    fn keys(&self, messages: &[Message]) -> Vec<Option<Hash>> {
        let mut prefix = self.empty_prefix();
        let mut keys = Vec::new();
        for message in messages {
            keys.push(match message {
                Message::Assistant(reply) => Some(key(&prefix, reply.calls.first().map_or("", |call| &call.name))),
                _ => None,
            });
            add_message(&mut prefix, message);
        }
        keys
    }

    fn empty_prefix(&self) -> Hasher {
        let mut prefix = Hasher::new();
        add_texts(&mut prefix, [self.model.as_str()]);
        prefix
    }
}

fn key(prefix: &Hasher, first_call: &str) -> Hash {
    prefix.clone().update(first_call.as_bytes()).finalize()
}

fn add_message(prefix: &mut Hasher, message: &Message) {
    match message {
        Message::System(text) => add_texts(prefix, ["system", text]),
        Message::User(content) => add_texts(prefix, ["user", &content.text()]),
        Message::Tool { content, .. } => add_texts(prefix, ["tool", &content.text()]),
        Message::Assistant(reply) => {
            add_texts(prefix, ["assistant", &reply.text]);
            reply.calls.iter().for_each(|call| add_texts(prefix, ["call", &call.name, &call.arguments]));
        }
    }
}

fn add_texts<const N: usize>(prefix: &mut Hasher, texts: [&str; N]) {
    for text in texts {
        prefix.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    }
}

fn file(folder: &Path, key: &Hash) -> PathBuf {
    folder.join(format!("{}.json", key.to_hex()))
}

fn prune(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > RETENTION) {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}
