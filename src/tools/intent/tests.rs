//! Tests of `file_ask` and `file_change` with a scripted model.

use serde_json::{Value, json};

use super::{Context, Report, Scope};
use crate::testing::Scratch;
use crate::{Output, ToolError};
use claw_chat::FinishReason;
use claw_prompts::Prompts;
use claw_testing::scripted::{Scripted, finish, says};

/// Calls a tool and returns the result or error that the agent's model would read.
pub async fn call(scratch: &Scratch, model: &Scripted, tool: &str, arguments: Value, scope: Scope) -> String {
    output(scratch, model, tool, arguments, scope).await.map_or_else(|error| format!("error: {error}"), |it| it.text)
}

/// Calls a tool and returns its output, granting every approval that it requests.
pub async fn output(
    scratch: &Scratch,
    model: &Scripted,
    tool: &str,
    arguments: Value,
    scope: Scope,
) -> Result<Output, ToolError> {
    let prompts = Prompts::default();
    let (mut context, mut reports) = Context::new(model, &prompts, "my own words");
    context.language = Some("Dutch");
    context.scope = scope;
    tokio::spawn(async move {
        while let Some(report) = reports.recv().await {
            if let Report::Approval { reply, .. } = report {
                reply.send(()).unwrap();
            }
        }
    });
    scratch.registry().get(tool).unwrap().plan_with(&arguments, context).await?.run().await
}

/// Runs `file_change`, and returns the file's new text and the tool result.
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
    assert_eq!(told, "There.");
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

const SALES: &str = "Shop;Sum\r\nKöln;1,50\r\nBonn;2,00\r\nKöln;4,00\r\n";

async fn asked(scratch: &Scratch, path: &str, model: &Scripted, scope: Scope) -> Output {
    output(scratch, model, "file_ask", json!({"path": path, "question": "What about the herons?"}), scope)
        .await
        .unwrap()
}

fn last_prompt(model: &Scripted, request: usize) -> String {
    format!("{:?}", model.requests()[request].messages.last().unwrap())
}

#[tokio::test]
async fn an_error_and_a_missing_value_go_back_to_the_model_and_the_query_is_shown() {
    let sql = |column: &str, shop: &str| format!("SELECT sum({column}) AS s FROM t WHERE shop = '{shop}'");
    let model = blocks([&sql("summ", "Koeln"), &sql("sum", "Koeln"), &sql("sum", "Köln")]);
    let output = asked(&Scratch::with(&[("t.csv", SALES)]), "t.csv", &model, Scope::Sum).await;
    assert_eq!(
        (output.text.as_str(), output.footnote.unwrap()),
        ("s: 5.5", format!("(t.csv: {})", sql("sum", "Köln")))
    );
    assert!(last_prompt(&model, 1).contains("The nearest are sum"));
    assert!(last_prompt(&model, 2).contains("The nearest are 'Köln'"));
}

#[tokio::test]
async fn a_small_table_is_read_whole_if_no_query_finds_anything() {
    let nothing = "SELECT shop FROM t WHERE sum IS NULL";
    let model = blocks([nothing, nothing, "None."]);
    let output = asked(&Scratch::with(&[("t.csv", SALES)]), "t.csv", &model, Scope::Lines).await;
    assert_eq!(output.footnote.unwrap(), "(t.csv: all rows)");
    assert!(last_prompt(&model, 2).contains("Bonn | 2"));
}

#[tokio::test]
async fn code_adds_up_a_list_of_numbers_and_names_their_unit() {
    let scratch = Scratch::with(&[("t.csv", "shop,paid\nUlm,1.50 €\nBonn,2.50 €\n")]);
    let output = asked(&scratch, "t.csv", &blocks(["SELECT paid FROM t"]), Scope::Sum).await;
    assert_eq!(output.text, "total: 4\nper_row: 2\n(paid is in €)");
}

#[tokio::test]
async fn many_rows_go_to_the_user_without_being_retold() {
    let scratch = Scratch::with(&[("t.csv", &format!("n,m\n{}", "1,2\n".repeat(30)))]);
    let output = asked(&scratch, "t.csv", &blocks(["SELECT * FROM t INTO OUTFILE 'a'"]), Scope::Lines).await;
    assert_eq!(output.deliverable.unwrap().matches("| 1 | 2 |").count(), 30);
}

#[tokio::test]
async fn rows_are_changed_and_saved_by_sql() {
    let scratch = Scratch::with(&[("t.csv", SALES)]);
    let change = |path: &str| json!({"path": path, "instruction": "Do it with t.csv"});
    call(&scratch, &blocks(["DELETE FROM t WHERE shop = 'Bonn'"]), "file_change", change("t.csv"), Scope::Lines).await;
    call(&scratch, &blocks(["SELECT * FROM t WHERE sum > 2"]), "file_change", change("big.csv"), Scope::Creation).await;
    assert_eq!(scratch.bytes("t.csv"), SALES.replace("Bonn;2,00\r\n", "").as_bytes());
    assert_eq!(scratch.bytes("big.csv"), "Shop;Sum\nKöln;4,00\n".as_bytes());
}

#[tokio::test]
async fn an_answer_from_the_folder_names_its_file_and_line() {
    let scratch = Scratch::with(&[("a.md", "Buy milk.\n"), ("b.md", "Birds\nThe herons nest in March.\n")]);
    let output = asked(&scratch, ".", &Scripted::new([says("They nest in March.")]), Scope::Lines).await;
    assert_eq!(output.footnote.unwrap(), "(b.md, line 2: \"The herons nest in March.\")");
}

#[tokio::test]
async fn a_folder_without_the_answer_says_so_and_names_what_it_could_not_read() {
    let scratch = Scratch::with(&[("a.md", "Herons are grey.\n"), ("b.pdf", "%PDF")]);
    let model = Scripted::new([says("It does not say.")]).choosing("is_answer", "missing");
    let output = asked(&scratch, ".", &model, Scope::Lines).await;
    assert!(
        output.text.starts_with("The folder does not have the answer")
            && output.footnote.unwrap().starts_with("b.pdf is damaged")
    );
}

fn long_prose() -> String {
    (0..300_u32)
        .map(|n| {
            format!(
                "{} went to the market, and came home again late.\n\n",
                String::from_iter([n / 26, n % 26].map(|it| char::from(b'a' + it as u8)))
            )
        })
        .collect()
}

#[tokio::test]
async fn a_long_text_is_summarised_from_notes_on_each_part() {
    let model = Scripted::new(["Note 1", "Note 2", "Note 3", "Note 4", "All in all."].map(says));
    let output = asked(&Scratch::with(&[("a.txt", &long_prose())]), "a.txt", &model, Scope::Summary).await;
    assert_eq!(output.deliverable.unwrap(), "All in all.");
    assert!(last_prompt(&model, 4).contains(r"Note 1\n\nNote 2\n\nNote 3\n\nNote 4"));
}

#[tokio::test]
async fn a_translation_into_a_new_file_has_every_part() {
    let scratch = Scratch::with(&[("in.txt", &long_prose()[..1500])]);
    let model = Scripted::new(["Eins", "Zwei", "Drei"].map(says)).choosing("text_job", "translate");
    call(
        &scratch,
        &model,
        "file_change",
        json!({"path": "de.txt", "instruction": "Translate in.txt"}),
        Scope::Creation,
    )
    .await;
    assert_eq!(scratch.bytes("de.txt"), b"Eins\n\nZwei\n\nDrei\n");
}

#[tokio::test]
async fn each_file_gives_a_row_and_so_does_a_failure() {
    let scratch = Scratch::with(&[("r/a.txt", "Total 3"), ("r/b.pdf", "no"), ("r/c.txt", "Total 4")]);
    let model = Scripted::new([says("```\ntotal\n```"), says(r#"{"total": "3"}"#), says(r#"{"total": "4"}"#)]);
    call(&scratch, &model, "file_change", json!({"path": "t.csv", "instruction": "The total of r/*"}), Scope::Creation)
        .await;
    let table = String::from_utf8(scratch.bytes("t.csv")).unwrap();
    assert!(
        table.starts_with("file,total,error\nr/a.txt,3,\nr/b.pdf,,\"r/b.pdf is damaged")
            && table.ends_with("r/c.txt,4,\n"),
        "{table}"
    );
}

fn module() -> String {
    (0..30).map(|number| format!("def step_{number}(x):\n    return x + {number}\n\n")).collect()
}

async fn changed_module(instruction: &str, model: Scripted) -> (String, String) {
    let scratch = Scratch::with(&[("a.py", &module())]);
    let told =
        call(&scratch, &model, "file_change", json!({"path": "a.py", "instruction": instruction}), Scope::Lines).await;
    (String::from_utf8(scratch.bytes("a.py")).unwrap(), told)
}

#[tokio::test]
async fn several_changes_each_rewrite_the_function_that_they_name() {
    let replies =
        ["double in step_7\nhalve in step_21", "def step_7(x):\n    return x * 2", "def step_21(x):\n    return x / 2"];
    let (text, _) = changed_module("Change two", blocks(replies).choosing("change_count", "several")).await;
    assert_eq!(text, module().replace("x + 7", "x * 2").replace("x + 21", "x / 2"));
}

#[tokio::test]
async fn code_that_would_no_longer_parse_is_not_offered() {
    let (text, told) = changed_module("double in step_7", blocks(["def step_7(x):\n    return (x * 2"])).await;
    assert!(text == module() && told.contains("would no longer parse"), "{told}");
}

#[tokio::test]
async fn a_question_that_one_file_cannot_answer_goes_on_to_the_other_files() {
    let scratch = Scratch::with(&[("a.md", "Buy milk.\n"), ("b.md", "The herons nest in March.\n")]);
    let model = Scripted::new([says("It is not here."), says("Nor here.")]).choosing("is_answer", "missing");
    let output = asked(&scratch, "a.md", &model, Scope::Lines).await;
    assert!(format!("{:?}", model.requests()[1].messages).contains("The herons nest in March."));
    assert_eq!(output.text, "a.md does not say, and a search finds it in no other file. Tell the user that.");
}
