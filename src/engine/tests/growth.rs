//! Tests of a context window that grows, on `smollm2:135m`.

use super::*;
use crate::testing::small_model;

fn engine(folder: &Path) -> Engine {
    let cache_dir = Some(PromptCacheDir { folder: folder.to_owned(), bytes: u64::MAX });
    let settings = Settings { cache_dir, window: NonZeroUsize::new(512), window_grows: true, ..settings() };
    Engine::load(small_model(), &Settings { no_draft: true, ..settings }).unwrap()
}

fn session(sentences: usize, text: &str) -> Request {
    let mut request = asking(text, 2);
    request.messages.insert(0, Message::System("You are brief. ".repeat(sentences)));
    request
}

#[tokio::test]
async fn a_conversation_outgrows_its_window_and_a_later_process_reuses_its_preamble() {
    let (folder, mut request) = (tempfile::tempdir().unwrap(), session(100, "Hello"));
    let first = engine(folder.path());
    request.messages.push(Message::Assistant(Reply { text: "Hello.".into(), ..Reply::default() }));
    request.messages.push(Message::User("Go on.".into()));
    let short = hear(first.chat(request.clone())).await.unwrap().usage;
    let window = first.fit().window;
    request.messages.push(Message::Assistant(Reply { text: "Count on. ".repeat(250), ..Reply::default() }));
    request.messages.push(Message::User("Stop.".into()));
    let long = hear(first.chat(request)).await.unwrap().usage;
    assert!(long.prompt_tokens > window && long.cached_tokens >= short.prompt_tokens, "{short:?} {long:?}");
    drop(first);

    // This prompt fits a smaller window than the saved conversation does.
    let again = hear(engine(folder.path()).chat(session(100, "Goodbye"))).await.unwrap().usage;
    assert!(again.cached_tokens > 400, "{again:?}");
}

#[tokio::test]
async fn a_reply_goes_on_when_its_window_is_full_and_only_a_prompt_past_the_models_limit_is_refused() {
    let (folder, text) = (tempfile::tempdir().unwrap(), json!("red ".repeat(90)));
    let cache_dir = Some(PromptCacheDir { folder: folder.path().to_owned(), bytes: u64::MAX });
    let settings = Settings { cache_dir, window: NonZeroUsize::new(256), window_grows: true, ..settings() };
    let tuning = Some(Tuning { threads: 1, batch: 64, flash_attention: true, kv_type: KvType::F16 });
    let engine = Engine::load(small_model(), &Settings { tuning, ..settings }).unwrap();
    let grammar = Some(format!("root ::= {text}"));
    let heard = hear(engine.chat(Request { grammar, ..asking(&"Go on. ".repeat(50), 1500) })).await.unwrap();
    assert_eq!((json!(heard.reply.text), engine.window(), engine.is_stuck()), (text, 256, false));
    assert!(engine.fit().window > 256);

    let error = hear(engine.chat(asking(&"word ".repeat(200_000), 1))).await.unwrap_err();
    assert!(matches!(error, Error::WindowExceeded { prompt: 198_000..202_000, window: 8192 }), "{error}");
}
