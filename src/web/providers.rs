//! The request and response formats of each search service.

use std::time::Duration;

use dom_query::Document;
use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};
use serde_json::{Value, json};

use super::fetch;
use claw_home::{Provider, WebConfig, network};

pub const RESULTS: usize = 5;
const TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Service {
    pub provider: Provider,
    pub url: String,
    key: String,
}

#[derive(Debug, PartialEq)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

/// Returns the services that have all the settings they need, with the preferred one first.
pub fn configured(config: &WebConfig) -> Vec<Service> {
    let given = |value: &Option<String>| value.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned);
    let free = Some(String::new());
    let searxng = given(&config.searxng_url)
        .map(|url| format!("{}/search", url.trim_end_matches('/').trim_end_matches("/search")));
    let all = [
        (Provider::Tavily, Some("https://api.tavily.com/search"), given(&config.tavily_key)),
        (Provider::Brave, Some("https://api.search.brave.com/res/v1/web/search"), given(&config.brave_key)),
        (Provider::SearXNG, searxng.as_deref(), free.clone()),
        (Provider::DuckDuckGo, Some("https://html.duckduckgo.com/html/"), free),
    ];
    let service =
        |(provider, url, key): (_, Option<&str>, _)| Some(Service { provider, url: url?.to_owned(), key: key? });
    let mut services: Vec<_> = all.into_iter().filter_map(service).collect();
    services.sort_by_key(|service| Some(service.provider) != config.provider);
    services
}

impl Service {
    /// Sends a query to this service. The address policy does not apply, since the user chose the service's URL.
    pub async fn search(&self, query: &str) -> Result<Vec<Hit>, String> {
        let url = Url::parse(&self.url).map_err(|_| "its address is no URL")?;
        // Redirects are not followed, since one would pass the key on.
        let client = network::client(&url).map_err(|error| error.to_string())?.redirect(redirect::Policy::none());
        let response = async { self.request(&client.timeout(TIME).build()?, url, query).send().await };
        let response = response.await.map_err(fetch::cause)?;
        match response.status().as_u16() {
            200 => self.hits(&fetch::text(response).await?).ok_or_else(|| "its answer cannot be read".to_owned()),
            // DuckDuckGo sends 202 with its bot challenge, and Tavily sends 432 or 433 when credits run out.
            202 | 429 | 432 | 433 => Err("rate limit".to_owned()),
            403 if self.provider == Provider::SearXNG => Err("json is not among its search formats".to_owned()),
            401 | 403 if !self.key.is_empty() => Err("its key is refused".to_owned()),
            status => Err(format!("status {}", StatusCode::from_u16(status).unwrap_or_default())),
        }
    }

    fn request(&self, client: &Client, url: Url, query: &str) -> RequestBuilder {
        let get = |pairs: &[(&str, &str)]| {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair("q", query).extend_pairs(pairs);
            client.get(url)
        };
        let count = &RESULTS.to_string();
        match self.provider {
            Provider::Tavily => {
                client.post(url.clone()).bearer_auth(&self.key).json(&json!({"query": query, "max_results": RESULTS}))
            }
            Provider::Brave => get(&[("count", count), ("text_decorations", "false")])
                .header("x-subscription-token", &self.key)
                .header("accept", "application/json"),
            Provider::SearXNG => get(&[("format", "json")]),
            Provider::DuckDuckGo => get(&[]),
        }
    }

    fn hits(&self, body: &str) -> Option<Vec<Hit>> {
        let (list, url, snippet) = match self.provider {
            Provider::Tavily | Provider::SearXNG => ("/results", "url", "content"),
            Provider::Brave => ("/web/results", "url", "description"),
            Provider::DuckDuckGo => return listed(body),
        };
        let json = serde_json::from_str::<Value>(body).ok().filter(Value::is_object)?;
        let hit = |entry: &Value| {
            let [title, url, snippet] =
                ["title", url, snippet].map(|key| entry[key].as_str().unwrap_or_default().to_owned());
            Hit { title, url, snippet }
        };
        // Brave omits the list if it is empty.
        Some(json.pointer(list).and_then(Value::as_array).into_iter().flatten().map(hit).collect())
    }
}

/// Parses the hits from DuckDuckGo's script-free HTML page, since it has no API for results. The links lead through its
/// own redirect, so their targets are extracted.
fn listed(html: &str) -> Option<Vec<Hit>> {
    let page = Document::from(html);
    let hits = page.select(".result:not(.result--ad)").iter().filter_map(|result| {
        let link = result.select("a.result__a");
        let url = Url::parse("https://duckduckgo.com").ok()?.join(&link.attr("href")?).ok()?;
        let target =
            url.query_pairs().find(|(key, _)| key == "uddg").map_or(url.to_string(), |(_, target)| target.into());
        Some(Hit { title: link.text().into(), url: target, snippet: result.select(".result__snippet").text().into() })
    });
    page.select("#links, .result, .no-results").exists().then(|| hits.collect())
}
