//! The MCP server, which serves a tool registry to other programs. The user approves each call in the client, and claw
//! cannot ask, so it refuses forbidden calls and unconfined commands that have no saved approval.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use super::McpError;
use claw_home::keys;
use claw_tools::{Approvals, Effect, Journal, Registry, ToolError, Turn, Workspace};

#[derive(Clone)]
pub struct McpServer {
    pub registry: Registry,
    pub workspace: Workspace,
    pub approvals: Option<Approvals>,
}

impl McpServer {
    /// Serves over stdin and stdout until the client closes stdin.
    pub async fn serve_stdio(self) -> Result<(), McpError> {
        let service =
            self.serve(rmcp::transport::stdio()).await.map_err(|error| McpError::Client(error.to_string()))?;
        service.waiting().await.map(drop).map_err(|error| McpError::Client(error.to_string()))
    }

    /// Returns a streamable HTTP service. It checks no host, origin or API key, so the server that mounts it must. It
    /// keeps no sessions, so no client can hold on to memory.
    pub fn http_service(self) -> StreamableHttpService<Self, LocalSessionManager> {
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts().disable_allowed_origins();
        StreamableHttpService::new(move || Ok(self.clone()), Arc::default(), config.with_legacy_session_mode(false))
    }

    async fn run(&self, name: &str, tool: &dyn claw_tools::Tool, arguments: &Value) -> Result<String, ToolError> {
        Journal::recover(&self.workspace);
        let action = tool.plan(arguments)?;
        let remembered =
            self.approvals.as_ref().zip(action.preview.as_ref()).map(|(approvals, preview)| approvals.of(preview));
        let refusal = match remembered.transpose().map_err(|error| ToolError::Other(error.to_string()))?.flatten() {
            Some(false) => "The user has forbidden this command.",
            None if action.risk.is_some() => "A push or a rewrite of git's history is left to the user. Tell the user.",
            None if action.is_unconfined => {
                "There is no full sandbox here, and this command is not on the allowlist. Tell the user."
            }
            _ => {
                let turn = Turn::new(&self.workspace, &format!("{name}, over MCP"), None);
                return Ok(keys::masked(&action.run_in(&turn).await?.text));
            }
        };
        Err(ToolError::Other(refusal.to_owned()))
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("claw", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.registry.specs().into_iter().filter_map(|spec| {
            let tool = self.registry.get(&spec.name)?;
            let hints = ToolAnnotations::new()
                .read_only(tool.effect() == Effect::Read)
                .open_world(tool.effect() == Effect::Run);
            Some(Tool::new(spec.name, spec.description, spec.parameters.as_object()?.clone()).with_annotations(hints))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:.100}", request.name), None);
        let tool = self.registry.get(&request.name).ok_or_else(unknown)?;
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let outcome = context.ct.run_until_cancelled(self.run(&request.name, tool, &arguments)).await;
        Ok(match outcome.unwrap_or_else(|| Err(ToolError::Other("Cancelled.".to_owned()))) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
        })
    }
}
