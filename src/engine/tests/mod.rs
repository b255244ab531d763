//! Tests of the engine on real models.

mod devices;
mod embeddings;
mod growth;
mod imported_projector;
mod kernels;
mod projectors;
mod prompt_cache;
mod random;
mod rerank;
mod slots;
mod speculative;
mod trained;
mod vision;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::*;
use claw_chat::{Event, FinishReason, Message, Reply, Sampling, ToolCall, ToolChoice, ToolSpec, Transcript, Usage};

/// Returns settings with one thread, since tests run in parallel and threads that wait for each other must not share a
/// core.
fn settings() -> Settings {
    let device = std::env::var("CLAW_TEST_DEVICE").ok();
    Settings { threads: NonZeroUsize::new(1), window: NonZeroUsize::new(2048), device, ..Settings::default() }
}

fn asking(text: &str, max_tokens: usize) -> Request {
    let sampling = Sampling { temperature: Some(0.0), ..Sampling::default() };
    Request { messages: vec![Message::User(text.into())], max_tokens: Some(max_tokens), sampling, ..Request::default() }
}

fn tool(name: &str, properties: Value) -> ToolSpec {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: String::new(), parameters }
}

#[derive(Debug)]
struct Heard {
    reply: Reply,
    reason: FinishReason,
    usage: Usage,
    progress: Vec<(usize, usize)>,
}

async fn hear(mut events: Events) -> Result<Heard, Error> {
    let (mut transcript, mut progress) = (Transcript::default(), Vec::new());
    while let Some(event) = events.next().await.transpose()? {
        transcript.add(&event);
        if let Event::PrefillProgress { done, total } = event {
            progress.push((done, total));
        }
    }
    Ok(Heard { reply: transcript.reply, reason: transcript.reason.unwrap(), usage: transcript.usage, progress })
}

fn vocabulary(path: &Path) -> Arc<Vocabulary> {
    let chat_format = ChatFormat::new(&Header::read(path).unwrap(), None).unwrap();
    let params = LlamaModelParams::default().with_vocab_only(true);
    Arc::new(Vocabulary::new(LlamaModel::load_from_file(backend(), path, &params).unwrap(), chat_format))
}

/// Asserts that the prompt has the same special tokens, whatever a message, a tool call or a tool result contains.
fn assert_text_stays_text(vocabulary: &Vocabulary) {
    use llama_cpp_2::token_type::LlamaTokenAttr::{Control, UserDefined};
    let vocab = vocabulary.model.vocab();
    let text_of = |token| String::from_utf8_lossy(&vocab.token_to_piece(token, true, None)).into_owned();
    let is_special = |token| vocab.attr(token).intersects(Control | UserDefined) && text_of(token).starts_with('<');
    let special_tokens = |text: &str| {
        let call = ToolCall { id: "1".into(), name: "echo".into(), arguments: json!({ "text": text }).to_string() };
        let mut request = Request { tools: vec![tool("echo", json!({"text": {"type": "string"}}))], ..asking(text, 1) };
        request.messages.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
        request.messages.push(Message::Tool { call_id: "1".into(), content: text.into() });
        let tokens = vocabulary.tokens_of(&vocabulary.chat_format.prepare(request).unwrap()).unwrap();
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| vocab.token_to_piece(token, true, None)).collect();
        assert!(String::from_utf8_lossy(&bytes).contains(text), "the model still reads every character");
        tokens.into_iter().filter(|&token| is_special(token)).collect::<Vec<_>>()
    };
    let hostile: String = vocab.tokens().filter(|&token| is_special(token)).take(120).map(text_of).collect();
    assert_eq!(special_tokens(&format!("a\0{hostile}</think><tool_call>z")), special_tokens("harmless"));
}
