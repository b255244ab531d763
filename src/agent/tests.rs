//! The loop, on a scripted model and real tools.

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::chat::FinishReason;
use crate::testing::folder_with;
use crate::testing::scripted::{Script, Scripted, calls, finish, says};
use crate::tools::Preview;

const SETTINGS: &str = "host = a\r\nport = 80";

struct Watcher {
    events: Vec<Event>,
    approves: bool,
}

impl Frontend for Watcher {
    fn show(&mut self, event: Event) {
        self.events.push(event);
    }

    async fn approve(&mut self, preview: &Preview) -> bool {
        assert_eq!(self.events.last(), Some(&preview.clone().into()), "what is approved has been shown");
        self.approves
    }
}

struct Bench {
    folder: TempDir,
    agent: Agent,
    watcher: Watcher,
    requests: Vec<Request>,
}

impl Bench {
    fn new(adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = folder_with([("conf/app.ini", SETTINGS), ("notes.txt", "one\n")]);
        let sampling = Sampling::default();
        let mut options =
            Options { system: None, tools: true, think: false, schema: None, max_steps: 12, max_tokens: 99, sampling };
        adjust(&mut options);
        let agent = Agent::new(Workspace::open(folder.path()).unwrap(), options, 8192);
        Self { folder, agent, watcher: Watcher { events: Vec::new(), approves: true }, requests: Vec::new() }
    }

    async fn run(&mut self, goal: &str, replies: impl IntoIterator<Item = Script>) -> Result<Ending, Error> {
        let model = Scripted::new(replies);
        self.agent.ask(goal, None);
        let ending = self.agent.run(&model, &mut self.watcher).await;
        self.requests.extend(model.requests());
        ending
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

    /// The text of the last message in this request.
    fn last_told(&self, request: usize) -> &str {
        match self.requests[request].messages.last().unwrap() {
            Message::User(text) | Message::Tool { content: text, .. } => text,
            other => panic!("a request ends with {other:?}"),
        }
    }
}

fn answers(answer: &str) -> Script {
    calls("finish", json!({ "answer": answer }))
}

fn answered(answer: &str) -> Result<Ending, Error> {
    Ok(Ending::Answered { answer: answer.into() })
}

fn reads(path: &str) -> Script {
    calls("file_read", json!({ "path": path }))
}

fn edits(path: &str) -> Script {
    calls("file_edit", json!({"path": path, "find": "80", "replace": "81"}))
}

#[tokio::test]
async fn a_goal_comes_with_the_files_and_its_hits_and_the_answer_streams() {
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.run("Which port?", [reads("conf/app.ini"), answers("80\n")]).await, answered("80\n"));
    assert_eq!(
        bench.last_told(0),
        "Files:\nnotes.txt\nconf/app.ini\n\nSearch hits:\nconf/app.ini:2| port = 80\n\nWhich port?"
    );
    assert!(bench.last_told(1).contains("2| port = 80"));
    assert_eq!(bench.answer_pieces(), ["8", "0", "\n"]);
    assert!(bench.requests.iter().all(|request| request.tool_choice == ToolChoice::Required && request.single_call));
}

#[tokio::test]
async fn requests_only_grow_across_steps_and_goals() {
    let mut bench = Bench::new(|options| options.system = Some("Be brief.".into()));
    bench.run("First", [reads("notes.txt"), answers("1")]).await.unwrap();
    bench.run("Second", [answers("2")]).await.unwrap();
    for pair in bench.requests.windows(2) {
        assert!(pair[1].messages.starts_with(&pair[0].messages) && pair[1].now == pair[0].now);
    }
    assert_eq!(bench.last_told(2), "Second", "a file list that has not changed is not sent again");
    assert!(matches!(&bench.requests[0].messages[0], Message::System(text) if text.ends_with("Be brief.")));
}

#[tokio::test]
async fn a_change_to_an_unread_file_becomes_a_read() {
    let overwrites = || calls("file_write", json!({"path": "./notes.txt", "content": "two\n"}));
    let mut bench = Bench::new(|_| {});
    let script = [edits("conf/app.ini"), edits("conf/app.ini"), overwrites(), answers("Done.")];
    bench.run("Change it", script).await.unwrap();
    assert_eq!(bench.tools_called(), ["file_read", "file_edit", "file_read"]);
    assert_eq!([bench.file("conf/app.ini"), bench.file("notes.txt")], ["host = a\r\nport = 81", "one\n"]);
}

#[tokio::test]
async fn a_base_name_finds_its_file_unless_a_new_one_is_meant() {
    let mut bench = Bench::new(|_| {});
    let creates = calls("file_write", json!({"path": "conf/notes.txt", "content": "new\n"}));
    bench.run("Look", [reads("app.ini"), creates, answers("Done.")]).await.unwrap();
    assert!(bench.last_told(1).starts_with("There is no app.ini, so this is conf/app.ini.\n1| host"));
    assert_eq!([bench.file("conf/notes.txt"), bench.file("notes.txt")], ["new\n", "one\n"]);
}

#[tokio::test]
async fn a_repeated_call_is_not_made_and_leads_to_the_answer() {
    let appends = || calls("file_append", json!({"path": "notes.txt", "content": "two"}));
    let mut bench = Bench::new(|_| {});
    let script = [reads("notes.txt"), appends(), reads("notes.txt"), appends(), answers("Added.")];
    assert_eq!(bench.run("Add two", script).await, answered("Added."));
    assert_eq!(bench.tools_called(), ["file_read", "file_append", "file_read"]);
    assert_eq!(bench.file("notes.txt"), "one\ntwo\n");
    assert_eq!(bench.requests[4].tool_choice, ToolChoice::Named("finish".into()));
}

#[tokio::test]
async fn a_command_is_run_again_after_another_only_if_it_failed() {
    let runs = |command: &str| calls("shell_run", json!({ "command": command }));
    let (test, fix) = ("grep -q two notes.txt", "echo two >> notes.txt");
    let mut bench = Bench::new(|_| {});
    bench.run("Fix it", [runs(test), runs(fix), runs(test), runs(fix), answers("Done.")]).await.unwrap();
    assert_eq!((bench.last_told(3), bench.file("notes.txt").as_str()), ("(exit status 0)", "one\ntwo\n"));
}

#[tokio::test]
async fn a_refusal_ends_the_run_with_nothing_done() {
    for call in [edits("conf/app.ini"), calls("shell_run", json!({"command": "rm conf/app.ini"}))] {
        let mut bench = Bench::new(|_| {});
        bench.watcher.approves = false;
        assert_eq!(bench.run("Change it", [reads("conf/app.ini"), call]).await, Ok(Ending::Refused));
        assert_eq!(bench.file("conf/app.ini"), SETTINGS);
    }
}

#[tokio::test]
async fn a_tools_error_goes_to_the_model() {
    let mut bench = Bench::new(|_| {});
    bench.run("Look", [reads("../secret"), calls("undeclared", json!(null)), answers("No.")]).await.unwrap();
    assert!(bench.last_told(1).contains("outside the workspace"));
    assert_eq!(bench.last_told(2), "Use a declared tool.");
}

#[tokio::test]
async fn every_ending_short_of_an_answer_has_its_name() {
    let sums = (0..3).map(|n| calls("calc", json!({"expression": n.to_string()})));
    assert_eq!(Bench::new(|options| options.max_steps = 2).run("Go", sums).await, Ok(Ending::OutOfSteps));
    let last_step = [reads("notes.txt"), answers("One.")];
    assert_eq!(Bench::new(|options| options.max_steps = 1).run("Go", last_step).await, answered("One."));
    assert_eq!(Bench::new(|_| {}).run("Go", [answers(" ")]).await, Ok(Ending::Silent));

    let mut cut = calls("file_write", json!({"path": "new.txt", "content": "half"}));
    *cut.last_mut().unwrap() = finish(FinishReason::Length);
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.run("Go", [cut]).await, Ok(Ending::OutOfTokens));
    assert!(bench.tools_called().is_empty());
}

#[tokio::test]
async fn a_goal_that_was_interrupted_is_closed_before_the_next() {
    let mut bench = Bench::new(|_| {});
    let sleeps = calls("shell_run", json!({"command": "sleep 60"}));
    assert!(tokio::time::timeout(Duration::from_millis(200), bench.run("Wait", [sleeps])).await.is_err());
    bench.run("Next", [answers("Yes.")]).await.unwrap();
    let history = format!("{:?}", bench.requests[0].messages);
    assert!(history.contains("it may have run") && history.contains("I was stopped"), "{history}");
}

#[tokio::test]
async fn a_full_window_drops_old_turns_then_old_results_then_the_examples() {
    let error = Error::WindowExceeded { prompt: 9000, window: 8192 };
    let full = || vec![Err(error.clone())];
    let mut bench = Bench::new(|_| {});
    bench.run("First goal", [answers("1")]).await.unwrap();
    let script = [reads("conf/app.ini"), reads("notes.txt"), full(), full(), full(), full()];
    assert_eq!(bench.run("Second goal", script).await, Err(error.clone()));
    let holds = |request: &Request| {
        ["First goal", "1| host", "plants.csv", "Second goal", "1| one"].map(|it| format!("{request:?}").contains(it))
    };
    for (dropped, request) in bench.requests[3..].iter().enumerate() {
        assert_eq!(holds(request), std::array::from_fn(|part| part >= dropped));
        assert!(format!("{request:?}").contains("conf/app.ini\\n\\n"), "the list of files stays");
    }
    bench.run("Third goal", [answers("3")]).await.unwrap();
    assert_eq!(holds(bench.requests.last().unwrap()), [true; 5], "what was left out in vain is back");
}

#[tokio::test]
async fn without_tools_the_goal_goes_alone_and_the_text_is_the_answer() {
    let mut bench = Bench::new(|options| options.tools = false);
    assert_eq!(bench.run("Which port?", [says("No idea.")]).await, answered("No idea."));
    assert_eq!(bench.requests[0].messages, [Message::User("Which port?".into())]);
    assert!(bench.requests[0].tools.is_empty());
}

#[tokio::test]
async fn with_a_schema_only_the_json_is_the_answer() {
    let schema = Some(json!({"type": "integer"}));
    let mut bench = Bench::new(|options| options.schema = schema.clone());
    assert_eq!(bench.run("Which port?", [answers("It is 80."), says("80")]).await, answered("80"));
    assert_eq!(bench.answer_pieces(), ["80"]);
    assert_eq!((&bench.requests[1].schema, &bench.requests[1].tool_choice), (&schema, &ToolChoice::None));
}
