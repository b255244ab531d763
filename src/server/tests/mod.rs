//! Helpers for tests that run the server on loopback with a scripted model.

mod apis;
mod app;
mod auth;
mod channels;
mod coding_clients;
mod images;
mod ollama;
mod scripted_server;
mod serving;
mod settings;

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use claw_chat::{Error, Event, FinishReason, Model, Request, Usage};
use claw_testing::scripted::{Script, Scripted, calls, finish, says};

const CHAT: &str = "/v1/chat/completions";

struct Running {
    url: String,
    app: App,
    token: String,
    ended: tokio::task::JoinHandle<()>,
    home: TempDir,
    /// Stops the server on drop. Otherwise a web app run that is still waiting would keep a failed test from ending.
    _stop: tokio_util::sync::DropGuard,
}

fn file(name: &str) -> ModelFile {
    ModelFile { name: name.into(), path: format!("/nowhere/{name}.gguf").into(), ..ModelFile::default() }
}

fn options(config: &str) -> Options {
    let config = toml::from_str(&format!("port = 0\n{config}")).unwrap();
    Options {
        config,
        key: None,
        model: Some(file("m")),
        settings: Settings::default(),
        tools: None,
        is_assistant: false,
    }
}

async fn start(options: Options, model: Arc<dyn Model>) -> Running {
    let home = TempDir::new().unwrap();
    let server = Server::bind(&Home::at(home.path()), options).await.unwrap();
    let (app, ServerInfo { url, token, .. }) = (server.app.clone(), server.server_info().clone());
    app.pool.pretend(file("m"), model, 0);
    Running {
        _stop: server.stopping().drop_guard(),
        url,
        app,
        token,
        home,
        ended: tokio::spawn(server.run(std::future::pending::<()>())),
    }
}

/// Starts a server that also runs background work. Other tests leave that off, because the worker's threads would keep
/// a paused clock from advancing.
async fn assistant(model: Arc<dyn Model>) -> Running {
    start(Options { is_assistant: true, ..options("") }, model).await
}

async fn scripted(replies: impl IntoIterator<Item = Script>) -> (Running, Arc<Scripted>) {
    let model = Arc::new(Scripted::new(replies));
    (start(options(""), model.clone()).await, model)
}

impl Running {
    fn get(&self, route: &str) -> RequestBuilder {
        Client::builder().no_proxy().build().unwrap().get(format!("{}{route}", self.url))
    }

    fn post(&self, route: &str, body: &Value) -> RequestBuilder {
        Client::builder().no_proxy().build().unwrap().post(format!("{}{route}", self.url)).json(body)
    }

    async fn ask(&self, route: &str, body: Value) -> (u16, Value) {
        answer(self.post(route, &body)).await
    }

    /// Sends a streaming request and returns the JSON of each event or line. `[DONE]` is returned as a string.
    async fn stream(&self, route: &str, body: Value) -> Vec<Value> {
        let response = self.post(route, &plus(body, json!({"stream": true}))).send().await.unwrap();
        let text = response.error_for_status().unwrap().text().await.unwrap();
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("event: "));
        let lines = lines.map(|line| line.trim_start_matches("data: "));
        lines.map(|line| serde_json::from_str(line).unwrap_or(line.into())).collect()
    }

    async fn app(&self, route: &str, body: Option<Value>) -> (u16, Value) {
        let route = format!("/app/{route}");
        answer(
            body.map_or_else(|| self.get(&route), |body| self.post(&route, &body)).bearer_auth(&self.app.state.token),
        )
        .await
    }
}

async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

fn plus(mut body: Value, more: Value) -> Value {
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

/// Returns a request body that all the chat routes accept, with the keys of `more` added.
fn hello(more: Value) -> Value {
    plus(json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "input": "Hi", "max_tokens": 9}), more)
}

fn column<'a>(events: &'a [Value], pointer: &str) -> Vec<&'a Value> {
    events.iter().filter_map(|event| event.pointer(pointer)).filter(|value| !value.is_null()).collect()
}
