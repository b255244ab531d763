//! Tests of ollama's own API.

use super::*;
use claw_chat::ToolChoice;
use claw_chat_format::check_answer;

/// Returns the lines of a reply that has these messages.
fn lines(messages: &[Value]) -> (u16, String) {
    let end = json!({"done": true, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 3});
    let lines: String = messages.iter().map(|message| format!("{}\n", json!({"message": message}))).collect();
    (200, format!("{lines}{end}"))
}

pub fn writes(text: &str) -> (u16, String) {
    lines(&Vec::from_iter(text.chars().map(|letter| json!({"content": letter}))))
}

/// Starts an ollama with one model, `m:1b`, which gives `reply` to every request.
pub async fn ollama(capabilities: &'static [&str], reply: (u16, String)) -> (String, Seen) {
    let shown = json!({"capabilities": capabilities, "model_info": {"llama.context_length": 32768}});
    serve_by(move |path, body| match path {
        "/v1/models" => Some((200, json!({"data": [{"id": "m:1b", "owned_by": "library"}]}).to_string())),
        "/api/show" if body["model"] == "m:1b" => Some((200, shown.to_string())),
        "/api/show" => Some((404, json!({"error": "model 'other' not found"}).to_string())),
        "/api/chat" => Some(reply.clone()),
        _ => None,
    })
    .await
}

#[tokio::test]
async fn ollama_neither_cuts_nor_thinks_unasked_under_any_name_or_url() {
    let (url, seen) = ollama(&["tools", "thinking"], writes("Yes")).await;
    for (model, path) in [("ollama/m:1b", ""), ("ollama/m:1b", "/v1"), ("ollama/m:1b", "/api"), ("mine/m:1b", "/v1/")] {
        let heard = hear(&connect(model, &format!("{url}{path}")).await.unwrap(), request()).await.unwrap();
        assert_eq!((heard.reply.text.as_str(), heard.usage.prompt_tokens), ("Yes", 7));
        let sent = last(&seen);
        assert_eq!([&sent["truncate"], &sent["shift"], &sent["think"]], [false; 3]);
        assert_eq!(sent["options"], json!({"num_ctx": 8192}));
    }
}

#[test]
fn the_window_is_the_users_or_else_the_modelfiles_and_at_most_the_trained_one() {
    let shown = json!({"parameters": "stop \"x\"\nnum_ctx    16384", "model_info": {"llama.context_length": 32768}});
    let window = |asked| crate::ollama::OllamaModel::read(&shown, asked).unwrap().window;
    assert_eq!([None, Some(4096), Some(1 << 20)].map(window), [16384, 4096, 32768]);
}

#[tokio::test]
async fn calls_and_thinking_go_both_ways() {
    let native = |n: u8| json!({"tool_calls": [{"function": {"name": "add", "arguments": {"n": n}}}]});
    let (url, seen) = ollama(&["tools", "thinking"], lines(&[json!({"thinking": "Hm."}), native(1), native(2)])).await;
    let request = Request { think: true, ..after_a_call(request(), "So.") };
    let heard = hear(&connect("ollama/m:1b", &url).await.unwrap(), request).await.unwrap();
    assert_eq!((heard.reply.reasoning.as_str(), arguments(&heard)), ("Hm.", vec!["{\"n\":1}", "{\"n\":2}"]));
    let sent = last(&seen);
    assert_eq!((&sent["think"], sent.get("format")), (&json!(true), None));
    assert_eq!(sent["messages"][1]["thinking"], "So.");
    assert_eq!(sent["messages"][1]["tool_calls"][0]["function"]["arguments"], json!({"n": 1}));
    assert_eq!(sent["messages"][2]["tool_name"], "add");
}

#[tokio::test]
async fn a_forced_call_is_constrained_by_a_format() {
    let written = r#"{"name": "add", "arguments": {"n": 1}}"#;
    let (url, seen) = ollama(&["tools"], writes(written)).await;
    let mut request = Request { tool_choice: ToolChoice::Required, ..request() };
    request.tools[0].parameters =
        json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
    let heard = hear(&connect("ollama/m:1b", &url).await.unwrap(), request).await.unwrap();
    assert_eq!((arguments(&heard), heard.reply.text.as_str()), (vec!["{\"n\":1}"], ""));
    let format = &last(&seen)["format"];
    assert_eq!(check_answer(written, format), Ok(()));
    for other in [written.replace('1', "\"one\""), written.replace("add", "sum"), r#"{"answer": "No"}"#.into()] {
        assert!(check_answer(&other, format).is_err(), "{other}");
    }
}

#[tokio::test]
async fn a_model_without_tools_or_thinking_is_told_of_the_tools_in_its_prompt() {
    let (url, seen) = ollama(&["completion"], writes(r#"{"answer": "Yes"}"#)).await;
    let request = Request { think: true, ..after_a_call(request(), "") };
    assert_eq!(hear(&connect("ollama/m:1b", &url).await.unwrap(), request).await.unwrap().reply.text, "Yes");
    let sent = last(&seen);
    assert_eq!((sent.get("tools"), &sent["think"]), (None, &json!(false)));
    assert!(sent["messages"][0]["content"].as_str().unwrap().contains(r#""name":"add""#));
    assert_eq!(sent["messages"][2]["content"], r#"{"name":"add","arguments":{"n":1}}"#);
    assert_eq!(sent["messages"][3]["role"], "user");
}

#[tokio::test]
async fn an_answer_that_is_cut_off_keeps_what_was_written() {
    for end in ["", "\\", "\\u00", "\\ud83d", "\"", "\"}"] {
        let (status, body) = writes(&(r#"{"answer": "One\ntwo"#.to_owned() + end));
        let (url, _) = ollama(&["completion"], (status, body.replace("stop", "length"))).await;
        let heard = hear(&connect("ollama/m:1b", &url).await.unwrap(), request()).await.unwrap();
        assert_eq!(heard.reply.text, "One\ntwo", "{end}");
    }
}

#[tokio::test]
async fn ollamas_failures_name_their_cause() {
    let half = json!({"message": {"content": "Ha"}});
    for (reply, cause) in [
        ((400, json!({"error": "the input length exceeds the context length"}).to_string()), "window holds 8192"),
        ((200, format!("{half}\n{}\n", json!({"error": "out of memory"}))), "out of memory"),
        ((200, format!("{half}\n")), "broke off"),
    ] {
        let remote = connect("ollama/m:1b", &ollama(&[], reply).await.0).await.unwrap();
        let error = hear(&remote, request()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = connect("ollama/other", &ollama(&[], writes("")).await.0).await.err().unwrap();
    assert!(error.to_string().contains("ollama pull"), "{error}");
}

#[tokio::test]
async fn behind_a_proxy_for_only_v1_ollama_is_still_told_not_to_think() {
    let (remote, seen) = behaving("ollama/m:1b", |_| says("Yes")).await;
    hear(&remote, request()).await.unwrap();
    assert_eq!(last(&seen)["reasoning_effort"], "none");
}
