//! A client for the Hugging Face hub or a mirror of it. It lists and streams files, with timeouts.

mod error;
mod retries;
mod tree;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};
use reqwest::Url;
use reqwest::header::{HeaderMap, RANGE};

pub use error::HubError;
pub use retries::Retries;
use retries::{reset_time, retrying};

use super::Progress;
use super::listing::SourceFile;
use claw_home::{network, read_text};
use claw_util::variable;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Hub {
    client: HFClient,
    /// The HTTP client inside `client`. It is used directly for listings, since hf-hub's listings lose the checksums.
    http: reqwest::Client,
    endpoint: Url,
    token: Option<String>,
    /// How long to wait for data from the hub before timing out.
    patience: Duration,
}

impl Hub {
    /// Creates a client from the `HF_*` environment variables. reqwest reads those for proxies and certificates.
    pub fn from_environment() -> Result<Self, HubError> {
        let unusable = |variable, fault: &str| HubError::Setting { variable, fault: fault.to_owned() };
        let endpoint = Url::parse(&variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into())).ok();
        let endpoint = endpoint
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| unusable("HF_ENDPOINT", "give a URL that starts with https:// or http://"))?;
        let patience = variable("HF_HUB_DOWNLOAD_TIMEOUT")
            .map_or(Some(PATIENCE), |seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok())
            .filter(|patience| !patience.is_zero())
            .ok_or_else(|| unusable("HF_HUB_DOWNLOAD_TIMEOUT", "give a number of seconds above 0"))?;
        let token = token();
        if token.as_ref().is_some_and(|token| !token.chars().all(|c| c.is_ascii_graphic())) {
            return Err(unusable("HF_TOKEN", "it holds spaces or other characters that no token has"));
        }
        let http = network::download_client(&endpoint).map_err(HubError::Offline)?.build();
        let http = http.map_err(|error| unusable("SSL_CERT_FILE", &error::causes(&error)))?;
        let mut builder = HFClient::builder().endpoint(endpoint.as_str()).client(http.clone()).retry_max_attempts(0);
        if let Some(token) = &token {
            builder = builder.token(token);
        }
        let client = builder.build().map_err(|error| unusable("HF_ENDPOINT", &error.to_string()))?;
        Ok(Self { client, http, endpoint, token, patience })
    }

    /// Fills in the size and checksum of a file that was listed without them, if the hub gives them for the file.
    pub async fn describe(
        &self,
        repository: &str,
        file: &mut SourceFile,
        progress: &dyn Progress,
    ) -> Result<(), HubError> {
        if file.sha256.is_some() && file.size > 0 {
            return Ok(());
        }
        let model = self.model(repository);
        let request = || self.within(repository, model.get_file_metadata().filepath(&file.path).send());
        let answer = retrying(progress, request).await;
        match answer {
            Ok(facts) => {
                file.size = if file.size > 0 { file.size } else { facts.file_size };
                file.sha256 = file.sha256.take().or_else(|| tree::sha256(&facts.etag));
                Ok(())
            }
            Err(error) if file.size == 0 || matches!(error, HubError::RateLimited { .. }) => Err(error),
            Err(_) => Ok(()),
        }
    }

    /// Starts a download. Returns the length that the hub announces, if any, and the stream of bytes.
    pub async fn open(
        &self,
        repository: &str,
        path: &str,
        range: Option<Range<u64>>,
    ) -> Result<(Option<u64>, impl Stream<Item = Result<impl AsRef<[u8]>, HubError>>), HubError> {
        let model = self.model(repository);
        let request = model.download_file_stream().filename(path).maybe_range(range).send();
        let (length, stream) = self.within(repository, request).await?;
        let chunks = futures_util::stream::try_unfold(stream, move |mut stream| async move {
            let chunk = self.within(repository, async { stream.next().await.transpose() }).await?;
            Ok(chunk.map(|chunk| (chunk, stream)))
        });
        Ok((length, chunks))
    }

    /// Returns the error for a transfer that ended before the file did.
    pub fn cut_short(&self) -> HubError {
        HubError::Dropped { hub: self.address(), cause: "the file ended early".into() }
    }

    fn model(&self, repository: &str) -> HFRepository<RepoTypeModel> {
        let (owner, name) = hf_hub::split_id(repository);
        self.client.model(owner, name)
    }

    async fn within<T, E>(&self, repository: &str, request: impl Future<Output = Result<T, E>>) -> Result<T, HubError>
    where
        E: Into<HFError>,
    {
        let error: HFError = match tokio::time::timeout(self.patience, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error.into(),
            Err(_) => return Err(HubError::Stalled { hub: self.address(), after: self.patience }),
        };
        match error {
            HFError::RateLimited { retry_after: Some(reset), .. } => Err(self.rate_limited(429, Some(reset))),
            HFError::RateLimited { context, .. } => Err(self.rate_limited(429, self.ask_reset(&context.url).await)),
            error => Err(self.explain(repository, error)),
        }
    }

    /// Asks again for one byte of `url`, to learn when its rate limit ends. hf-hub drops the `RateLimit` header.
    async fn ask_reset(&self, url: &str) -> Option<Duration> {
        let url = Url::parse(url).ok()?;
        let token = self.token.as_ref().filter(|_| url.origin() == self.endpoint.origin());
        let mut request = self.http.get(url).header(RANGE, "bytes=0-0").timeout(self.patience);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        reset_time(request.send().await.ok()?.headers(), jiff::Timestamp::now())
    }

    /// Returns the error for a response that asks claw to come back later, or `None` for any other response.
    fn asks_to_wait(&self, status: u16, headers: &HeaderMap) -> Option<HubError> {
        let reset = reset_time(headers, jiff::Timestamp::now());
        (status == 429 || (status == 503 && reset.is_some())).then(|| self.rate_limited(status, reset))
    }

    fn rate_limited(&self, status: u16, reset: Option<Duration>) -> HubError {
        HubError::RateLimited { status, reset, had_token: self.token.is_some() }
    }

    fn explain(&self, repository: &str, error: HFError) -> HubError {
        let hub = self.address();
        match error {
            HFError::Http { context }
            | HFError::AuthRequired { context }
            | HFError::Forbidden { context }
            | HFError::Conflict { context } => {
                self.status(repository, context.status.as_u16(), context.server_message.as_deref().unwrap_or(""))
            }
            HFError::EntryNotFound { path, .. } => self.status(repository, 404, &path),
            HFError::RepoNotFound { .. } | HFError::RevisionNotFound { .. } => self.status(repository, 404, ""),
            HFError::Request { source, .. } => match error::causes(&source) {
                cause if cause.contains("certificate") => HubError::Certificate { hub, cause },
                cause if source.is_connect() => HubError::Unreachable { hub, cause },
                cause => HubError::Dropped { hub, cause },
            },
            HFError::Xet { source, .. } => HubError::Dropped { hub, cause: self.quote(&source.to_string()) },
            other => HubError::Malformed { hub, cause: self.quote(&other.to_string()) },
        }
    }

    fn status(&self, repository: &str, status: u16, message: &str) -> HubError {
        let repository = repository.to_owned();
        let said = if message.is_empty() { String::new() } else { format!(" ({})", self.quote(message)) };
        match status {
            401 | 403 | 404 => HubError::Refused { repository, status, said, had_token: self.token.is_some() },
            _ => HubError::Status { repository, status, said },
        }
    }

    /// Makes a server's message safe to show: short, on one line, and without the access token.
    fn quote(&self, message: &str) -> String {
        let message = self.token.as_ref().map_or_else(|| message.to_owned(), |token| message.replace(token, "***"));
        message.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
    }

    /// Returns the endpoint's origin, which leaves out any password in its URL.
    fn address(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }
}

/// Returns `HF_TOKEN`, or else the token that `hf auth login` saved.
fn token() -> Option<String> {
    let saved = || {
        let path = variable("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), PathBuf::from);
        Some(read_text(&path).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    variable("HF_TOKEN").or_else(|| variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_none().then(saved)?)
}
