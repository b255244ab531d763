//! Tests of the web tools, against servers that the tests start on loopback.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;
use claw_home::Provider;
use claw_tools::Tool;

const FORM: &str = r#"<title>Order</title><h1>Tea</h1><p hidden>unseen</p><form method="post" action="/order">
<label>Name <input name="name" value="old" required></label><input type="hidden" name="h" value="1">
<label>Size <select name="size"><option>Small</option><option value="l">Large</option></select></label>
<label><input type="checkbox" name="milk" style="display: none"> Milk</label><button>Send</button></form>
<button onclick="alert(1); setTimeout(() => document.body.append('Brewed'), 900)">Brew</button>"#;

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Starts a server that the address policy does not allow. Returns its URL and a count of the requests it receives.
async fn closed() -> (String, Arc<AtomicUsize>) {
    let visits = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&visits);
    (serve(Router::new().fallback(async move || counted.fetch_add(1, Ordering::SeqCst).to_string())).await, visits)
}

fn tools(allowed: &str) -> Registry {
    let (config, mut registry) =
        (WebConfig { allow: vec![allowed.to_owned()], ..WebConfig::default() }, Registry::default());
    register(&config, &Workspace::open(&std::env::temp_dir()).unwrap(), &mut registry, 1400);
    registry
}

/// Calls a tool and returns its output, or its error prefixed with `!`.
async fn call(registry: &Registry, tool: &str, arguments: Value) -> String {
    let outcome = async { registry.get(tool).unwrap().plan(&arguments)?.run().await };
    outcome.await.map_or_else(|error| format!("!{error}"), |output| output.text)
}

/// Mocks each search service as its documentation describes it. The query selects results, no results or the rate
/// limit.
fn services() -> Router {
    type Pairs = Query<HashMap<String, String>>;
    fn answer(is_known: bool, query: &str, limit: u16, found: Value, none: Value) -> Response {
        match query {
            _ if !is_known => (StatusCode::FORBIDDEN, Json(json!({"error": {"message": "no"}}))).into_response(),
            "limit" => {
                (StatusCode::from_u16(limit).unwrap(), Json(json!({"error": {"message": "slow"}}))).into_response()
            }
            "none" => Json(none).into_response(),
            "a&b=ж" => Json(found).into_response(),
            _ => Html("<p>A captive portal</p>").into_response(),
        }
    }
    let hit = |url: &str, snippet: &str| json!([{"title": "T & U", url: "https://a.example/?x=1", snippet: "S"}]);
    let tavily = async move |headers: HeaderMap, Json(body): Json<Value>| {
        let is_known = headers["authorization"] == "Bearer k" && body["max_results"] == 5;
        answer(
            is_known,
            body["query"].as_str().unwrap(),
            432,
            json!({"results": hit("url", "content")}),
            json!({"results": []}),
        )
    };
    let brave = async move |headers: HeaderMap, Query(it): Pairs| {
        let found = json!({"type": "search", "web": {"results": hit("url", "description")}});
        answer(headers["x-subscription-token"] == "k", &it["q"], 429, found, json!({"type": "search"}))
    };
    let searxng = async move |Query(it): Pairs| {
        answer(it["format"] == "json", &it["q"], 429, json!({"results": hit("url", "content")}), json!({"results": []}))
    };
    let duckduckgo = async |Query(it): Pairs| match it["q"].as_str() {
        "limit" => (StatusCode::ACCEPTED, Html("<form id=challenge-form></form>")),
        "none" => (
            StatusCode::OK,
            Html("<div id=links><div class='result result--no-result'><div class=no-results></div></div></div>"),
        ),
        "a&b=ж" => (
            StatusCode::OK,
            Html(
                r#"<div id=links><div class="result result--ad"><a class=result__a href=/y.js>Ad</a></div>
            <div class=result><a class=result__a href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F%3Fx%3D1&amp;rut=1">T &amp; U</a>
            <a class=result__snippet><b>S</b></a></div></div>"#,
            ),
        ),
        _ => (StatusCode::OK, Html("<p>A captive portal</p>")),
    };
    let router = Router::new().route("/Tavily", post(tavily)).route("/Brave", get(brave));
    router.route("/SearXNG", get(searxng)).route("/DuckDuckGo", get(duckduckgo))
}

async fn mocked(key: &str, provider: Option<Provider>) -> Vec<providers::Service> {
    let (url, key) = (serve(services()).await, Some(key.to_owned()));
    let config = WebConfig {
        provider,
        tavily_key: key.clone(),
        brave_key: key,
        searxng_url: Some(url.clone()),
        ..WebConfig::default()
    };
    let mut services = providers::configured(&config);
    services.iter_mut().for_each(|service| service.url = format!("{url}/{:?}", service.provider));
    services
}

#[tokio::test]
async fn each_provider_gives_results_none_or_its_fault() {
    let services = mocked("k", None).await;
    assert_eq!(services.len(), 4);
    for service in services {
        let hit = providers::Hit { title: "T & U".into(), url: "https://a.example/?x=1".into(), snippet: "S".into() };
        let outcomes =
            [Ok(vec![hit]), Ok(Vec::new()), Err("rate limit".into()), Err("its answer cannot be read".into())];
        for (query, outcome) in ["a&b=ж", "none", "limit", "other"].into_iter().zip(outcomes) {
            assert_eq!(service.search(query).await, outcome, "{:?}", service.provider);
        }
    }
}

#[tokio::test]
async fn a_search_starts_with_the_preferred_provider_and_moves_on() {
    let tool = search::WebSearch { providers: mocked("wrong", Some(Provider::Brave)).await.into(), max_bytes: 999 };
    let search = async |query: &str| tool.plan(&json!({"query": query})).unwrap().run().await;
    assert_eq!(search("a&b=ж").await.unwrap().text, "T & U\nhttps://a.example/?x=1\nS");
    let error = search("limit").await.unwrap_err().to_string();
    assert!(
        error.contains("why: Brave: its key is refused; Tavily:")
            && error.ends_with("DuckDuckGo: rate limit.")
            && !error.contains("wrong")
    );
}

#[tokio::test]
async fn a_read_gives_the_main_text_in_pages() {
    let paragraphs: String =
        (0..40).map(|number| format!("<p>Paragraph {number} tells, at some length, of tides.</p>")).collect();
    let article = format!(
        "<title>Tides</title><nav><a href=/>Menu</a></nav><script>code()</script><article>{paragraphs}</article>"
    );
    let router =
        Router::new().route("/", get(async || Html(article))).route("/old", get(async || Redirect::to("/latin")));
    let url = serve(
        router.route("/latin", get(async || ([("content-type", "text/html")], &b"<meta charset=latin1>caf\xe9"[..]))),
    )
    .await;
    let tools = tools(&url);
    let first = call(&tools, "web_read", json!({"url": url})).await;
    assert!(
        first.starts_with("Tides\nParagraph 0 ") && first.ends_with("tides.\n(page 1 of 2)") && !first.contains("Menu"),
        "{first}"
    );
    assert!(call(&tools, "web_read", json!({"url": url, "page": 2})).await.contains("Paragraph 39"));
    assert!(call(&tools, "web_read", json!({"url": url, "page": 3})).await.starts_with("!The last page is 2"));
    assert_eq!(call(&tools, "web_read", json!({"url": format!("{url}/old")})).await, "café");
}

#[tokio::test]
async fn a_read_obeys_the_address_policy_and_the_limits() {
    let (other, visits) = closed().await;
    let away = other.clone();
    let router = Router::new()
        .route("/away", get(async move || Redirect::to(&away)))
        .route("/loop", get(async || Redirect::to("/loop")))
        .route("/file", get(async || Redirect::to("file:///a")))
        .route("/large", get(async || "x".repeat(5 << 20)))
        .route("/deep", get(async || Html("<div>".repeat(1000))))
        .route("/image", get(async || ([("content-type", "image/png")], "x")));
    let url = serve(router).await;
    let by_name = other.replace("127.0.0.1", "localhost");
    let faults = [
        ("away", "private"),
        ("loop", "without end"),
        ("file", "off the web"),
        ("large", "4 MiB"),
        ("deep", "nested"),
        ("image", "not text"),
        ("gone", "404"),
    ];
    for (page, fault) in faults
        .map(|(path, fault)| (format!("{url}/{path}"), fault))
        .into_iter()
        .chain([(other, "private"), (by_name, "private")])
    {
        let told = call(&tools(&url), "web_read", json!({"url": page})).await;
        assert!(told.starts_with('!') && told.contains(fault), "{told}");
    }
    assert_eq!(visits.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn the_browser_fills_in_a_form_and_obeys_the_address_policy() {
    let (other, visits) = closed().await;
    let leak = format!(
        "<img src={other}><iframe src={other}></iframe><script>fetch('{other}')</script><a href={other} target=_blank>Out</a>"
    );
    let router = Router::new().route("/", get(async || Html(FORM))).route("/order", post(async |body: String| body));
    let url = serve(router.route("/leak", get(async || Html(leak)))).await;
    let tools = tools(&url);
    let browse = async |verb: &str, arguments| call(&tools, &format!("browser_{verb}"), arguments).await;

    assert!(browse("snapshot", json!({})).await.starts_with("!No page is open"));
    let form = "Page: Order\nTea\n[1] field \"Name\" = \"old\"\n[2] choice \"Size\" = \"Small\", of \"Small\" \"Large\"\n\
        [3] checkbox \"Milk\" (not checked)\n[4] button \"Send\"\n[5] button \"Brew\"";
    assert_eq!(browse("open", json!({"url": url})).await, form);
    let error = browse("click", json!({"element": 9})).await;
    assert!(error.starts_with("!There is no element 9") && error.contains("[4] button \"Send\""), "{error}");
    assert!(browse("fill", json!({"element": 2, "text": "Huge"})).await.starts_with("!There is no such option"));
    browse("click", json!({"element": 5})).await;
    assert!(browse("wait", json!({"text": "brewed"})).await.ends_with("Brewed"));
    browse("fill", json!({"element": 2, "text": "large"})).await;
    browse("click", json!({"element": 3})).await;
    browse("fill", json!({"element": 1, "text": "Ж \"`"})).await;
    assert!(browse("press_key", json!({"key": "enter"})).await.ends_with("name=%D0%96+%22%60&h=1&size=l&milk=on"));

    assert!(browse("open", json!({"url": other})).await.contains("private"));
    assert!(browse("open", json!({"url": format!("{url}/leak")})).await.ends_with("[1] link \"Out\""));
    assert!(browse("click", json!({"element": 1})).await.contains("private"));
    assert_eq!(
        (browse("close", json!({})).await.as_str(), visits.load(Ordering::SeqCst)),
        ("The browser is closed.", 0)
    );
}

#[test]
fn open_needs_a_person_and_stays_in_the_workspace() {
    let tools = tools("");
    let plan = |target: &str| tools.get("open").unwrap().plan(&json!({"target": target}));
    assert!(plan("https://a.example").is_ok_and(|action| action.is_unconfined && action.preview.is_some()));
    assert!(["../x", "file:///x", "no-such-file"].iter().all(|target| plan(target).is_err()));
}
