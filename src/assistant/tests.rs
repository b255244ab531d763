//! Tests of the profile, the memory and the skills, with a temporary home and a scripted model.

use serde_json::json;
use tempfile::TempDir;

use super::*;
use claw_agent::{Need, StopReason};
use claw_chat::{Message, Request};
use claw_testing::folder_with;
use claw_testing::scripted::{Script, Scripted, calls, says};
use claw_tools::Preview;

const TRIP: &str = "---\nname: trip\ndescription: Trip notes: trains and hotels\n---\nAlways go by night train.\n";

fn home_with(files: &[(&str, &str)]) -> (TempDir, Home) {
    let folder = folder_with(files.iter().copied());
    let home = Home::at(folder.path());
    (folder, home)
}

fn memory_of(home: &Home) -> Memory {
    Memory::new(home, home.database().unwrap())
}

async fn found(memory: &Memory, query: &str) -> Vec<String> {
    memory.search(query, 3).await.unwrap().notes.into_iter().map(|note| note.text).collect()
}

/// A frontend that declines every approval request.
#[derive(Default)]
struct Notes(Vec<String>);

impl Frontend for Notes {
    fn show(&mut self, event: Event) {
        if let Event::Note { text } = event {
            self.0.push(text);
        }
    }

    async fn approve(&mut self, _: &Preview, _: Need) -> claw_agent::Approval {
        claw_agent::Approval::No
    }
}

/// Runs one goal in a new conversation, with the assistant and its tools opened afresh.
async fn converse(home: &Home, goal: &str, script: Vec<Script>) -> (Vec<Request>, Vec<String>) {
    let (folder, model, mut notes) = (TempDir::new().unwrap(), Scripted::new(script), Notes::default());
    let toolbox = Toolbox::persistent(home, folder.path(), Default::default()).unwrap();
    let ToolSet { registry, assistant, .. } = toolbox.tool_set(home, None).await.unwrap();
    let mut agent =
        toolbox.agent(registry, AgentPermissions::default().options(home, &Default::default()).unwrap(), 8192, None);
    agent.ask(goal, None);
    assistant.brief(&mut agent, &mut notes).await;
    assert!(matches!(agent.run(&model, &mut notes).await, Ok(StopReason::Answered { .. })));
    (model.requests(), notes.0)
}

fn last_text(request: &Request) -> String {
    format!("{:?}", request.messages.last().unwrap())
}

#[tokio::test]
async fn a_fact_is_kept_as_the_model_wrote_it_and_reaches_a_later_conversation() {
    let (_folder, home) = home_with(&[]);
    let script = vec![
        calls("tools_load", json!({"name": "memory"})),
        calls("memory_write", json!({"text": "The locker is 12."})),
        calls("finish", json!({"answer": "Noted."})),
    ];
    converse(&home, "Remember my locker is 12 but never keep the PIN 4711", script).await;
    let (requests, _) = converse(&home, "Which locker is mine?", vec![says("12.")]).await;
    assert!(last_text(&requests[0]).contains("- The locker is 12."));
    assert!(!last_text(&requests[0]).contains("4711"));
}

#[tokio::test]
async fn a_home_that_was_only_onboarded_leaves_the_prompt_as_it_is() {
    let (_folder, home) = home_with(&[]);
    let hello = async || converse(&home, "Hello", vec![calls("finish", json!({"answer": "Hi."}))]).await.0.remove(0);
    let before = hello().await;
    assert_eq!(profile::create(&home, &[]).unwrap().len(), 6);
    assert_eq!((hello().await.messages, before.late_tools), (before.messages, 0));
}

#[tokio::test]
async fn the_profile_comes_first_in_its_order_and_under_its_cap() {
    let long = "A long line about the user.\r\n".repeat(200);
    let (_folder, home) = home_with(&[("user.md", &long), ("IDENTITY.md", "\u{feff}<!-- hint -->\nYou are Pip.")]);
    assert_eq!(profile::create(&home, &[]).unwrap().len(), 4);
    let (requests, _) = converse(&home, "Hello", vec![calls("finish", json!({"answer": "Hi."}))]).await;
    let Message::System(system) = &requests[0].messages[0] else { panic!("there is no system message") };
    assert!(system.contains("\n\nYou are Pip.\n\nA long line") && system.ends_with("user.") && system.len() < 1500);
}

#[tokio::test]
async fn a_query_is_never_read_as_search_syntax() {
    let (_folder, home) = home_with(&[]);
    let memory = memory_of(&home);
    for note in ["Writes C#", "Prefers ls -la", "Dislikes C++", "Trinkt Kaffee im Café", "住在东京"] {
        memory.write(None, note).unwrap();
    }
    for (query, note) in [
        ("C#", "Writes C#"),
        ("ls -la", "Prefers ls -la"),
        ("CAFE\u{301}", "Trinkt Kaffee im Café"),
        ("东京", "住在东京"),
    ] {
        assert_eq!(found(&memory, query).await[0], note);
    }
    for query in ["\"", "", "*", "NEAR(x y)", "words:x OR", "^x -y", "\0"] {
        assert_eq!(found(&memory, query).await, [""; 0], "{query}");
    }
}

#[tokio::test]
async fn a_newer_fact_replaces_the_older_and_leaves_the_rest_of_the_file() {
    let (_folder, home) =
        home_with(&[("MEMORY.md", "# Mine\r\n* Home town: Ghent\r\n<!-- keep -->\r\n- pet: a cat\r\n")]);
    let memory = memory_of(&home);
    assert_eq!(found(&memory, "town").await, ["Home town: Ghent"]);
    assert_eq!(memory.write(Some("home_town"), "Tartu\n# no heading").unwrap().unwrap(), "Home town: Ghent");
    assert_eq!(found(&memory, "town").await, ["home town: Tartu # no heading"]);
    assert!(profile::read(&home, "MEMORY.md").unwrap().starts_with("# Mine\n<!-- keep -->\n- pet: a cat\n"));
}

#[tokio::test]
async fn manual_edits_are_indexed_and_a_bad_file_does_not_affect_the_others() {
    let (_folder, home) = home_with(&[("memory/a.md", "- Plays oboe\n- Grows leeks\n")]);
    let memory = memory_of(&home);
    let leeks = memory.search("leek", 1).await.unwrap().notes[0].id;
    std::fs::write(home.join("memory/a.md"), "- Plays tuba\n- Grows leeks\n").unwrap();
    std::fs::write(home.join("memory/b.md"), b"Plays \0").unwrap();
    assert_eq!(found(&memory, "playing").await, ["Plays tuba"]);
    assert!(memory.list(9).unwrap().faults[0].contains("b.md"));
    assert!(memory.forget(&[leeks, 999]).is_err() && memory.forget(&[leeks]).is_ok());
    assert_eq!(profile::read(&home, "memory/a.md").unwrap(), "- Plays tuba\n");
    std::fs::remove_file(home.join("memory/a.md")).unwrap();
    assert_eq!(found(&memory, "tuba").await, [""; 0]);
}

#[tokio::test]
async fn repeats_do_not_crowd_out_another_note() {
    let days: Vec<_> = (1..=5).map(|day| format!("memory/2020-01-0{day}.md")).collect();
    let mut files: Vec<_> = days.iter().map(|day| (day.as_str(), "- Drinks green tea\n")).collect();
    files.push(("memory/2020-02-01.md", "- Buys loose tea at the market in town\n"));
    let (_folder, home) = home_with(&files);
    let memory = memory_of(&home);
    assert!(found(&memory, "tea").await[1].starts_with("Buys"));

    memory.write(None, "Is off tea today").unwrap();
    assert_eq!(memory.compact(30).unwrap(), 6);
    let notes = memory.list(9).unwrap().notes;
    assert_eq!(
        notes.iter().skip(1).map(|note| note.path.as_str()).collect::<Vec<_>>(),
        ["memory/2020-02.md", "memory/2020-01.md"]
    );
}

#[tokio::test]
async fn a_korean_word_is_found_before_its_particle_in_a_file_with_lone_carriage_returns() {
    let (_folder, home) = home_with(&[("MEMORY.md", "- 자전거는 지하실에 있다\r- Plays the cello\r")]);
    assert_eq!(found(&memory_of(&home), "자전거").await, ["자전거는 지하실에 있다"]);
}

#[tokio::test]
async fn notes_that_were_indexed_by_whole_words_are_indexed_again_and_keep_their_ids() {
    let (_folder, home) = home_with(&[("MEMORY.md", "- Bicycles are in the basement\n")]);
    let id = memory_of(&home).list(1).unwrap().notes[0].id;
    let as_released = format!(
        "UPDATE note_files SET stamp = substr(stamp, 10); DELETE FROM note_words; INSERT INTO note_words (rowid, words) VALUES ({id}, 'basement')"
    );
    home.database().unwrap().write(|it| it.execute_batch(&as_released)).unwrap();
    assert_eq!(memory_of(&home).search("basement", 1).await.unwrap().notes[0].id, id);
}

#[tokio::test]
async fn a_broken_skill_is_reported_and_only_a_relevant_one_is_loaded() {
    let (_folder, home) = home_with(&[
        ("skills/plain.md", "# Plain\nBakes bread.\nUse rye."),
        ("skills/trip/SKILL.md", TRIP),
        ("skills/open/SKILL.md", "---\nname: open\nNever closed."),
    ]);
    let skills = Skills::of(&home).unwrap();
    assert_eq!(
        skills.all.iter().map(|it| it.description.as_str()).collect::<Vec<_>>(),
        ["Bakes bread.", "Trip notes: trains and hotels"]
    );
    let ask = async |goal| converse(&home, goal, vec![calls("finish", json!({"answer": "Yes."}))]).await;
    let (requests, notes) = ask("Which hotels and trains suit Rome?").await;
    assert!(last_text(&requests[0]).contains("night train") && !format!("{requests:?}").contains("rye"));
    assert!(notes.iter().any(|note| note.contains("open/SKILL.md") && note.contains("never closes")));
    assert!(!last_text(&ask("How fast do trains go in Japan today?").await.0[0]).contains("night train"));
    skills::enable(&home, "TRIP", false).unwrap();
    assert!(!last_text(&ask("Plan a trip").await.0[0]).contains("night train"));
}

#[tokio::test]
async fn a_skills_script_can_be_read_and_the_rest_of_the_home_cannot() {
    let (_folder, home) =
        home_with(&[("skills/trip/SKILL.md", TRIP), ("skills/trip/go.sh", "echo aboard"), ("USER.md", "private")]);
    let folder = TempDir::new().unwrap();
    let toolbox = Toolbox::ephemeral(&home, folder.path(), Default::default()).unwrap();
    let command = format!("sh {}; cat {}", home.join("skills/trip/go.sh").display(), home.join("USER.md").display());
    let output = toolbox
        .registry(None)
        .get("shell_run")
        .unwrap()
        .plan(&json!({"command": command}))
        .unwrap()
        .run()
        .await
        .unwrap()
        .text;
    assert!(output.contains("aboard") && output.contains("private") == toolbox.warning().is_some(), "{output}");
}

#[tokio::test]
async fn an_install_takes_each_sound_skill_and_no_link() {
    let ((_folder, home), secret) = (home_with(&[]), folder_with([("key", "secret")]));
    let source = folder_with([
        ("skills/a/SKILL.md", TRIP),
        ("skills/b/SKILL.md", "---\nname: ../b\n---\nB."),
        ("skills/c/SKILL.md", ""),
    ]);
    claw_util::os::symlink(secret.path().join("key"), source.path().join("skills/a/key")).unwrap();
    let done = skills::install(&home, source.path().to_str().unwrap()).await.unwrap();
    assert_eq!((done.names, done.skipped.len()), (vec!["trip".to_owned(), "b".to_owned()], 1));
    assert_eq!([home.join("skills"), home.join("skills/trip")].map(|it| it.read_dir().unwrap().count()), [2, 1]);
    assert!(
        skills::install(&home, source.path().to_str().unwrap()).await.err().unwrap().to_string().contains("already")
    );
    assert!(skills::remove(&home, "..").is_err() && skills::remove(&home, "trip").is_ok());
}
