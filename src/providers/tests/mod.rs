//! Tests of a remote model against a mock server on loopback.

mod images;
mod ollama;
mod quirks;
mod signatures;
mod window;

use std::collections::VecDeque;
use std::sync::Mutex;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::TryStreamExt;
use serde_json::json;

use super::*;
use claw_chat::{Event, FinishReason, Message, Reply, ToolCall, ToolSpec, Transcript};

type Seen = Arc<Mutex<Vec<Value>>>;

/// Starts a server that returns these statuses and bodies in turn. Returns a model that is connected to it, and the
/// requests that the server receives.
async fn mock(answers: Vec<(u16, String)>) -> (RemoteModel, Seen) {
    let (url, seen) = serve("/v1/chat/completions", &[("authorization", "Bearer key")], answers).await;
    (RemoteModel::connect(Endpoint::new(&url, Some("key")).unwrap(), None, None).await.unwrap(), seen)
}

async fn serve(route: &str, wanted: &'static [(&str, &str)], answers: Vec<(u16, String)>) -> (String, Seen) {
    let (answers, seen) = (Arc::new(Mutex::new(VecDeque::from(answers))), Seen::default());
    let log = seen.clone();
    let complete = async move |headers: HeaderMap, Json(request): Json<Value>| {
        wanted.iter().for_each(|(name, value)| assert_eq!(headers[*name], value));
        log.lock().unwrap().push(request);
        let (status, body) = answers.lock().unwrap().pop_front().unwrap();
        let kind = if body.starts_with('{') { "application/json" } else { "text/event-stream" };
        (StatusCode::from_u16(status).unwrap(), [("content-type", kind), ("retry-after", "0")], body)
    };
    let models = async |uri: axum::http::Uri| match uri.query() {
        Some("after_id=theirs") => {
            Json(json!({"data": [{"id": "next", "max_input_tokens": 200_000}], "has_more": false}))
        }
        _ => Json(json!({"data": [{"id": "theirs", "max_model_len": 4096}], "has_more": true, "last_id": "theirs"})),
    };
    let router = Router::new().route(route, post(complete)).route("/v1/models", get(models));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    (address, seen)
}

/// Starts a server that answers each request by its path and body, with 404 where `answer` returns `None`. Returns its
/// address, and the bodies that have messages.
async fn serve_by(
    answer: impl Fn(&str, &Value) -> Option<(u16, String)> + Clone + Send + Sync + 'static,
) -> (String, Seen) {
    let seen = Seen::default();
    let log = seen.clone();
    let respond = async move |uri: axum::http::Uri, body: String| {
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        let (status, text) = answer(uri.path(), &body).unwrap_or((404, "404 page not found".into()));
        log.lock().unwrap().extend(body.get("messages").is_some().then_some(body));
        let kind = if text.starts_with("data:") { "text/event-stream" } else { "application/json" };
        (StatusCode::from_u16(status).unwrap(), [("content-type", kind), ("retry-after", "0")], text)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, Router::new().fallback(respond)).into_future());
    (address, seen)
}

/// Connects to `provider/model`, on a server that lists no models and gives `answer` each request's body.
async fn behaving(
    model: &str,
    answer: impl Fn(&Value) -> (u16, String) + Clone + Send + Sync + 'static,
) -> (RemoteModel, Seen) {
    let (url, seen) = serve_by(move |_, body| body.get("messages").map(|_| answer(body))).await;
    (connect(model, &url).await.unwrap(), seen)
}

async fn connect(model: &str, url: &str) -> Result<RemoteModel, Error> {
    let (name, model) = model.split_once('/').unwrap();
    Provider::new(name, claw_home::ProviderConfig { url: Some(url.into()), ..Default::default() }).connect(model).await
}

fn refuses(message: &str) -> (u16, String) {
    (400, json!({"error": {"message": message}}).to_string())
}

fn says(text: &str) -> (u16, String) {
    stream(&[json!({"content": text})], "stop")
}

fn last(seen: &Seen) -> Value {
    seen.lock().unwrap().last().unwrap().clone()
}

/// Returns `request` with a call of `add` and its result at the end, with the id that the agent gives it.
fn after_a_call(mut request: Request, reasoning: &str) -> Request {
    let calls = vec![ToolCall { id: "call0".into(), name: "add".into(), arguments: "{\"n\":1}".into() }];
    request.messages.push(Message::Assistant(Reply { calls, reasoning: reasoning.into(), ..Reply::default() }));
    request.messages.push(Message::Tool { call_id: "call0".into(), content: "1".into() });
    request
}

fn stream(deltas: &[Value], reason: &str) -> (u16, String) {
    let choices = deltas.iter().map(|delta| json!({"delta": delta})).chain([json!({"finish_reason": reason})]);
    (200, choices.map(|choice| format!("data: {}\r\n\r\n", json!({"choices": [choice]}))).collect())
}

fn call(piece: Value) -> Value {
    json!({"tool_calls": [piece]})
}

fn whole_call(arguments: &str) -> Value {
    call(json!({"index": 0, "id": "x", "function": {"name": "add", "arguments": arguments}}))
}

fn request() -> Request {
    let parameters = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let tools = vec![ToolSpec { name: "add".into(), description: String::new(), parameters }];
    Request { messages: vec![Message::User("Go".into())], tools, ..Request::default() }
}

async fn hear(remote: &RemoteModel, request: Request) -> Result<Transcript, Error> {
    let events: Vec<Event> = remote.chat(request).try_collect().await?;
    let mut transcript = Transcript::default();
    events.iter().for_each(|event| transcript.add(event));
    Ok(transcript)
}

fn arguments(transcript: &Transcript) -> Vec<&str> {
    transcript.reply.calls.iter().map(|call| call.arguments.as_str()).collect()
}

#[tokio::test]
async fn a_complete_call_is_returned_once_even_if_the_finish_reason_is_stop() {
    let (remote, seen) = mock(vec![stream(&[json!({"content": "Let me."}), whole_call("{\"n\":1}")], "stop")]).await;
    let heard = hear(&remote, request()).await.unwrap();
    assert_eq!((arguments(&heard), heard.reason), (vec!["{\"n\":1}"], Some(FinishReason::ToolCalls)));
    assert_eq!((heard.reply.text.as_str(), heard.reply.reasoning.as_str()), ("", "Let me."));
    assert_eq!((&seen.lock().unwrap()[0]["model"], remote.window()), (&json!("theirs"), 4096));
}

#[tokio::test]
async fn calls_are_put_together_however_a_server_cuts_them() {
    let start = |index: Value, id: &str| {
        call(json!({"index": index, "id": id, "function": {"name": "add", "arguments": "{\"n\":"}}))
    };
    let rest = |index: Value, text: &str| call(json!({"index": index, "function": {"arguments": text}}));
    let (zero, one, none) = (|| json!(0), || json!(1), || json!(null));
    let unstreamed = |n: u8| json!({"id": n.to_string(), "function": {"name": "add", "arguments": {"n": n}}});
    let answers = vec![
        stream(&[start(zero(), "a"), start(one(), "b"), rest(zero(), "1}"), rest(one(), "2}")], "tool_calls"),
        stream(&[start(zero(), "a"), rest(zero(), "1}"), start(zero(), "b"), rest(zero(), "2}")], "tool_calls"),
        stream(&[start(none(), "a"), rest(none(), "1}"), start(none(), "b"), rest(none(), "2}")], "tool_calls"),
        stream(&[start(zero(), ""), rest(zero(), "1}"), start(zero(), ""), rest(zero(), "2}")], "tool_calls"),
        (200, json!({"choices": [{"message": {"tool_calls": [unstreamed(1), unstreamed(2)]}}]}).to_string()),
    ];
    let (remote, _) = mock(answers.clone()).await;
    for answer in answers {
        assert_eq!(arguments(&hear(&remote, request()).await.unwrap()), ["{\"n\":1}", "{\"n\":2}"], "{answer:?}");
    }
}

#[tokio::test]
async fn an_invalid_call_is_tried_again_or_reported_and_a_cut_one_is_dropped() {
    let bad = || stream(&[whole_call("{\"n\":\"one\"}")], "tool_calls");
    let (good, cut) = (stream(&[whole_call("{\"n\":1}")], "tool_calls"), stream(&[whole_call("{\"n\":1")], "length"));
    let (remote, seen) = mock(vec![bad(), good, bad(), bad(), bad(), cut]).await;
    assert_eq!(arguments(&hear(&remote, request()).await.unwrap()), ["{\"n\":1}"]);
    assert!(seen.lock().unwrap()[1]["messages"][2]["content"].as_str().unwrap().contains("invalid"));
    assert!(matches!(hear(&remote, request()).await, Err(Error::InvalidReply(_))));
    let heard = hear(&remote, request()).await.unwrap();
    assert_eq!((heard.reply.calls.len(), heard.reason), (0, Some(FinishReason::Length)));
}

#[tokio::test]
async fn each_call_in_a_history_gets_an_id_of_its_own() {
    let (remote, seen) = mock(vec![(429, "{}".into()), stream(&[json!({"content": "Done"})], "stop")]).await;
    let calls = vec![ToolCall { id: "add".into(), name: "add".into(), arguments: "{}".into() }];
    let step = [
        Message::Assistant(Reply { calls, ..Reply::default() }),
        Message::Tool { call_id: "add".into(), content: "1".into() },
    ];
    let messages = [step.clone(), step].concat();
    assert_eq!(hear(&remote, Request { messages, ..request() }).await.unwrap().reply.text, "Done");
    let sent = &seen.lock().unwrap()[1]["messages"];
    let ids = [
        &sent[0]["tool_calls"][0]["id"],
        &sent[1]["tool_call_id"],
        &sent[2]["tool_calls"][0]["id"],
        &sent[3]["tool_call_id"],
    ];
    assert_eq!(ids, ["call00000", "call00000", "call00001", "call00001"]);
}

#[tokio::test]
async fn a_servers_failure_names_its_cause() {
    let error = |error: Value| json!({"error": error}).to_string();
    let too_long =
        "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens.";
    let cases = [
        ((400, error(json!({"message": too_long}))), "takes 5000 tokens, but the window holds 4096"),
        ((400, error(json!({"n_prompt_tokens": 9, "n_ctx": 8}))), "takes 9 tokens"),
        ((401, error(json!("No."))), "(check --api-key): No."),
        ((200, format!("data: {}\n\n", error(json!({"message": "boom"})))), "boom"),
        ((200, "data: {\"choices\": [{\"delta\": {\"content\": \"Ha\"}}]}\n\n".into()), "broke off"),
        ((400, json!([{"error": {"message": "In a list."}}]).to_string()), "In a list."),
        ((400, "Plain words.".into()), "Plain words."),
        ((200, format!("data: {}\n\n", json!({"choices": [{"error": {"message": "In a choice."}}]}))), "In a choice."),
        ((200, "data: <html>\n\n".into()), "usually ends in /v1"),
    ];
    let (remote, _) = mock(cases.iter().map(|(answer, _)| answer.clone()).collect()).await;
    for (_, cause) in cases {
        let error = hear(&remote, request()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn reasoning_in_the_content_is_not_the_answer() {
    let pieces = |pieces: &[&str]| Vec::from_iter(pieces.iter().map(|piece| json!({"content": piece})));
    let parts = json!([{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Yes."}]);
    let cases = [
        (pieces(&["<th", "ink>Hm.</", "think>\n\nYes."]), Request { tools: Vec::new(), ..request() }),
        (pieces(&["<think>Hm.</think>", "Yes."]), request()),
        (pieces(&["Hm.</think>", "\nYes."]), request()),
        (vec![json!({"content": parts})], request()),
    ];
    let (remote, _) = mock(cases.iter().map(|(deltas, _)| stream(deltas, "stop")).collect()).await;
    for (deltas, request) in cases {
        let reply = hear(&remote, request).await.unwrap().reply;
        assert_eq!([reply.reasoning, reply.text], ["Hm.", "Yes."], "{deltas:?}");
    }
}

#[test]
fn a_url_may_be_written_in_any_usual_way() {
    for address in
        ["host:1", "http://host:1/", "http://me:secret@host:1/v1/?key=secret", "HTTP://host:1/v1/chat/completions"]
    {
        assert_eq!(Endpoint::new(address, None).unwrap().to_string(), "http://host:1/v1");
    }
    assert!(Endpoint::new("ftp://host", None).is_err());
}

#[tokio::test]
async fn a_loose_call_is_mended_and_a_refused_field_is_left_out_from_then_on() {
    let message = "Unsupported parameter: 'max_tokens' is not supported with this model.";
    let (refusal, loose) =
        ((400, json!({"error": {"message": message}}).to_string()), stream(&[whole_call("{n: '1',}")], "stop"));
    let (remote, seen) = mock(vec![(502, String::new()), refusal, loose.clone(), loose]).await;
    for _ in 0..2 {
        assert_eq!(
            arguments(&hear(&remote, Request { max_tokens: Some(9), ..request() }).await.unwrap()),
            ["{\"n\":1}"]
        );
    }
    let last = seen.lock().unwrap().pop().unwrap();
    assert_eq!((last.get("max_tokens"), &last["max_completion_tokens"]), (None, &json!(9)));
}

#[tokio::test]
async fn anthropic_is_paged_cached_retried_and_understood() {
    let usage = json!({
        "input_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 10,
        "output_tokens": 1,
    });
    let tool_use = json!({"type": "tool_use", "id": "t", "name": "add", "input": {}});
    let later_usage = json!({"output_tokens": 7, "input_tokens": null});
    let piece = |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        piece(0, json!({"type": "text_delta", "text": "Let me."})),
        json!({"type": "ping"}),
        json!({"type": "content_block_start", "index": 1, "content_block": tool_use}),
        piece(1, json!({"type": "input_json_delta", "partial_json": "{\"n\""})),
        piece(1, json!({"type": "input_json_delta", "partial_json": ":1}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": later_usage}),
        json!({"type": "message_stop"}),
    ];
    let sse =
        |events: &[Value]| (200, events.iter().map(|it| format!("event: {}\ndata: {it}\n\n", it["type"])).collect());
    let error = |message: &str| json!({"type": "error", "error": {"type": "any", "message": message}});
    let refusal = |status, message| (status, error(message).to_string());
    let forced = refusal(400, "tool_choice: type \"tool\" and \"any\" are not supported for this model.");
    let too_long = refusal(400, "prompt is too long: 9 tokens > 8 maximum");
    let answers = vec![
        refusal(529, "Overloaded"),
        forced,
        sse(&events),
        too_long,
        sse(&[events[0].clone(), error("Overloaded")]),
        sse(&events[..5]),
    ];
    let (url, seen) =
        serve("/v1/messages", &[("x-api-key", "key"), ("anthropic-version", "2023-06-01")], answers).await;
    let config = toml::from_str(&format!("providers.Anthropic = {{ url = '{url}', key = 'key' }}")).unwrap();
    let (provider, model) = Provider::of(&config, "anthropic/next").unwrap().unwrap();
    assert_eq!(provider.models().await.unwrap(), ["anthropic/theirs", "anthropic/next"]);
    let remote = provider.connect(&model).await.unwrap();

    let call = ToolCall { id: "a b".into(), name: "add".into(), arguments: "{}".into() };
    let result = Message::Tool { call_id: "a b".into(), content: "1".into() };
    let reply = Message::Assistant(Reply { calls: vec![call], ..Reply::default() });
    let messages =
        vec![Message::System("Be brief".into()), Message::User("Go".into()), reply, result, Message::User("On".into())];
    let heard =
        hear(&remote, Request { messages, tool_choice: claw_chat::ToolChoice::Required, ..request() }).await.unwrap();
    assert_eq!((arguments(&heard), remote.window()), (vec!["{\"n\":1}"], 200_000));
    assert_eq!((heard.usage.prompt_tokens, heard.usage.cached_tokens, heard.usage.reply_tokens), (115, 100, 7));
    let (sent, mark) = (seen.lock().unwrap()[0].clone(), json!({"type": "ephemeral"}));
    let last = &sent["messages"][2]["content"];
    assert_eq!([&sent["system"][0]["cache_control"], &last[1]["cache_control"]], [&mark, &mark]);
    assert_eq!(
        (&last[0]["tool_use_id"], &sent["tool_choice"]["name"]),
        (&sent["messages"][1]["content"][0]["id"], &json!("add"))
    );

    assert_eq!(hear(&remote, request()).await.err(), Some(Error::WindowExceeded { prompt: 9, window: 8 }));
    for fault in ["Overloaded", "broke off"] {
        assert!(hear(&remote, request()).await.err().unwrap().to_string().contains(fault));
    }
}
