//! The HTTP client for a model server: its address and API key, and retries while it is busy.

use std::fmt;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, Url, redirect};
use serde_json::{Value, json};

use super::chatgpt::{Account, USAGE_PAGE};
use super::quirk::Quirk;
use super::refusal::{Failure, Refusal};
use super::response;
use super::table::TABLE;
use claw_chat::Error;
use claw_home::network::{self, cause};
use claw_home::{Api, keys};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Read timeout. It is long because most servers send nothing during prefill, which is slow on a CPU.
const SILENCE: Duration = Duration::from_secs(900);
const RETRIES: u32 = 4;
const MAX_PAUSE_SECONDS: u64 = 30;
const MAX_PAGES: usize = 20;

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    /// The API's base URL, which always ends in a slash.
    base: Url,
    /// The API that the server is said to speak. Without one it is OpenAI's, unless the server turns out to be ollama.
    pub(super) api: Option<Api>,
    /// The provider whose table in `config.toml` supplied the address and key, or `None` if they came from flags.
    provider: Option<String>,
    /// The account whose access token takes the place of a key.
    account: Option<Account>,
}

impl Endpoint {
    /// Creates an endpoint for an OpenAI-compatible server. `address` may be the server alone, its `/v1` URL, or its
    /// chat completions URL.
    pub fn new(address: &str, key: Option<&str>) -> Result<Self, Error> {
        Self::speaking(None, address, key)
    }

    pub(super) fn speaking(api: Option<Api>, address: &str, key: Option<&str>) -> Result<Self, Error> {
        let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let base = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.ok_or_else(|| Error::field("the URL", "must look like http://localhost:8080/v1"))?;
        let path =
            base.path().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/messages");
        let path = match api {
            Some(Api::Ollama) => path.trim_end_matches("/api/chat").trim_end_matches("/api"),
            _ => path,
        };
        base.set_path(&format!("{}/", if path.is_empty() { "/v1" } else { path }));

        key.into_iter().chain(keys::in_url(&address)).for_each(keys::register);
        let (name, scheme) = match api {
            Some(Api::Anthropic) => (HeaderName::from_static("x-api-key"), ""),
            _ => (AUTHORIZATION, "Bearer "),
        };
        let key = key.map(|key| HeaderValue::try_from(format!("{scheme}{key}"))).transpose();
        let mut key =
            key.map_err(|_| Error::field("the API key", "has characters that are not allowed in an HTTP header"))?;
        key.iter_mut().for_each(|key| key.set_sensitive(true));
        let mut headers = HeaderMap::from_iter(key.map(|key| (name, key)));
        if api == Some(Api::Anthropic) {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let client = network::client(&base)
            .map_err(|offline| Error::Failed(offline.to_string()))?
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .read_timeout(SILENCE);
        Ok(Self {
            client: client.build().map_err(|error| Error::Failed(cause(&error)))?,
            base,
            api,
            provider: None,
            account: None,
        })
    }

    pub(super) fn of_account(account: Account) -> Result<Self, Error> {
        Ok(Self { account: Some(account.clone()), ..Self::new(account.resource(), None)? })
    }

    /// True if this is a ChatGPT plan.
    pub(super) fn is_plan(&self) -> bool {
        self.account.is_some()
    }

    pub(super) fn of_provider(self, name: &str) -> Self {
        Self { provider: Some(name.to_owned()), ..self }
    }

    /// Returns the quirks that the table lists for `model` on this server.
    pub(super) fn quirks(&self, model: &str) -> Vec<&'static Quirk> {
        TABLE.quirks_of(self.provider.as_deref(), &self.base, model)
    }

    /// Returns the route of a command of ollama's own API, which is beside `/v1`.
    pub(super) fn ollama_route(&self, command: &str) -> String {
        format!("{}api/{command}", if self.base.path().ends_with("/v1/") { "../" } else { "" })
    }

    /// True if the server is on this machine.
    pub(super) fn is_here(&self) -> bool {
        network::is_here(&self.base)
    }

    /// True if the endpoint belongs to a named provider. Even a local provider may forward its prompts elsewhere, as a
    /// gateway or ollama's cloud models do.
    pub(super) fn is_providers(&self) -> bool {
        self.provider.is_some()
    }

    /// Lists the server's models, as entries of OpenAI's list.
    pub(super) async fn models(&self) -> Result<Vec<Value>, Error> {
        let listing = self.pages_of_models().await;
        // A proxy in front of ollama may pass on only ollama's own API.
        if listing.is_err()
            && self.api == Some(Api::Ollama)
            && let Ok(tags) = self.get(&self.ollama_route("tags")).await
            && let Some(models) = tags["models"].as_array()
        {
            return Ok(models.iter().map(|model| json!({"id": model["name"]})).collect());
        }
        listing
    }

    async fn pages_of_models(&self) -> Result<Vec<Value>, Error> {
        let (mut entries, mut route) = (Vec::new(), "models".to_owned());
        for _ in 0..MAX_PAGES {
            let page = self.get(&route).await?;
            entries.extend(page["data"].as_array().into_iter().flatten().cloned());
            // A plan lists its models in a shape of its own.
            let of_plan = page["models"].as_array().filter(|_| self.is_plan()).into_iter().flatten();
            let of_plan = of_plan.filter(|model| model["visibility"].as_str().is_none_or(|it| it == "list"));
            entries
                .extend(of_plan.map(|model| json!({"id": model["slug"], "context_window": model["context_window"]})));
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
        response::json(self.send(Method::GET, route, None).await?).await
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<(), Error> {
        Ok(self.post_for_response(route, body).await.map(drop)?)
    }

    /// Sends a POST request and returns the JSON of the response.
    pub async fn ask(&self, route: &str, body: &Value) -> Result<Value, Error> {
        Ok(self.post_for_json(route, body).await?)
    }

    pub(super) async fn post_for_json(&self, route: &str, body: &Value) -> Result<Value, Failure> {
        Ok(response::json(self.post_for_response(route, body).await?).await?)
    }

    pub(super) async fn post_for_response(&self, route: &str, body: &Value) -> Result<Response, Failure> {
        self.send(Method::POST, route, Some(body)).await
    }

    async fn send(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Response, Failure> {
        let mut url = self.base.join(route).map_err(|error| Error::Failed(error.to_string()))?;
        url.query_pairs_mut().extend_pairs(self.base.query_pairs());
        url.set_query(url.query().filter(|query| !query.is_empty()).map(String::from).as_deref());
        let (mut retries, mut rejected) = (0, None);
        loop {
            let request =
                body.into_iter().fold(self.client.request(method.clone(), url.clone()), |it, body| it.json(body));
            let token = match &self.account {
                Some(account) => {
                    Some(account.access_token(rejected.clone()).await.map_err(|it| Error::Failed(it.to_string()))?)
                }
                None => None,
            };
            let response = token.iter().fold(request, |request, token| request.bearer_auth(token)).send().await;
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
            } else if status == 401 && token.is_some() && rejected.is_none() {
                rejected = token;
                continue;
            }
            // A 500 is retried only once, because a self-hosted server returns it for requests that it can never serve.
            let is_passing = matches!(status.as_u16(), 408 | 429 | 502..=504 | 529) || status == 500 && retries == 0;
            if is_passing && retries < RETRIES {
                let seconds: u64 = network::retry_after(&response).unwrap_or(1 << retries);
                tokio::time::sleep(Duration::from_secs(seconds.min(MAX_PAUSE_SECONDS))).await;
                retries += 1;
                continue;
            }
            let advice = match (status.as_u16(), &self.provider) {
                (401, _) if self.is_plan() => " (run `claw login openai`)".to_owned(),
                (403 | 429, _) if self.is_plan() => format!(" (see {USAGE_PAGE})"),
                (300..=399 | 401 | 403..=405, Some(name)) => {
                    format!(" (check the model's name, and [providers.{name}] in config.toml)")
                }
                (401 | 403, None) => " (check --api-key)".to_owned(),
                (300..=399 | 404 | 405, None) => " (check --url and --model)".to_owned(),
                _ => String::new(),
            };
            let heading = format!("{self} answered {status}{advice}");
            let body = response::error_body(response).await;
            return Err(Failure::Refused(Refusal::new(Some(status.as_u16()), heading, body)));
        }
    }
}

impl fmt::Display for Endpoint {
    /// Prints the URL without its password and query, which may be secret.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }
}
