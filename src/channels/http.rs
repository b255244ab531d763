//! Sends HTTP requests to chat services, and classifies their errors.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde_json::Value;

use super::fault::Fault;
use claw_home::network;

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// Request timeout. It is longer than a long poll, and enough to upload a file on a slow connection.
const ANSWER_TIME: Duration = Duration::from_secs(120);
const MAX_DOWNLOAD_BYTES: usize = 25 << 20;
const LONGEST_WAIT_SECONDS: f64 = 3600.0;
/// Error codes with which WhatsApp reports a rate limit, instead of using the HTTP status.
const RATE_CODES: [u64; 4] = [4, 80007, 130429, 131056];

pub fn client(address: &str) -> Result<Client, Fault> {
    let url = Url::parse(address).map_err(|_| Fault::Refused("its url is not a valid URL; fix config.toml".into()))?;
    let mut client = network::client(&url).map_err(|offline| Fault::Refused(offline.to_string()))?;
    if network::is_here(&url) {
        client = client.no_proxy();
    }
    // Use only HTTP/1.1, because the WebSocket upgrade needs it.
    client.http1_only().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIME).build().map_err(unreached)
}

pub async fn json(request: RequestBuilder) -> Result<Value, Fault> {
    Ok(send(request).await?.json().await.unwrap_or_default())
}

/// Returns the body of the response, and stops reading once it is over the limit.
pub async fn download(request: RequestBuilder) -> Result<Vec<u8>, Fault> {
    let mut response = send(request).await?;
    let announced = response.content_length().unwrap_or(0);
    let mut bytes = Vec::new();
    while announced.max(bytes.len() as u64) <= MAX_DOWNLOAD_BYTES as u64 {
        match response.chunk().await.map_err(unreached)? {
            Some(chunk) => bytes.extend(chunk),
            None => return Ok(bytes),
        }
    }
    Err(Fault::Refused(format!("it is over the limit of {} MiB; send a smaller one", MAX_DOWNLOAD_BYTES >> 20)))
}

async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    let response = request.timeout(ANSWER_TIME).send().await.map_err(unreached)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let header = network::retry_after(&response);
    let body: Value = response.json().await.unwrap_or_default();
    let said = [&body["description"], &body["error"]["message"], &body["message"]].into_iter().find_map(Value::as_str);
    let reason = format!("it answered {status}: {:.300}", said.unwrap_or("no reason was given"));
    let seconds = body["parameters"]["retry_after"].as_f64().or(body["retry_after"].as_f64()).or(header);
    let wait = seconds.and_then(|it| Duration::try_from_secs_f64(it.clamp(0.1, LONGEST_WAIT_SECONDS)).ok());
    Err(match status.as_u16() {
        401 => Fault::Later(format!("{reason}; check the token"), None),
        // A gateway forwarded the request, so the service may have received it.
        502 | 504 => Fault::Doubtful(reason),
        409 | 429 | 500.. => Fault::Later(reason, wait),
        _ if body["error"]["code"].as_u64().is_some_and(|code| RATE_CODES.contains(&code)) => {
            Fault::Later(reason, wait)
        }
        _ => Fault::Refused(reason),
    })
}

/// Converts a transport error to a fault. Only the innermost cause is kept, because Telegram's URLs contain the token.
pub fn unreached(error: reqwest::Error) -> Fault {
    let reason = format!("it cannot be reached: {}", network::cause(&error));
    match error {
        _ if error.is_builder() => {
            Fault::Refused("its token or url has characters that are not allowed in an HTTP request".into())
        }
        _ if error.is_connect() => Fault::Later(reason, None),
        _ => Fault::Doubtful(reason),
    }
}

/// Returns a JSON string or number as a string.
pub fn id(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}
