//! One connection to a server, in whichever transport and protocol revision it speaks.

use std::collections::HashSet;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, Implementation, PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::IntoTransport;
use tokio::time::{Instant, timeout, timeout_at};

use crate::transport::{Process, Remote, SseTransport};
use crate::{Fault, ServerEntry};
use claw_home::Home;

const START_SECONDS: u32 = 30;
const CALL_SECONDS: u32 = 60;
const MAX_TOOLS: usize = 1000;
/// How long the first `server/discover` may take. An older server may never answer a method that it does not know.
const PROBE_TIME: Duration = Duration::from_secs(3);

type Service = RunningService<RoleClient, ClientConfig>;

pub(crate) struct Session {
    service: Service,
    peer: Peer,
    timeout: Option<u32>,
}

enum Peer {
    Program(Process),
    Remote(Remote),
}

/// A way to open a connection over HTTP.
#[derive(Clone, Copy, PartialEq)]
enum Opening {
    /// `server/discover`, with a short timeout.
    Probe,
    Initialize,
    Discover,
    Sse,
}

impl Session {
    /// Connects to the server of an entry whose variables are filled in.
    pub async fn open(name: &str, entry: &ServerEntry, home: &Home) -> Result<Self, Fault> {
        check_supported(entry)?;
        let seconds = entry.timeout.unwrap_or(START_SECONDS);
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        let is_remote = entry.url.is_some() && (entry.command.is_none() || entry.transport().ends_with("http"));
        if is_remote {
            let connect = async {
                let remote = Remote::new(name, entry, home).await?;
                let service = open_remote(&remote, entry).await.map_err(|fault| remote.explain(fault))?;
                Ok(Self { service, peer: Peer::Remote(remote), timeout: entry.timeout })
            };
            return timeout_at(deadline, connect).await.unwrap_or(Err(Fault::Timeout(seconds)));
        }
        let start = async |lifecycle| {
            let (process, pipes) = Process::start(name, entry, home)?;
            match timeout_at(deadline, handshake(pipes, lifecycle)).await.unwrap_or(Err(Fault::Timeout(seconds))) {
                Ok(service) => Ok(Self { service, peer: Peer::Program(process), timeout: entry.timeout }),
                Err(fault) => Err(process.explain(fault).await),
            }
        };
        // `initialize` comes first, because an older program may ignore `server/discover` or end on it, and its silence
        // looks like a slow start. A program that speaks only 2026-07-28 has to answer `initialize` with an error.
        match start(ClientLifecycleMode::Initialize).await {
            Err(first) if matches!(first.cause(), Fault::Rejected(_)) => start(discover()).await.or(Err(first)),
            outcome => outcome,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !matches!(&self.peer, Peer::Program(process) if process.has_exited())
    }

    /// Returns the protocol revision in use.
    pub fn revision(&self) -> String {
        self.service.peer_info().map(|info| info.protocol_version.as_str().to_owned()).unwrap_or_default()
    }

    pub async fn list_tools(&self) -> Result<Vec<Tool>, Fault> {
        let list = async {
            let (mut tools, mut names, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), HashSet::new(), None);
            // A server may return the same cursor forever, so paging stops when a cursor repeats.
            while cursors.insert(cursor.clone()) && tools.len().max(cursors.len()) < MAX_TOOLS {
                let page = self.service.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
                tools.extend(page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())));
                cursor = page.next_cursor;
            }
            tools.truncate(MAX_TOOLS);
            Ok(tools)
        };
        self.request(START_SECONDS, list).await
    }

    pub async fn call_tool(&self, request: CallToolRequestParams) -> Result<CallToolResult, Fault> {
        self.request(CALL_SECONDS, async { Ok(self.service.call_tool(request).await?) }).await
    }

    async fn request<T>(&self, default_seconds: u32, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let seconds = self.timeout.unwrap_or(default_seconds);
        let outcome = timeout(Duration::from_secs(seconds.into()), work).await.unwrap_or(Err(Fault::Timeout(seconds)));
        match (outcome, &self.peer) {
            (Ok(answer), _) => Ok(answer),
            (Err(fault), Peer::Program(process)) => Err(process.explain(fault).await),
            (Err(fault), Peer::Remote(remote)) => Err(remote.explain(fault)),
        }
    }
}

/// Refuses an entry that depends on something that claw does not have.
fn check_supported(entry: &ServerEntry) -> Result<(), Fault> {
    let fault = match entry.transport().as_str() {
        _ if entry.command.is_none() && entry.url.is_none() => "it has neither a `command` nor a `url`; give it one",
        "ws" | "websocket" => "claw does not speak WebSocket; use the server's HTTP address, or a `command`",
        _ if entry.other.get("sandboxEnabled").is_some_and(|it| it == true) => {
            "claw does not sandbox MCP servers; to run it without a sandbox, remove `sandboxEnabled` from mcp.json"
        }
        _ if entry.other.contains_key("headersHelper") => {
            "claw does not run a `headersHelper`; replace it with `headers`, whose values may have variables"
        }
        _ => return Ok(()),
    };
    Err(Fault::Unusable(fault.to_owned()))
}

/// Tries each way to open a connection, since settings often do not say which the server needs, or say it wrongly. The
/// error is that of the way which the entry's `type` suggests.
async fn open_remote(remote: &Remote, entry: &ServerEntry) -> Result<Service, Fault> {
    use Opening::{Discover, Initialize, Probe, Sse};
    let expected = if entry.transport() == "sse" { Sse } else { Initialize };
    let mut reported = Fault::closed();
    for opening in [Probe, Initialize, Discover, Sse] {
        let attempt = async {
            match opening {
                Probe | Discover => handshake(remote.streamable(), discover()).await,
                Initialize => handshake(remote.streamable(), ClientLifecycleMode::Initialize).await,
                Sse => handshake(SseTransport::open(remote).await?, ClientLifecycleMode::Initialize).await,
            }
        };
        let outcome = if opening == Probe { timeout(PROBE_TIME, attempt).await.ok() } else { Some(attempt.await) };
        match outcome {
            Some(Ok(service)) => return Ok(service),
            Some(Err(fault @ (Fault::Rejected(_) | Fault::Disconnected(_)))) if opening == expected => reported = fault,
            Some(Err(Fault::Rejected(_) | Fault::Disconnected(_))) | None => {}
            Some(Err(fault)) if opening != Probe => return Err(fault),
            Some(Err(_)) => {}
        }
    }
    Err(reported)
}

fn discover() -> ClientLifecycleMode {
    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
}

async fn handshake<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    lifecycle: ClientLifecycleMode,
) -> Result<Service, Fault> {
    let client = ClientConfig::new(Default::default(), Implementation::new("claw", env!("CARGO_PKG_VERSION")));
    let client = client.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    Ok(client.serve_with_lifecycle(transport, lifecycle).await?)
}
