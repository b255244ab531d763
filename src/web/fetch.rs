//! Fetches a page, subject to the address policy and to limits on size and time.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url, redirect};

use super::{AddressPolicy, address};
use claw_home::network;
use claw_tools::ToolError;

pub const TIME: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 8;
/// Maximum number of tags in a page. Parsing time grows with the number of tags times their depth.
const MAX_TAGS: usize = 100_000;

pub struct Fetched {
    pub url: Url,
    pub is_html: bool,
    pub text: String,
}

pub async fn fetch(rule: &AddressPolicy, mut url: Url) -> Result<Fetched, ToolError> {
    let unable = |url: &Url, fault: &str| ToolError::Other(format!("{:.200} {fault}. Use another url.", url.as_str()));
    for _ in 0..=MAX_REDIRECTS {
        let addresses = rule.resolve(&url).await?;
        // No proxy is used, since it would resolve the name itself and so bypass the address check.
        let client = network::client(&url).map_err(|error| unable(&url, &error.to_string()))?.no_proxy();
        let client =
            client.redirect(redirect::Policy::none()).resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
        let response = async { client.build()?.get(url.clone()).send().await };
        let response = response.await.map_err(|error| unable(&url, &format!("cannot be reached: {}", cause(error))))?;
        let header =
            |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        if let Some(next) = header(LOCATION).filter(|_| response.status().is_redirection()) {
            let next = url.join(&next).ok().and_then(|next| address::parse(next.as_str()).ok());
            url = next.ok_or_else(|| unable(&url, "leads off the web"))?;
            continue;
        }
        let kind = header(CONTENT_TYPE).unwrap_or_else(|| "text/html".into()).to_lowercase();
        if !response.status().is_success() {
            return Err(unable(&url, &format!("answers {}", response.status())));
        } else if !regex!(r"(?i)^text/|json|xml|javascript").is_match(&kind) {
            return Err(unable(&url, &format!("is {kind:.40}, not text")));
        }
        let text = text(response).await.map_err(|fault| unable(&url, &fault))?;
        return Ok(Fetched { url, is_html: kind.contains("html"), text });
    }
    Err(unable(&url, "redirects without end"))
}

/// Reads a response body, and decodes it with the charset declared in its header or else at its start.
pub async fn text(response: Response) -> Result<String, String> {
    let header = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes().to_owned()).unwrap_or_default();
    let (mut chunks, mut bytes) = (response.bytes_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        bytes.extend(chunk.map_err(|error| format!("broke off: {}", cause(error)))?);
        if bytes.len() > MAX_BYTES {
            return Err(format!("is over the limit of {} MiB", MAX_BYTES >> 20));
        }
    }
    if bytes.iter().filter(|&&byte| byte == b'<').count() > MAX_TAGS {
        return Err(format!("is over the limit of {MAX_TAGS} tags"));
    }
    let declared = String::from_utf8_lossy(&[&header[..], b" ", &bytes[..bytes.len().min(1024)]].concat()).into_owned();
    let label = regex!(r#"(?i)charset=["']?([\w-]+)"#)
        .captures(&declared)
        .and_then(|it| encoding_rs::Encoding::for_label(it[1].as_bytes()));
    Ok(label.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0.into_owned())
}

/// Returns the root cause of a request error. It omits the URL, which may hold a key.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}
