//! Tests of the web app's API, without a browser.

use super::*;

#[tokio::test]
async fn the_api_requires_the_token_on_loopback_too_and_no_other_origin_can_read_it() {
    let server =
        start(Options { key: Some("key".into()), ..options("origins = ['*']") }, Arc::new(Scripted::new([]))).await;
    let status = async |request: RequestBuilder| answer(request).await.0;
    assert_eq!(status(server.get("/app/settings")).await, 401);
    assert_eq!(status(server.get("/app/settings").bearer_auth("key")).await, 401);

    let read = server.get("/app/settings").bearer_auth(&server.app.state.token).header("origin", "http://a.example");
    let read = read.send().await.unwrap();
    assert!(read.status() == 200 && !read.headers().contains_key("access-control-allow-origin"));

    let page = server.get("/").header("accept", "text/html").send().await.unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(server.get("/").send().await.unwrap().text().await.unwrap(), "claw is running\n");
}

#[tokio::test]
async fn a_stored_key_never_comes_back_and_only_the_pages_settings_can_be_set() {
    let (server, _) = scripted([]).await;
    let set = async |key: &str, value: Value| server.app("settings", Some(json!({"key": key, "value": value}))).await.0;
    assert_eq!(
        [set("web.brave_key", json!("hush")).await, set("web.searxng_url", json!("http://a:hush@b")).await],
        [200; 2]
    );
    let addition = json!({"do": "add", "name": "n", "target": "program --key hush", "secrets": "KEY=hush"});
    assert_eq!(server.app("mcp", Some(addition)).await.0, 200);
    let shown = format!("{} {}", server.app("settings", None).await.1, server.app("mcp", None).await.1);
    assert!(
        shown.contains("\"web.brave_key\":true") && shown.contains("program") && !shown.contains("hush"),
        "{shown}"
    );
    assert_eq!(
        [set("yes", json!(true)).await, set("think", json!(7)).await, set("serve.workspace", json!("/no/such")).await],
        [400; 3]
    );
    assert_eq!(server.app("profile", Some(json!({"name": "../a", "text": "", "was": ""}))).await.0, 400);
}

#[tokio::test]
async fn a_stale_answer_approves_nothing_and_a_stop_ends_the_wait() {
    let server =
        assistant(Arc::new(Scripted::new([calls("file_write", json!({"path": "a.txt", "content": "a"}))]))).await;
    let folder = TempDir::new().unwrap();
    Home::at(server.home.path()).set("serve.workspace", folder.path().to_str()).unwrap();
    let post = async |route: &str, body: Value| server.app(&format!("conversations{route}"), Some(body)).await.0;
    let approve = async |id: u64| server.app("approval", Some(json!({"id": id, "answer": "once"}))).await.0;
    let live_with = async |key: &str| loop {
        let live = server.app("conversations/1", None).await.1["live"].take();
        if !live[key].is_null() {
            break live;
        }
        assert_eq!(live["is_over"], false, "{live}");
    };
    assert_eq!([post("", json!({})).await, post("/1/messages", json!({"text": "Create a.txt"})).await], [200; 2]);
    let id = live_with("question").await["question"]["id"].as_u64().unwrap();
    assert_eq!(post("/1/messages", json!({"text": "More", "input": "A file"})).await, 409);
    assert_eq!([approve(id ^ 1).await, post("/1/stop", json!({})).await], [400, 200]);
    assert_eq!(live_with("trouble").await["trouble"], "stopped");
    assert_eq!(approve(id).await, 400);
    assert_eq!(post("/1/messages", json!({"text": "From a stale page", "from": 0, "seen": 0})).await, 400);
    assert!(!folder.path().join("a.txt").exists());
}
