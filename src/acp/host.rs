//! The sessions of one editor, which share a model.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    FileSystemCapabilities, HttpHeader, McpServer, PromptRequest, SessionId, StopReason,
};
use anyhow::Context;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::sync::CancellationToken;

use super::buffers::{Buffered, Buffers};
use super::editor::{Connection, Editor};
use super::frontend::EditorFrontend;
use super::session::Session;
use claw_agent::{ApprovalPolicy, History, Stored};
use claw_assistant::{AgentPermissions, Models, ToolSet, Toolbox};
use claw_background::tools::{self, Caller};
use claw_background::{Kind, Queue};
use claw_chat::Model;
use claw_home::{Database, Home, ModelCapabilities};
use claw_mcp::ServerEntry;
use claw_tools::{Registry, Workspace};

pub struct Settings {
    pub home: Home,
    pub models: Arc<dyn Models>,
    /// The model to use in place of the agent's, or the default.
    pub model: Option<String>,
    /// The id of the agent, or `None` for the main one.
    pub agent: Option<String>,
}

pub struct Host {
    settings: Settings,
    model: OnceCell<(Box<dyn Model>, ModelCapabilities)>,
    files: RefCell<FileSystemCapabilities>,
    sessions: RefCell<HashMap<SessionId, Rc<Slot>>>,
}

struct Slot {
    session: Mutex<Session>,
    /// Cancels the turn in progress, and those that wait for it.
    stop: RefCell<CancellationToken>,
}

impl Host {
    pub fn new(settings: Settings) -> Self {
        Self { settings, model: OnceCell::new(), files: RefCell::default(), sessions: RefCell::default() }
    }

    pub fn set_files(&self, files: FileSystemCapabilities) {
        self.files.replace(files);
    }

    /// Opens a new session in `folder`, or loads the `earlier` one and shows it.
    pub async fn open(
        &self,
        connection: Connection,
        folder: &Path,
        servers: &[McpServer],
        earlier: Option<&SessionId>,
    ) -> anyhow::Result<SessionId> {
        let (home, config) = (&self.settings.home, self.settings.home.config()?);
        let database = home.database()?;
        let earlier = earlier.map(|id| stored(&database, id)).transpose()?;
        // A conversation keeps its folder and its agent, whose limits it was held under.
        let agents = earlier.as_ref().map(|it| it.conversation.agents()).filter(|agents| !agents.is_empty());
        let permissions = AgentPermissions::of(&config, agents.as_deref().unwrap_or(self.settings.agent.as_slice()))?;
        let folder = earlier.as_ref().map_or(folder, |it| Path::new(&it.folder));
        let folder = permissions.confined(Workspace::open(folder)?.key())?;
        let (model, capabilities) = self.model(&permissions).await?;

        let toolbox = Toolbox::persistent(home, Path::new(&folder), config.shell.clone())?;
        let (workspace, window) = (toolbox.workspace.clone(), model.window());
        let ToolSet { mut registry, mut assistant, mut warnings } = toolbox.tool_set(home, Some(window)).await?;
        let servers = servers.iter().filter_map(server_entry).collect();
        warnings.extend(
            claw_mcp::connect_in(workspace.root(), &servers, home, &mut registry, Registry::result_bytes(window)).await,
        );
        let caller = Caller::direct(Queue::over(home, database.clone()), permissions.clone(), folder.clone());
        tools::register(caller, Kind::Message, &Arc::default(), &mut registry);
        assistant.act_as(&permissions, &workspace, &mut registry);

        let stored = match earlier {
            Some(stored) => stored,
            None => stored(&database, &database.write(|it| History::create(it, &folder, false))?.to_string().into())?,
        };
        let id = SessionId::from(stored.id.to_string());
        let editor = Editor { connection, session: id.clone(), files: self.files.borrow().clone() };
        let buffers = Buffers { editor: editor.clone(), workspace: workspace.clone() };
        registry.wrap(|tool| Buffered(tool, buffers.clone()));
        let policy = ApprovalPolicy {
            approved: permissions.approved(),
            has_web: permissions.has_web(),
            approvals: toolbox.approvals(),
        };
        let frontend = EditorFrontend { editor, workspace, registry: registry.clone(), policy, calls: 0, shown: None };
        let options = permissions.options(home, &config)?.suited_to(*capabilities);
        let advisor = claw_assistant::advisor(&config, self.settings.models.clone(), Some(database));
        let agent = toolbox.agent(registry, options, window, Some(stored)).advised_by(advisor);
        let mut session = Session { agent, assistant, frontend, buffers, warnings };
        session.replay();
        self.cancel(&id);
        self.sessions
            .borrow_mut()
            .insert(id.clone(), Rc::new(Slot { session: session.into(), stop: RefCell::default() }));
        Ok(id)
    }

    /// Returns the turn for a prompt. It can be cancelled from now on, even before it is first polled.
    pub fn prompt(self: Rc<Self>, request: PromptRequest) -> impl Future<Output = anyhow::Result<StopReason>> {
        let slot =
            self.sessions.borrow().get(&request.session_id).map(|slot| (slot.clone(), slot.stop.borrow().clone()));
        async move {
            let ((slot, stop), (model, _)) =
                slot.zip(self.model.get()).context("that session is not open; start or load one")?;
            slot.session.lock().await.turn(request.prompt, model.as_ref(), stop).await
        }
    }

    pub fn cancel(&self, id: &SessionId) {
        self.sessions.borrow().get(id).inspect(|slot| slot.stop.take().cancel());
    }

    async fn model(&self, permissions: &AgentPermissions) -> anyhow::Result<&(Box<dyn Model>, ModelCapabilities)> {
        self.model
            .get_or_try_init(|| self.settings.models.open(self.settings.model.as_deref().or(permissions.model())))
            .await
    }
}

fn stored(database: &Database, id: &SessionId) -> anyhow::Result<Stored> {
    let found = id.to_string().parse().ok().map(|id| History(database.clone()).get(id)).transpose()?.flatten();
    found.with_context(|| format!("there is no conversation {:.40}; `claw history` lists them", id.to_string()))
}

fn server_entry(server: &McpServer) -> Option<(String, ServerEntry)> {
    let remote = |url: &String, headers: &[HttpHeader]| ServerEntry {
        url: Some(url.clone()),
        headers: headers.iter().map(|header| (header.name.clone(), header.value.clone())).collect(),
        ..ServerEntry::default()
    };
    Some(match server {
        McpServer::Stdio(server) => {
            let env: BTreeMap<_, _> = server.env.iter().map(|it| (it.name.clone(), it.value.clone())).collect();
            let command = Some(server.command.to_string_lossy().into_owned());
            (server.name.clone(), ServerEntry { command, args: server.args.clone(), env, ..ServerEntry::default() })
        }
        McpServer::Http(server) => (server.name.clone(), remote(&server.url, &server.headers)),
        McpServer::Sse(server) => (server.name.clone(), remote(&server.url, &server.headers)),
        _ => return None,
    })
}
