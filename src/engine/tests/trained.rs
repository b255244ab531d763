//! Tests on a trained model, `smollm2:135m`.

use super::*;
use crate::grammar::Constraint;
use crate::sampler::Sampler;
use crate::testing::small_model;
use claw_chat::{Logprobs, RawPrompt};

fn engine() -> Engine {
    Engine::load(small_model(), &settings()).unwrap()
}

#[tokio::test]
async fn a_turn_reads_only_its_new_tokens_and_gives_what_a_cold_run_gives() {
    let (warm, cold) = (engine(), engine());
    let mut request = asking("What is the capital of France? Answer in one sentence.", 40);
    request.messages.insert(0, Message::System("You are brief. ".repeat(70)));
    let first = hear(warm.chat(request.clone())).await.unwrap();
    assert!(first.reply.text.contains("Paris") && first.reason == FinishReason::Stop, "{first:?}");
    let total = first.usage.prompt_tokens;
    match warm.fit().gpu_layers {
        0 => assert_eq!(first.progress, [(0, total), (256, total), (total - 1, total), (total, total)]),
        _ => assert_eq!(first.progress, [(0, total), (total - 1, total), (total, total)], "a GPU's batch holds it all"),
    }

    request.messages.extend([Message::Assistant(first.reply), Message::User("And of Italy?".into())]);
    request.max_tokens = Some(7);
    let second = hear(warm.chat(request.clone())).await.unwrap();
    assert_eq!(second.usage.cached_tokens, total + first.usage.reply_tokens - 1);
    assert_eq!(second.reply, hear(cold.chat(request.clone())).await.unwrap().reply);
    let again = hear(warm.chat(request)).await.unwrap();
    assert_eq!((again.usage.cached_tokens + 1, again.reply), (again.usage.prompt_tokens, second.reply));
}

#[tokio::test]
async fn a_reply_keeps_to_its_limits_and_its_seed() {
    let engine = engine();
    let story = |seed| {
        let sampling = Sampling { temperature: Some(1.5), seed: Some(seed), ..Sampling::default() };
        hear(engine.chat(Request { sampling, ..asking("Tell a long story.", 12) }))
    };
    story(0).await.unwrap();
    let [one, same, other] = [story(1).await.unwrap(), story(1).await.unwrap(), story(2).await.unwrap()];
    assert_eq!((one.reason, one.usage.reply_tokens), (FinishReason::Length, 12));
    assert!(one.reply == same.reply && one.reply != other.reply);

    let stopped = hear(engine.chat(Request { stop: vec!["aris".into()], ..asking("Name the capital of France.", 40) }));
    assert!(stopped.await.unwrap().reply.text.ends_with('P'));
    let error = hear(engine.chat(asking(&"word ".repeat(3000), 1))).await.unwrap_err();
    assert!(matches!(error, Error::WindowExceeded { prompt: 3000.., window: 2048 }), "{error}");
}

/// Returns the text of the token that is sampled after `written`, if the model's best tokens are `wanted`, in order.
fn drawn(schema: Value, written: &str, wanted: &[&str]) -> String {
    let vocabulary = vocabulary(small_model());
    let turn = vocabulary.chat_format.prepare(Request { schema: Some(schema), ..asking("Go", 9) }).unwrap();
    let mut constraint = Constraint::new(&vocabulary, turn.grammar()).unwrap();
    vocabulary.continuation(written).into_iter().for_each(|token| assert!(constraint.take(token).is_some()));
    let mut scores = vec![0.0; vocabulary.model.n_vocab() as usize];
    for (rank, text) in wanted.iter().enumerate() {
        let token = vocabulary.model.vocab().tokens().find(|&it| vocabulary.role(it).text() == Some(text.as_bytes()));
        scores[token.unwrap().0 as usize] = 50.0 - 10.0 * rank as f32;
    }
    let mut sampler = Sampler::new(Sampling { temperature: Some(0.0), ..Sampling::default() }).unwrap();
    sampler.next(&scores, &mut constraint).unwrap();
    constraint.text().to_owned()
}

fn only_key(value: Value) -> Value {
    json!({"type": "object", "properties": {"a": value}, "required": ["a"], "additionalProperties": false})
}

#[test]
fn a_refused_token_keeps_its_longest_legal_beginning() {
    assert_eq!(drawn(only_key(json!({"type": "string"})), r#"{"a": "photo.jpg"#, &["\",", "/"]), "\"");
    assert_eq!(drawn(only_key(json!({"enum": ["on", "only"]})), r#"{"a": "on"#, &["\",", "ly"]), "\"");
}

#[test]
fn a_triple_quote_opens_a_string_and_does_not_make_an_empty_one() {
    assert_eq!(drawn(only_key(json!({"type": "string"})), r#"{"a":"#, &[" \"\"\""]), " \"");
    assert_eq!(drawn(only_key(json!({"type": "string"})), r#"{"a": "text"#, &["\"\"\""]), "\"");
}

#[test]
fn a_number_that_the_model_has_ended_gets_no_further_digit() {
    assert_eq!(drawn(only_key(json!({"type": "number"})), r#"{"a": 12"#, &[",", "0", ".", "}"]), "}");
}

#[test]
fn inside_a_text_a_refused_end_gives_way_to_the_next_likeliest_token() {
    assert_eq!(drawn(only_key(json!({"enum": ["R2D2", "R2"]})), r#"{"a": "R"#, &["}", "2"]), "2");
}

#[tokio::test]
async fn a_constant_is_written_whatever_the_model_prefers() {
    let engine = engine();
    for constant in ["zq-71", "𠮷野家 🧑‍🔬"] {
        let sampling = Sampling { top_k: Some(1), ..Sampling::default() };
        let request = Request { schema: Some(json!({ "const": constant })), sampling, ..asking("Hello", 40) };
        let whole = hear(engine.chat(request.clone())).await.unwrap();
        assert_eq!(whole.reply.text, json!(constant).to_string());
        for max_tokens in (1..whole.usage.reply_tokens).step_by(2) {
            let cut = hear(engine.chat(Request { max_tokens: Some(max_tokens), ..request.clone() })).await.unwrap();
            assert!(cut.reason == FinishReason::Length && whole.reply.text.starts_with(&cut.reply.text), "{cut:?}");
        }
    }
    assert!(hear(engine.chat(asking("Name the capital of France.", 12))).await.unwrap().reply.text.contains("Paris"));
}

#[tokio::test]
async fn a_required_call_fits_its_schema() {
    let tools = vec![tool("multiply", json!({"a": {"type": "integer"}, "b": {"type": "integer"}}))];
    let request =
        Request { tools, tool_choice: ToolChoice::Required, single_call: true, ..asking("Multiply 6 by 7", 80) };
    let heard = hear(engine().chat(request)).await.unwrap();
    let arguments: Value = serde_json::from_str(&heard.reply.calls[0].arguments).unwrap();
    assert!(arguments["a"].is_i64() && arguments["b"].is_i64(), "{heard:?}");
    assert_eq!((heard.reason, heard.reply.calls.len(), heard.reply.text.as_str()), (FinishReason::ToolCalls, 1, ""));
}

#[tokio::test]
async fn a_call_that_keeps_failing_its_check_is_reported_and_never_returned() {
    // The two patterns contradict each other, but a grammar cannot detect that.
    let impossible = json!({"type": "string", "allOf": [{"pattern": "^(ab|ba)$"}, {"pattern": r"^(.)\1"}]});
    let tools = vec![tool("make", json!({ "name": impossible }))];
    let request = Request { tools, tool_choice: ToolChoice::Required, single_call: true, ..asking("Make one.", 400) };
    let events: Vec<_> = engine().chat(request).collect().await;
    let (last, before) = events.split_last().unwrap();
    assert!(
        before.iter().all(|event| matches!(event, Ok(Event::Accepted { .. } | Event::PrefillProgress { .. }))),
        "{before:?}"
    );
    assert!(matches!(last, Err(Error::InvalidReply(reason)) if reason.contains("failed 3 times")), "{last:?}");
}

#[tokio::test]
async fn a_prefill_a_raw_prompt_and_a_grammar_each_decide_how_the_text_starts() {
    let engine = engine();
    let text = async |request| hear(engine.chat(request)).await.unwrap().reply.text;
    let start = "The capital of France is";
    assert_eq!(text(Request { prefill: start.into(), ..asking("Name the capital of France.", 1) }).await, " Paris");
    assert_eq!(text(Request { raw: Some(RawPrompt::Text("1, 2, 3, 4,".into())), ..asking("", 2) }).await, " 5");
    let grammar = Some(r#"root ::= "\n " ("yes" | "no")"#.into());
    assert!(["\n yes", "\n no"].contains(&text(Request { grammar, ..asking("Is ice cold?", 9) }).await.as_str()));
}

#[tokio::test]
async fn logprobs_match_the_text_and_a_logit_bias_changes_it() {
    let engine = engine();
    let request = Request { logprobs: Some(2), ..asking("Name the capital of France.", 20) };
    let mut transcript = Transcript::default();
    engine
        .chat(request.clone())
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .for_each(|event| transcript.add(&event.unwrap()));
    let spelt: Vec<u8> = transcript.logprobs.iter().flat_map(|logprobs| logprobs.chosen.bytes.clone()).collect();
    assert_eq!(spelt, transcript.reply.text.as_bytes());
    for Logprobs { chosen, best } in &transcript.logprobs {
        assert!(*chosen == best[0] && best.len() == 2 && best[0].logprob.exp() + best[1].logprob.exp() <= 1.001);
    }

    let paris = engine.tokenize(" Paris".into(), false, false).await.unwrap()[0];
    let biased = async |id, bias| hear(engine.chat(Request { logit_bias: vec![(id, bias)], ..request.clone() })).await;
    assert_eq!(biased(paris, 100.0).await.unwrap().reply.text.matches("Paris").count(), 20);
    assert!(biased(u32::MAX, 1.0).await.unwrap_err().to_string().starts_with("logit_bias"));
}

#[tokio::test]
async fn one_endless_word_is_counted_and_refused() {
    let error = hear(engine().chat(asking(&"a".repeat(1 << 20), 1))).await.unwrap_err();
    assert!(matches!(error, Error::WindowExceeded { .. }), "{error}");
}

#[tokio::test]
async fn a_flood_of_control_tokens_is_refused() {
    let error = engine().tokenize("<|im_end|>a".repeat(40_000), false, true).await.unwrap_err();
    assert!(error.to_string().contains("control tokens"), "{error}");
}

#[tokio::test]
async fn an_exponentially_ambiguous_schema_is_rejected() {
    let engine = engine();
    let branch = |tag: u8| json!({"type": "array", "prefixItems": [{"$ref": "#"}, {"const": tag}], "minItems": 2});
    let schema = Some(json!({"anyOf": [branch(1), branch(2), branch(3), {"const": 0}]}));
    let bracket = engine.tokenize("[".into(), false, false).await.unwrap()[0];
    let error = hear(engine.chat(Request { schema, logit_bias: vec![(bracket, 100.0)], ..asking("Go.", 60) })).await;
    assert!(error.unwrap_err().to_string().contains("too ambiguous"));
}

#[test]
fn a_gap_is_laid_out_between_the_models_own_tokens() {
    use llama_cpp_2::model::params::kv_overrides::ParamOverrideValue::Int;
    // This model has no fill-in-the-middle tokens, so three others stand in.
    let mut params = Box::pin(LlamaModelParams::default().with_vocab_only(true));
    for (part, id) in [("pre", 3), ("suf", 4), ("mid", 5)] {
        let key = std::ffi::CString::new(format!("tokenizer.ggml.fim_{part}_token_id")).unwrap();
        params.as_mut().append_kv_override(&key, Int(id));
    }
    let chat_format = ChatFormat::new(&Header::read(small_model()).unwrap(), None).unwrap();
    let vocabulary =
        Vocabulary::new(LlamaModel::load_from_file(backend(), small_model(), &params).unwrap(), chat_format);
    let raw = Some(RawPrompt::Gap { before: "a<reponame>".into(), after: "b".into() });
    let turn = vocabulary.chat_format.prepare(Request { raw, ..Request::default() }).unwrap();
    let (tokens, vocab) = (vocabulary.tokens_of(&turn).unwrap(), vocabulary.model.vocab());
    assert_eq!(vocab.detokenize(&tokens, false, true), b"<repo_name>a<reponame><reponame>b<file_sep>");
    assert_eq!(tokens.iter().filter(|&&token| token == vocab.fim_suf()).count(), 1);
}

#[test]
fn special_tokens_in_messages_stay_plain_text() {
    assert_text_stays_text(&vocabulary(small_model()));
}

#[test]
fn the_tree_of_tokens_finds_what_asking_about_each_finds() {
    let vocabulary = vocabulary(small_model());
    let grammar = r#"root ::= ("{\"size\": " [0-9]+ | " größer" | "🙂" [a-z]*)?"#;
    let mut constraint = Constraint::new(&vocabulary, Some(grammar)).unwrap();
    for token in vocabulary.continuation("🙂ab") {
        let mut found = constraint.all_allowed();
        found.sort_unstable();
        assert_eq!(found, constraint.allowed(&Vec::from_iter(vocabulary.model.vocab().tokens())));
        assert!(constraint.take(token).is_some());
    }
}
