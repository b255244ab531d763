//! Tests of how each API's requests are translated and how its replies are formatted.

use super::*;
use claw_chat::{Message, RawPrompt, ToolChoice};

const ROUTES: [&str; 4] = [CHAT, "/v1/responses", "/v1/messages", "/api/chat"];

/// Returns a reply with reasoning, text and two tool calls. With `is_cut`, the second call is truncated.
fn busy_reply(is_cut: bool) -> Script {
    let call = |id: &str| {
        let start = Event::CallStart { id: id.into(), name: "f".into() };
        [start, Event::CallArguments("{\"a\":".into()), Event::CallArguments("1}".into()), Event::CallEnd]
    };
    let mut events =
        vec![Event::Accepted { prompt_tokens: 10 }, Event::Reasoning("Hm".into()), Event::Text("So".into())];
    events.extend([call("one"), call("two")].concat());
    events.truncate(events.len() - if is_cut { 2 } else { 0 });
    let usage = Usage { prompt_tokens: 10, cached_tokens: 4, reply_tokens: 7, ..Usage::default() };
    events.push(Event::Finish { reason: if is_cut { FinishReason::Length } else { FinishReason::ToolCalls }, usage });
    events.into_iter().map(Ok).collect()
}

#[tokio::test]
async fn tool_calls_stream_by_index_and_usage_comes_last() {
    let (server, _) = scripted([busy_reply(false)]).await;
    let chunks = server.stream(CHAT, hello(json!({"stream_options": {"include_usage": true}}))).await;
    let call = |key: &str| json!(column(&chunks, &format!("/choices/0/delta/tool_calls/0/{key}")));
    assert_eq!([call("index"), call("id")], [json!([0, 0, 0, 1, 1, 1]), json!(["one", "two"])]);
    assert_eq!(call("function/arguments"), json!(["", "{\"a\":", "1}", "", "{\"a\":", "1}"]));
    assert_eq!(column(&chunks, "/choices/0/finish_reason"), ["tool_calls"]);
    let [.., last, done] = &chunks[..] else { panic!() };
    assert_eq!((&last["choices"], done.as_str()), (&json!([]), Some("[DONE]")));
    assert_eq!(column(&chunks, "/usage/total_tokens"), [17]);
    assert_eq!(last["usage"]["prompt_tokens_details"]["cached_tokens"], 4);
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_in_no_finished_reply() {
    let (server, _) = scripted(ROUTES.map(|_| busy_reply(true))).await;
    let reasons = ["/choices/0/finish_reason", "/status", "/stop_reason", "/done_reason"];
    for (route, (pointer, reason)) in
        ROUTES.iter().zip(reasons.iter().zip(["length", "incomplete", "max_tokens", "length"]))
    {
        let (_, reply) = server.ask(route, hello(json!({"stream": false}))).await;
        assert_eq!(reply.pointer(pointer).unwrap(), reason);
        let holds = ["\"Hm\"", "\"So\"", "\"one\"", "\"two\""].map(|part| reply.to_string().contains(part));
        assert_eq!(holds, [true, true, true, false], "{reply}");
    }
}

#[tokio::test]
async fn blocks_open_grow_and_close_in_order() {
    let (server, _) = scripted([busy_reply(false), busy_reply(false)]).await;
    let kinds = |events: &[Value], prefix: &str| {
        let kinds = column(events, "/type").into_iter().map(|kind| kind.as_str().unwrap().replace(prefix, ""));
        kinds.collect::<Vec<_>>().join(" ")
    };
    let events = server.stream("/v1/messages", hello(json!({}))).await;
    let call = "start delta delta stop";
    let expected =
        format!("message_start start delta delta stop start delta stop {call} {call} message_delta message_stop");
    assert_eq!(kinds(&events, "content_block_"), expected);
    assert_eq!(events[0]["message"]["usage"]["input_tokens"], 10);

    let events = server.stream("/v1/responses", hello(json!({}))).await;
    let text =
        |of| format!("output_item.added content_part.added {of}.delta {of}.done content_part.done output_item.done");
    let call = "output_item.added A.delta A.delta A.done output_item.done".replace('A', "function_call_arguments");
    let expected =
        format!("created in_progress {} {} {call} {call} completed", text("reasoning_text"), text("output_text"));
    assert_eq!(kinds(&events, "response."), expected);
    assert!(events.iter().enumerate().all(|(number, event)| event["sequence_number"] == number));
    let done: Vec<_> =
        events.iter().filter(|it| it["type"] == "response.output_item.done").map(|it| &it["item"]).collect();
    assert_eq!(events.last().unwrap()["response"]["output"], json!(done));
}

#[tokio::test]
async fn one_conversation_is_the_same_request_in_every_api() {
    let (server, model) = scripted(ROUTES.map(|_| says("Ok"))).await;
    let (schema, user) = (json!({"type": "object"}), json!({"role": "user", "content": "Go"}));
    let messages = |arguments: Value| {
        let call = json!({"id": "c", "function": {"name": "f", "arguments": arguments}});
        let result = json!({"role": "tool", "tool_call_id": "c", "content": "7"});
        json!([{"role": "system", "content": "S"}, user, {"role": "assistant", "tool_calls": [call]}, result])
    };
    let tools = json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]);
    let bodies = [
        json!({"messages": messages(json!("{}")), "tools": tools, "max_completion_tokens": 5, "temperature": 0.5,
            "reasoning_effort": "low", "response_format": {"type": "json_object"}, "never_heard_of": 1}),
        json!({"instructions": "S", "max_output_tokens": 5, "temperature": 0.5, "reasoning": {"effort": "low"},
            "input": [user, {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c", "output": "7"}],
            "tools": [{"type": "function", "name": "f", "parameters": schema}],
            "text": {"format": {"type": "json_schema", "name": "x", "schema": schema}}}),
        json!({"system": [{"type": "text", "text": "S"}], "max_tokens": 5, "temperature": 0.5,
            "messages": [user, {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "7"}]}],
            "tools": [{"name": "f", "input_schema": schema}], "thinking": {"type": "enabled", "budget_tokens": 512},
            "output_config": {"format": {"type": "json_schema", "schema": schema}}}),
        json!({"messages": messages(json!({})), "tools": tools, "options": {"num_predict": 5, "temperature": 0.5},
            "think": "low", "format": "json", "stream": false}),
    ];
    for (route, body) in ROUTES.iter().zip(bodies) {
        assert_eq!(server.ask(route, body).await.0, 200, "{route}");
    }
    let requests = model.requests();
    assert_eq!(
        (requests[0].messages.len(), requests[0].reasoning_budget, requests[0].max_tokens),
        (4, Some(512), Some(5))
    );
    requests.iter().for_each(|request| assert_eq!(format!("{request:?}"), format!("{:?}", requests[0])));
}

#[tokio::test]
async fn tool_choice_and_other_optional_fields_reach_the_model() {
    let (server, model) = scripted([says("a"), says("b"), says("c"), says("d")]).await;
    let fields = json!({
        "tool_choice": {"type": "function", "function": {"name": "f"}}, "parallel_tool_calls": false, "n": 2, "seed": 7,
        "stop": "x", "logit_bias": {"5": -100}, "top_k": -1, "logprobs": true,
    });
    let (_, reply) = server.ask(CHAT, hello(fields)).await;
    assert_eq!(column(reply["choices"].as_array().unwrap(), "/message/content"), ["a", "b"]);
    let turns = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]);
    server.ask("/v1/messages", hello(json!({"messages": turns}))).await;
    let (_, reply) = server.ask("/v1/completions", json!({"prompt": ["abc"], "echo": true})).await;
    assert_eq!(reply["choices"][0]["text"], "abcd");

    let [first, second, prefilled, raw] = &model.requests()[..] else { panic!() };
    assert_eq!((&first.tool_choice, first.single_call, first.think), (&ToolChoice::Named("f".into()), true, false));
    assert_eq!([first.sampling.seed, second.sampling.seed], [Some(7), Some(8)]);
    assert_eq!(
        (&first.stop[0][..], first.logit_bias[0], first.sampling.top_k, first.logprobs),
        ("x", (5, -100.0), Some(0), Some(0))
    );
    assert_eq!((prefilled.prefill.as_str(), prefilled.messages.len()), ("Well,", 1));
    assert_eq!((&raw.raw, raw.max_tokens), (&Some(RawPrompt::Text("abc".into())), Some(16)));
}

#[tokio::test]
async fn an_answer_gets_only_the_listed_keys_where_that_is_safe() {
    let (server, model) = scripted([says("{}"), says("{}")]).await;
    for schema in [json!({"properties": {"a": {}}}), json!({"properties": {"a": {}}, "minProperties": 2})] {
        server.ask("/api/chat", hello(json!({"format": schema}))).await;
    }
    let others = model.requests().into_iter().map(|request| request.schema.unwrap()["additionalProperties"].clone());
    assert_eq!(Value::from_iter(others), json!([false, null]));
}

#[tokio::test]
async fn a_response_is_continued_without_its_instructions_until_it_is_deleted() {
    let (server, model) = scripted([says("One"), says("Two"), says("Three")]).await;
    let (_, first) = server.ask("/v1/responses", json!({"input": "A", "instructions": "Old"})).await;
    let next = json!({"input": "B", "previous_response_id": first["id"], "store": false});
    let (_, second) = server.ask("/v1/responses", next.clone()).await;
    let items =
        json!([{"role": "user", "content": "A"}, {"id": first["output"][0]["id"]}, {"role": "user", "content": "B"}]);
    server.ask("/v1/responses", json!({"input": items})).await;
    let requests = model.requests();
    assert!(
        matches!(&requests[1].messages[..], [Message::User(_), Message::Assistant(one), Message::User(_)] if one.text == "One")
    );
    assert_eq!(requests[1].messages, requests[2].messages);

    let route = |response: &Value| format!("/v1/responses/{}", response["id"].as_str().unwrap());
    assert_eq!(answer(server.get(&route(&first))).await, (200, first.clone()));
    assert_eq!(answer(server.get(&route(&second))).await.0, 404);
    Client::new().delete(server.url.clone() + &route(&first)).send().await.unwrap();
    let (status, refusal) = server.ask("/v1/responses", next).await;
    assert_eq!((status, &refusal["error"]["param"]), (400, &json!("previous_response_id")));
}

#[tokio::test]
async fn a_field_that_cannot_be_honoured_is_named() {
    let (server, _) = scripted([]).await;
    let image = json!([{"role": "user", "content": [{"type": "image"}], "images": null}]);
    for (route, fields, name) in [
        (CHAT, json!({"n": 0}), "n "),
        (CHAT, json!({"temperature": "hot"}), "temperature"),
        (CHAT, json!({"max_tokens": 0}), "max_tokens"),
        (CHAT, json!({"modalities": ["audio"]}), "modalities"),
        (CHAT, json!({"logit_bias": {"cat": 1}}), "logit_bias"),
        (CHAT, json!({"response_format": {"type": "json_schema"}}), "response_format.schema"),
        (CHAT, json!({"messages": []}), "messages"),
        ("/v1/completions", json!({"prompt": "a", "best_of": 3}), "best_of"),
        ("/v1/responses", json!({"background": true}), "background"),
        ("/v1/responses", json!({"tools": [{"type": "computer"}]}), "tools[0].type"),
        ("/v1/responses", json!({"tool_choice": {"type": "web_search"}}), "tool_choice"),
        ("/v1/messages", json!({"tools": [{"type": "bash_20250124", "name": "bash"}]}), "tools[0].type"),
        ("/v1/embeddings", json!({"input": [[1, 2]]}), "input"),
        ("/v1/embeddings", json!({}), "makes no embeddings"),
        ("/v1/messages", json!({"max_tokens": null}), "max_tokens"),
        (CHAT, json!({"messages": image}), "messages[0].content[0].source"),
        ("/v1/messages", json!({"messages": image}), "messages[0].content[0].source"),
        ("/v1/messages", json!({"messages": [{"role": "user", "content": [{"type": "document"}]}]}), "content[0].type"),
        ("/v1/responses", json!({"input": image}), "input[0].content[0].source"),
        ("/api/chat", json!({"messages": [{"role": "user", "images": ["x"]}]}), "messages[0].images"),
        ("/v1/responses", json!({"tools": [{"type": "local_shell"}]}), "tools[0].type"),
        ("/v1/responses", json!({"tools": [{"type": "fuction", "name": "f"}]}), "tools[0].type"),
        ("/v1/messages", json!({"tools": [{"type": "costum", "name": "f"}]}), "tools[0].type"),
        ("/api/chat", json!({"options": {"top_p": 2}}), "options.top_p"),
        ("/api/chat", json!({"options": {"mirostat": 2}}), "options.mirostat"),
        ("/api/chat", json!({"options": {"top_k": 1.5}}), "options.top_k"),
        ("/api/generate", json!({"prompt": "a", "images": ["x"]}), "images"),
    ] {
        let (status, refusal) = server.ask(route, hello(fields)).await;
        assert!(status == 400 && refusal.to_string().contains(name), "{route}: {status} {refusal}");
    }
}

#[tokio::test]
async fn ollamas_clients_may_send_neutral_options_and_the_start_of_the_reply() {
    let (server, model) = scripted([says("yes")]).await;
    let messages = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]);
    let options = json!({"mirostat": 0, "repeat_last_n": 64, "top_k": 40.0});
    server.stream("/api/chat", json!({"messages": messages, "options": options})).await;
    let request = &model.requests()[0];
    assert_eq!((request.prefill.as_str(), request.sampling.top_k), ("Well,", Some(40)));
}

#[tokio::test]
async fn a_body_of_very_many_values_is_refused_unparsed() {
    let (server, _) = scripted([]).await;
    assert_eq!(server.ask(CHAT, hello(json!({"unknown": vec![0; 600_000]}))).await.0, 413);
}

#[tokio::test]
async fn an_error_has_the_format_of_its_api_and_comes_before_any_stream() {
    let too_long = || vec![Err(Error::WindowExceeded { prompt: 9000, window: 8192 })];
    let (server, _) = scripted(ROUTES.map(|_| too_long())).await;
    let shapes = [
        ("/error/code", "context_length_exceeded"),
        ("/error/message", "9000 tokens, but the window holds 8192"),
        ("/error/message", "prompt is too long: 9000 tokens > 8191 maximum"),
        ("/error", "9000 tokens"),
    ];
    for (route, (pointer, words)) in ROUTES.iter().zip(shapes) {
        let (status, refusal) = server.ask(route, hello(json!({"stream": true}))).await;
        assert!(status == 400 && refusal.pointer(pointer).unwrap().as_str().unwrap().contains(words), "{refusal}");
    }
    assert_eq!(server.ask("/v1/messages/x", json!({})).await.1["error"]["type"], "not_found_error");
    assert_eq!(answer(server.get(CHAT)).await.1["error"]["code"], "method_not_allowed");
}

#[tokio::test]
async fn a_failure_in_a_stream_is_its_last_event() {
    let broken = || vec![Ok(Event::Text("a".into())), Err(Error::Failed("boom".into()))];
    let (server, _) = scripted(ROUTES.map(|_| broken()).into_iter().chain([calls("f", json!({}))])).await;
    for (route, pointer) in ROUTES.iter().zip(["/error/message", "/response/error/message", "/error/message", "/error"])
    {
        assert_eq!(server.stream(route, hello(json!({}))).await.last().unwrap().pointer(pointer).unwrap(), "boom");
    }
    let lines = server.stream("/api/chat", hello(json!({}))).await;
    assert_eq!(lines[0]["message"]["tool_calls"][0]["function"], json!({"index": 0, "name": "f", "arguments": {}}));
    assert_eq!(column(&lines, "/done"), [false, true]);
}

/// Replaces each value of a request with many fields by values of other types, one at a time.
#[tokio::test]
async fn a_value_of_the_wrong_type_never_causes_a_server_error() {
    fn places(value: &Value, at: String) -> Vec<String> {
        let inner: Vec<_> = match value {
            Value::Object(keys) => keys.iter().flat_map(|(key, it)| places(it, format!("{at}/{key}"))).collect(),
            Value::Array(items) => {
                items.iter().enumerate().flat_map(|(n, it)| places(it, format!("{at}/{n}"))).collect()
            }
            _ => Vec::new(),
        };
        [inner, vec![at]].concat()
    }
    let (server, _) = scripted(vec![says("Ok"); 5000]).await;
    let body = hello(json!({
        "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}], "prompt": ["a"], "n": 1, "seed": 1,
        "input": [{"role": "user", "content": "a"}], "tools": [{"name": "f", "input_schema": {}}], "keep_alive": "1m",
        "options": {"num_predict": 1}, "stop": ["a"], "logit_bias": {"1": 1}, "thinking": {"type": "adaptive"},
    }));
    let client = Client::builder().no_proxy().build().unwrap();
    for route in ROUTES.iter().chain(&["/v1/completions"]) {
        for place in places(&body, String::new()) {
            for odd in [json!(null), json!(-3), json!(u64::MAX), json!(1e308), json!("é"), json!([[]]), json!({})] {
                let mut body = body.clone();
                *body.pointer_mut(&place).unwrap() = odd;
                let status = client.post(server.url.clone() + route).json(&body).send().await.unwrap().status();
                assert!(!status.is_server_error(), "{route} {body}");
            }
        }
    }
}
