//! Why a server cannot be used, and what the user can do about it.

use std::error::Error;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use claw_home::{keys, network};

/// Limit on the characters of a message that came from a server or a library.
const MAX_QUOTED_CHARS: usize = 300;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// Trying again in another way cannot help. The text includes the next step.
    #[error("{0}")]
    Unusable(String),
    #[error("it needs the input {0}")]
    InputNeeded(String),
    #[error("it needs a login (HTTP 401)")]
    LoginNeeded,
    #[error("it does not accept its Authorization header (HTTP 401)")]
    KeyRejected,
    #[error("its login could not be renewed: {0}")]
    RefreshFailed(String),
    #[error("its login does not allow this (HTTP 403)")]
    ScopeNeeded(Option<String>),
    /// The server answered, but with an error or with something that is not MCP.
    #[error("{0}")]
    Rejected(String),
    /// The connection ended or failed before the answer came.
    #[error("{0}")]
    Disconnected(String),
    #[error("it did not answer within {0} s")]
    Timeout(u32),
    /// A fault of a program, with the end of its stderr.
    #[error("{fault}")]
    Printed { fault: Box<Fault>, stderr: String },
}

impl Fault {
    /// Returns the cause and the next step for the server `name`, with keys masked.
    pub fn explain(&self, name: &str) -> String {
        let quote = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let login = format!("claw mcp login {}", quote(name));
        keys::masked(&match self {
            Self::InputNeeded(_) => format!("{self}; run `{login}` to enter it"),
            Self::LoginNeeded | Self::RefreshFailed(_) | Self::ScopeNeeded(None) => format!("{self}; run `{login}`"),
            Self::ScopeNeeded(Some(scope)) => format!("{self}; run `{login} --scope {}`", quote(scope)),
            Self::KeyRejected => format!("{self}; mend the key in mcp.json, or remove it and run `{login}`"),
            Self::Timeout(_) => format!("{self}; if it needs longer, raise its `timeout` in mcp.json"),
            Self::Printed { fault, stderr } => format!("{}. It printed:\n{stderr}", fault.explain(name)),
            Self::Unusable(_) | Self::Rejected(_) | Self::Disconnected(_) => self.to_string(),
        })
    }

    /// Returns [`Self::explain`] as the rest of a sentence whose subject is the server.
    pub(crate) fn predicate(&self, name: &str) -> String {
        let text = self.explain(name);
        text.strip_prefix("it ").map_or_else(|| format!("cannot be used: {text}"), str::to_owned)
    }

    /// Returns the fault without the program's stderr.
    pub fn cause(&self) -> &Self {
        if let Self::Printed { fault, .. } = self { fault } else { self }
    }

    pub(crate) fn closed() -> Self {
        Self::Disconnected("it closed the connection".to_owned())
    }

    fn of_transport(error: &(dyn Error + Send + Sync + 'static)) -> Self {
        match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::AuthRequired(_)) => Self::LoginNeeded,
            Some(StreamableHttpError::InsufficientScope(error)) => {
                Self::ScopeNeeded(error.required_scope.as_deref().map(quoted))
            }
            Some(StreamableHttpError::Auth(error)) => error.into(),
            Some(StreamableHttpError::Client(error)) => error.into(),
            // rmcp gives these statuses only as text.
            Some(StreamableHttpError::UnexpectedServerResponse(text)) => match text.get(..8) {
                Some("HTTP 401") => Self::LoginNeeded,
                Some(status @ ("HTTP 404" | "HTTP 405")) => {
                    Self::Disconnected(format!("it answered with {status}; check the path in its `url`"))
                }
                _ => Self::Disconnected(format!("it gave an unexpected answer: {}", quoted(text))),
            },
            Some(other) => Self::Disconnected(quoted(other)),
            None if error.is::<std::io::Error>() => Self::closed(),
            None => error.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::Disconnected(quoted(error))),
        }
    }
}

/// Returns the start of a foreign message. It is masked first, since half a key would no longer be found.
pub(crate) fn quoted(message: impl ToString) -> String {
    keys::mask_likely(&keys::masked(&message.to_string()), |_| true).chars().take(MAX_QUOTED_CHARS).collect()
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => Self::of_transport(&*error.error),
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
                let revisions: Vec<_> = server_supported.iter().map(|it| it.as_str()).collect();
                Self::Rejected(format!("it speaks only MCP {}; update claw", quoted(revisions.join(", "))))
            }
            other => Self::Rejected(quoted(other)),
        }
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::of_transport(&*error.error),
            ServiceError::TransportClosed => Self::closed(),
            other => Self::Rejected(quoted(other)),
        }
    }
}

impl From<&AuthError> for Fault {
    fn from(error: &AuthError) -> Self {
        match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => Self::LoginNeeded,
            other => Self::RefreshFailed(quoted(other)),
        }
    }
}

impl From<&reqwest::Error> for Fault {
    fn from(error: &reqwest::Error) -> Self {
        let cause = quoted(network::cause(error));
        if error.is_connect() {
            Self::Unusable(format!("it cannot be reached: {cause}; check its `url`, and that it is running"))
        } else {
            Self::Disconnected(format!("the request failed: {cause}"))
        }
    }
}
