//! Tests of ollama's routes that describe, pull, copy and delete models.

use std::path::PathBuf;

use super::*;
use claw_chat::{Message, Reply};
use claw_engine::store::Store;
use claw_gguf::Value as Metadata;
use claw_util::FileLock;

const TEMPLATE: &str = "{% for message in messages %}{{ message.content }}{% endfor %}";

/// Starts a server whose catalog has three models without weights, each in a folder, and pulls `names`. Only
/// `coder:1b` has all the fill-in-the-middle tokens, and only `plain:2b` has a template that thinks.
async fn with_models(config: &str, names: &[&str]) -> Running {
    let server = start(options(config), Arc::new(Scripted::new([]))).await;
    let mut catalog = String::new();
    let models = [("coder:1b", "<|fim_middle|>", ""), ("plain:1b", "a", ""), ("plain:2b", "b", "<think>")];
    for (name, last_token, template_end) in models {
        let folder = name.replace(':', "-");
        let tokens = ["<|fim_prefix|>", "<|fim_suffix|>", last_token].map(|text| Metadata::Text(text.into()));
        let metadata = [
            ("general.architecture".into(), Metadata::Text("llama".into())),
            ("tokenizer.chat_template".into(), Metadata::Text(format!("{TEMPLATE}{template_end}"))),
            ("tokenizer.ggml.tokens".into(), Metadata::List(tokens.into())),
        ];
        let path = server.home.path().join(&folder).join("model.gguf");
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        claw_gguf::Writer::create(&path, &metadata, &[]).unwrap().finish().unwrap();
        catalog += &format!("[[model]]\nname = '{name}'\nsampling.top_p = 0.9\nsources = ['./{folder}']\n");
    }
    std::fs::write(server.home.path().join("models.toml"), catalog).unwrap();
    for name in names {
        assert_eq!(pull(&server, name).await, (200, json!({"status": "success"})));
    }
    server
}

async fn pull(server: &Running, name: &str) -> (u16, Value) {
    server.ask("/api/pull", json!({"model": name, "stream": false})).await
}

async fn copy(server: &Running, source: &str, destination: &str) -> u16 {
    server.ask("/api/copy", json!({"source": source, "destination": destination})).await.0
}

fn deletion(server: &Running, name: &str) -> RequestBuilder {
    let client = Client::builder().no_proxy().build().unwrap();
    client.delete(format!("{}/api/delete", server.url)).json(&json!({"model": "", "name": name}))
}

async fn delete(server: &Running, name: &str) -> u16 {
    answer(deletion(server, name)).await.0
}

fn store(server: &Running) -> Store {
    Store::new(&server.app.state.home)
}

fn installed(server: &Running) -> Vec<String> {
    store(server).installed().unwrap().into_iter().map(|model| model.manifest.name).collect()
}

fn path(server: &Running, name: &str) -> PathBuf {
    store(server).locate(name).unwrap().path
}

fn load(server: &Running, name: &str) -> pool::Lease {
    server.app.pool.pretend(store(server).locate(name).unwrap(), Arc::new(Scripted::new([])), 0)
}

/// Takes the lock of a model's folder, as another claw does while it installs the model.
fn lock(server: &Running, slug: &str) -> FileLock {
    let locks = server.home.path().join("locks");
    std::fs::create_dir_all(&locks).unwrap();
    FileLock::wait(std::fs::File::create(locks.join(slug)).unwrap()).unwrap()
}

/// Starts a pull, and returns its response once that has said `status`.
async fn pull_until(server: &Running, name: &str, status: &str) -> reqwest::Response {
    let mut response = server.post("/api/pull", &json!({"model": name})).send().await.unwrap();
    let mut text = String::new();
    while !text.contains(status) {
        text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    response
}

#[tokio::test]
async fn show_gives_continue_the_window_and_tells_it_which_model_fills_gaps() {
    let server = with_models("", &["plain:1b", "plain:2b", "coder:1b"]).await;
    load(&server, "coder:1b");
    let window = server.app.pool.loaded().last().unwrap().1.max_window;
    let (_, coder) = server.ask("/api/show", json!({"model": "", "name": "coder:1b"})).await;
    let parameters = Vec::from_iter(coder["parameters"].as_str().unwrap().split_whitespace());
    assert_eq!(parameters, ["num_ctx", &window.to_string(), "top_p", "0.9"]);
    assert_eq!(coder["capabilities"], json!(["completion", "tools", "insert"]));
    assert!(coder["template"].as_str().unwrap().contains("<|fim_suffix|>{{ .Suffix }}"));
    assert_eq!(answer(server.get("/v1/models/coder:1b")).await.1["context_length"], window);

    let (_, plain) = server.ask("/api/show", json!({"model": "plain:1b", "name": ""})).await;
    assert_eq!(plain["capabilities"], json!(["completion", "tools"]));
    assert_eq!(plain["template"], TEMPLATE);
    assert_eq!(server.ask("/api/show", json!({"name": "plain:2b"})).await.1["capabilities"][2], "thinking");
}

#[tokio::test]
async fn a_loaded_model_whose_file_is_gone_is_listed_with_a_digest() {
    let (server, _) = scripted([]).await;
    assert_eq!(answer(server.get("/api/ps")).await.1["models"][0]["digest"].as_str().unwrap().len(), 64);
}

#[tokio::test]
async fn a_thinking_message_from_continue_becomes_reasoning() {
    let (server, model) = scripted([says("Ok")]).await;
    let messages = json!([{"role": "thinking", "content": "Hm"}, {"role": "user", "content": "Hi"}]);
    server.stream("/api/chat", json!({"messages": messages})).await;
    assert_eq!(
        model.requests()[0].messages[0],
        Message::Assistant(Reply { reasoning: "Hm".into(), ..Reply::default() })
    );
}

#[tokio::test]
async fn a_pull_streams_its_steps_and_ends_in_success_or_an_error() {
    let server = with_models("", &[]).await;
    let lines = server.stream("/api/pull", json!({"model": "", "name": "coder:latest"})).await;
    assert!(lines.iter().any(|line| line["status"].as_str().unwrap().starts_with("pulling coder:1b from")));
    assert_eq!(lines.last().unwrap()["status"], "success");
    for (name, advice) in [("nothing", "claw list --all"), ("plain", "plain:1b, plain:2b")] {
        let lines = server.stream("/api/pull", json!({"model": name})).await;
        assert!(lines.last().unwrap()["error"].as_str().unwrap().contains(advice), "{lines:?}");
    }
    assert_eq!(installed(&server), ["coder:1b"]);
}

#[tokio::test]
async fn a_pull_never_takes_a_path_or_a_url() {
    let server = with_models("", &[]).await;
    let folder = server.home.path().join("coder-1b");
    let url = format!("{}/model.gguf", server.url);
    for name in [folder.to_str().unwrap(), "./tests", &url, "hf.co/../coder-1b", ""] {
        assert_eq!(pull(&server, name).await.0, 400, "{name}");
    }
    // The tests run in the crate's folder, where these are folders too.
    for name in ["tests", ".."] {
        let (status, refusal) = pull(&server, name).await;
        assert_eq!(status, 404);
        assert!(refusal["error"].as_str().unwrap().contains("not found"), "{refusal}");
    }
    assert!(installed(&server).is_empty());
}

#[tokio::test]
async fn pulling_a_name_that_is_served_already_changes_nothing() {
    let server = with_models("[aliases]\n'plain:1b' = 'm'", &["plain:1b", "m:latest"]).await;
    assert!(installed(&server).is_empty());
}

#[tokio::test]
async fn pulls_take_turns_and_one_ends_when_its_client_hangs_up() {
    let server = with_models("", &[]).await;
    let _lock = lock(&server, "plain@1b");
    let first = pull_until(&server, "plain:1b", "waiting for another claw").await;
    let second = pull_until(&server, "coder:1b", "waiting for another pull").await;
    drop(first);
    assert!(second.text().await.unwrap().ends_with("{\"status\":\"success\"}\n"));
    assert_eq!(installed(&server), ["coder:1b"]);
}

#[tokio::test]
async fn a_pull_does_not_keep_the_server_from_stopping() {
    let server = with_models("", &[]).await;
    let _lock = lock(&server, "plain@1b");
    let pulling = pull_until(&server, "plain:1b", "waiting for another claw").await;
    server.app.stopping.cancel();
    assert!(pulling.text().await.unwrap().contains("the server is stopping"));
    server.ended.await.unwrap();
}

#[tokio::test]
async fn a_copy_shares_the_weights_and_either_name_can_be_deleted() {
    let server = with_models("", &["coder:1b"]).await;
    assert_eq!(copy(&server, "coder:1b", "me/second:latest").await, 200);
    assert_eq!(copy(&server, "me/second", "third").await, 200);
    // A write through one name shows through the other only if both are the same file.
    let mut weights = std::fs::read(path(&server, "coder:1b")).unwrap();
    *weights.last_mut().unwrap() ^= 1;
    std::fs::write(path(&server, "coder:1b"), &weights).unwrap();
    assert_eq!(delete(&server, "coder:1b").await, 200);
    assert_eq!(delete(&server, "third:latest").await, 200);
    assert_eq!(installed(&server), ["me/second"]);
    assert_eq!(std::fs::read(path(&server, "me/second")).unwrap(), weights);
    assert_eq!(store(&server).locate("me/second").unwrap().sampling.top_p, Some(0.9));
}

#[tokio::test]
async fn a_copy_replaces_no_other_model_and_stays_in_the_store() {
    let server = with_models("[aliases]\nalias = 'm'", &["coder:1b", "plain:1b"]).await;
    let _lock = lock(&server, "busy");
    for (source, destination, expected) in [
        ("coder:1b", "CODER:1b", 200),
        ("coder:1b", "plain:1b", 409),
        ("coder:1b", "alias", 409),
        ("coder:1b", "busy", 409),
        ("coder:1b", "../out", 400),
        ("coder:1b", "", 400),
        ("", "new", 400),
        ("m", "new", 400),
        ("nothing", "new", 404),
    ] {
        assert_eq!(copy(&server, source, destination).await, expected, "{source} to {destination}");
    }
    assert_eq!(installed(&server), ["coder:1b", "plain:1b"]);
}

#[tokio::test]
async fn a_model_is_unloaded_before_it_is_deleted_and_stays_while_it_answers() {
    let server = with_models("", &["coder:1b", "plain:1b"]).await;
    let lease = load(&server, "coder:1b");
    let stay = || server.app.pool.loaded().last().unwrap().2;
    let before = stay();
    assert_eq!(delete(&server, "coder:1b").await, 409);
    assert_eq!(stay(), before);
    drop(lease);
    assert_eq!(delete(&server, "coder:1b").await, 200);
    assert_eq!(Vec::from_iter(server.app.pool.loaded().into_iter().map(|(file, ..)| file.name)), ["m"]);
    assert_eq!(server.app.state.home.config().unwrap().model.unwrap(), "plain:1b");
}

#[tokio::test]
async fn delete_takes_only_the_model_that_is_named() {
    let server = with_models("[aliases]\nalias = 'plain:1b'\n'any-*' = 'plain:1b'", &["coder:1b", "plain:1b"]).await;
    for (name, expected) in [("", 400), ("alias", 409), ("any-name", 404), ("plain", 404), ("plain:2b", 404)] {
        assert_eq!(delete(&server, name).await, expected, "{name}");
    }
    assert_eq!(delete(&server, "coder").await, 200);
    assert_eq!(installed(&server), ["plain:1b"]);
}

#[tokio::test]
async fn an_installed_name_that_ends_in_latest_means_that_model() {
    let server = with_models("", &["coder:1b"]).await;
    let store = store(&server);
    for name in ["foo", "foo:latest"] {
        claw_engine::store::copy::copy(&store, &store.require("coder:1b").unwrap(), name).unwrap();
    }
    assert_eq!(delete(&server, "foo:latest").await, 200);
    assert_eq!(installed(&server), ["coder:1b", "foo"]);
}

#[tokio::test]
async fn a_copy_named_like_an_address_on_the_hub_can_be_found() {
    let server = with_models("", &["coder:1b"]).await;
    assert_eq!(copy(&server, "coder:1b", "huggingface.co/me/x").await, 200);
    assert_eq!(store(&server).require("huggingface.co/me/x").unwrap().manifest.name, "hf.co/me/x");
}

#[tokio::test]
async fn a_damaged_model_can_be_pulled_again_or_deleted() {
    let server = with_models("", &["coder:1b"]).await;
    std::fs::remove_file(path(&server, "coder:1b")).unwrap();
    assert_eq!(pull(&server, "coder:1b").await.0, 200);
    std::fs::write(path(&server, "coder:1b").with_file_name("manifest.toml"), "=").unwrap();
    assert_eq!(delete(&server, "coder:1b").await, 200);
    assert!(store(&server).survey().unwrap().is_empty());
}

#[tokio::test]
async fn the_model_that_the_server_was_started_with_gives_way_once_it_is_deleted() {
    let server = with_models("", &["coder:1b", "plain:1b"]).await;
    let given = store(&server).locate("coder:1b").ok();
    let resolver = ModelResolver::new(&server.app.state.home, given, Default::default());
    assert_eq!(delete(&server, "coder:1b").await, 200);
    assert_eq!(resolver.resolve("").unwrap().name, "plain:1b");
    assert_eq!(resolver.resolve("coder:1b").unwrap_err().status, 404);
}

#[tokio::test]
async fn no_web_page_may_change_the_models_even_if_its_origin_is_allowed() {
    let server = with_models("origins = ['*']", &["coder:1b"]).await;
    for request in [
        server.post("/api/pull", &json!({"model": "plain:1b", "stream": false})),
        server.post("/api/copy", &json!({"source": "coder:1b", "destination": "second"})),
        deletion(&server, "coder:1b"),
    ] {
        assert_eq!(answer(request.header("origin", "https://app.example")).await.0, 403);
    }
    assert_eq!(installed(&server), ["coder:1b"]);
}

#[test]
fn on_the_network_only_the_owner_may_change_the_models() {
    for (is_public, key, is_barred) in [(false, "key", false), (true, "key", true), (true, "token", false)] {
        let auth = Auth::new(&ServeConfig::default(), "box", is_public, Some("key"), "token");
        let headers = [("x-api-key".parse().unwrap(), key.parse().unwrap())].into_iter().collect();
        assert_eq!(auth.bars_model_changes(&headers).is_some(), is_barred, "{key}");
    }
}

#[test]
fn behind_a_proxy_only_the_owner_may_change_the_models() {
    let auth = Auth::new(&ServeConfig::default(), "127.0.0.1", false, None, "token");
    for (name, value, is_barred) in [
        ("host", "LOCALHOST:1", false),
        ("host", "[::1]:1", false),
        ("host", "box.lan", true),
        ("forwarded", "for=192.0.2.1", true),
        ("x-forwarded-for", "192.0.2.1", true),
    ] {
        let mut headers = axum::http::HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        assert_eq!(auth.bars_model_changes(&headers).is_some(), is_barred, "{name}: {value}");
        headers.insert("x-api-key", "token".parse().unwrap());
        assert_eq!(auth.bars_model_changes(&headers), None);
    }
}

#[tokio::test]
async fn create_and_push_are_refused_with_what_to_do_instead() {
    let (server, _) = scripted([]).await;
    for (route, advice) in [("create", "claw import"), ("blobs/sha256:00", "claw import"), ("push", "claw export")] {
        let (status, refusal) = server.ask(&format!("/api/{route}"), json!({"model": "m"})).await;
        assert_eq!(status, 501);
        assert!(refusal["error"].as_str().unwrap().contains(advice), "{refusal}");
    }
}
