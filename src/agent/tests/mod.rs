//! Tests of the agent loop, with a scripted model and real tools.

mod calls;
mod images;
mod review;
mod steering;
mod turns;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use claw_chat::{Error, FinishReason, Message, Request, ToolChoice};
use claw_home::{Home, ModelProfile};
use claw_testing::folder_with;
use claw_testing::scripted::{Script, Scripted, calls, finish, says};
use claw_tools::{Effect, Preview, Sandbox};

const SETTINGS: &str = "host = a\r\nport = 80";

#[derive(Default)]
struct Watcher {
    events: Vec<Event>,
    /// Answers to the next approval requests. Once they run out, every request is approved.
    approvals: VecDeque<Approval>,
    /// What the user has typed, with one entry for each time that the agent checks.
    typed: VecDeque<Option<String>>,
    needs: Vec<Need>,
}

impl Frontend for Watcher {
    fn show(&mut self, event: Event) {
        self.events.push(event);
    }

    async fn approve(&mut self, preview: &Preview, need: Need) -> Approval {
        self.needs.push(need);
        assert_eq!(self.events.last(), Some(&preview.clone().into()), "what is approved has been shown");
        self.approvals.pop_front().unwrap_or(Approval::Yes)
    }

    fn steering(&mut self) -> Option<String> {
        self.typed.pop_front().flatten()
    }
}

struct Bench {
    folder: TempDir,
    agent: Agent,
    watcher: Watcher,
    requests: Vec<Request>,
    /// The model's answers to the multiple-choice questions in `choices.toml`.
    choices: Vec<(&'static str, &'static str)>,
}

impl Bench {
    fn new(adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = folder_with([("conf/app.ini", SETTINGS), ("notes.txt", "one\n")]);
        let mut options = Options::default();
        adjust(&mut options);
        let agent = agent_in(&folder, options);
        Self { agent, folder, watcher: Watcher::default(), requests: Vec::new(), choices: Vec::new() }
    }

    fn capable() -> Self {
        Self::new(|options| options.chosen_profile = Some(ModelProfile::Capable))
    }

    fn choosing(mut self, question: &'static str, word: &'static str) -> Self {
        self.choices.push((question, word));
        self
    }

    /// Returns the names of the tools that this request lets the model call.
    fn callable(&self, request: usize) -> Vec<&str> {
        self.requests[request].callable_tools().map(|tool| tool.name.as_str()).collect()
    }

    async fn run(&mut self, goal: &str, replies: impl IntoIterator<Item = Script>) -> Result<StopReason, Error> {
        self.agent.ask(goal, None);
        self.go_on(replies).await
    }

    async fn go_on(&mut self, replies: impl IntoIterator<Item = Script>) -> Result<StopReason, Error> {
        let model =
            self.choices.iter().fold(Scripted::new(replies), |model, (question, word)| model.choosing(question, word));
        let stop_reason = self.agent.run(&model, &mut self.watcher).await;
        self.requests.extend(model.requests());
        stop_reason
    }

    fn file(&self, path: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(path)).unwrap()
    }

    fn tools_called(&self) -> Vec<&str> {
        let events = self.watcher.events.iter();
        events
            .filter_map(|event| if let Event::Call { name, .. } = event { Some(name.as_str()) } else { None })
            .collect()
    }

    fn answer_pieces(&self) -> Vec<&str> {
        let events = self.watcher.events.iter();
        events.filter_map(|event| if let Event::Answer { text } = event { Some(text.as_str()) } else { None }).collect()
    }

    /// Returns the text of the last message in this request.
    fn last_told(&self, request: usize) -> &str {
        match self.requests[request].messages.last().unwrap() {
            Message::User(content) | Message::Tool { content, .. } => content.texts().last().unwrap_or_default(),
            other => panic!("a request ends with {other:?}"),
        }
    }
}

fn agent_in(folder: &TempDir, options: Options) -> Agent {
    let workspace = Workspace::open(folder.path()).unwrap();
    let registry = Registry::standard(&workspace, Sandbox::new(&workspace, Default::default()), 6000);
    Agent::new(workspace, registry, options, 8192)
}

fn answers(answer: &str) -> Script {
    calls("finish", json!({ "answer": answer }))
}

fn answered(answer: &str) -> Result<StopReason, Error> {
    Ok(StopReason::Answered { answer: answer.into() })
}

fn reads(path: &str) -> Script {
    calls("file_read", json!({ "path": path }))
}

fn edits(path: &str) -> Script {
    calls("file_edit", json!({"path": path, "find": "80", "replace": "81"}))
}

fn runs(command: &str) -> Script {
    calls("shell_run", json!({ "command": command }))
}
