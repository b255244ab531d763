//! Tests of speculative decoding, on `smollm2:135m`.

use super::*;
use crate::testing::small_model;

const POEM: &str = "The heron stands in the grey canal,\nthe barges pass with coal and grain,\n\
    the lock keeper counts them, one and all,\nand writes their \"names\" down in the rain.\n";

/// Returns the engine's replies with and without speculative decoding.
async fn both(request: Request, draft_model: Option<PathBuf>) -> [Heard; 2] {
    let [with, without] = [Settings { draft_model, ..settings() }, Settings { no_draft: true, ..settings() }];
    let heard = async |settings| hear(Engine::load(small_model(), &settings).unwrap().chat(request.clone())).await;
    [heard(with).await.unwrap(), heard(without).await.unwrap()]
}

#[tokio::test]
async fn a_copy_is_mostly_guessed_and_keeps_to_its_limits() {
    let raw = Some(claw_chat::RawPrompt::Text(format!("{POEM}\n{POEM}\n{POEM}\nThe heron")));
    let [with, without] = both(Request { raw: raw.clone(), ..asking("", 37) }, None).await;
    assert!(with.usage.drafted_tokens > 25 && without.usage.drafted_tokens == 0, "{with:?}");
    assert_eq!((with.reply, with.usage.reply_tokens), (without.reply, 37));
    let [with, without] = both(Request { raw, stop: vec!["coal".into()], ..asking("", 99) }, None).await;
    assert!(with.reply.text.ends_with("pass with ") && with.reply == without.reply, "{with:?}");
}

#[tokio::test]
async fn the_fixed_text_of_a_call_is_guessed() {
    let tools = vec![tool("get_weather", json!({"city": {"type": "string"}}))];
    let request = asking("What is the weather in Paris?", 60);
    let [with, without] =
        both(Request { tools, tool_choice: ToolChoice::Required, single_call: true, ..request }, None).await;
    assert_eq!(with.reply.calls[0].arguments, without.reply.calls[0].arguments);
    assert!(with.usage.drafted_tokens * 2 > with.usage.reply_tokens, "{with:?}");
}

#[tokio::test]
async fn a_wrong_guess_leaves_no_trace_in_the_reply_or_the_cache() {
    let engine = Engine::load(small_model(), &settings()).unwrap();
    let count = |from: usize| {
        (from..from + 12)
            .map(|n| format!("The next of all the numbers that we have to count is {n}.\n"))
            .collect::<String>()
    };
    let raw = |text: String| Request { raw: Some(claw_chat::RawPrompt::Text(text)), ..asking("", 40) };
    let first = hear(engine.chat(raw(count(10)))).await.unwrap();
    assert!(first.usage.drafted_tokens > 5 && count(22).starts_with(&first.reply.text), "{first:?}");
    let second = hear(engine.chat(raw(count(10) + &first.reply.text))).await.unwrap();
    assert!(second.usage.cached_tokens + 1 == second.usage.prompt_tokens, "{second:?}");
    assert!(count(22).starts_with(&(first.reply.text + &second.reply.text)));
}

#[tokio::test]
async fn a_draft_model_guesses_what_cannot_be_copied() {
    let raw = Some(claw_chat::RawPrompt::Text("January, February, March,".into()));
    let [with, without] = both(Request { raw, ..asking("", 16) }, Some(small_model().into())).await;
    assert!(with.usage.drafted_tokens > 2 && with.reply == without.reply, "{with:?} {without:?}");
    let stranger = Settings { draft_model: Some(crate::testing::pulled("all-minilm")), ..settings() };
    assert!(Engine::load(small_model(), &stranger).unwrap_err().to_string().contains("cannot be the draft model"));
}

#[test]
fn a_guess_is_split_as_the_whole_text_would_be() {
    let vocabulary = vocabulary(small_model());
    let whole = vocabulary.continuation(r#"herons = "988\ncoffeehouses\nunmistakably""#);
    for (before, rest) in (0..whole.len()).map(|at| whole.split_at(at)) {
        assert_eq!(vocabulary.after(&vocabulary.text_of(before), &vocabulary.text_of(rest)).as_deref(), Some(rest));
    }
    assert_eq!(vocabulary.after("in th", "e rain"), None);
}

#[test]
fn a_draft_takes_up_the_way_that_the_model_splits_the_word_after_an_escape() {
    let (vocabulary, mut splitter) = (vocabulary(small_model()), crate::speculative::Splitter::default());
    let text = r"1\ntable = 2\ndoctor = 3\ntable";
    let tokens =
        |choices: &[_]| choices.iter().map(|choice: &crate::speculative::Choice| choice.token).collect::<Vec<_>>();
    let first = splitter.split(&vocabulary, "", text, true);
    assert_eq!(tokens(&first), vocabulary.continuation(text));

    let ambiguous = *first.iter().find(|choice| choice.other.is_some()).unwrap();
    splitter.learn(ambiguous, ambiguous.other.unwrap());
    let lines = [r"1\n", r"table = 2\n", r"doctor = 3\n", "table"].map(|line| vocabulary.continuation(line));
    assert_eq!(tokens(&splitter.split(&vocabulary, "", text, true)), lines.concat());
    assert_eq!(tokens(&splitter.split(&vocabulary, "", text, false)), vocabulary.continuation(text));
}
