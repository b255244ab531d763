//! The MCP server of a running project, on loopback. Its address and token are in a file that only the user can read.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::agent_driver::Driver;
use super::plugins::Plugins;
use super::{Control, LogLevel, Project, Status, TaskStatus};
use claw_chat::ToolSpec;
use claw_home::{random_token, write_atomically};
use claw_mcp::McpServer;
use claw_tools::arguments::Parameter::{OptionalText, Text};
use claw_tools::arguments::{optional_text, spec, text};
use claw_tools::{Action, Effect, Registry, Tool, ToolError};

const FILE: &str = "mcp.json";
const SHOWN_LINES: usize = 20;
const TOOLS: [(&str, &str); 7] = [
    ("get-status", "Tell how the project stands: its tasks, what it is doing, and what it asks."),
    (
        "answer-question",
        "With `answer`, say yes or no to what the project asks. With `question`, have its model answer one about it.",
    ),
    ("queue-prompt", "Add a task, which comes after the one at hand."),
    ("get-queued-prompts", "List the prompts that have not become tasks yet."),
    ("pause", "Pause before the model's next reply."),
    ("resume", "Go on after a pause."),
    ("toggle-perpetual", "Switch on or off that phases are added after the goal is reached."),
];

type Question = (String, oneshot::Sender<anyhow::Result<String>>);

struct ControlTool(usize, Arc<Control>, mpsc::Sender<Question>);

pub struct Server {
    listener: TcpListener,
    token: String,
}

impl Server {
    /// Listens on `port` of the loopback interface. Port 0 picks any free port.
    pub async fn bind(port: u16) -> anyhow::Result<Self> {
        let unable = |cause| {
            anyhow::anyhow!("cannot listen on port {port}: {cause}; --mcp-port chooses another, and --no-mcp none")
        };
        Ok(Self { listener: TcpListener::bind(("127.0.0.1", port)).await.map_err(unable)?, token: random_token()? })
    }

    /// Starts the server and announces its address to the user and the plugins. The returned future keeps it running
    /// and never completes.
    pub async fn open(self, project: &Project) -> anyhow::Result<impl Future> {
        let (url, bearer) = (format!("http://{}/mcp", self.listener.local_addr()?), format!("Bearer {}", self.token));
        let entry = json!({"version": 1, "mcpServers": {"claw-project": {"type": "http", "url": url, "headers": {"Authorization": bearer}}}});
        write_atomically(&project.state.join(FILE), format!("{entry:#}\n").as_bytes())?;
        project.control.log(
            LogLevel::Detail,
            &format!("MCP is at {url}, with the token in {}", project.state.join(FILE).display()),
        );

        let (mut registry, (sender, mut questions)) = (Registry::default(), mpsc::channel::<Question>(8));
        (0..TOOLS.len())
            .for_each(|index| registry.register(ControlTool(index, project.control.clone(), sender.clone())));
        let offer = McpServer { registry, workspace: project.workspace.clone(), approvals: None };
        let check = move |request: Request, next: Next| {
            let is_known =
                request.headers().get(AUTHORIZATION).is_some_and(|it| it.as_bytes().ct_eq(bearer.as_bytes()).into());
            async move { if is_known { Ok(next.run(request).await) } else { Err(StatusCode::UNAUTHORIZED) } }
        };
        let router = Router::new().route_service("/mcp", offer.http_service()).layer(from_fn(check));
        let mut serving = tokio::task::JoinSet::new();
        serving.spawn(axum::serve(self.listener, router).into_future());
        let driver = Driver::new(project);
        Plugins::new(project, &driver).tell("mcp:started", json!({"url": url, "token": self.token})).await;
        Ok(async move {
            let _serving = serving;
            while let Some((question, asker)) = questions.recv().await {
                drop(asker.send(explain(&driver, &question).await));
            }
            std::future::pending::<()>().await;
        })
    }
}

/// Has the model answer a question about the project. It ignores a pause, which is when a user is most likely to
/// ask.
async fn explain(driver: &Driver<'_>, question: &str) -> anyhow::Result<String> {
    let status = driver.control.status().clone();
    let values =
        json!({"plan": format!("{:.6000}", status.plan.text), "log": latest(&status).join("\n"), "question": question});
    driver.ask_of(driver.model.as_ref(), &driver.prompt("project-question.md", &values)?, None).await
}

fn latest(status: &Status) -> Vec<String> {
    status
        .log
        .iter()
        .skip(status.log.len().saturating_sub(SHOWN_LINES))
        .map(|line| format!("{:.200}", line.text))
        .collect()
}

fn report(status: &Status) -> Value {
    let Status { plan, task, activity, is_paused, is_perpetual, question, tokens_a_second, .. } = status;
    json!({
        "goal": plan.goal, "tasks": plan.tasks.len(), "done": plan.count(TaskStatus::Done), "blocked": plan.count(TaskStatus::Blocked),
        "task": task.as_ref().map(|(title, _)| title), "activity": activity, "tokens_a_second": tokens_a_second,
        "is_paused": is_paused, "is_perpetual": is_perpetual, "question": question, "log": latest(status),
    })
}

impl Tool for ControlTool {
    fn spec(&self) -> ToolSpec {
        let (name, summary) = TOOLS[self.0];
        match name {
            "answer-question" => {
                spec(name, summary, r#"answer="yes""#, &[OptionalText("answer"), OptionalText("question")])
            }
            "queue-prompt" => spec(name, summary, r#"prompt="Add a README""#, &[Text("prompt")]),
            _ => spec(name, summary, "", &[]),
        }
    }

    fn effect(&self) -> Effect {
        if TOOLS[self.0].0.starts_with("get-") { Effect::Read } else { Effect::Write }
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let (name, control, questions, arguments) =
            (TOOLS[self.0].0, self.1.clone(), self.2.clone(), arguments.clone());
        let done = |is_done: bool, fault: &str| {
            if is_done { Ok("Done.".to_owned()) } else { Err(ToolError::Other(fault.into())) }
        };
        Ok(Action::new(None, async move {
            match name {
                "get-status" => Ok(report(&control.status()).to_string()),
                "get-queued-prompts" => Ok(json!(control.status().prompts).to_string()),
                "queue-prompt" => done(control.queue(text(&arguments, "prompt")?), "It is empty, or too many wait."),
                "pause" | "resume" => {
                    control.pause(name == "pause");
                    done(true, "")
                }
                "toggle-perpetual" => Ok(json!({"is_perpetual": control.toggle_perpetual()}).to_string()),
                _ => match optional_text(&arguments, "answer")?.map(|it| it.trim().to_lowercase()).as_deref() {
                    Some(word @ ("yes" | "no")) => done(control.answer(word == "yes"), "Nothing is asked."),
                    Some(_) => Err(ToolError::Argument { name: "answer", expected: "yes or no" }),
                    None => {
                        let (asker, answer) = oneshot::channel();
                        drop(questions.send((text(&arguments, "question")?.to_owned(), asker)).await);
                        let answer = answer.await.map_err(anyhow::Error::from).flatten();
                        answer.map_err(|error| ToolError::Other(format!("There is no answer: {error}.")))
                    }
                },
            }
        }))
    }
}
