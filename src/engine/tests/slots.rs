//! Tests of concurrent requests to one engine, on `smollm2:135m`.

use futures_util::future::join_all;

use super::*;
use crate::testing::small_model;

fn engine(slots: usize, window: usize) -> Engine {
    let settings = Settings { slots: NonZeroUsize::new(slots), window: NonZeroUsize::new(window), ..settings() };
    Engine::load(small_model(), &settings).unwrap()
}

#[tokio::test]
async fn a_dropped_stream_stops_its_work_and_leaves_what_was_read_cached() {
    let engine = engine(1, 2048);
    let request = asking(&"Count on. ".repeat(250), 1);
    engine.chat(request.clone()).take(3).count().await;
    let usage = hear(engine.chat(request)).await.unwrap().usage;
    assert!((128..usage.prompt_tokens - 128).contains(&usage.cached_tokens), "{usage:?}");
}

#[tokio::test]
async fn slots_that_outgrow_their_window_take_turns_and_keep_their_replies_apart() {
    let engine = engine(3, 512);
    let texts = ["red ", "green ", "blue ", "black "].map(|word| json!(word.repeat(80)));
    let request = |text: &Value| Request { schema: Some(json!({ "const": text })), ..asking("Repeat it.", 300) };
    let replies = join_all(texts.iter().map(|text| hear(engine.chat(request(text))))).await;
    for (reply, text) in replies.into_iter().zip(texts) {
        assert_eq!(reply.unwrap().reply.text, text.to_string());
    }
}

#[tokio::test]
async fn requests_at_the_same_time_read_their_common_start_once_and_hold_it_once() {
    // Three of these prompts fit this window only if they share it.
    let engine = engine(3, 768);
    let request = |country: &str| {
        let mut request = asking(&format!("What is the capital of {country}?"), 12);
        request.messages.insert(0, Message::System("You are brief. ".repeat(100)));
        hear(engine.chat(request))
    };
    let replies = join_all(["France", "Italy", "Japan"].map(request)).await;
    let mut read = Vec::new();
    for (heard, capital) in replies.into_iter().map(Result::unwrap).zip(["Paris", "Rome", "Tokyo"]) {
        assert!(heard.reply.text.contains(capital), "{heard:?}");
        read.push(heard.usage.prompt_tokens - heard.usage.cached_tokens);
    }
    read.sort_unstable();
    assert!(read[1] < 30 && read[2] > 400, "{read:?}");
}

#[tokio::test]
async fn a_short_request_overtakes_a_long_prompt() {
    let engine = engine(2, 4096);
    let mut long = engine.chat(asking(&"Count on. ".repeat(1000), 1));
    (&mut long).take(3).count().await;
    tokio::select! {
        _ = hear(long) => panic!("the long prompt held the short one up"),
        short = hear(engine.chat(asking("Hello", 4))) => assert_eq!(short.unwrap().usage.reply_tokens, 4),
    }
}

#[tokio::test]
async fn a_seeds_reply_is_the_same_to_the_last_digit_whether_or_not_its_prompt_was_cached() {
    let engine =
        Engine::load(crate::testing::small_model(), &Settings { slots: NonZeroUsize::new(2), ..settings() }).unwrap();
    let sampling = Sampling { temperature: Some(1.0), seed: Some(5), ..Sampling::default() };
    let request = Request { sampling, logprobs: Some(0), ..asking("Invent a story.", 20) };
    let logprobs = async || {
        let events: Vec<_> = engine.chat(request.clone()).collect().await;
        events.into_iter().filter(|event| matches!(event, Ok(Event::Logprobs(_)))).collect::<Vec<_>>()
    };
    let first = logprobs().await;
    assert!(first.len() > 10);
    assert_eq!(logprobs().await, first);
}

#[tokio::test]
async fn a_short_request_overtakes_one_that_waits_for_room() {
    let engine = engine(3, 768);
    let endless = Request { grammar: Some("root ::= \"red \"{2000}".into()), ..asking(&"Count on. ".repeat(50), 500) };
    let mut endless = engine.chat(endless);
    (&mut endless).take(2).count().await;
    let mut large = engine.chat(asking(&"Go on. ".repeat(200), 1));
    large.next().await;
    tokio::select! {
        _ = hear(endless) => panic!("the large prompt held the short one up"),
        short = hear(engine.chat(asking("Hello", 4))) => assert_eq!(short.unwrap().usage.reply_tokens, 4),
    }
}
