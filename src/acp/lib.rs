//! Makes claw an editor's agent, over the Agent Client Protocol on stdin and stdout.

mod buffers;
mod editor;
mod frontend;
mod host;
mod prompt;
mod session;

use std::rc::Rc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse, LoadSessionRequest,
    LoadSessionResponse, McpCapabilities, NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest,
    PromptResponse,
};
use agent_client_protocol::{Agent, ByteStreams, Error, on_receive_notification, on_receive_request};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use editor::Connection;
use host::Host;
pub use host::Settings;

/// A message from the editor. The protocol's handlers have to be `Send` and the agent is not, so they only pass it on.
#[expect(clippy::large_enum_variant, reason = "few messages wait at a time")]
enum Message {
    Initialize(InitializeRequest, Responder<InitializeResponse>),
    New(NewSessionRequest, Responder<NewSessionResponse>),
    Load(LoadSessionRequest, Responder<LoadSessionResponse>),
    Prompt(PromptRequest, Responder<PromptResponse>),
    Cancel(CancelNotification),
}

/// Serves one editor until it closes stdin.
pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let (sender, mut messages) = mpsc::unbounded_channel();
    macro_rules! pass {
        ($variant:ident, $request:ty) => {{
            let sender = sender.clone();
            async move |request: $request, responder, connection| {
                sender.send((Message::$variant(request, responder), connection)).map_err(|_| Error::internal_error())
            }
        }};
    }
    let connection = Agent
        .v1()
        .name("claw")
        .on_receive_request(pass!(Initialize, InitializeRequest), on_receive_request!())
        .on_receive_request(pass!(New, NewSessionRequest), on_receive_request!())
        .on_receive_request(pass!(Load, LoadSessionRequest), on_receive_request!())
        .on_receive_request(pass!(Prompt, PromptRequest), on_receive_request!())
        .on_receive_notification(
            async move |cancel: CancelNotification, connection| {
                sender.send((Message::Cancel(cancel), connection)).map_err(|_| Error::internal_error())
            },
            on_receive_notification!(),
        )
        .connect_to(ByteStreams::new(tokio::io::stdout().compat_write(), tokio::io::stdin().compat()));
    let (host, tasks) = (Rc::new(Host::new(settings)), LocalSet::new());
    let work = tasks.run_until(async {
        while let Some((message, connection)) = messages.recv().await {
            handle(host.clone(), message, connection);
        }
    });
    tokio::select! {
        outcome = connection => Ok(outcome?),
        () = work => Ok(()),
    }
}

/// Starts the work on a message. An answer that cannot be sent is dropped, since the editor has then gone.
fn handle(host: Rc<Host>, message: Message, connection: Connection) {
    match message {
        Message::Initialize(request, responder) => {
            host.set_files(request.client_capabilities.fs);
            drop(responder.respond(introduction()));
        }
        Message::New(request, responder) => drop(spawn_local(async move {
            let id = host.open(connection, &request.cwd, &request.mcp_servers, None).await;
            responder.respond_with_result(id.map(NewSessionResponse::new).map_err(failure))
        })),
        Message::Load(request, responder) => drop(spawn_local(async move {
            let id = host.open(connection, &request.cwd, &request.mcp_servers, Some(&request.session_id)).await;
            responder.respond_with_result(id.map(|_| LoadSessionResponse::new()).map_err(failure))
        })),
        Message::Prompt(request, responder) => {
            let turn = host.prompt(request);
            spawn_local(async { responder.respond_with_result(turn.await.map(PromptResponse::new).map_err(failure)) });
        }
        Message::Cancel(cancel) => host.cancel(&cancel.session_id),
    }
}

fn introduction() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("claw", env!("CARGO_PKG_VERSION")))
}

fn failure(error: anyhow::Error) -> Error {
    let mut failure = Error::internal_error();
    failure.message = claw_home::keys::masked(&format!("{error:#}"));
    failure
}
