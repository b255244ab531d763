//! Tests of the request forms that Codex, Claude Code and other coding clients send.

use futures_util::StreamExt;

use super::images::dot;
use super::*;
use claw_chat::{Events, Message, ToolChoice};

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";

/// Returns the request that the model gets for `body`.
async fn read(route: &str, body: Value) -> Request {
    let (server, model) = scripted([says("Ok")]).await;
    let (status, reply) = server.ask(route, hello(body)).await;
    assert_eq!(status, 200, "{reply}");
    model.requests().remove(0)
}

fn names(request: &Request) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

/// Returns each message as one text, with its role and its calls.
fn transcript(request: &Request) -> Vec<String> {
    let line = |message: &Message| match message {
        Message::System(text) => format!("system: {text}"),
        Message::User(text) => format!("user: {text}"),
        Message::Tool { call_id, content } => format!("result {call_id}: {content}"),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments));
            format!("assistant: {}{}{}", reply.reasoning, reply.text, String::from_iter(calls))
        }
    };
    request.messages.iter().map(line).collect()
}

fn note(what: &str) -> String {
    format!("[{what} was left out, because this model cannot read it.]")
}

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}})
}

fn namespace(name: &str, tool: Value) -> Value {
    json!({"type": "namespace", "name": name, "description": "A group.", "tools": [tool]})
}

fn patch_tool() -> Value {
    let format = json!({"type": "grammar", "syntax": "lark", "definition": "start: X"});
    json!({"type": "custom", "name": "patch", "format": format})
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

#[tokio::test]
async fn namespaces_are_flattened_and_hosted_tools_are_dropped() {
    let tools = json!([
        function("open"), namespace("mail", function("open")), namespace("functions", function("wait")),
        {"type": "web_search"}, {"type": "image_generation"}, {"type": "tool_search", "execution": "server"},
    ]);
    let choice = json!({"type": "function", "namespace": "mail", "name": "open"});
    let request = read(RESPONSES, json!({"tools": tools, "tool_choice": choice})).await;
    assert_eq!(names(&request), ["open", "mail.open", "wait"]);
    assert_eq!(request.tools[1].description, "A group.");
    assert_eq!(request.tool_choice, ToolChoice::Named("mail.open".into()));

    let choice = json!({"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}, choice]});
    let request = read(RESPONSES, json!({"tools": tools, "tool_choice": choice})).await;
    assert_eq!(names(&request), ["mail.open"]);
    assert_eq!(request.tool_choice, ToolChoice::Required);
}

#[tokio::test]
async fn two_tools_with_one_flat_name_are_refused() {
    let (server, _) = scripted([]).await;
    let tools = json!([function("mail.open"), namespace("mail", function("open"))]);
    let (status, refusal) = server.ask(RESPONSES, hello(json!({"tools": tools}))).await;
    assert_eq!((status, &refusal["error"]["param"]), (400, &json!("tools[1].tools[0].name")));
}

#[tokio::test]
async fn a_call_comes_back_in_the_form_of_its_tool_and_can_be_sent_again() {
    let search = json!({"type": "tool_search", "execution": "client", "parameters": {"type": "object"}});
    for (tool, name, arguments, expected) in [
        (
            namespace("mail", function("open")),
            "mail.open",
            json!({"n": 1}),
            json!({"type": "function_call", "name": "open", "namespace": "mail", "arguments": "{\"n\":1}"}),
        ),
        (
            namespace("functions", patch_tool()),
            "patch",
            json!({"input": "a\n\"b\""}),
            json!({"type": "custom_tool_call", "name": "patch", "namespace": "functions", "input": "a\n\"b\""}),
        ),
        (
            search,
            "tool_search",
            json!({"query": "mail"}),
            json!({"type": "tool_search_call", "execution": "client", "arguments": {"query": "mail"}}),
        ),
    ] {
        let (server, _) = scripted([calls(name, arguments.clone())]).await;
        let item = server.ask(RESPONSES, hello(json!({"tools": [tool]}))).await.1["output"][0].take();
        assert_eq!(item, plus(expected, json!({"id": item["id"], "status": "completed", "call_id": "1"})));
        let request = read(RESPONSES, json!({"input": [item]})).await;
        assert_eq!(transcript(&request), [format!("assistant: 1 {name} {arguments}")]);
    }
}

#[tokio::test]
async fn a_custom_tool_shows_its_grammar_and_streams_its_text() {
    let (server, model) = scripted([calls("patch", json!({"input": "a\nb"}))]).await;
    let mut events = server.stream(RESPONSES, hello(json!({"tools": [patch_tool()]}))).await;
    events.retain(|event| event["output_index"] == 0);
    let kinds =
        ["output_item.added", "custom_tool_call_input.delta", "custom_tool_call_input.done", "output_item.done"];
    assert_eq!(json!(column(&events, "/type")), json!(kinds.map(|kind| format!("response.{kind}"))));
    assert_eq!(column(&events, "/item/input"), ["", "a\nb"]);
    assert_eq!([&events[1]["delta"], &events[2]["input"]], ["a\nb", "a\nb"]);
    assert!(model.requests()[0].tools[0].parameters.to_string().contains("start: X"));
}

#[tokio::test]
async fn tools_that_arrive_later_are_described_where_they_arrive() {
    let found = json!({"type": "tool_search_output", "call_id": "c", "tools": [namespace("mail", function("open"))]});
    let input = json!([
        {"type": "additional_tools", "role": "developer", "tools": [function("first")]}, user("Go"), found, found,
        {"type": "additional_tools", "role": "developer", "tools": [function("last")]},
    ]);
    let request = read(RESPONSES, json!({"input": input})).await;
    assert_eq!((names(&request), request.late_tools), (vec!["first", "mail.open", "last"], 2));
    let lines = transcript(&request);
    assert!(lines[1].starts_with(r#"result c: You can now call this tool: {"name":"mail.open""#), "{lines:?}");
    assert_eq!(lines[2], "result c: You can call the tool mail.open.");
    assert!(lines[3].starts_with(r#"system: You can now call this tool: {"name":"last""#), "{lines:?}");
}

#[tokio::test]
async fn every_input_item_of_codex_is_read() {
    let (words, image) = (
        json!({"type": "input_text", "text": "See"}),
        json!({"type": "input_image", "image_url": dot(0).to_data_url()}),
    );
    let input = json!([
        {"type": "message", "role": "user", "content": [words, image, {"type": "input_audio"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "content": null},
        {"type": "web_search_call"}, {"type": "image_generation_call", "result": "AAAA"}, {"type": "other"},
        {"type": "local_shell_call", "call_id": "a", "action": {"command": ["ls"]}},
        {"type": "function_call_output", "call_id": "a", "output": [image]},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Done"},
        {"type": "function_call_output", "name": "clock", "output": "Noon"},
        {"type": "agent_message", "author": "/root/a", "recipient": "/root", "content": [words]},
        {"type": "compaction", "encrypted_content": "AAAA"},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ]);
    let request =
        read(RESPONSES, json!({"input": input, "reasoning": {"effort": "high"}, "tools": [function("f")]})).await;
    let expected = [
        format!("user: See\n{}\n{}", note("An image"), note("A recording")),
        "assistant: Hm".into(),
        r#"assistant: a local_shell {"command":["ls"]}"#.into(),
        format!("result a: {}", note("An image")),
        "result b: Done".into(),
        "user: Result of a tool:\nNoon".into(),
        "user: Message from the agent /root/a:\nSee".into(),
        format!("user: {}", note("An encrypted summary of the earlier conversation")),
    ];
    assert_eq!(transcript(&request), expected);
    assert_eq!(request.reasoning_budget, Some(512));
}

#[tokio::test]
async fn a_silent_response_sends_numbered_events_instead_of_comments() {
    struct Silent;
    impl Model for Silent {
        fn chat(&self, _: Request) -> Events {
            let accepted = futures_util::stream::iter([Ok(Event::Accepted { prompt_tokens: 1 })]);
            accepted.chain(futures_util::stream::pending()).boxed()
        }

        fn window(&self) -> usize {
            8192
        }
    }
    let server = start(options(""), Arc::new(Silent)).await;
    let body = hello(json!({"stream": true, "instructions": "Be brief.", "tools": [function("f")]}));
    let mut response = server.post(RESPONSES, &body).send().await.unwrap();
    let mut text = String::new();
    while text.matches("\n\n").count() < 3 {
        text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    let third = text.split("\n\n").nth(2).unwrap().strip_prefix("event: response.in_progress\ndata: ").unwrap();
    let third: Value = serde_json::from_str(third).unwrap();
    assert_eq!(third["sequence_number"], 2);
    assert_eq!([&third["response"]["instructions"], &third["response"]["tools"]], [&Value::Null, &json!([])]);
}

#[tokio::test]
async fn the_attribution_line_of_claude_code_is_dropped() {
    let line = "x-anthropic-billing-header: cc_version=1.2.3;";
    let blocks = json!([{"type": "text", "text": line}, {"type": "text", "text": "Be brief."}]);
    for system in [blocks, json!(format!("{line}\nBe brief."))] {
        assert_eq!(transcript(&read(MESSAGES, json!({"system": system})).await), ["system: Be brief.", "user: Hi"]);
    }
}

#[tokio::test]
async fn every_content_block_of_claude_code_is_read() {
    let (words, image) =
        (json!({"type": "text", "text": "Text"}), json!({"type": "image", "source": {"data": dot(0).to_base64()}}));
    let result = json!([
        image,
        {"type": "document", "source": {"type": "base64", "data": "AAAA"}},
        {"type": "document", "title": "Title", "source": {"type": "text", "data": "Body"}},
        {"type": "document", "source": {"type": "content", "content": [words]}},
        {"type": "search_result", "title": "Hit", "source": "wiki", "content": [words]},
    ]);
    let messages = json!([
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm", "signature": "x"}, {"type": "redacted_thinking", "data": "x"},
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}, words,
        ]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": result}]},
        {"role": "system", "output_config": {"effort": "low"}},
    ]);
    let tools = json!([{"type": "web_search_20250305", "name": "web_search"}, {"name": "Read", "input_schema": {}}]);
    let request = read(MESSAGES, json!({"messages": messages, "tools": tools})).await;
    let result = format!("result c: {}\n{}\nTitle\nBody\nText\nHit\nwiki\nText", note("An image"), note("A document"));
    assert_eq!(transcript(&request), [format!("user: {}", note("An image")), "assistant: HmText".into(), result]);
    assert_eq!(names(&request), ["Read"]);
}

#[tokio::test]
async fn a_deferred_tool_is_hidden_until_a_block_refers_to_it() {
    let tool = |name: &str, is_deferred: bool| json!({"name": name, "input_schema": {}, "defer_loading": is_deferred});
    let mut tools = vec![tool("found", true), tool("hidden", true), tool("listed", false)];
    let reference = json!({"type": "tool_reference", "tool_name": "found"});
    let messages = json!([
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [reference]}]},
        {"role": "system", "content": [
            {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("added", false)}},
            {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "listed"}},
        ]},
    ]);
    let request = read(MESSAGES, json!({"messages": messages, "tools": tools})).await;
    assert_eq!((names(&request), request.late_tools), (vec!["listed", "found", "added"], 2));
    assert_eq!(request.barred_tools, ["listed"]);
    assert!(transcript(&request)[0].starts_with(r#"result c: You can now call this tool: {"name":"found""#));

    tools.push(json!({"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}));
    assert_eq!(names(&read(MESSAGES, json!({"tools": tools})).await), ["found", "hidden", "listed"]);
}

#[tokio::test]
async fn an_image_in_an_agents_chat_or_in_the_history_becomes_a_note() {
    let image = json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": dot(0).to_data_url()}}]});
    for body in [json!({"messages": [image], "tools": [function("f")]}), json!({"messages": [image, user("Go")]})] {
        assert_eq!(transcript(&read(CHAT, body).await)[0], format!("user: {}", note("An image")));
    }
    let image = json!({"role": "user", "content": "See", "images": [dot(0).to_base64()]});
    for body in [json!({"messages": [image], "tools": [function("f")]}), json!({"messages": [image, user("Go")]})] {
        let request = read("/api/chat", plus(body, json!({"stream": false}))).await;
        assert_eq!(transcript(&request)[0], format!("user: {}\nSee", note("An image")));
    }
}

#[tokio::test]
async fn every_api_moves_the_sessions_details_behind_the_tools() {
    let env = "<env>\nWorking directory: /ann\nIs directory a git repo: no\nPlatform: linux\nToday's date: 1\n</env>";
    let (system, moved) = (format!("Be brief.\n{env}"), format!("user: {env}"));
    let tools = json!([{"name": "f", "input_schema": {}}]);
    for (route, body) in [
        (CHAT, json!({"messages": [{"role": "system", "content": system}, user("Hi")], "tools": tools})),
        (RESPONSES, json!({"instructions": system, "tools": tools})),
        (MESSAGES, json!({"system": system, "tools": tools})),
    ] {
        let expected = ["system: Be brief.", moved.as_str(), "user: Hi"];
        assert_eq!(transcript(&read(route, body).await), expected, "{route}");
    }
}
