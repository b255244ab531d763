use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;

use futures_util::future::BoxFuture;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use claw_background::{Decision, JobSpec, RepairCommand};
use claw_home::{Home, ModelCapabilities};
use claw_testing::folder_with;
use claw_testing::scripted::{Scripted, says};

/// A default model that gives these replies, and fails the test if it is opened without any.
struct Replies(Mutex<Vec<&'static str>>);

impl Models for Replies {
    fn open<'a>(&'a self, _: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>> {
        let replies = std::mem::take(&mut *self.0.lock().unwrap());
        assert!(!replies.is_empty(), "no model was expected");
        Box::pin(async { Ok((Box::new(Scripted::new(replies.into_iter().map(says))) as _, Default::default())) })
    }
}

fn home_with(files: &[(&str, &str)]) -> (TempDir, Queue) {
    let folder = folder_with(files.iter().copied());
    let queue = Queue::of(&Home::at(folder.path())).unwrap();
    (folder, queue)
}

async fn findings(queue: &Queue, replies: &[&'static str]) -> Findings {
    propose(queue, &Replies(replies.to_vec().into()), None, |_| {}).await.unwrap()
}

/// Approves the one proposal, and returns the text of the file.
async fn repaired(queue: &Queue, replies: &[&'static str], file: &str) -> String {
    let Findings { proposals, notes } = findings(queue, replies).await;
    assert_eq!((proposals.len(), notes), (1, Vec::new()));
    Proposals(queue).decide(proposals[0].id, Decision::Approve).unwrap();
    std::fs::read_to_string(queue.home.join(file)).unwrap()
}

#[tokio::test]
async fn a_hook_is_changed_only_by_an_approval_of_what_passed_its_trial() {
    let broken = "#!/bin/sh\necho start\nehco done\n";
    let (_folder, queue) = home_with(&[("hooks/log", broken)]);
    let (hook, hooks) = (queue.home.join("hooks/log"), Hooks::of(&queue.home, json!({})));
    std::fs::set_permissions(&hook, PermissionsExt::from_mode(0o750)).unwrap();
    assert_eq!(hooks.faults_of("start", json!({})).await.len(), 1);
    let escape = format!("```\n#!/bin/sh\necho x > {}\n```", queue.home.join("escaped").display()).leak();
    let replies = ["It lacks a file.", escape, "ehco is a typo.", "```\necho start\necho done\n```"];
    let proposal = findings(&queue, &replies).await.proposals.remove(0);
    assert!(proposal.diff().ends_with(" echo start\n-ehco done\n+echo done\n") && proposal.reason == "ehco is a typo.");
    assert_eq!(findings(&queue, &[]).await.notes, ["Proposal 1 for the hook log is still waiting."]);
    assert!(std::fs::read_to_string(&hook).unwrap() == broken && !queue.home.join("escaped").exists());

    assert_eq!(Proposals(&queue).decide(1, Decision::Approve).unwrap(), "Proposal 1 is applied.");
    assert!(hooks.faults_of("start", json!({})).await.is_empty());
    assert_eq!(Proposals(&queue).decide(1, Decision::Approve).unwrap_err().to_string(), "proposal 1 is applied");
    Proposals(&queue).decide(1, Decision::Rollback).unwrap();
    assert_eq!(std::fs::read_to_string(&hook).unwrap(), broken);
    assert_eq!(hook.metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn a_settings_file_that_cannot_be_read_is_mended_without_a_model() {
    for (broken, mended) in [
        ("# mine\r\ntempratur = 1\r\n", "# mine\r\ntemperature = 1\r\n"),
        ("ctx = \"4096\"", "ctx = 4096"),
        ("system = Be brief\n", "system = \"Be brief\"\n"),
        ("colour = 3\nctx = 512\n", "# colour = 3\nctx = 512\n"),
    ] {
        let (_folder, queue) = home_with(&[("config.toml", broken)]);
        assert_eq!(repaired(&queue, &[], "config.toml").await, mended);
    }
}

#[tokio::test]
async fn a_proposal_shows_no_key_and_is_not_applied_to_a_changed_file() {
    let (_folder, queue) = home_with(&[("config.toml", "[providers.groq]\nkey = \"plainletters\"\nctxx = 1\n")]);
    let text = findings(&queue, &[]).await.proposals[0].text();
    assert!(text.contains("+ctx = 1") && !text.contains("plainletters"), "{text}");
    std::fs::write(queue.home.config_file(), "ctx = 9\n").unwrap();
    assert!(Proposals(&queue).decide(1, Decision::Approve).unwrap_err().to_string().contains("in the meantime"));
    assert_eq!(Proposals(&queue).get(1).unwrap().state, State::Waiting);
}

#[tokio::test]
async fn a_value_is_restated_or_else_removed() {
    for (reply, mended) in [("```\nEurope/Berlin\n```", "zone = \"Europe/Berlin\""), ("```\nNowhere\n```", "")] {
        let (_folder, queue) = home_with(&[("config.toml", "[heartbeat]\nzone = \"Berlinn\"\n")]);
        assert_eq!(repaired(&queue, &[reply], "config.toml").await.replace("[heartbeat]", "").trim(), mended);
    }
}

#[tokio::test]
async fn a_skill_gets_the_end_of_its_front_matter() {
    let (_folder, queue) = home_with(&[("skills/tidy/SKILL.md", "---\nname: tidy\n\nSort the files.\n")]);
    assert_eq!(repaired(&queue, &[], "skills/tidy/SKILL.md").await, "---\nname: tidy\n---\n\nSort the files.\n");
}

#[tokio::test]
async fn a_schedule_is_repaired_from_a_chat() {
    let (_folder, queue) = home_with(&[("config.toml", "[[agents]]\nid = \"scribe\"\n")]);
    let spec = JobSpec { words: "Write".into(), agents: vec!["scribes".into()], ..JobSpec::default() };
    let id = queue.change(|tx| tx.schedules().add(Schedule::new("every 1h", None, spec, tx.now)?)).unwrap().id;
    for command in [RepairCommand::Propose(None), RepairCommand::Decide(1, Decision::Approve)] {
        queue.change(|tx| tx.add_repair_command("telegram:7", command)).unwrap();
    }
    answer_chats(&queue, &Replies(Mutex::default())).await.unwrap();
    assert_eq!(queue.read(|tx| tx.schedules().get(id)).unwrap().spec.agents, ["scribe"]);
    assert_eq!(queue.read(|tx| tx.outbox().pending()).unwrap()[0].text, "Proposal 1 is applied.");
}

#[tokio::test]
async fn a_patch_to_the_source_is_checked_in_a_copy() {
    let checkout = folder_with([("src/lib.rs", "fn first() {\n    list[0]\n}\n")]);
    let config = format!(
        "[repair]\nsource = {:?}\ncheck = \"touch built; grep -q first.. src/lib.rs && grep -q get src/lib.rs\"\n",
        checkout.path()
    );
    let (_folder, queue) = home_with(&[("config.toml", &config)]);
    Log::of(&queue.home).append("panic", "src/lib.rs:2: index out of bounds").unwrap();
    let replies =
        ["No idea.", "```\nfn other() {}\n```", "The list may be empty.", "```\nfn first() {\n    list.get(0)\n}\n```"];
    let source = checkout.path().join("src/lib.rs");
    assert_eq!(repaired(&queue, &replies, source.to_str().unwrap()).await, "fn first() {\n    list.get(0)\n}\n");
    assert!(!checkout.path().join("built").exists());
}
