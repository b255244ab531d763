//! The MCP client, which registers the tools of other programs as claw tools.

use std::collections::{BTreeMap, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{self, CallToolRequestParams, CallToolResult, ContentBlock, PaginatedRequestParams};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{McpError, ServerEntry, Servers};
use claw_chat::ToolSpec;
use claw_home::{Home, keys, network};
use claw_tools::{Action, Effect, Group, Preview, Program, Registry, Tool, ToolError, launch, variables};
use claw_util::os;

const START_SECONDS: u32 = 30;
const CALL_SECONDS: u32 = 60;
const MAX_TOOLS: usize = 1000;
/// If all servers together have at most this many tools, the tools are offered without `tools_load`.
const FEW_TOOLS: usize = 5;
/// Maximum width of the summary of a server's tool group, which lists the names of its first tools.
const MAX_SUMMARY_COLUMNS: usize = 200;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 500;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A connection to an MCP server. The server's process ends when the last of its tools is dropped.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    service: Arc<RunningService<RoleClient, ()>>,
    pub tools: Arc<[model::Tool]>,
    seconds: u32,
    /// See [`ServerEntry::fingerprint`].
    program: String,
    _group: Option<Arc<os::Group>>,
}

/// Registers the tools of every server configured in claw's home. A server or tool that cannot be used is skipped, and
/// reported in the returned warnings.
pub async fn connect_all(home: &Home, registry: &mut Registry, result_bytes: usize) -> Result<Vec<String>, McpError> {
    Ok(connect(&Servers::of(home)?.entries, home, registry, result_bytes).await)
}

/// Like [`connect_all`], for the given servers.
pub async fn connect(
    servers: &BTreeMap<String, ServerEntry>,
    home: &Home,
    registry: &mut Registry,
    result_bytes: usize,
) -> Vec<String> {
    let enabled = servers.iter().filter(|(_, entry)| !entry.disabled);
    let outcomes =
        futures_util::future::join_all(enabled.map(|(name, entry)| Connection::open(name, entry, home))).await;
    let are_few = outcomes.iter().flatten().map(|connection| connection.tools.len()).sum::<usize>() <= FEW_TOOLS;
    let warnings = outcomes.into_iter().flat_map(|outcome| match outcome {
        Ok(connection) => connection.register(registry, are_few, result_bytes),
        Err(error) => vec![error.to_string()],
    });
    warnings.collect()
}

impl Connection {
    pub async fn open(name: &str, entry: &ServerEntry, home: &Home) -> Result<Self, McpError> {
        let start = async {
            let entry = &entry.expanded(|name| std::env::var(name).ok())?;
            entry.register_keys();
            match (&entry.command, &entry.url) {
                (Some(program), _) => {
                    let child = child(program, entry, home)?;
                    let group = child.id().map(os::Group::led_by).map(Arc::new);
                    Ok(Self { _group: group, ..Self::over(name, entry, child).await? })
                }
                (None, Some(_)) if entry.other.get("type") == Some(&json!("sse")) => {
                    Err("claw speaks streamable HTTP, not SSE".into())
                }
                (None, Some(url)) => Self::over(name, entry, http(url, entry)?).await,
                (None, None) => Err("it has neither a command nor a url".into()),
            }
        };
        let seconds = entry.timeout.unwrap_or(START_SECONDS);
        let fault = match timeout(Duration::from_secs(seconds.into()), start).await {
            Ok(Ok(connection)) => return Ok(Self { program: entry.fingerprint(), ..connection }),
            Ok(Err(error)) => format!("cannot be used: {:.300}", keys::masked(&error.to_string())),
            Err(_) => format!("did not answer within {seconds} s"),
        };
        Err(McpError::Server { name: name.to_owned(), fault })
    }

    pub(super) async fn over<E: std::error::Error + Send + Sync + 'static, A>(
        name: &str,
        entry: &ServerEntry,
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Result<Self, Failure> {
        let service = ().serve(transport).await?;
        let (mut tools, mut names, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), HashSet::new(), None);
        // A server may return the same cursor forever, so paging stops when a cursor repeats.
        while cursors.insert(cursor.clone()) && tools.len().max(cursors.len()) < MAX_TOOLS {
            let page = service.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
            tools.extend(page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())));
            cursor = page.next_cursor;
        }
        tools.truncate(MAX_TOOLS);
        Ok(Self {
            name: name.to_owned(),
            service: Arc::new(service),
            tools: tools.into(),
            seconds: entry.timeout.unwrap_or(CALL_SECONDS),
            program: entry.fingerprint(),
            _group: None,
        })
    }

    /// Registers the server's tools, and returns a warning for each that is left out. Every call needs approval,
    /// because a server's claims about its own tools' risk cannot be trusted.
    pub fn register(&self, registry: &mut Registry, is_always_offered: bool, max_bytes: usize) -> Vec<String> {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.name.as_ref()).collect();
        let summary = console::truncate_str(&names.join(", "), MAX_SUMMARY_COLUMNS, "…").into_owned();
        let own_group = Group { name: self.name.clone().into(), summary: summary.into() };
        let group = if is_always_offered { Group::CORE } else { own_group };
        let mut warnings = Vec::new();
        for tool in self.tools.iter() {
            let name = format!("{}_{}", self.name, tool.name);
            let mut mcp_tool = self.mcp_tool(tool, &name, max_bytes);
            // Names are shortened and reduced to ASCII, so two can collide. A hash, which is the same in every run,
            // tells them apart.
            if !tool.name.is_ascii() || mcp_tool.spec.name != name && registry.get(&mcp_tool.spec.name).is_some() {
                let hash = blake3::hash(name.as_bytes()).to_hex();
                mcp_tool.spec.name = format!("{:.55}_{}", mcp_tool.spec.name.trim_end_matches('_'), &hash[..8]);
                mcp_tool.spec.description = format!("{:.80}: {}", tool.name, mcp_tool.spec.description);
            }
            let is_taken = registry.get(&mcp_tool.spec.name).map(|_| "its name is taken".to_owned());
            match is_taken.or(claw_chat_format::check_tool(&mcp_tool.spec).err().map(|error| error.to_string())) {
                Some(fault) => warnings.push(format!("the tool {} is left out: {fault}", mcp_tool.spec.name)),
                None => registry.register_in(group.clone(), mcp_tool),
            }
        }
        warnings
    }

    /// Replaces the built-in tools in `registry` with the same tools served over this connection to `claw mcp`. They
    /// keep their effects and groups.
    pub fn take_over(&self, registry: &mut Registry) {
        for tool in self.tools.iter() {
            if let Some((own, group)) = registry.get(&tool.name).zip(registry.group_of(&tool.name)) {
                let mcp_tool =
                    McpTool { effect: own.effect(), is_claws: true, ..self.mcp_tool(tool, &tool.name, usize::MAX) };
                registry.register_in(group.clone(), mcp_tool);
            }
        }
    }

    fn mcp_tool(&self, tool: &model::Tool, name: &str, max_bytes: usize) -> McpTool {
        let plain = |sign: char| if sign.is_ascii_alphanumeric() || sign == '-' { sign } else { '_' };
        let description = tool.description.as_deref().unwrap_or_default().trim();
        let spec = ToolSpec {
            name: name.chars().map(plain).take(MAX_NAME_BYTES).collect(),
            description: description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)].to_owned(),
            parameters: tool.schema_as_json_value(),
        };
        McpTool {
            connection: self.clone(),
            their_name: tool.name.to_string(),
            spec,
            effect: Effect::Run,
            is_claws: false,
            max_bytes,
        }
    }
}

/// Starts a server's process. It runs in claw's home unless the entry sets `cwd`, so that no workspace file is mistaken
/// for a module or a package.
fn child(program: &str, entry: &ServerEntry, home: &Home) -> Result<TokioChildProcess, Failure> {
    let mut command = launch::command(program);
    command.args(&entry.args).env_clear().envs(variables(&home.config()?.shell.env)).envs(&entry.env);
    os::new_process_group(command.current_dir(entry.cwd.clone().unwrap_or_else(|| home.join(""))).kill_on_drop(true));
    let log = if tracing::enabled!(tracing::Level::INFO) { Stdio::inherit() } else { Stdio::null() };
    let started = launch::start(|| TokioChildProcess::builder(command).stderr(log).spawn());
    Ok(started.map_err(|error| format!("cannot start {program}: {error}"))?.0)
}

fn http(url: &str, entry: &ServerEntry) -> Result<StreamableHttpClientTransport<reqwest::Client>, Failure> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    for (name, value) in &entry.headers {
        config.custom_headers.insert(name.parse()?, value.parse()?);
    }
    // Redirects stay within the origin, because a redirect to another server would send it the headers.
    let client = network::client(&url.parse()?)?.redirect(network::within_origin());
    // rmcp leaves some responses unread, after which their connection cannot be reused.
    let client = client.pool_max_idle_per_host(0);
    Ok(StreamableHttpClientTransport::with_client(client.build()?, config))
}

struct McpTool {
    connection: Connection,
    their_name: String,
    spec: ToolSpec,
    effect: Effect,
    /// True if `claw mcp` serves the tool, so that its results are trusted like those of a built-in tool.
    is_claws: bool,
    max_bytes: usize,
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn effect(&self) -> Effect {
        self.effect
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let request = CallToolRequestParams::new(self.their_name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let program = Some(self.connection.program.clone());
        let preview = Preview::Call { name: self.spec.name.clone(), arguments: arguments.to_string(), program };
        let (Connection { name, service, seconds, .. }, max_bytes) = (self.connection.clone(), self.max_bytes);
        let mut action = Action::new((self.effect != Effect::Read).then_some(preview), async move {
            let fault = match timeout(Duration::from_secs(seconds.into()), service.call_tool(request)).await {
                Ok(Ok(result)) if result.is_error == Some(true) => text_of(&result, max_bytes),
                Ok(Ok(result)) => return Ok(text_of(&result, max_bytes)),
                Ok(Err(error)) => {
                    format!("The server {name} failed: {:.300}. Tell the user.", keys::masked(&error.to_string()))
                }
                Err(_) => format!("The server {name} did not answer within {seconds} s. Tell the user."),
            };
            Err(ToolError::Other(fault))
        });
        action.source = (!self.is_claws).then(|| self.connection.name.clone());
        Ok(if self.effect == Effect::Read { action } else { action.running(Program::Trusted) })
    }
}

fn text_of(result: &CallToolResult, max_bytes: usize) -> String {
    let part = |block: &ContentBlock| {
        let block = json!(block);
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("({} left out)", block["type"].as_str().unwrap_or_default()), str::to_owned)
    };
    let text = result.content.iter().map(part).collect::<Vec<_>>().join("\n");
    match &result.structured_content {
        _ if text.len() > max_bytes => {
            format!("{}\n(the start of {} bytes)", &text[..text.floor_char_boundary(max_bytes)], text.len())
        }
        Some(json) if text.is_empty() => {
            text_of(&CallToolResult::success(vec![ContentBlock::text(json.to_string())]), max_bytes)
        }
        None if text.is_empty() => "(no output)".to_owned(),
        _ => text,
    }
}
