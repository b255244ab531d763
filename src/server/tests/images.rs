//! Tests of images in the four chat APIs.

use super::*;
use claw_chat::{Content, Image, MAX_IMAGES, Message};

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";

pub fn dot(shade: u8) -> Image {
    Image::from_rgb(1, 1, vec![shade; 3]).unwrap()
}

async fn seeing(replies: usize) -> (Running, Arc<Scripted>) {
    let model = Arc::new(Scripted::new(vec![says("Ok"); replies]).seeing());
    (start(options(""), model.clone()).await, model)
}

fn user(content: Value) -> Value {
    json!([{"role": "user", "content": content}])
}

fn chat_part(url: &str) -> Value {
    json!({"type": "image_url", "image_url": {"url": url, "detail": "auto"}})
}

fn anthropic_part(data: &str) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
}

/// Returns each route's form of the question "What?" about an image with this data.
fn questions(data: &str) -> [(&'static str, Value); 5] {
    let (url, words) = (format!("data:image/png;base64,{data}"), json!({"type": "text", "text": "What?"}));
    let input = json!([{"type": "input_image", "image_url": url}, {"type": "input_text", "text": "What?"}]);
    [
        (CHAT, json!({"messages": user(json!([chat_part(&url), words]))})),
        (RESPONSES, json!({"input": user(input)})),
        (MESSAGES, json!({"messages": user(json!([anthropic_part(data), words]))})),
        ("/api/chat", json!({"messages": [{"role": "user", "content": "What?", "images": [data]}], "stream": false})),
        ("/api/generate", json!({"prompt": "What?", "images": [data], "stream": false})),
    ]
}

#[tokio::test]
async fn every_api_gives_the_model_the_same_image() {
    let (server, model) = seeing(5).await;
    for (route, body) in questions(&dot(1).to_base64()) {
        let (status, reply) = server.ask(route, hello(body)).await;
        assert_eq!(status, 200, "{route}: {reply}");
        let message = model.requests().pop().unwrap().messages.pop();
        assert_eq!(message, Some(Message::User(Content::with_images([dot(1)], "What?"))), "{route}");
    }
}

#[tokio::test]
async fn a_question_about_an_image_is_refused_for_a_blind_model_or_an_unusable_image() {
    let (blind, sighted) = (scripted([]).await.0, seeing(0).await.0);
    let heic = "AAAAGGZ0eXBoZWljAAAAAA==";
    for (server, data, reason) in [(&blind, &*dot(1).to_base64(), "claw pull"), (&sighted, heic, "HEIC")] {
        for (route, body) in questions(data) {
            let (status, refusal) = server.ask(route, hello(body)).await;
            assert!(status == 400 && refusal.to_string().contains(reason), "{route}: {status} {refusal}");
        }
    }
}

#[tokio::test]
async fn an_address_is_never_fetched() {
    let (server, model) = seeing(1).await;
    let host = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let messages = user(json!([chat_part(&format!("http://{}/a.png", host.local_addr().unwrap()))]));
    let (status, refusal) = server.ask(CHAT, hello(json!({"messages": messages}))).await;
    assert_eq!((status, &refusal["error"]["param"]), (400, &json!("messages[0].content[0].image_url.url")));

    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    assert_eq!(server.ask(CHAT, hello(json!({"messages": messages, "tools": tools}))).await.0, 200);
    assert!(format!("{:?}", model.requests()[0].messages).contains("left out, because it is an address"));
    assert!(futures_util::FutureExt::now_or_never(host.accept()).is_none());
}

#[tokio::test]
async fn a_tools_result_can_have_an_image() {
    let (server, model) = seeing(2).await;
    let output = json!([{"type": "input_image", "image_url": dot(2).to_data_url()}]);
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": [anthropic_part(&dot(2).to_base64())]});
    for (route, body) in [
        (RESPONSES, json!({"input": [{"type": "function_call_output", "call_id": "a", "output": output}]})),
        (MESSAGES, json!({"messages": user(json!([result]))})),
    ] {
        assert_eq!(server.ask(route, hello(body)).await.0, 200);
        let expected = Message::Tool { call_id: "a".into(), content: Content::with_images([dot(2)], "") };
        assert_eq!(model.requests().pop().unwrap().messages, [expected], "{route}");
    }
}

#[tokio::test]
async fn a_stored_response_keeps_its_image() {
    let (server, model) = seeing(2).await;
    let [_, (_, question), ..] = questions(&dot(3).to_base64());
    let first = server.ask(RESPONSES, hello(question)).await.1;
    server.ask(RESPONSES, hello(json!({"previous_response_id": first["id"]}))).await;
    assert_eq!(Vec::from_iter(model.requests()[1].images()), [&dot(3)]);
}

#[tokio::test]
async fn a_long_history_loses_its_oldest_images_and_one_message_may_not_have_too_many() {
    let (server, model) = seeing(1).await;
    let parts = Vec::from_iter((0..=MAX_IMAGES as u8).map(|shade| chat_part(&dot(shade).to_data_url())));
    let history = Value::from_iter(parts.iter().map(|part| json!({"role": "user", "content": [part]})));
    assert_eq!(server.ask(CHAT, hello(json!({"messages": history}))).await.0, 200);
    assert!(model.requests()[0].images().cloned().eq((8..=MAX_IMAGES as u8).map(dot)));

    let (status, refusal) = server.ask(CHAT, hello(json!({"messages": user(json!(parts))}))).await;
    assert!(status == 400 && refusal.to_string().contains("the limit is 32"), "{refusal}");
}
