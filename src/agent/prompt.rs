//! What the agent tells a model: its instructions, worked examples, and a goal with its surroundings.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::chat::{Message, Reply, ToolCall, ToolSpec};

pub const SYSTEM: &str = include_str!("prompts/system.md");
/// The tool whose argument is the answer.
pub const FINISH: &str = "finish";

#[derive(Deserialize)]
struct Demonstrations {
    task: Vec<Demonstration>,
}

#[derive(Deserialize)]
struct Demonstration {
    goal: String,
    files: BTreeMap<String, String>,
    #[serde(default)]
    hits: Vec<String>,
    #[serde(default)]
    step: Vec<Step>,
    answer: String,
}

#[derive(Deserialize)]
struct Step {
    tool: String,
    arguments: Value,
    result: String,
}

pub fn finish_spec() -> ToolSpec {
    let answer = json!({"type": "string", "minLength": 1});
    let parameters = json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]});
    ToolSpec { name: FINISH.into(), description: "Give the user your whole answer.".into(), parameters }
}

/// The goal comes last, where a small model heeds it most.
pub fn goal(files: Option<&str>, hits: &[String], input: Option<&str>, goal: &str) -> String {
    let hits = (!hits.is_empty()).then(|| hits.join("\n"));
    let parts = [("Files", files), ("Search hits", hits.as_deref()), ("Input", input)];
    let context: String =
        parts.iter().filter_map(|(title, text)| Some(format!("{title}:\n{}\n\n", (*text)?))).collect();
    context + goal
}

/// A call and its result.
pub fn exchange(reasoning: String, name: &str, arguments: &Value, result: &str) -> [Message; 2] {
    // A result belongs to the latest call that has none, so the id need not be unique.
    let call = ToolCall { id: name.into(), name: name.into(), arguments: arguments.to_string() };
    let reply = Reply { reasoning, text: String::new(), calls: vec![call] };
    [Message::Assistant(reply), Message::Tool { call_id: name.into(), content: result.into() }]
}

/// An answer, in the form that the model has to give it.
pub fn finished(answer: &str) -> [Message; 2] {
    exchange(String::new(), FINISH, &json!({ "answer": answer }), "(end of task)")
}

pub fn demonstrations() -> Vec<Message> {
    let mut messages = Vec::new();
    for task in tasks() {
        let files = task.files.into_keys().collect::<Vec<_>>().join("\n");
        messages.push(Message::User(goal(Some(&files), &task.hits, None, &task.goal)));
        messages.extend(task.step.iter().flat_map(|it| exchange(String::new(), &it.tool, &it.arguments, &it.result)));
        messages.extend(finished(&task.answer));
    }
    messages
}

fn tasks() -> Vec<Demonstration> {
    toml::from_str::<Demonstrations>(include_str!("prompts/demonstrations.toml")).expect("a test reads them").task
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::{Registry, Workspace};

    #[tokio::test]
    async fn the_demonstrations_show_what_the_tools_really_return() {
        for task in tasks() {
            let folder = crate::testing::folder_with(&task.files);
            let registry = Registry::standard(&Workspace::open(folder.path()).unwrap(), 6000);
            for step in task.step {
                let action = registry.get(&step.tool).unwrap().plan(&step.arguments).unwrap();
                assert_eq!(action.run().await.unwrap(), step.result);
            }
        }
    }
}
