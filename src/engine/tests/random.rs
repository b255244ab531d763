//! Tests on models with random weights and real vocabularies, whose output is shaped only by the grammar.
//!
//! `scripts/test-shared` writes the models, and names their folder in `CLAW_RANDOM_MODELS`.

use llama_cpp_2::token::LlamaToken;

use super::*;
use crate::kv_cache::Feed;
use claw_testing::shared;

const MODELS: [&str; 4] = ["qwen3", "llama3", "gemma", "qwen35"];

fn model(name: &str) -> PathBuf {
    let folder = std::env::var_os("CLAW_RANDOM_MODELS").expect("scripts/test-shared sets CLAW_RANDOM_MODELS");
    Path::new(&folder).join(format!("{name}-tiny.gguf"))
}

/// Returns tools with bounded strings and lists, since a random model never chooses to close one. `note` is unbounded,
/// and makes the reply end with `length`.
fn tools() -> Vec<ToolSpec> {
    let tags = json!({"type": "array", "items": {"enum": ["größer", "小", "🙂"]}, "maxItems": 2});
    let place = json!({"type": "object", "properties": {"x": {"type": "number", "minimum": -1, "maximum": 1}}});
    vec![
        tool("read", json!({"path": {"type": "string", "maxLength": 12}, "line": {"type": ["integer", "null"]}})),
        tool("book", json!({"day": {"type": "string", "format": "date"}, "tags": tags})),
        tool("move", json!({"to": place, "fast": {"type": "boolean"}})),
        tool("lookup", json!({"code": {"type": "string", "pattern": r"^\w{3}-\d{2}$"}})),
        tool("ping", json!({})),
        tool("note", json!({"text": {"type": "string"}})),
    ]
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_random_models_give_only_valid_calls_in_every_format() {
    let vendor = |name: &str| Some(shared(&format!("templates/{name}.jinja")));
    let own = |name: &str| Some(Path::new(env!("CLAW_ASSETS")).join(format!("chat-templates/{name}.jinja")));
    let cases = [
        ("hermes", "qwen3", None),
        ("xml", "qwen35", None),
        ("llama", "llama3", None),
        ("gemma4", "gemma", None),
        ("mistral", "llama3", vendor("mistral-small3.2")),
        ("harmony", "qwen3", vendor("gpt-oss")),
        ("glm", "qwen3", vendor("glm4.7")),
        ("minicpm", "qwen3", own("minicpm")),
        ("lfm", "qwen3", own("lfm")),
        ("generic", "llama3", vendor("phi3.5")),
        ("array", "qwen3", own("smollm2")),
    ];
    let replies: usize = std::env::var("CLAW_RANDOM_REPLIES").map_or(12, |count| count.parse().unwrap());
    let (all_replies, mut all_calls) = (replies * cases.len(), 0);
    for (format, name, template) in cases {
        assert_eq!(
            ChatFormat::new(&Header::read(&model(name)).unwrap(), template.as_deref()).unwrap().format(),
            format
        );
        // A random model rejects most drafts, so speculative decoding only makes it slow.
        let settings = Settings { template, no_draft: format != "hermes", ..settings() };
        let engine = Engine::load(&model(name), &settings).unwrap();
        let mut calls = 0;
        for seed in 0..replies {
            let sampling = Sampling { temperature: Some(1.0), seed: Some(seed as u64), ..Sampling::default() };
            let request = Request { tools: tools(), tool_choice: ToolChoice::Required, sampling, ..asking("Go.", 200) };
            let request = Request { single_call: seed % 4 > 0, ..request };
            let heard = hear(engine.chat(request)).await.unwrap_or_else(|error| panic!("{format} {seed}: {error}"));
            for call in &heard.reply.calls {
                let schema = &tools().into_iter().find(|tool| tool.name == call.name).unwrap().parameters;
                let validator = jsonschema::options().should_validate_formats(true).build(schema).unwrap();
                assert!(validator.is_valid(&serde_json::from_str(&call.arguments).unwrap()), "{format}: {call:?}");
            }
            let is_call = heard.reason == FinishReason::ToolCalls && !heard.reply.calls.is_empty();
            let is_honest_length = heard.reason == FinishReason::Length && heard.usage.reply_tokens == 200;
            assert!((is_call || is_honest_length) && heard.reply.text.is_empty(), "{format} {seed}: {heard:?}");
            calls += usize::from(is_call);
        }
        println!("{format}: {calls} of {replies} replies are calls, and the rest end with `length`");
        assert!(calls > 0);
        all_calls += calls;
    }
    assert!(all_calls * 2 > all_replies);
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_the_budget_closes_the_reasoning_and_leaves_room_to_answer() {
    // This template opens the reasoning itself, and such a model would never close it.
    let engine = Engine::load(&model("qwen35"), &settings()).unwrap();
    let request = Request { think: true, schema: Some(json!({"const": 42})), ..asking("A long problem.", 200) };
    for (reasoning_budget, spent) in [(None, 133), (Some(10), 10)] {
        let heard = hear(engine.chat(Request { reasoning_budget, ..request.clone() })).await.unwrap();
        assert_eq!((heard.reply.text.as_str(), heard.reason), ("42", FinishReason::Stop));
        assert!(
            !heard.reply.reasoning.is_empty() && (spent..spent + 12).contains(&heard.usage.reply_tokens),
            "{heard:?}"
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn shared_vocabularies_get_one_bos_and_keep_text_as_text() {
    for (name, expected) in MODELS.into_iter().zip([0, 1, 1, 0]) {
        let vocabulary = vocabulary(&model(name));
        let tokens = vocabulary.tokens_of(&vocabulary.chat_format.prepare(asking("hi", 1)).unwrap()).unwrap();
        assert_eq!(tokens.iter().filter(|&&token| token == vocabulary.model.vocab().bos()).count(), expected);
        assert_text_stays_text(&vocabulary);
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_architectures_answer_the_same_after_another_conversation() {
    for name in MODELS {
        let engine = Engine::load(&model(name), &settings()).unwrap();
        let cold = hear(engine.chat(asking("One question.", 6))).await.unwrap();
        hear(engine.chat(asking("One other question.", 6))).await.unwrap();
        assert_eq!(hear(engine.chat(asking("One question.", 6))).await.unwrap().reply, cold.reply, "{name}");
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_architectures_answer_the_same_side_by_side() {
    for name in MODELS {
        let engine = Engine::load(&model(name), &Settings { slots: NonZeroUsize::new(3), ..settings() }).unwrap();
        let request = asking(&"The same question. ".repeat(10), 4);
        let alone = hear(engine.chat(request.clone())).await.unwrap();
        for heard in futures_util::future::join_all([(); 3].map(|()| hear(engine.chat(request.clone())))).await {
            assert_eq!(heard.unwrap().reply, alone.reply, "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_sliding_window_and_recurrent_models_read_nothing_twice() {
    for name in ["gemma", "qwen35"] {
        super::prompt_cache::assert_nothing_is_read_twice(&model(name), tempfile::tempdir().unwrap().path()).await;
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_models_with_m_rope_or_a_sliding_window_read_images() {
    use super::projectors::Design;
    for (name, design) in [("qwen35", Design::Qwen3), ("gemma", Design::Gemma3)] {
        let setup = super::vision::Setup::new(&model(name), design);
        // With Qwen's projector, this size takes more than one batch.
        super::vision::assert_equals_llama_cpp(&setup, [(192, 96), (40, 64)]).await;
        super::vision::assert_images_are_known_by_their_hash(&setup).await;
        super::vision::assert_slots_do_not_mix(&setup, (192, 96)).await;
    }
}

/// Makes the model write `script` after the prompt of `request`, and returns how many tokens the KV cache then holds.
///
/// Random weights would write arbitrary white space and split words into arbitrary tokens. So the script is given as
/// the prompt's continuation, which leaves the KV cache as a trained model's reply would.
async fn write(engine: &Engine, vocabulary: &Vocabulary, request: &Request, script: &str) -> usize {
    let prompt = vocabulary.tokens_of(&vocabulary.chat_format.prepare(request.clone()).unwrap()).unwrap();
    let tokens: Vec<_> = prompt.into_iter().chain(vocabulary.continuation(script)).map(|it| it.0 as u32).collect();
    let request = Request { raw: Some(claw_chat::RawPrompt::Tokens(tokens)), messages: Vec::new(), ..asking("", 1) };
    hear(engine.chat(request)).await.unwrap().usage.prompt_tokens
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_qwen3_prefills_no_token_twice_in_ten_steps() {
    let (path, template) = (model("qwen3"), Some(shared("templates/qwen3.jinja")));
    let vocabulary = vocabulary(&path);
    for think in [false, true] {
        let engine = Engine::load(&path, &Settings { template: template.clone(), ..settings() }).unwrap();
        let tools = vec![tool("read", json!({"path": {"type": "string"}}))];
        let mut request = Request { tools, think, ..asking("Read every part.", 1) };
        let mut held = 0;
        for step in 0..=10 {
            let usage = hear(engine.chat(request.clone())).await.unwrap().usage;
            assert_eq!(usage.cached_tokens, held, "step {step}, thinking: {think}");

            let reasoning = if think { format!("Part {step} is next.") } else { String::new() };
            let block = if think { format!("<think>\n{reasoning}\n</think>\n\n") } else { String::new() };
            let arguments = format!(r#"{{"path": "{step}.txt"}}"#);
            let call = format!(r#"{{"name": "read", "arguments": {arguments}}}"#);
            held = write(&engine, &vocabulary, &request, &format!("{block}<tool_call>\n{call}\n</tool_call>")).await;

            let calls = vec![ToolCall { id: "1".into(), name: "read".into(), arguments }];
            request.messages.push(Message::Assistant(Reply { reasoning, text: String::new(), calls }));
            request.messages.push(Message::Tool { call_id: "1".into(), content: format!("Text {step}.").into() });
            request.messages.extend((step == 4).then(|| Message::User("Be quick.".into())));
        }
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_qwen3_keeps_each_prompt_cached_while_it_writes_its_own_calls() {
    let settings = Settings { template: Some(shared("templates/qwen3.jinja")), no_draft: true, ..settings() };
    for think in [false, true] {
        let engine = Engine::load(&model("qwen3"), &settings).unwrap();
        let tools = vec![tool("move", json!({"fast": {"type": "boolean"}}))];
        let request = Request { tools, tool_choice: ToolChoice::Required, single_call: true, ..asking("Go.", 200) };
        let mut request = Request { think, reasoning_budget: Some(8), ..request };
        let mut previous_prompt = 0;
        for step in 0..10 {
            let Heard { reply, usage, .. } = hear(engine.chat(request.clone())).await.unwrap();
            assert!(usage.cached_tokens >= previous_prompt, "step {step}, thinking: {think}: {usage:?}");
            previous_prompt = usage.prompt_tokens;
            let result = Message::Tool { call_id: reply.calls[0].id.clone(), content: "Moved.".into() };
            request.messages.extend([Message::Assistant(reply), result]);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn shared_a_wrong_draft_leaves_no_trace_in_a_recurrent_model() {
    let path = model("qwen35");
    let fit = AutoConfig::new(&path, &Header::read(&path).unwrap(), &settings()).unwrap();
    let (weights, tokens) = (load_weights(&path, fit).unwrap(), Vec::from_iter((100..140).map(LlamaToken)));
    let logits_after = |draft: &[LlamaToken]| {
        let mut cache = Cache::new(&weights, fit, None).unwrap();
        cache.read(&[Feed { slot: 0, tokens: &tokens[..30], predicts: false, draft: &[] }]).unwrap();
        if !draft.is_empty() {
            cache.read(&[Feed { slot: 0, tokens: &tokens[30..31], predicts: true, draft }]).unwrap();
            cache.truncate(0, cache.overlap(0, &tokens));
        }
        assert_eq!(cache.tokens(0), &tokens[..30]);
        let rows = cache.read(&[Feed { slot: 0, tokens: &tokens[30..], predicts: true, draft: &[] }]).unwrap();
        cache.scores(rows[0].unwrap()).to_vec()
    };
    assert!(logits_after(&[131, 132, 7, 8].map(LlamaToken)) == logits_after(&[]));
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn shared_a_recurrent_model_gets_drafts() {
    let verse = "the heron stands in the grey canal and the barges pass with coal and ";
    let grammar = format!(r#"root ::= ("{verse}" ("grain" | "salt" | "wood") ". "){{3}}"#);
    let request = Request { grammar: Some(grammar), ..asking(&format!("{verse}grain. ").repeat(3), 400) };
    let heard = hear(Engine::load(&model("qwen35"), &settings()).unwrap().chat(request)).await.unwrap();
    assert!(heard.usage.drafted_tokens > 0, "{heard:?}");
    assert_eq!((heard.reply.text.matches(verse).count(), heard.reason), (3, FinishReason::Stop));
}
