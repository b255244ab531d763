//! Tests that requests stay within the context window.

use super::*;

fn of_tokens(tokens: usize) -> Request {
    Request { messages: vec![Message::user("word".repeat(tokens))], ..Request::default() }
}

/// Returns a server with a window of 4,096 tokens, which refuses as vLLM does, and takes every prompt for `prompt`.
fn vllm(prompt: u64, counts_all: bool) -> impl Fn(&Value) -> (u16, String) + Clone {
    move |body| {
        let reply = body["max_tokens"].as_u64().unwrap();
        let counted = if counts_all { prompt.to_string() } else { format!("at least {}", 4097 - reply) };
        let refusal = format!(
            "This model's maximum context length is 4096 tokens. However, you requested {reply} output tokens and your \
             prompt contains {counted} input tokens."
        );
        if prompt + reply > 4096 { refuses(&refusal) } else { says("1") }
    }
}

#[tokio::test]
async fn a_prompt_that_fits_is_sent_again_with_a_shorter_reply() {
    for (counts_all, max_tokens) in [(true, 1096), (false, 1024)] {
        let (remote, seen) = behaving("mine/m", vllm(3000, counts_all)).await;
        hear(&remote, Request { max_tokens: Some(4096), ..request() }).await.unwrap();
        assert_eq!(last(&seen)["max_tokens"], max_tokens);
    }
}

#[tokio::test]
async fn a_prompt_that_leaves_too_little_for_a_reply_is_reported_with_its_own_count() {
    let (remote, _) = behaving("mine/m", vllm(4000, true)).await;
    let error = hear(&remote, Request { max_tokens: Some(900), ..request() }).await.err();
    assert_eq!(error, Some(Error::WindowExceeded { prompt: 4000, window: 4096 }));
}

#[tokio::test]
async fn a_window_that_fills_during_a_reply_is_reported_as_full() {
    let error = refuses("Reached context length of 4096 tokens with model").1;
    let answer = move |_: &Value| (200, format!("data: {{\"choices\": []}}\n\ndata: {error}\n\n"));
    let error = hear(&behaving("mine/m", answer).await.0, request()).await.err();
    assert!(matches!(error, Some(Error::WindowExceeded { window: 4096, .. })), "{error:?}");
}

#[tokio::test]
async fn a_prompt_beyond_the_window_is_not_sent() {
    let (remote, seen) = mock(Vec::new()).await;
    assert_eq!(hear(&remote, of_tokens(5000)).await.err(), Some(Error::WindowExceeded { prompt: 5000, window: 4096 }));
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test]
async fn in_an_unknown_window_a_conversation_may_grow_but_not_leap() {
    let (remote, _) = behaving("mine/m", |_| says("1")).await;
    assert!(matches!(hear(&remote, of_tokens(50_000)).await, Err(Error::WindowExceeded { .. })));
    for tokens in [30_000, 50_000] {
        hear(&remote, of_tokens(tokens)).await.unwrap();
    }
}

#[tokio::test]
async fn the_flag_overrides_a_providers_window_and_that_overrides_the_general_one() {
    let (url, _) = serve_by(|_, _| None).await;
    let config = format!("ctx = 1000\nproviders.own = {{ url = '{url}', ctx = 2000 }}\nproviders.bare.url = '{url}'");
    let config = toml::from_str(&config).unwrap();
    for (name, asked, window) in [("own", Some(1000), 1000), ("own", None, 2000), ("bare", None, 1000)] {
        let provider = Provider::named(&config, name).unwrap().with_window(asked);
        assert_eq!(provider.connect("m").await.unwrap().window(), window, "{name} {asked:?}");
    }
}
