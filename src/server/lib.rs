//! `claw serve`: the web app, and the OpenAI, Anthropic and ollama APIs. Each API is translated to and from claw's own
//! requests and events.

#[macro_use]
extern crate claw_util;

mod api;
mod app;
mod auth;
mod background_runner;
mod blocking;
mod body;
mod connections;
mod error;
mod exchange;
mod health;
mod metrics;
mod metrics_routes;
mod middleware;
mod model_resolver;
mod pool;
mod rate_limit;
mod state;
#[cfg(test)]
mod tests;
mod webhooks;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower_http::cors::CorsLayer;

use app::AppState;
pub use app::login_link;
use auth::Auth;
use claw_engine::Settings;
use claw_engine::store::ModelFile;
use claw_home::{Home, HomeError, ServeConfig, ServerInfo};
use claw_mcp::McpServer;
use claw_util::locked;
use error::ApiError;
use metrics::Metrics;
use model_resolver::ModelResolver;
use pool::Pool;
use rate_limit::Rates;
use state::{App, Shared};

const HOST: &str = "127.0.0.1";
const PORT: u16 = 18789;
const SLOTS: usize = 4;
const QUEUE: usize = 64;
const IDLE: Duration = Duration::from_secs(600);

pub struct Options {
    pub config: ServeConfig,
    pub key: Option<String>,
    /// The model that is loaded at startup and answers requests that name no model.
    pub model: Option<ModelFile>,
    pub settings: Settings,
    /// The MCP server to expose at `/mcp`, if any.
    pub tools: Option<McpServer>,
    /// True if the server also runs queued jobs, the scheduler and the chat channels.
    pub is_assistant: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {host}, port {port}: {cause}; {}", advice(.cause))]
    Listen { host: String, port: u16, cause: io::Error },
    #[error("other machines can reach {0}, so the server needs a key; set --api-key or CLAW_API_KEY")]
    NoKey(String),
    #[error("/mcp changes files and runs commands, so it needs a key; set --api-key or CLAW_API_KEY")]
    ToolsWithoutKey,
    #[error("the API key must be ASCII without spaces, so that it fits in a header")]
    BadKey,
    #[error("{0}")]
    Model(String),
    #[error(transparent)]
    Home(#[from] HomeError),
}

/// Returns the host and the port to listen on.
pub fn address(config: &ServeConfig) -> (&str, u16) {
    (config.host.as_deref().unwrap_or(HOST).trim_matches(['[', ']']), config.port.unwrap_or(PORT))
}

/// A server that has bound its port but does not answer requests yet.
pub struct Server {
    listener: TcpListener,
    app: App,
    server_info: ServerInfo,
}

impl Server {
    pub async fn bind(
        home: &Home,
        Options { config, key, model, mut settings, tools, is_assistant }: Options,
    ) -> Result<Self, ServeError> {
        let (host, port) = address(&config);
        let host = host.to_owned();
        let unable = |cause| ServeError::Listen { host: host.clone(), port, cause };
        let addresses: Vec<_> = tokio::net::lookup_host((host.as_str(), port)).await.map_err(unable)?.collect();
        let is_public = addresses.iter().any(|address| !address.ip().to_canonical().is_loopback());
        match key.as_deref() {
            None if is_public => return Err(ServeError::NoKey(host)),
            None if tools.is_some() => return Err(ServeError::ToolsWithoutKey),
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => return Err(ServeError::BadKey),
            _ => {}
        }
        let listener = TcpListener::bind(&addresses[..]).await.map_err(unable)?;
        let url = format!("http://{}", from_here(listener.local_addr().map_err(unable)?));

        let server_info =
            ServerInfo::new(url, model.as_ref().map(|model| (model.name.as_str(), model.path.as_path())))?;
        settings.slots = config.slots.or(SLOTS.try_into().ok());
        let request_permits =
            settings.slots.map_or(1, usize::from).saturating_add(config.queue.map_or(QUEUE, usize::from));
        let mut pool = Pool::new(home.clone(), settings, config.idle.map_or(IDLE, |it| Duration::from_secs(it.into())));
        pool.drafted = model.as_ref().map(|model| model.path.clone());
        let app = Shared {
            auth: Auth::new(&config, &host, is_public, key.as_deref(), &server_info.token),
            // If the home directory is not writable, a login is valid only until the server stops.
            state: AppState::new(home, claw_home::app_token(home).unwrap_or_else(|_| server_info.token.clone())),
            pool: Arc::new(pool),
            model_resolver: ModelResolver::new(home, model, config.aliases),
            request_permits: Arc::new(Semaphore::new(request_permits.min(Semaphore::MAX_PERMITS))),
            metrics: Metrics::default(),
            responses: api::ResponseStore::default(),
            tools,
            rates: Rates::default(),
            is_assistant,
            stopping: CancellationToken::new(),
        };
        Ok(Self { listener, app: Arc::new(app), server_info })
    }

    /// Loads the model from [`Options`], if any, so that a load error shows at startup rather than in a client. Returns
    /// a line that describes the settings it runs with.
    pub async fn preload(&self) -> Result<Option<String>, ServeError> {
        let Some(model) = self.app.model_resolver.given() else { return Ok(None) };
        self.app.pool.lease(model.clone(), None).await.map_err(|failure| ServeError::Model(failure.message))?;
        Ok(self.app.pool.loaded().first().map(|(file, fit, _)| format!("{}: {fit}", file.name)))
    }

    /// Returns the information that other commands in the same home directory use to find the server.
    pub fn server_info(&self) -> &ServerInfo {
        &self.server_info
    }

    pub fn login_link(&self) -> String {
        login_link(&self.server_info.url, &self.app.state.token)
    }

    /// Returns the token for a graceful shutdown. Cancelling it makes [`Self::run`] stop accepting requests and return
    /// once those in progress are answered.
    pub fn stopping(&self) -> CancellationToken {
        self.app.stopping.clone()
    }

    /// Serves requests until the server is stopped. When `cut` completes, requests in progress are aborted.
    pub async fn run(self, cut: impl Future) {
        let (mut open, mut background, is_cut) = (JoinSet::new(), JoinSet::new(), CancellationToken::new());
        let abort_background = is_cut.clone().drop_guard();
        if self.app.is_assistant {
            background.spawn(background_runner::run(self.app.clone(), is_cut));
        }
        let serving = connections::serve(self.listener, router(&self.app), &self.app.stopping, &mut open);
        tokio::select! {
            _ = async { tokio::join!(serving, background.join_next()) } => {}
            () = self.app.pool.unload_idle() => {}
            _ = cut => {}
        }
        self.app.stopping.cancel();
        drop(abort_background);
        drop(tokio::join!(open.shutdown(), background.join_next()));
        self.app.pool.close().await;
    }
}

/// Builds the router. A request passes through the layers from last to first. CORS comes before the key check, because
/// a browser sends its preflight request without a key. The web app is outside both layers: it has its own login, and
/// no other site may call it.
fn router(app: &App) -> Router {
    let tools = app.tools.clone().map(|tools| Router::new().route_service("/mcp", tools.http_service()));
    api::routes()
        .merge(tools.unwrap_or_default())
        .layer(from_fn_with_state(app.clone(), middleware::check_key))
        .layer(CorsLayer::very_permissive().allow_credentials(false))
        .merge(app::routes(app))
        .layer(from_fn_with_state(app.clone(), middleware::check_site))
        .merge(webhooks::routes())
        .layer(axum::middleware::from_fn(error::render))
        .layer(from_fn_with_state(app.clone(), metrics_routes::count))
        .with_state(app.clone())
}

/// Returns the address at which this machine can reach a listener. A wildcard address becomes loopback.
fn from_here(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "`claw ps` shows whether claw has it, and --port chooses another",
        _ => "check --host and --port",
    }
}
