//! Request errors, and their JSON form in each API.

use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use claw_background::QueueError;
use claw_chat::Error;
use claw_engine::store::StoreError;

#[derive(Debug, Clone)]
pub struct ApiError {
    pub status: StatusCode,
    /// The error code, as the OpenAI API names it.
    pub code: &'static str,
    pub message: String,
    pub field: Option<String>,
    /// For a prompt that is too long, the number of tokens in the prompt and in the context window.
    overflow: Option<(usize, usize)>,
}

/// The API that a client uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    OpenAi,
    Anthropic,
    Ollama,
}

impl Api {
    pub fn of(path: &str, headers: &HeaderMap) -> Self {
        if path.starts_with("/api/") {
            Self::Ollama
        } else if path.starts_with("/v1/messages") || headers.contains_key("anthropic-version") {
            Self::Anthropic
        } else {
            Self::OpenAi
        }
    }
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), field: None, overflow: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", message.to_string())
    }

    #[must_use]
    pub fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    pub fn json(&self, api: Api) -> Value {
        match api {
            Api::OpenAi => self.for_openai(),
            Api::Anthropic => self.for_anthropic(),
            Api::Ollama => json!({"error": self.message}),
        }
    }

    fn for_openai(&self) -> Value {
        let kind = match self.status.as_u16() {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({"message": self.message, "type": kind, "param": self.field, "code": self.code});
        if let Some((prompt, window)) = self.overflow {
            // These are the field names that llama-server uses.
            (error["n_prompt_tokens"], error["n_ctx"]) = (prompt.into(), window.into());
        }
        json!({"error": error})
    }

    fn for_anthropic(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        // Clients match on this wording to decide to shorten the conversation.
        let too_long =
            |(prompt, window): (usize, usize)| format!("prompt is too long: {prompt} tokens > {} maximum", window - 1);
        let message = self.overflow.map_or_else(|| self.message.clone(), too_long);
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::InvalidRequest(_) => Self::invalid(message),
            Error::InvalidField { field, .. } => Self::invalid(message).in_field(&field),
            Error::WindowExceeded { prompt, window } => {
                // Clients match on the start of this message too.
                let message = format!("This model's maximum context length is {window} tokens: {message}");
                Self { code: "context_length_exceeded", overflow: Some((prompt, window)), ..Self::invalid(message) }
            }
            // This is a 4xx because SDKs retry after a 5xx, and claw has already tried three times.
            Error::InvalidReply(_) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_model_output", message),
            Error::Failed(_) => Self::internal(message),
        }
    }
}

impl From<QueueError> for ApiError {
    fn from(error: QueueError) -> Self {
        match error {
            QueueError::Full(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", error.to_string()),
            QueueError::Agent(_) | QueueError::Refused(_) => Self::invalid(error.to_string()),
            QueueError::Home(_) | QueueError::Database(_) => Self::internal(error),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        use StoreError::*;
        let (status, code) = match &error {
            _ if error.is_refusal() => (StatusCode::NOT_FOUND, "model_not_found"),
            NotPulled(_) | NotInstalled(_) | Unknown { .. } | Lacks { .. } => {
                (StatusCode::NOT_FOUND, "model_not_found")
            }
            BadName(_) | BadAddress(_) | Ambiguous { .. } | UnknownQuant(..) | Memory { .. } => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            NameTaken { .. } | Occupied { .. } | Busy(_) => (StatusCode::CONFLICT, "conflict"),
            Disk { .. } => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
            Hub(_) | Corrupt(_) => (StatusCode::BAD_GATEWAY, "hub_error"),
            _ => return Self::internal(error),
        };
        Self::new(status, code, error.to_string())
    }
}

impl IntoResponse for ApiError {
    /// Returns a response with the error attached and no body. [`render`] writes the body, since only it knows which
    /// API the client uses.
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// Middleware that writes an [`ApiError`] as a JSON body in the format of the client's API.
pub async fn render(request: Request, next: Next) -> Response {
    let api = Api::of(request.uri().path(), request.headers());
    let mut response = next.run(request).await;
    let Some(failure) = response.extensions_mut().remove::<ApiError>() else { return response };
    *response.body_mut() = failure.json(api).to_string().into();
    let headers = response.headers_mut();
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    match failure.status.as_u16() {
        401 => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        429 | 503 => headers.insert(RETRY_AFTER, HeaderValue::from(2)),
        _ => None,
    };
    response
}
