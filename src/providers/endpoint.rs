//! The HTTP client for a model server: its address and API key, retries while it is busy, and conversion of its errors.

use std::fmt;
use std::time::Duration;

use async_stream::try_stream;
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, Url, redirect};
use serde_json::Value;

use super::anthropic::Chunks;
use claw_chat::Error;
use claw_home::network::{self, cause};
use claw_home::{Api, keys};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Read timeout. It is long because most servers send nothing during prefill, which is slow on a CPU.
const SILENCE: Duration = Duration::from_secs(900);
const RETRIES: u32 = 4;
const MAX_PAUSE_SECONDS: u64 = 30;
const MAX_PAGES: usize = 20;
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    /// The API's base URL, which always ends in a slash.
    base: Url,
    pub(super) api: Api,
    /// The table of `config.toml` that supplied the address and key, or `None` if they came from flags.
    table: Option<String>,
}

impl Endpoint {
    /// Creates an endpoint for an OpenAI-compatible server. `address` may be the server alone, its `/v1` URL, or its
    /// chat completions URL.
    pub fn new(address: &str, key: Option<&str>) -> Result<Self, Error> {
        Self::speaking(Api::OpenAi, address, key)
    }

    pub(super) fn speaking(api: Api, address: &str, key: Option<&str>) -> Result<Self, Error> {
        let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let base = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.ok_or_else(|| Error::field("the URL", "must look like http://localhost:8080/v1"))?;
        let path =
            base.path().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/messages");
        base.set_path(&format!("{}/", if path.is_empty() { "/v1" } else { path }));

        key.into_iter().chain(keys::in_url(&address)).for_each(keys::register);
        let (name, scheme) = match api {
            Api::OpenAi => (AUTHORIZATION, "Bearer "),
            Api::Anthropic => (HeaderName::from_static("x-api-key"), ""),
        };
        let key = key.map(|key| HeaderValue::try_from(format!("{scheme}{key}"))).transpose();
        let mut key =
            key.map_err(|_| Error::field("the API key", "has characters that are not allowed in an HTTP header"))?;
        key.iter_mut().for_each(|key| key.set_sensitive(true));
        let mut headers = HeaderMap::from_iter(key.map(|key| (name, key)));
        if api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let client = network::client(&base)
            .map_err(|offline| Error::Failed(offline.to_string()))?
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .read_timeout(SILENCE);
        Ok(Self { client: client.build().map_err(|error| Error::Failed(cause(&error)))?, base, api, table: None })
    }

    pub(super) fn set_in(self, table: String) -> Self {
        Self { table: Some(table), ..self }
    }

    /// True if the server is on this machine.
    pub(super) fn is_here(&self) -> bool {
        network::is_here(&self.base)
    }

    /// True if the endpoint belongs to a named provider. Even a local provider may forward its prompts elsewhere, as a
    /// gateway or ollama's cloud models do.
    pub(super) fn is_providers(&self) -> bool {
        self.table.is_some()
    }

    /// Lists the server's models, following pagination.
    pub(super) async fn models(&self) -> Result<Vec<Value>, Error> {
        let (mut entries, mut route) = (Vec::new(), "models".to_owned());
        for _ in 0..MAX_PAGES {
            let page = self.get(&route).await?;
            entries.extend(page["data"].as_array().into_iter().flatten().cloned());
            let last =
                page["last_id"].as_str().filter(|id| page["has_more"] == true && regex!(r"^[\w.:@-]+$").is_match(id));
            match last.map(|id| format!("models?after_id={id}")).filter(|next| *next != route) {
                Some(next) => route = next,
                None => break,
            }
        }
        Ok(entries)
    }

    /// Sends a GET request and returns its JSON. `route` is relative to the base URL, or to the server's root if it
    /// starts with a slash.
    pub async fn get(&self, route: &str) -> Result<Value, Error> {
        json(self.send(Method::GET, route, None).await?).await
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<(), Error> {
        self.send(Method::POST, route, Some(body)).await.map(drop)
    }

    /// Sends a POST request and returns the JSON of the response.
    pub async fn ask(&self, route: &str, body: &Value) -> Result<Value, Error> {
        json(self.send(Method::POST, route, Some(body)).await?).await
    }

    /// Requests a completion and returns its chunks. A server that does not stream yields a single chunk.
    pub async fn stream(&self, route: &str, body: &Value) -> Result<BoxStream<'static, Result<Value, Error>>, Error> {
        let response = self.send(Method::POST, route, Some(body)).await?;
        if !response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(futures_util::stream::iter([checked(json(response).await?)]).boxed());
        }
        let (mut events, mut foreign) =
            (bytes(response).eventsource().boxed(), (self.api == Api::Anthropic).then(Chunks::default));
        let chunks = try_stream! {
            let mut is_whole = false;
            while let Some(event) = events.next().await {
                let event = event.map_err(|error| match error {
                    EventStreamError::Transport(error) => error,
                    _ => not_understood(),
                })?;
                if event.data.trim() == "[DONE]" {
                    return;
                }
                let chunk = checked(serde_json::from_str(&event.data).map_err(|_| not_understood())?)?;
                let chunk = foreign.as_mut().map(|foreign| foreign.of(&chunk)).unwrap_or(chunk);
                is_whole |= chunk["choices"][0]["finish_reason"].is_string();
                yield chunk;
            }
            is_whole.then_some(()).ok_or(Error::Failed("the server broke off its reply; try again".into()))?;
        };
        Ok(chunks.boxed())
    }

    async fn send(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Response, Error> {
        let mut url = self.base.join(route).map_err(|error| Error::Failed(error.to_string()))?;
        url.query_pairs_mut().extend_pairs(self.base.query_pairs());
        url.set_query(url.query().filter(|query| !query.is_empty()).map(String::from).as_deref());
        let mut retries = 0;
        loop {
            let request =
                body.into_iter().fold(self.client.request(method.clone(), url.clone()), |it, body| it.json(body));
            let response = request.send().await;
            // Retry a broken connection once. A server that is down or times out is likely to stay that way.
            if response.as_ref().is_err_and(|error| !error.is_connect() && !error.is_timeout()) && retries == 0 {
                retries += 1;
                continue;
            }
            let response = response.map_err(|error| {
                Error::Failed(format!(
                    "cannot reach {self}: {}; check the URL, and that the server runs",
                    cause(&error)
                ))
            })?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            // A 500 is retried only once, because a self-hosted server returns it for requests that it can never serve.
            let is_passing = matches!(status.as_u16(), 408 | 429 | 502..=504 | 529) || status == 500 && retries == 0;
            if is_passing && retries < RETRIES {
                let seconds: u64 = network::retry_after(&response).unwrap_or(1 << retries);
                tokio::time::sleep(Duration::from_secs(seconds.min(MAX_PAUSE_SECONDS))).await;
                retries += 1;
                continue;
            }
            let advice = match (status.as_u16(), &self.table) {
                (300..=399 | 401 | 403..=405, Some(table)) => {
                    format!(" (check the model's name, and {table} in config.toml)")
                }
                (401 | 403, None) => " (check --api-key)".to_owned(),
                (300..=399 | 404 | 405, None) => " (check --url and --model)".to_owned(),
                _ => String::new(),
            };
            let body = json(response).await.unwrap_or_default();
            return Err(refusal(&body, &format!("{self} answered {status}{advice}")));
        }
    }
}

impl fmt::Display for Endpoint {
    /// Prints the URL without its password and query, which may be secret.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }
}

fn bytes(response: Response) -> impl Stream<Item = Result<Vec<u8>, Error>> {
    let mut total = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk =
            chunk.map_err(|error| Error::Failed(format!("the server broke off: {}; try again", cause(&error))))?;
        total += chunk.len();
        let limit =
            || Error::Failed(format!("the server's answer is over the limit of {} MiB", MAX_ANSWER_BYTES >> 20));
        (total <= MAX_ANSWER_BYTES).then(|| chunk.into()).ok_or_else(limit)
    })
}

async fn json(response: Response) -> Result<Value, Error> {
    serde_json::from_slice(&bytes(response).try_concat().await?).map_err(|_| not_understood())
}

/// Fails if `chunk` carries an error, which a server can send even after a success status.
fn checked(chunk: Value) -> Result<Value, Error> {
    if chunk["error"].is_null() { Ok(chunk) } else { Err(refusal(&chunk, "the server failed")) }
}

fn refusal(body: &Value, what_happened: &str) -> Error {
    let error = body.get("error").unwrap_or(body);
    let message = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
    match (overflow(error), message) {
        (Some((prompt, window)), _) => Error::WindowExceeded { prompt, window },
        (_, Some(message)) => Error::Failed(format!("{what_happened}: {:.600}", keys::masked(message))),
        _ => Error::Failed(what_happened.to_owned()),
    }
}

/// Extracts the prompt's token count and the context window from a context overflow error. Most servers give them only
/// in the message text.
fn overflow(error: &Value) -> Option<(usize, usize)> {
    if let (Some(prompt), Some(window)) = (error["n_prompt_tokens"].as_u64(), error["n_ctx"].as_u64()) {
        return Some((prompt as usize, window as usize));
    }
    if let Some(counts) = regex!(r"(?i)prompt is too long: (\d+) tokens > (\d+)").captures(error["message"].as_str()?) {
        return counts[1].parse().ok().zip(counts[2].parse().ok());
    }
    let (_, rest) = error["message"].as_str()?.split_once("maximum context length is")?;
    let mut numbers = rest.split_whitespace().filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).map(|(window, prompt)| (prompt, window))
}

fn not_understood() -> Error {
    Error::Failed("the server does not answer as OpenAI's API does; check the URL, which usually ends in /v1".into())
}
