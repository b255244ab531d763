//! Builds the messages that the agent sends to a model: instructions, worked examples, and a goal with its context.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::StoredImage;
use super::intent::Intent;
use super::record::{Call, Goal, Step};
use claw_chat::{Content, Message, Part, Reply, ToolCall, ToolSpec};
use claw_prompts::Prompts;
use claw_tools::{Registry, description};

/// Name of the tool whose argument is the answer.
pub const FINISH: &str = "finish";
/// Name of the tool that the model calls to have the goal asked again as plain chat, without tools.
pub const CHAT: &str = "chat";
/// The tool result of a `finish` or `chat` call.
const END: &str = "(end of task)";

#[derive(Deserialize)]
struct Demonstrations {
    #[serde(default)]
    task: Vec<Demonstration>,
}

#[derive(Deserialize)]
pub struct Demonstration {
    goal: String,
    intent: Option<Intent>,
    /// True if this task follows up on the previous one, so that its files are not listed again.
    #[serde(default)]
    follows: bool,
    files: BTreeMap<String, String>,
    #[serde(default)]
    hits: Vec<String>,
    #[serde(default)]
    absent: Vec<String>,
    #[serde(default)]
    step: Vec<ShownStep>,
    /// True if the task needs nothing from the workspace.
    #[serde(default)]
    is_chat: bool,
    answer: String,
}

#[derive(Deserialize)]
struct ShownStep {
    tool: String,
    arguments: Value,
    #[cfg(test)]
    #[serde(default)]
    replies: Vec<String>,
    result: String,
}

/// Context that goes into a goal's message because no earlier message in the conversation has it.
#[derive(Default)]
pub struct GoalContext<'a> {
    pub instructions: Option<&'a str>,
    pub summary: Option<&'a str>,
    pub files: Option<&'a str>,
    pub notes: Option<&'a str>,
    pub skill: Option<&'a str>,
    pub tasks: Option<&'a str>,
    pub undone: Option<&'a str>,
    pub tools: &'a [&'a ToolSpec],
    pub has_heading: bool,
}

/// Returns the specs of `finish` and `chat`, the two ways to end a goal when every reply has to be a tool call.
pub fn endings() -> [ToolSpec; 2] {
    let answer = json!({"type": "string", "minLength": 1});
    let parameters = json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]});
    let chat = "For small talk, general knowledge or writing that needs no file.";
    [
        ToolSpec { name: FINISH.into(), description: "Give the user your whole answer.".into(), parameters },
        ToolSpec {
            name: CHAT.into(),
            description: chat.into(),
            parameters: json!({"type": "object", "properties": {}}),
        },
    ]
}

/// Removes the example from a tool's description. A default tool needs none when the prompt has demonstrations.
pub fn drop_example(tool: &mut ToolSpec) {
    if let Some(start) = tool.description.find(" Example: ") {
        tool.description.truncate(start);
    }
}

/// Appends advice to the message that it was given after, which is a goal or a tool result.
pub fn advise(message: Option<&mut Message>, advice: &str) {
    if let Some(content) = message.and_then(Message::content_mut) {
        content.push_str(&format!("\n\nAdvice: {advice}"));
    }
}

/// Builds the user message for a goal. The goal's own text comes last, where a small model pays most attention.
pub fn goal(
    goal: &Goal,
    &GoalContext { instructions, summary, files, notes, skill, tasks, undone, tools, has_heading }: &GoalContext,
) -> Message {
    let lines = |lines: &[String]| (!lines.is_empty()).then(|| lines.join("\n"));
    let tools = lines(&tools.iter().copied().map(description).collect::<Vec<_>>());
    let [hits, absent, recalled] = [&goal.hits, &goal.absent, &goal.brief.recalled].map(|it| lines(it));
    let input = goal.digest.as_deref().or(goal.input.as_deref());
    let images: Vec<_> = goal.images.iter().filter_map(StoredImage::shown).collect();
    let is_image_lost = images.len() < goal.images.len() && input.is_none();
    let parts = [
        ("Notes on this folder, from AGENTS.md", instructions),
        ("Earlier in this conversation", summary),
        ("Since your last answer", undone),
        ("More tools", tools.as_deref()),
        ("Files", files),
        ("No such file yet", absent.as_deref()),
        ("Search hits", hits.as_deref()),
        ("Your notes on the user", notes),
        ("What the user has told you before", recalled.as_deref()),
        ("Background tasks", tasks),
        ("Follow these instructions", skill),
        ("Input", input),
        ("Image", is_image_lost.then_some("(The user attached one, which you can no longer see.)")),
    ];
    let context: String =
        parts.iter().filter_map(|(title, text)| Some(format!("{title}:\n{}\n\n", (*text)?))).collect();
    let heading = goal.intent.as_ref().filter(|_| has_heading).and_then(Intent::heading);
    let words = heading.map(|heading| heading + "\n").unwrap_or_default() + &goal.words;
    let mut content = Content::from(context);
    images.into_iter().for_each(|image| content.push(Part::Image(image)));
    content.push_str(&words);
    Message::User(content)
}

/// Builds the assistant message with one reply's tool calls, followed by a message for each result.
pub fn exchange(steps: &[Step]) -> Vec<Message> {
    // A result belongs to the latest call with its id, so an id has to be unique only within its reply.
    let id = |index: usize| format!("call{index}");
    let call = |(index, Step { call, .. }): (usize, &Step)| ToolCall {
        id: id(index),
        name: call.name.clone(),
        arguments: call.arguments.to_string(),
    };
    let reasoning = steps.first().map(|step| step.reasoning.clone()).unwrap_or_default();
    let reply = Reply { reasoning, text: String::new(), calls: steps.iter().enumerate().map(call).collect() };
    let results = steps
        .iter()
        .enumerate()
        .map(|(index, step)| Message::Tool { call_id: id(index), content: step.result.as_str().into() });
    std::iter::once(Message::Assistant(reply)).chain(results).collect()
}

/// Renders an answer in the form that the model has to use: a `finish` call if `finishes` is true, or else text.
pub fn answer(answer: &str, finishes: bool) -> Vec<Message> {
    match finishes {
        true => call_with_result(FINISH, json!({ "answer": answer }), END),
        false => vec![Message::Assistant(Reply { text: answer.into(), ..Reply::default() })],
    }
}

fn call_with_result(name: &str, arguments: Value, result: &str) -> Vec<Message> {
    exchange(&[Step { result: result.to_owned(), ..Step::new(Call { name: name.to_owned(), arguments }) }])
}

pub fn demonstrations(prompts: &Prompts) -> Result<Vec<Demonstration>, toml::de::Error> {
    Ok(toml::from_str::<Demonstrations>(prompts.text("demonstrations.toml"))?.task)
}

/// Renders the demonstrations as messages, skipping those that use a tool which this agent does not have.
pub fn examples(prompts: &Prompts, registry: &Registry, finishes: bool) -> Vec<Message> {
    let mut messages = Vec::new();
    let tasks = demonstrations(prompts).unwrap_or_default();
    for task in tasks.into_iter().filter(|task| task.step.iter().all(|step| registry.get(&step.tool).is_some())) {
        let files = task.files.into_keys().collect::<Vec<_>>().join("\n");
        let asked =
            Goal { words: task.goal, hits: task.hits, absent: task.absent, intent: task.intent, ..Goal::default() };
        messages.push(goal(
            &asked,
            &GoalContext { files: (!task.follows).then_some(&files), has_heading: true, ..GoalContext::default() },
        ));
        for ShownStep { tool, arguments, result, .. } in task.step {
            messages.extend(call_with_result(&tool, arguments, &result));
        }
        messages.extend(match task.is_chat && finishes {
            true => call_with_result(CHAT, json!({}), END),
            false => answer(&task.answer, finishes),
        });
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::scripted::{Scripted, says};
    use claw_tools::{Context, Sandbox, Scope, Workspace};

    #[tokio::test]
    async fn the_demonstrations_show_what_the_tools_really_return() {
        let prompts = Prompts::default();
        for task in demonstrations(&prompts).unwrap() {
            let folder = claw_testing::folder_with(&task.files);
            let workspace = Workspace::open(folder.path()).unwrap();
            let registry = Registry::standard(&workspace, Sandbox::new(&workspace, Default::default()), 6000);
            for step in &task.step {
                let model = Scripted::new(step.replies.iter().map(|reply| says(reply)));
                let (mut context, _reports) = Context::new(&model, &prompts, &task.goal);
                context.scope = task.intent.as_ref().map_or(Scope::Lines, |intent| intent.wants.scope());
                let result = match registry.get(&step.tool).unwrap().plan_with(&step.arguments, context).await {
                    Ok(action) => action.run().await.unwrap().text,
                    Err(error) => error.to_string(),
                };
                assert_eq!(result, step.result);
            }
        }
    }
}
