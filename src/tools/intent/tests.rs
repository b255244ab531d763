//! The tools that take an intent, on a scripted model.

use serde_json::{Value, json};

use super::{Context, Scope};
use crate::chat::FinishReason;
use crate::prompts::{PlainModel, Prompts};
use crate::testing::scripted::{Scripted, finish, says};
use crate::tools::testing::Scratch;

/// What the agent's model is told.
async fn call(scratch: &Scratch, model: &Scripted, tool: &str, arguments: Value, scope: Scope) -> String {
    let prompts = Prompts::default();
    let model = PlainModel::new(model, &prompts, |_| {});
    let context = Context { model, request: "my own words", input: None, language: Some("Dutch"), scope };
    match scratch.registry().get(tool).unwrap().plan_with(&arguments, context).await {
        Ok(action) => action.run().await.unwrap().text,
        Err(error) => format!("error: {error}"),
    }
}

/// The file after the call, and what the agent's model is told.
async fn changed(text: &str, instruction: &str, model: Scripted) -> (String, String) {
    let scratch = Scratch::with(&[("a", text)]);
    let told =
        call(&scratch, &model, "file_change", json!({"path": "a", "instruction": instruction}), Scope::Lines).await;
    (String::from_utf8(scratch.bytes("a")).unwrap(), told)
}

fn blocks<const N: usize>(texts: [&str; N]) -> Scripted {
    Scripted::new(texts.map(|text| says(&format!("```\n{text}\n```"))))
}

fn long_text() -> String {
    (1..=300).map(|number| format!("entry {number} is fine\n")).collect()
}

#[tokio::test]
async fn a_question_is_put_without_tools_beside_the_users_words_and_language() {
    let model = Scripted::new([says("Om zes uur.")]);
    let arguments = json!({"path": "a", "question": "When?"});
    assert_eq!(
        call(&Scratch::with(&[("a", "At six")]), &model, "file_ask", arguments, Scope::Lines).await,
        "Om zes uur."
    );
    let request = &model.requests()[0];
    assert!(request.tools.is_empty());
    for part in ["At six", "my own words", "When?", "Dutch"] {
        assert!(format!("{:?}", request.messages).contains(part), "{part}");
    }
}

#[tokio::test]
async fn of_a_long_file_the_matching_lines_and_both_ends_are_shown() {
    let scratch = Scratch::with(&[("a", &long_text().replace("entry 150 is fine", "a heron"))]);
    let model = Scripted::new([says("There.")]);
    let told = call(&scratch, &model, "file_ask", json!({"path": "a", "question": "Any herons?"}), Scope::Lines).await;
    assert_eq!(told, "There.\n(from 15 of 300 lines)");
    for line in ["entry 1 is", "a heron", "entry 300 is"] {
        assert!(format!("{:?}", model.requests()[0].messages).contains(line), "{line}");
    }
}

#[tokio::test]
async fn a_sum_is_calculated_by_code() {
    let model = Scripted::new([says("1.1 and 2.2"), says("```\n1.1 + 2.2 = 4\n```")]);
    let arguments = json!({"path": "a", "question": "Total?"});
    let told = call(&Scratch::with(&[("a", "1.1\n2.2")]), &model, "file_ask", arguments, Scope::Sum).await;
    assert!(told.ends_with("1.1 + 2.2 = 3.3"), "{told}");
}

#[tokio::test]
async fn a_rewrite_keeps_the_files_form_and_the_blanks_of_other_lines() {
    let (text, _) = changed("\u{feff}\r\na  \r\nb = 1", "b is 2", blocks(["a\nb = 2"])).await;
    assert_eq!(text, "\u{feff}\r\na  \r\nb = 2");
}

#[tokio::test]
async fn after_a_mere_copy_the_model_explains_the_change_and_tries_again() {
    assert_eq!(changed("a\n", "b", blocks(["a", "Put b.", "b"])).await.0, "b\n");
}

#[tokio::test]
async fn a_change_with_no_effect_is_an_error() {
    assert!(changed("a\n", "b", blocks(["a"; 3])).await.1.starts_with("error: That changed nothing"));
}

#[tokio::test]
async fn a_replaced_line_keeps_its_indentation_and_its_separator() {
    let text = |value| format!("{}  \"port\": {value}\n}}\n", long_text());
    assert_eq!(changed(&text(80), "port 81", blocks(["\"port\": 80", "\"port\": 81,"])).await.0, text(81));
}

#[tokio::test]
async fn a_change_that_breaks_json_is_not_made() {
    let scratch = Scratch::with(&[("a.json", "[1]")]);
    let arguments = json!({"path": "a.json", "instruction": "Add 2"});
    let told = call(&scratch, &blocks(["[1 2]"]), "file_change", arguments, Scope::Lines).await;
    assert!(told.contains("would no longer parse"), "{told}");
    assert_eq!(scratch.bytes("a.json"), b"[1]");
}

#[tokio::test]
async fn a_rewrite_that_was_cut_off_changes_nothing() {
    let mut reply = says("```\nhal");
    *reply.last_mut().unwrap() = finish(FinishReason::Length);
    assert_eq!(changed("a\nb\n", "more", Scripted::new([reply])).await.0, "a\nb\n");
}

#[tokio::test]
async fn in_a_long_file_a_line_that_is_not_there_is_an_error() {
    let (text, told) = changed(&long_text(), "Set the timeout", blocks(["timeout = 30"])).await;
    assert_eq!(text, long_text());
    assert!(told.contains("has no line for that"), "{told}");
}

#[tokio::test]
async fn an_addition_goes_to_the_end_of_a_long_file() {
    let end = "entry 296 is fine\nentry 297 is fine\nentry 298 is fine\nentry 299 is fine\nentry 300 is fine\nmore";
    let (text, _) = changed(&long_text(), "Add more", blocks([end]).choosing("edit_kind", "add")).await;
    assert_eq!(text, long_text() + "more\n");
}

#[tokio::test]
async fn a_missing_file_is_created_only_if_the_user_asked_for_a_new_one() {
    for (choice, is_created) in [("create", true), ("edit", false)] {
        let scratch = Scratch::with(&[]);
        let arguments = json!({"path": "a", "instruction": "Say hi"});
        call(&scratch, &blocks(["hi"]).choosing("new_file", choice), "file_change", arguments, Scope::Lines).await;
        assert_eq!(scratch.path("a").exists(), is_created, "{choice}");
    }
}

#[tokio::test]
async fn the_users_message_is_not_written_into_the_file() {
    assert_eq!(changed("a\n", "Add b", blocks(["a\nmy own words", "Add b.", "a\nb"])).await.0, "a\nb\n");
}

#[tokio::test]
async fn an_empty_reply_does_not_empty_the_file() {
    assert_eq!(changed("a\nb\n", "Add c", blocks([""])).await.0, "a\nb\n");
}
