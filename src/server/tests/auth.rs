//! Tests of authentication and of the limits on requests.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use claw_chat::Message;

async fn status(request: RequestBuilder) -> u16 {
    answer(request).await.0
}

#[tokio::test]
async fn beyond_loopback_the_server_needs_a_key() {
    let refusal = Server::bind(&Home::at("/nowhere"), options("host = '0.0.0.0'")).await.err().unwrap();
    assert!(refusal.to_string().contains("--api-key"));
}

#[tokio::test]
async fn a_key_is_accepted_in_either_header_and_cannot_stop_the_server() {
    let server = start(Options { key: Some("secret".into()), ..options("") }, Arc::new(Scripted::new([]))).await;
    let models = || server.get("/v1/models");
    for request in [models(), models().bearer_auth("secre"), models().header("x-api-key", ""), server.get("/metrics")] {
        assert_eq!(status(request).await, 401);
    }
    for request in [models().bearer_auth("secret"), models().header("x-api-key", "secret"), server.get("/health")] {
        assert_eq!(status(request).await, 200);
    }
    assert_eq!(server.ask("/v1/messages", json!({})).await.1["error"]["type"], "authentication_error");
    assert_eq!(status(server.post("/stop", &json!({})).bearer_auth("secret")).await, 403);
    assert_eq!(status(server.post("/stop", &json!({})).bearer_auth(&server.token)).await, 202);
    server.ended.await.unwrap();
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_unless_it_is_configured() {
    let config = "hosts = ['Box.lan:80']\norigins = ['https://app.example/']";
    let server = start(options(config), Arc::new(Scripted::new([]))).await;
    for (header, value, expected) in [
        ("host", "LOCALHOST:1", 200),
        ("host", "[::1]:18789", 200),
        ("host", "box.lan", 200),
        ("host", "localhost.evil.example", 403),
        ("host", "evil.example@localhost", 403),
        ("host", "192.0.2.1", 403),
        ("origin", &server.url, 200),
        ("origin", "https://app.example", 200),
        ("origin", "https://app.example.evil.example", 403),
        ("origin", "http://localhost:3000", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(status(server.get("/health").header(header, value)).await, expected, "{header}: {value}");
    }
    let preflight = Client::new().request(reqwest::Method::OPTIONS, server.url.clone() + CHAT);
    let preflight = preflight.header("origin", "https://app.example").header("access-control-request-method", "POST");
    assert_eq!(preflight.send().await.unwrap().headers()["access-control-allow-origin"], "https://app.example");
}

#[tokio::test]
async fn a_request_names_a_model_or_an_alias_and_never_a_path() {
    let aliases = "[aliases]\n'gpt-4o' = 'm'\n'claude-*' = 'm'\nlost = 'qwen3:4b'";
    let server = start(options(aliases), Arc::new(Scripted::new(vec![says("Ok"); 5]))).await;
    let file = server.home.path().join("real.gguf");
    std::fs::write(&file, "GGUF").unwrap();
    for name in ["M", "m:latest", "", "GPT-4o", "claude-sonnet-4-5"] {
        assert_eq!(server.ask(CHAT, hello(json!({"model": name}))).await.1["model"], "m", "{name}");
    }
    for name in [file.to_str().unwrap(), "/nowhere/m.gguf", "Cargo.toml", "../m", "gpt-4", "lost"] {
        let (status, refusal) = server.ask(CHAT, hello(json!({"model": name}))).await;
        assert_eq!((status, &refusal["error"]["code"]), (404, &json!("model_not_found")), "{name}");
    }
}

#[tokio::test]
async fn a_body_is_json_within_the_limits_in_any_usual_encoding() {
    let (server, _) = scripted([says("Ok"), says("Ok")]).await;
    let text = format!("\u{feff}{}\r\n", hello(json!({})));
    for (body, expected) in [
        (text.clone().into_bytes(), 200),
        (text.encode_utf16().flat_map(u16::to_le_bytes).collect(), 200),
        (b"{\"model\": \"\xff\"}".to_vec(), 400),
        (b"[]".to_vec(), 400),
        (Vec::new(), 400),
        ("{\"a\":".repeat(100_000).into_bytes(), 400),
        (vec![b' '; 70 << 20], 413),
    ] {
        assert_eq!(status(server.post(CHAT, &json!({})).body(body)).await, expected);
    }
}

#[tokio::test]
async fn a_client_that_stalls_is_disconnected() {
    let (server, _) = scripted([]).await;
    let head = "POST /api/chat HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n";
    for (sent, expected) in [(head.to_owned(), ""), (format!("{head}\r\n{{"), "HTTP/1.1 408")] {
        let mut stream = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        // With the clock paused, time jumps ahead whenever all tasks are waiting.
        tokio::time::pause();
        let mut said = String::new();
        stream.read_to_string(&mut said).await.unwrap();
        tokio::time::resume();
        assert_eq!(said.get(..12).unwrap_or_default(), expected);
    }
}

#[tokio::test]
async fn a_lone_surrogate_is_replaced_in_a_text_and_in_the_arguments_of_a_call() {
    let (server, model) = scripted([says("Ok"), says("Ok")]).await;
    let call = json!({"id": "1", "function": {"name": "f", "arguments": r#"{"text": "\ud83c"}"#}});
    let messages = json!([{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "HALF"}]);
    let body = json!({"messages": messages}).to_string();
    let (start, end) = body.split_once("HALF").unwrap();
    for half in [&br"\ud83c"[..], b"\xed\xa0\xbc"] {
        let body = [start.as_bytes(), half, end.as_bytes()].concat();
        assert_eq!(status(server.post(CHAT, &json!({})).body(body)).await, 200);
        let request = model.requests().pop().unwrap();
        let [Message::Assistant(reply), user] = &request.messages[..] else { panic!("{request:?}") };
        assert_eq!(*user, Message::User("\u{fffd}".into()));
        assert_eq!(serde_json::from_str::<Value>(&reply.calls[0].arguments).unwrap()["text"], "\u{fffd}");
    }
}
