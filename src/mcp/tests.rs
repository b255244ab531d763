//! Tests of the MCP client and server over an in-memory pipe. `tests/clients` tests each against the official SDK.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;
use claw_tools::{Effect, Registry, Sandbox, ToolError, Workspace};

/// Connects to a scripted server and returns a registry of its tools. The server lists what `page` returns for a
/// cursor. Its tool `hang` never answers, `die` closes the connection, and every other tool returns its own name.
async fn scripted(page: fn(&Value) -> (Vec<&'static str>, Value)) -> Registry {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let (reader, mut writer) = tokio::io::split(theirs);
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let message: Value = serde_json::from_str(&line).unwrap();
            let params = &message["params"];
            let result = match (message["method"].as_str().unwrap(), params["name"].as_str()) {
                ("initialize", _) => {
                    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
                }
                ("tools/list", _) => {
                    let (names, next) = page(&params["cursor"]);
                    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
                    json!({"tools": Value::from_iter(names.into_iter().map(tool)), "nextCursor": next})
                }
                ("tools/call", Some("die")) => return,
                ("tools/call", Some(name)) if name != "hang" => json!({"content": [{"type": "text", "text": name}]}),
                _ => continue,
            };
            writer
                .write_all(format!("{}\n", json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).as_bytes())
                .await
                .unwrap();
        }
    });
    let mut registry = Registry::default();
    let connection = Connection::over("s", &ServerEntry::default(), ours).await.unwrap();
    assert!(connection.register(&mut registry, false, 1000).is_empty());
    registry
}

async fn call(registry: &Registry, name: &str, arguments: Value) -> Result<String, ToolError> {
    Ok(registry.get(name).unwrap().plan(&arguments)?.run().await?.text)
}

#[tokio::test]
async fn every_page_is_listed_and_an_endless_listing_ends() {
    let paged = scripted(|cursor| match cursor.as_str() {
        None => (vec!["alpha", "beta"], json!("2")),
        Some("2") => (vec!["gamma", "delta"], json!("3")),
        _ => (vec!["omega"], Value::Null),
    })
    .await;
    for name in ["alpha", "beta", "gamma", "delta", "omega"] {
        assert_eq!(call(&paged, &format!("s_{name}"), json!({})).await.unwrap(), name);
    }
    assert_eq!(scripted(|_| (vec!["alpha", "beta"], json!("again"))).await.specs().len(), 2);

    assert_eq!(paged.get("s_beta").unwrap().effect(), Effect::Run);
    let group = paged.group_of("s_gamma").unwrap();
    assert_eq!((group.name.as_ref(), group.summary.as_ref()), ("s", "alpha, beta, gamma, delta, omega"));
}

#[tokio::test]
async fn tools_whose_names_come_out_alike_are_all_kept() {
    assert_eq!(scripted(|_| (vec!["查询", "删除", "a_b", "a.b"], Value::Null)).await.specs().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_hung_or_dead_server_costs_one_error() {
    let registry = scripted(|_| (vec!["hang", "die", "fine"], Value::Null)).await;
    assert!(call(&registry, "s_hang", json!({})).await.unwrap_err().to_string().contains("did not answer within 60 s"));
    assert_eq!(call(&registry, "s_fine", json!({})).await.unwrap(), "fine");
    assert!(call(&registry, "s_die", json!({})).await.unwrap_err().to_string().starts_with("The server s failed"));
}

#[tokio::test]
async fn claws_own_tools_are_the_same_over_mcp() {
    let folder = claw_testing::folder_with([("a.txt", "one\n")]);
    let workspace = Workspace::open(folder.path()).unwrap();
    let local = Registry::standard(&workspace, Sandbox::new(&workspace, Default::default()), 2000);
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let offer = McpServer { registry: local.clone(), workspace, approvals: None };
    tokio::spawn(async { rmcp::ServiceExt::serve(offer, theirs).await.unwrap().waiting().await });
    let mut served = local.clone();
    Connection::over("claw", &ServerEntry::default(), ours).await.unwrap().take_over(&mut served);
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
