//! Tests of the web app's routes for settings, without a browser.

use super::*;

#[tokio::test]
async fn a_stored_key_never_comes_back() {
    let (server, _) = scripted([]).await;
    let revision = server.app("settings", None).await.1["revisions"]["web.brave_key"].take();
    for (route, body) in [
        ("settings", json!({"key": "web.brave_key", "value": "hush", "revision": revision})),
        ("settings", json!({"key": "web.searxng_url", "value": "http://a:hush@b", "revision": revision})),
        ("mcp", json!({"do": "save", "id": "n", "target": "program --key hush", "secrets": "KEY=hush"})),
        ("providers", json!({"do": "save", "id": "p", "url": "a:hush@b/v1?key=hush", "key": "hush"})),
    ] {
        assert_eq!(server.app(route, Some(body)).await.0, 200, "{route}");
        let shown = server.app(route, None).await.1.to_string();
        assert!(!shown.contains("hush"), "{shown}");
    }
    assert_eq!(server.app("settings", None).await.1["values"]["web.brave_key"], true);
}

#[tokio::test]
async fn an_edit_keeps_the_secrets_that_the_page_has_not_seen() {
    let (server, _) = scripted([]).await;
    let home = Home::at(server.home.path());
    std::fs::write(home.config_file(), "providers.p = { url = 'http://a:hush@b', key = 'hush' }").unwrap();
    let shown = server.app("providers", None).await.1["providers"][0].take();
    let edit = json!({"do": "save", "id": "p", "revision": shown["revision"], "url": shown["url"], "ctx": "512"});
    assert_eq!(server.app("providers", Some(edit)).await.0, 200);
    let provider = home.config().unwrap().providers.remove("p").unwrap();
    assert_eq!(
        (provider.url.unwrap(), provider.key.unwrap(), provider.ctx),
        ("http://a:hush@b".into(), "hush".into(), Some(512))
    );

    let servers =
        r#"{"mcpServers": {"n": {"command": "a", /* mine */ "args": ["hush"], "env": {"A": "1"}, "enabled": false}}}"#;
    std::fs::write(home.join("mcp.json"), servers).unwrap();
    let revision = server.app("mcp", None).await.1[0]["revision"].take();
    let edit = json!({"do": "save", "id": "n", "revision": revision, "target": "", "secrets": "B=2"});
    assert_eq!([server.app("mcp", Some(edit.clone())).await.0, server.app("mcp", Some(edit)).await.0], [200, 409]);
    server.app("mcp", Some(json!({"do": "enable", "id": "n", "is_enabled": true}))).await;
    let entry = claw_mcp::Servers::of(&home).unwrap().entries.remove("n").unwrap();
    assert_eq!((entry.args, entry.env.len(), entry.disabled), (vec!["hush".to_owned()], 2, false));
    assert!(std::fs::read_to_string(home.join("mcp.json")).unwrap().contains("/* mine */"));
}

#[tokio::test]
async fn only_the_pages_settings_and_files_can_be_set() {
    let (server, _) = scripted([]).await;
    let revision = server.app("settings", None).await.1["revisions"]["think"].take();
    for (key, value) in [("yes", json!(true)), ("think", json!(7)), ("serve.workspace", json!("/no/such"))] {
        let change = json!({"key": key, "value": value, "revision": revision});
        assert_eq!(server.app("settings", Some(change)).await.0, 400, "{key}");
    }
    assert_eq!(server.app("profile", Some(json!({"name": "../a", "text": "", "revision": ""}))).await.0, 400);
}
