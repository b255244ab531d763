//! Tests of the prompt cache, which outlives slots and processes.

use super::*;
use crate::testing::small_model;

fn engine(model: &Path, folder: &Path) -> Engine {
    let cache_dir = Some(PromptCacheDir { folder: folder.to_owned(), bytes: u64::MAX });
    Engine::load(model, &Settings { cache_dir, no_draft: true, ..settings() }).unwrap()
}

fn after_rules(rule: &str, text: &str) -> Request {
    let mut request = asking(text, 4);
    request.messages.insert(0, Message::System(rule.repeat(70)));
    request
}

fn unread(heard: &Heard) -> usize {
    heard.usage.prompt_tokens - heard.usage.cached_tokens
}

/// Asserts that later turns prefill only their new tokens, and that a second engine restores the same prefix from disk.
pub async fn assert_nothing_is_read_twice(model: &Path, folder: &Path) {
    let (warm, mut request) = (engine(model, folder), after_rules("You are brief. ", "Name the capital of France."));
    request.tools = vec![tool("look", json!({}))];
    request.tool_choice = ToolChoice::None;
    request.prefill = "The capital of Italy is".into();
    request.max_tokens = Some(2);
    let mut opening = request.clone();
    let first = hear(warm.chat(request.clone())).await.unwrap();
    let call = ToolCall { id: "1".into(), name: "look".into(), arguments: "{}".into() };
    let turns = [
        [Message::Assistant(Reply { text: "Paris.".into(), ..Reply::default() }), Message::User("And Italy's?".into())],
        [
            Message::Assistant(Reply { calls: vec![call], ..Reply::default() }),
            Message::Tool { call_id: "1".into(), content: "Rome".into() },
        ],
    ];
    let mut last = None;
    for messages in turns.into_iter().map(Vec::from).chain([Vec::new()]) {
        request.messages.extend(messages);
        let heard = hear(warm.chat(request.clone())).await.unwrap();
        assert!(unread(&heard) < 100, "{model:?}: {heard:?}");
        last = Some(heard.reply);
    }
    let cold = Engine::load(model, &settings()).unwrap();
    assert_eq!(last, Some(hear(cold.chat(request)).await.unwrap().reply), "{model:?}");

    // The first engine is still running, which shows that the prompt is saved before the engine exits.
    opening.messages[1] = Message::User("And what is Italy's capital?".into());
    let again = hear(engine(model, folder).chat(opening.clone())).await.unwrap();
    assert!(unread(&again) < 64 && unread(&first) > 280, "{model:?}: {again:?}");
    assert_eq!(again.reply, hear(cold.chat(opening)).await.unwrap().reply, "{model:?}");
}

#[tokio::test]
async fn a_new_process_starts_warm_and_a_damaged_entry_is_only_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    assert_nothing_is_read_twice(small_model(), folder.path()).await;
    for entry in (PromptCacheDir { folder: folder.path().to_owned(), bytes: 0 }).entries() {
        let mut bytes = std::fs::read(&entry.path).unwrap();
        bytes[entry.bytes as usize / 2] ^= 0x40;
        std::fs::write(&entry.path, bytes).unwrap();
    }
    let request = after_rules("You are brief. ", "Name the capital of France.");
    let request = Request { tools: vec![tool("look", json!({}))], tool_choice: ToolChoice::None, ..request };
    assert_eq!(hear(engine(small_model(), folder.path()).chat(request)).await.unwrap().usage.cached_tokens, 0);
}

#[tokio::test]
async fn idle_slots_make_room_for_what_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let cache_dir = Some(PromptCacheDir { folder: folder.path().to_owned(), bytes: u64::MAX });
    let [slots, window] = [2, 512].map(NonZeroUsize::new);
    let engine = Engine::load(small_model(), &Settings { cache_dir, slots, window, ..settings() }).unwrap();
    let mut read = Vec::new();
    for rule in ["You are brief. ", "You are kind. ", "You are brief. "] {
        read.push(unread(&hear(engine.chat(after_rules(rule, "Hello"))).await.unwrap()));
    }
    assert!(read[1] > 256 && read[2] == 1, "{read:?}");
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_costs_nothing_else() {
    let folder = claw_testing::folder_with([("file", "")]);
    let engine = engine(small_model(), &folder.path().join("file/prompts"));
    for _ in 0..2 {
        assert!(hear(engine.chat(after_rules("You are brief. ", "Hello"))).await.unwrap().usage.reply_tokens > 0);
    }
}
