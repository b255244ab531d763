//! The server that `scripts/check-clients` runs the real coding clients against. It is the real one, with default
//! settings and one alias, and only its model follows a script. `tests/clients/programs.py` writes the script.

use std::path::PathBuf;

use futures_util::StreamExt;
use serde::Deserialize;

use super::*;
use claw_chat::{Events, Message, ToolChoice};
use claw_chat_format::ChatFormat;
use claw_engine::{Engine, TokenCounter};
use claw_gguf::Header;

const WINDOW: usize = 32768;

#[derive(Deserialize)]
struct Plan {
    /// The calls that the model makes, one in each reply. After the last it answers in words.
    calls: Vec<(String, Value)>,
    /// How long the model is silent before its first reply, as in a long prefill.
    silent_seconds: u64,
}

/// A model that plays `script.json`. A real model's template renders each prompt, and its engine samples under the
/// grammar of each request's tools, so a request that a real model would refuse fails here too.
struct Actor {
    home: Home,
    format: ChatFormat,
    counter: TokenCounter,
    engine: Engine,
    prompts: std::sync::Mutex<Vec<Value>>,
}

impl Actor {
    /// Renders the prompt, adds it to `prompts.json`, and returns its length in tokens.
    fn record(&self, request: &Request) -> Result<usize, Error> {
        let text = self.format.prepare(request.clone())?.prompt.to_string();
        let tokens = self.counter.count(&text).unwrap();
        let mut prompts = locked(&self.prompts);
        prompts.push(json!({"text": text, "tokens": tokens, "tools": request.tools.len()}));
        std::fs::write(self.home.join("prompts.json"), json!(*prompts).to_string()).unwrap();
        Ok(tokens)
    }

    /// Starts a call of one of the request's tools on the engine. The tools stay out of the prompt, to save time.
    fn try_grammar(&self, request: &Request) -> Events {
        self.engine.chat(Request {
            messages: vec![Message::User("Go".into())],
            tools: request.tools.clone(),
            late_tools: request.tools.len(),
            tool_choice: if request.tools.is_empty() { ToolChoice::Auto } else { ToolChoice::Required },
            max_tokens: Some(4),
            ..Request::default()
        })
    }
}

impl Model for Actor {
    fn chat(&self, request: Request) -> Events {
        let plan: Plan = serde_json::from_slice(&std::fs::read(self.home.join("script.json")).unwrap()).unwrap();
        let step = request.messages.iter().filter(|message| matches!(message, Message::Tool { .. })).count();
        let mut reply = match plan.calls.get(step).filter(|_| !request.tools.is_empty()) {
            Some((name, arguments)) => {
                let call =
                    claw_chat::ToolCall { id: new_id(step), name: name.clone(), arguments: arguments.to_string() };
                match claw_chat_format::check_call(&call, &request.tools) {
                    Ok(()) => calls(name, arguments.clone()),
                    Err(reason) => vec![Err(Error::InvalidReply(format!("{name}: {reason}")))],
                }
            }
            None => says("Over."),
        };
        let (tokens, mut trial) = (self.record(&request), self.try_grammar(&request));
        let events = async_stream::try_stream! {
            let prompt_tokens = tokens?;
            while trial.next().await.transpose()?.is_some() {}
            yield Event::Accepted { prompt_tokens };
            tokio::time::sleep(Duration::from_secs(if step == 0 { plan.silent_seconds } else { 0 })).await;
            for event in reply.drain(..) {
                yield match event? {
                    Event::CallStart { name, .. } => Event::CallStart { id: new_id(step), name },
                    Event::Finish { reason, usage } => {
                        Event::Finish { reason, usage: Usage { prompt_tokens, ..usage } }
                    }
                    event => event,
                };
            }
        };
        events.boxed()
    }

    fn window(&self) -> usize {
        WINDOW
    }
}

fn new_id(step: usize) -> String {
    format!("call_{step}")
}

/// Serves until `claw stop`. Clients find it at `RELAY_URL`, which records their requests and passes them on to the
/// address in the file `url`.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "scripts/check-clients runs it"]
async fn serves_the_real_clients() {
    let variable = |name: &str| std::env::var(name).unwrap();
    let (home, path) = (Home::at(variable("CLAW_HOME")), PathBuf::from(variable("TEMPLATE_MODEL")));
    let actor = Arc::new(Actor {
        home: home.clone(),
        format: ChatFormat::new(&Header::read(&path).unwrap(), None).unwrap(),
        counter: TokenCounter::load(&path).unwrap(),
        engine: Engine::load(&path, &Settings { window: 512.try_into().ok(), ..Settings::default() }).unwrap(),
        prompts: Default::default(),
    });
    let model = ModelFile { name: "scripted".into(), path, ..ModelFile::default() };
    // Codex declares further kinds of tools to a model that has one of OpenAI's names.
    let options = options("aliases = { 'gpt-*' = 'scripted' }");
    let server = Server::bind(&home, Options { model: Some(model.clone()), ..options }).await.unwrap();
    let _lease = server.app.pool.pretend(model, actor.clone(), 0);
    let mut server_info = server.server_info().clone();
    let url = std::mem::replace(&mut server_info.url, variable("RELAY_URL"));
    let _published = server_info.publish(&home).unwrap();
    claw_home::write_atomically(&home.join("url"), url.as_bytes()).unwrap();
    server.run(std::future::pending::<()>()).await;
    assert!(!locked(&actor.prompts).is_empty(), "no client has sent a request");
}
