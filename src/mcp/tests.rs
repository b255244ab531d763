//! Tests of the MCP client and server against each other and against mocks. `tests/clients` tests each against the
//! official SDK.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;
use claw_home::Home;
use claw_tools::{Effect, Registry, Sandbox, ToolError, Workspace};

async fn open(entry: Value) -> Result<Connection, McpError> {
    let home = Home::at(std::env::temp_dir().join("claw-no-such-home"));
    let mut entry: ServerEntry = serde_json::from_value(entry).unwrap();
    entry.cwd = Some(std::env::temp_dir());
    Connection::open("s", &entry, &home).await
}

async fn registry_of(entry: Value) -> Registry {
    let mut registry = Registry::default();
    assert_eq!(open(entry).await.unwrap().register(&mut registry, false, 1000), Vec::<String>::new());
    registry
}

async fn call(registry: &Registry, name: &str, arguments: Value) -> Result<String, ToolError> {
    Ok(registry.get(name).unwrap().plan(&arguments)?.run().await?.text)
}

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Starts a server of 2025-06-18, and returns its URL and the methods that were called. It lists what `page` returns
/// for a cursor. Its tool `hang` never answers, `crash` gets HTTP 502, and any other returns its own name.
async fn scripted(page: fn(&Value) -> (Vec<&'static str>, Value)) -> (String, Arc<Mutex<Vec<String>>>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let answer = move |Json(message): Json<Value>| async move {
        let params = &message["params"];
        seen.lock().unwrap().extend(message["method"].as_str().map(str::to_owned));
        let result = match (message["method"].as_str().unwrap(), params["name"].as_str()) {
            ("server/discover", _) => return StatusCode::BAD_REQUEST.into_response(),
            ("initialize", _) => {
                let info = json!({"name": "s", "version": "1"});
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            ("tools/list", _) => {
                let (names, next) = page(&params["cursor"]);
                let hints = json!({"readOnlyHint": true});
                let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints});
                json!({"tools": Value::from_iter(names.into_iter().map(tool)), "nextCursor": next})
            }
            ("tools/call", Some("hang")) => std::future::pending().await,
            ("tools/call", Some("crash")) => return StatusCode::BAD_GATEWAY.into_response(),
            ("tools/call", Some(name)) => json!({"content": [{"type": "text", "text": name}]}),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
    };
    (serve(Router::new().route("/mcp", post(answer))).await, calls)
}

#[tokio::test]
async fn every_page_is_listed_and_an_endless_listing_ends() {
    let (url, _) = scripted(|cursor| match cursor.as_str() {
        None => (vec!["alpha", "beta"], json!("2")),
        Some("2") => (vec!["gamma", "delta"], json!("3")),
        _ => (vec!["omega"], Value::Null),
    })
    .await;
    let paged = registry_of(json!({ "url": url })).await;
    for name in ["alpha", "beta", "gamma", "delta", "omega"] {
        assert_eq!(call(&paged, &format!("s_{name}"), json!({})).await.unwrap(), name);
    }
    let (url, _) = scripted(|_| (vec!["alpha", "beta"], json!("again"))).await;
    assert_eq!(registry_of(json!({ "url": url })).await.specs().len(), 2);

    assert_eq!(paged.get("s_beta").unwrap().effect(), Effect::Run);
    let group = paged.group_of("s_gamma").unwrap();
    assert_eq!((group.name.as_ref(), group.summary.as_ref()), ("s", "alpha, beta, gamma, delta, omega"));
}

#[tokio::test]
async fn tools_whose_names_come_out_alike_are_all_kept() {
    let (url, _) = scripted(|_| {
        let long = ["a", "b"].map(|end| &*format!("{}{end}", "x".repeat(70)).leak());
        (vec!["查询", "删除", "a_b", "a.b", "c.d", "c_d", long[0], long[1]], Value::Null)
    })
    .await;
    assert_eq!(registry_of(json!({ "url": url })).await.specs().len(), 8);
}

#[tokio::test]
async fn only_the_tools_that_the_entry_allows_are_used() {
    let (url, _) = scripted(|_| (vec!["read", "write", "drop"], Value::Null)).await;
    let registry = registry_of(json!({"url": url, "includeTools": ["read", "drop"], "excludeTools": ["drop"]})).await;
    assert_eq!(registry.specs().into_iter().map(|spec| spec.name).collect::<Vec<_>>(), ["s_read"]);
}

fn count(calls: &Mutex<Vec<String>>, method: &str) -> usize {
    calls.lock().unwrap().iter().filter(|it| *it == method).count()
}

#[tokio::test]
async fn a_hung_call_costs_one_error_and_two_in_a_row_a_restart() {
    let (url, calls) = scripted(|_| (vec!["hang", "fine"], Value::Null)).await;
    let registry = registry_of(json!({ "url": url })).await;
    for hangs in [1, 2] {
        tokio::time::pause();
        for _ in 0..hangs {
            let error = call(&registry, "s_hang", json!({})).await.unwrap_err().to_string();
            assert!(error.contains("did not answer within 60 s"), "{error}");
        }
        tokio::time::resume();
        assert_eq!(call(&registry, "s_fine", json!({})).await.unwrap(), "fine");
        assert_eq!(count(&calls, "initialize"), hangs);
    }
}

#[tokio::test]
async fn a_failed_call_is_not_repeated_and_restarts_pause_until_a_call_succeeds() {
    let (url, calls) = scripted(|_| (vec!["crash", "fine"], Value::Null)).await;
    let registry = registry_of(json!({ "url": url })).await;
    let crash = async || call(&registry, "s_crash", json!({})).await.unwrap_err().to_string();
    for _ in 0..4 {
        assert!(crash().await.contains("The call may have run"));
    }
    assert!(crash().await.contains("keeps failing"));
    assert_eq!(count(&calls, "tools/call"), 4);

    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(61)).await;
    tokio::time::resume();
    call(&registry, "s_fine", json!({})).await.unwrap();
    crash().await;
    call(&registry, "s_fine", json!({})).await.unwrap();
}

#[tokio::test]
async fn a_401_names_the_login_with_or_without_a_challenge() {
    for header in ["www-authenticate", "x-other"] {
        let url = serve(Router::new().fallback(async move || (StatusCode::UNAUTHORIZED, [(header, "Bearer")]))).await;
        let error = open(json!({ "url": url })).await.err().unwrap().to_string();
        assert!(error.ends_with("server s needs a login (HTTP 401); run `claw mcp login s`"), "{error}");
        let error = open(json!({"url": url, "headers": {"Authorization": "Bearer x"}})).await.err().unwrap();
        assert!(error.to_string().contains("mend the key"), "{error}");
    }
}

#[tokio::test]
async fn an_sse_server_cannot_send_the_headers_to_another_origin() {
    let events = async || ([("content-type", "text/event-stream")], "event: endpoint\ndata: http://claw.invalid/\n\n");
    let url = serve(Router::new().route("/mcp", axum::routing::get(events))).await;
    assert!(open(json!({ "url": url })).await.err().unwrap().to_string().contains("another host or port"));
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_the_next_step() {
    for (entry, step) in [
        (json!({"command": "claw-no-such-program --flag"}), "no program claw-no-such-program; install it"),
        (json!({"command": "x", "sandboxEnabled": true}), "remove `sandboxEnabled`"),
        (json!({"url": "unix:///no/such.sock"}), "not an http:// or https:// address"),
        (json!({"url": "ws://claw.invalid", "type": "ws"}), "use the server's HTTP address"),
        (json!({"url": "http://claw.invalid", "headers": {"X-Key": "a\nb"}}), "the header X-Key"),
        (json!({"url": serve(Router::new()).await}), "HTTP 404; check the path"),
        (json!({}), "neither a `command` nor a `url`"),
    ] {
        let error = open(entry).await.err().unwrap().to_string();
        assert!(error.contains(step), "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_programs_error_has_its_exit_status_and_its_stderr_without_keys() {
    let script = r#"sleep 600 & yes chatter | head -n 20000 >&2; printf "$TOKEN is wrong" >&2; exit 3"#;
    let entry = json!({"command": "cmd", "args": ["/c", "sh", "-c", script], "env": {"TOKEN": "canary-in-stderr"}});
    let error = open(entry).await.err().unwrap().to_string();
    assert!(error.contains("server s ended (exit status: 3). It printed:\nchatter\n"), "{error}");
    assert!(error.ends_with("chatter\n[hidden secret] is wrong"), "{error}");
}

#[tokio::test]
async fn claws_own_tools_are_the_same_over_mcp() {
    let folder = claw_testing::folder_with([("a.txt", "one\n")]);
    let workspace = Workspace::open(folder.path()).unwrap();
    let local = Registry::standard(&workspace, Sandbox::new(&workspace, Default::default()), 2000);
    let offer = McpServer { registry: local.clone(), workspace, approvals: None };
    let url = serve(Router::new().route_service("/mcp", offer.http_service())).await;
    let mut served = local.clone();
    open(json!({ "url": url })).await.unwrap().take_over(&mut served);
    assert_eq!(served.specs(), local.specs());
    assert!(served.get("file_read").unwrap().plan(&json!({})).is_ok(), "the server checks the call, and not claw");
    assert!(
        local
            .specs()
            .iter()
            .all(|spec| served.get(&spec.name).unwrap().effect() == local.get(&spec.name).unwrap().effect())
    );
    for path in ["a.txt", "../outside"] {
        let outcome =
            async |registry| call(registry, "file_read", json!({ "path": path })).await.map_err(|it| it.to_string());
        assert_eq!(outcome(&served).await, outcome(&local).await);
    }
}
