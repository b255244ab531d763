//! Asks the hub which files a repository holds.

use reqwest::Url;
use reqwest::header::{HeaderMap, LINK};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Hub, HubError, retrying};
use crate::store::Progress;
use crate::store::companions::without_companions;
use crate::store::listing::{Listing, SourceFile};

/// Limit on the pages of a listing. A page holds 1,000 files, and takes well under a megabyte.
const MAX_PAGES: usize = 100;
const MAX_PAGE_BYTES: usize = 32 << 20;

/// A file, as listed by either the tree endpoint or the repository's summary.
#[derive(Deserialize)]
struct Item {
    #[serde(alias = "rfilename")]
    path: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    size: Option<u64>,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: Option<String>,
    sha256: Option<String>,
}

#[derive(Deserialize)]
struct Summary {
    siblings: Vec<Item>,
}

impl Hub {
    /// Lists a repository's files, without the draft heads and other companions of its models.
    pub async fn list(&self, repository: &str, progress: &dyn Progress) -> Result<Listing, HubError> {
        let items = match self.tree(repository, progress).await {
            // Some mirrors offer only the summary.
            Err(absent @ HubError::Refused { status: 404, .. }) => {
                let url = self.api(repository, "?blobs=true")?;
                match retrying(progress, || self.get::<Summary>(repository, url.clone())).await {
                    Ok((summary, _)) => summary.siblings,
                    Err(limit @ HubError::RateLimited { .. }) => return Err(limit),
                    Err(_) => return Err(absent),
                }
            }
            items => items?,
        };
        let files = items.into_iter().filter(|item| item.kind.as_deref() != Some("directory")).map(|item| SourceFile {
            path: item.path,
            size: item.size.unwrap_or(0),
            sha256: item.lfs.and_then(|lfs| sha256(&lfs.sha256.or(lfs.oid)?)),
        });
        Ok(Listing::new(without_companions(files.collect())))
    }

    async fn tree(&self, repository: &str, progress: &dyn Progress) -> Result<Vec<Item>, HubError> {
        let mut url = self.api(repository, "/tree/main?recursive=true")?;
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, headers) = retrying(progress, || self.get::<Vec<Item>>(repository, url.clone())).await?;
            items.extend(page);
            // Only the cursor is taken from the link, so that the token goes to no other host.
            let Some(next) = next_page(&url, &headers) else { return Ok(items) };
            url.set_query(next.query());
        }
        Err(self.malformed(format!("its list of files runs past {MAX_PAGES} pages")))
    }

    fn api(&self, repository: &str, tail: &str) -> Result<Url, HubError> {
        let url = format!("{}/api/models/{repository}{tail}", self.client.endpoint());
        Url::parse(&url).map_err(|error| self.malformed(error.to_string()))
    }

    async fn get<T: DeserializeOwned>(&self, repository: &str, url: Url) -> Result<(T, HeaderMap), HubError> {
        let mut request = self.http.get(url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let mut response = self.within(repository, request.send()).await?;
        if let Some(error) = self.asks_to_wait(response.status().as_u16(), response.headers()) {
            return Err(error);
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.within(repository, response.chunk()).await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_PAGE_BYTES {
                return Err(self.malformed(format!("its list of files is over {} MiB", MAX_PAGE_BYTES >> 20)));
            }
        }
        if !response.status().is_success() {
            return Err(self.status(repository, response.status().as_u16(), &error_message(&body)));
        }
        let page = serde_json::from_slice(&body).map_err(|error| self.malformed(error.to_string()))?;
        Ok((page, response.headers().clone()))
    }

    fn malformed(&self, cause: String) -> HubError {
        HubError::Malformed { hub: self.address(), cause: self.quote(&cause) }
    }
}

/// Returns `text` in normal form if it is a SHA-256. The same fields can hold other identifiers, or the asterisks that
/// hide a gated file's checksum.
pub fn sha256(text: &str) -> Option<String> {
    let text = text.trim_start_matches("sha256:");
    (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

fn next_page(current: &Url, headers: &HeaderMap) -> Option<Url> {
    let link = headers.get(LINK)?.to_str().ok()?.split(',').find(|link| link.contains("rel=\"next\""))?;
    current.join(link.split_once('<')?.1.split_once('>')?.0).ok()
}

/// Extracts the message from the body of an error response. An HTML page has none worth showing, and gives an empty
/// string.
fn error_message(body: &[u8]) -> String {
    match serde_json::from_slice::<serde_json::Value>(body) {
        Ok(json) => json["error"].as_str().or(json["message"].as_str()).unwrap_or_default().to_owned(),
        Err(_) if body.trim_ascii_start().starts_with(b"<") => String::new(),
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    }
}
