//! Tests of how images reach each kind of server.

use super::ollama::{ollama, writes};
use super::*;
use claw_chat::{Content, Image};

/// Returns an image that is wider than providers allow.
fn banner() -> Image {
    Image::from_rgb(4000, 2, vec![200; 24_000]).unwrap()
}

/// Returns a request with an image in the user's message, and one in a tool's result.
fn with_images() -> Request {
    let mut request = after_a_call(request(), "");
    request.messages[0] = Message::User(Content::with_images([banner()], "Go"));
    request.messages[2] = Message::Tool { call_id: "call0".into(), content: Content::with_images([banner()], "1") };
    request
}

fn size_of(data: &Value) -> (u32, u32) {
    Image::from_base64(data.as_str().unwrap()).unwrap().size()
}

#[tokio::test]
async fn an_openai_server_gets_smaller_copies_and_a_results_image_from_the_user() {
    let (remote, seen) = behaving("openai/m", |_| says("Ok")).await;
    hear(&remote, with_images()).await.unwrap();
    let messages = &last(&seen)["messages"];
    assert_eq!(size_of(&messages[0]["content"][0]["image_url"]["url"]), (2000, 1));
    assert_eq!(messages[0]["content"][1], json!({"type": "text", "text": "Go"}));
    assert_eq!((&messages[2]["content"], &messages[3]["role"]), (&json!("1"), &json!("user")));
    assert_eq!(size_of(&messages[3]["content"][1]["image_url"]["url"]), (2000, 1));
}

#[tokio::test]
async fn anthropic_gets_image_blocks_in_messages_and_in_results() {
    let (remote, seen) = behaving("anthropic/m", |_| refuses("Enough")).await;
    hear(&remote, with_images()).await.unwrap_err();
    let messages = &last(&seen)["messages"];
    for block in [&messages[0]["content"][0], &messages[2]["content"][0]["content"][0]] {
        assert_eq!(block["source"]["media_type"], "image/png");
        assert_eq!(size_of(&block["source"]["data"]), (2000, 1));
    }
}

#[tokio::test]
async fn ollama_gets_images_only_for_a_model_with_vision() {
    let (url, seen) = ollama(&["tools", "vision"], writes("Yes")).await;
    hear(&connect("ollama/m:1b", &url).await.unwrap(), with_images()).await.unwrap();
    for index in [0, 2] {
        assert_eq!(size_of(&last(&seen)["messages"][index]["images"][0]), (2000, 1));
    }
    let (url, _) = ollama(&["tools"], writes("Yes")).await;
    let blind = connect("ollama/m:1b", &url).await.unwrap();
    assert_eq!(hear(&blind, with_images()).await.unwrap_err(), Error::blind());
}

#[tokio::test]
async fn only_a_refusal_of_all_images_marks_a_model_as_blind() {
    for (words, is_blind) in [
        ("image_url is only supported by certain models.", true),
        ("unknown variant `image_url`, expected `text`", true),
        ("m is not a multimodal model", true),
        ("At most 1 image may be given in one request.", false),
    ] {
        let (remote, _) = behaving("mine/m", move |_| refuses(words)).await;
        let error = hear(&remote, with_images()).await.unwrap_err();
        assert_eq!((error == Error::blind(), remote.sees_images()), (is_blind, !is_blind), "{words}");
    }
}
