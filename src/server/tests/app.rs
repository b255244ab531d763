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
async fn a_stale_answer_approves_nothing_and_a_stop_ends_the_wait() {
    let server =
        assistant(Arc::new(Scripted::new([calls("file_write", json!({"path": "a.txt", "content": "a"}))]))).await;
    let folder = TempDir::new().unwrap();
    Home::at(server.home.path()).set("serve.workspace", folder.path().to_str()).unwrap();
    let post = async |route: &str, body: Value| server.app(route, Some(body)).await.0;
    let approve = async |id: u64| server.app("approval", Some(json!({"id": id, "answer": "once"}))).await.0;
    let live_with = async |key: &str| loop {
        let live = server.app("conversations/1", None).await.1["live"].take();
        if !live[key].is_null() {
            break live;
        }
        assert_eq!(live["is_over"], false, "{live}");
    };
    assert_eq!(post("conversations", json!({"text": "Create a.txt"})).await, 200);
    let id = live_with("question").await["question"]["id"].as_u64().unwrap();
    let with_file = json!({"text": "More", "question": id, "attachments": [{"name": "a", "text": "A file"}]});
    assert_eq!(post("conversations/1/messages", with_file).await, 409);
    assert_eq!(post("conversations/1/messages", json!({"text": "yes"})).await, 409);
    assert_eq!([approve(id ^ 1).await, post("stop", json!({"job": 1})).await], [400, 200]);
    assert_eq!(live_with("trouble").await["trouble"], "stopped");
    assert_eq!(approve(id).await, 400);
    assert_eq!(post("conversations/1/messages", json!({"text": "From a stale page", "replaces": 1})).await, 409);
    assert!(!folder.path().join("a.txt").exists());
}
