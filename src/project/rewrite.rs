//! Has the model write one whole file in a Markdown code block. A small model writes far better code there than inside
//! the JSON of a tool call.

use serde_json::json;

use super::agent_driver::{Driver, Watcher};
use claw_agent::{Agent, Call, Options, StopReason};
use claw_chat::{Error, FinishReason, Message, Request};
use claw_prompts::{PlainModel, first_block};

/// Stop string for the end of the code block. Anything after it would only be explanation.
const CLOSING: &str = "\n```\n";

/// The single file that a task is to write.
pub struct Rewrite {
    pub path: String,
    /// The file's current text, if the agent's input shows it.
    pub old: Option<String>,
    /// Line prefixes that serve as stop strings, so that the file ends before any such line.
    pub ends: Vec<String>,
}

impl Rewrite {
    /// Has the model write the file for the agent's goal, whose input must contain all the context that is needed.
    ///
    /// Returns how the attempt ended, or `None` if the caller should fall back to the agent loop.
    pub(super) async fn run(
        &self,
        driver: &Driver<'_>,
        options: &Options,
        agent: &mut Agent,
    ) -> Result<Option<StopReason>, Error> {
        let Rewrite { path, old, .. } = self;
        let (model, mut watcher, version) =
            (driver.pausable(), Watcher(driver), driver.toolbox.workspace.file_version(path));
        driver.doing(format!("preparing {path}"));
        let request = self.request(agent.goal(), options)?;
        let reply =
            match PlainModel::new(&model, &options.prompts, claw_agent::progress(&mut watcher)).complete(request).await
            {
                Err(Error::WindowExceeded { .. }) => return Ok(None),
                reply => reply?,
            };
        let code = first_block(&reply.reply.text).filter(|code| !code.trim().is_empty());
        let code =
            code.filter(|_| reply.reason != Some(FinishReason::Length)).map(|code| format!("{}\n", code.trim_end()));
        let old = old.as_deref().unwrap_or_default();
        let content = match code {
            // The file changed on disk while the model was generating.
            _ if driver.toolbox.workspace.file_version(path) != version => return Ok(None),
            Some(code) if code == old => {
                return Ok(Some(agent.report(format!("{path} is as it should be."), &mut watcher)));
            }
            Some(code) if code.len() >= old.len() / 3 => code,
            _ => return Ok(None),
        };
        let call = Call { name: "file_write".into(), arguments: json!({"path": path, "content": content}) };
        Ok(Some(match agent.execute_call(call, &model, &mut watcher).await {
            false => StopReason::Refused,
            true if agent.goal().changes().is_empty() => StopReason::Stuck,
            true => agent.report(format!("I changed {path}."), &mut watcher),
        }))
    }

    fn request(&self, goal: &claw_agent::Goal, options: &Options) -> Result<Request, Error> {
        let question = options.prompts.fill("draft.md", &json!({"path": self.path})).map_err(Error::InvalidRequest)?;
        let input = goal.input.as_deref().unwrap_or_default();
        let asked = Message::user(format!("Input:\n{input}\n\n{}\n\n{question}", goal.words));
        Ok(Request {
            messages: options.system.clone().map(Message::System).into_iter().chain([asked]).collect(),
            stop: self.ends.iter().map(|end| format!("\n{end}")).chain([CLOSING.into()]).collect(),
            max_tokens: Some(options.max_tokens),
            think: options.think,
            sampling: options.sampling,
            ..Request::default()
        })
    }
}
