use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::testing::{MAX_RESULT_BYTES, Scratch, block_on};
use crate::{Action, Context, Preview, ToolError};
use claw_chat::Model;
use claw_prompts::Prompts;
use claw_testing::scripted::{Scripted, says};

fn git(scratch: &Scratch, line: &str) -> String {
    let output = Command::new("git").args(shlex::split(line).unwrap()).current_dir(scratch.path(".")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn repository() -> Scratch {
    let scratch = Scratch::with(&[("a.txt", "one\ntwo\n"), ("src/b c.txt", "bee\n")]);
    for line in
        ["init -b main", "config user.name Ann", "config user.email ann@example.org", "add .", "commit -m Start"]
    {
        git(&scratch, line);
    }
    scratch
}

fn plan_with(scratch: &Scratch, tool: &str, arguments: Value, model: &dyn Model) -> Result<Action, ToolError> {
    let (registry, prompts) = (scratch.registry(), Prompts::default());
    block_on(registry.get(tool).unwrap().plan_with(&arguments, Context::new(model, &prompts, "Commit").0))
}

fn plan(scratch: &Scratch, tool: &str, arguments: Value) -> Result<Action, ToolError> {
    plan_with(scratch, tool, arguments, &Scripted::new([]))
}

fn change(scratch: &Scratch, tool: &str, arguments: Value) -> String {
    plan(scratch, tool, arguments).and_then(crate::testing::run).map_or_else(|it| format!("error: {it}"), |it| it.text)
}

#[test]
fn changes_and_history_are_read_and_secrets_are_not_shown() {
    let scratch = repository();
    scratch.put("a.txt", "one\n2\n");
    scratch.put(".env", "KEY=heron\n");
    std::fs::remove_file(scratch.path("src/b c.txt")).unwrap();
    let status = scratch.call("git_status", json!({}));
    assert_eq!(status, "Branch: main\nchanged: a.txt\ndeleted: src/b c.txt\nnew: .env");
    let diff = scratch.call("git_diff", json!({}));
    assert!(diff.starts_with("a.txt (+1 -1)\n@@ -1,2 +1,2 @@\n one\n-two\n+2\nsrc/b c.txt (+0 -1)\n"), "{diff}");
    git(&scratch, "add .");
    git(&scratch, "commit -m Second");
    let shown = scratch.call("git_show", json!({"revision": "HEAD"}));
    assert!(shown.contains("Second") && shown.contains("+2") && !(shown.clone() + &diff).contains("heron"), "{shown}");
    assert!(scratch.call("git_show", json!({"revision": "HEAD:.env"})).starts_with("error: Call again"));
    assert!(scratch.call("git_show", json!({"revision": "--output=x"})).starts_with("error: Call again"));
    assert!(scratch.call("git_log", json!({"count": 1})).ends_with("Ann: Second"));
    assert!(scratch.call("git_blame", json!({"path": "a.txt", "start_line": 2})).ends_with(" 2) 2"));
    assert_eq!(scratch.at("src/../.").call("git_diff", json!({})), "No changes.");
}

#[test]
fn a_long_diff_keeps_a_part_of_every_file() {
    let scratch = repository();
    scratch.put("a.txt", "a long line\n".repeat(5000));
    scratch.put("z.txt", "last\n");
    let diff = scratch.call("git_diff", json!({}));
    assert!(
        diff.contains("more lines)\nz.txt (+1 -0)\n(new file)\n+last") && diff.len() > MAX_RESULT_BYTES / 2,
        "{diff}"
    );
}

#[test]
fn reading_runs_none_of_the_repositorys_programs() {
    let scratch = repository();
    scratch.put(".gitattributes", "*.txt filter=a=b diff=x\n");
    for name in
        ["core.fsmonitor", "filter.a=b.clean", "diff.x.textconv", "diff.x.command", "diff.external", "core.pager"]
    {
        git(&scratch, &format!("config {name} 'touch ran; cat'"));
    }
    scratch.put("a.txt", "one\nowt\n");
    for tool in ["git_status", "git_diff", "git_log", "git_show", "git_blame"] {
        let text = scratch.call(tool, json!({"path": "a.txt", "revision": "HEAD"}));
        assert!(!text.starts_with("error") && !scratch.path("ran").exists(), "{tool}: {text}");
    }
}

#[test]
fn a_commit_leaves_secrets_out_and_its_hook_stays_in_the_sandbox() {
    let scratch = repository();
    scratch.put(".git/hooks/pre-commit", "#!/bin/sh\ntouch ../escaped 2>/dev/null; true\n");
    std::fs::set_permissions(scratch.path(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    scratch.put("a.txt", "three\n");
    scratch.put(".env", "KEY=heron\n");
    scratch.put("deploy.py", format!("TOKEN = 'ghp_{}'\n", "x".repeat(36)));
    let model = Scripted::new([says("```\nCount to three\n```")]);
    let action = plan_with(&scratch, "git_commit_changes", json!({}), &model).unwrap();
    assert_eq!(action.preview, Some(Preview::Command("git add -- a.txt && git commit -m 'Count to three'".into())));
    let asked = format!("{:?}", model.requests());
    assert!(asked.contains("+three") && !asked.contains("heron") && !asked.contains("ghp_"), "{asked}");
    let output = crate::testing::run(action).unwrap();
    assert_eq!(output.footnote.unwrap(), "Left out, because of secrets: .env, deploy.py");
    assert_eq!(git(&scratch, "show --format=%s --name-only"), "Count to three\n\na.txt\n");
    assert!(!scratch.path("../escaped").exists());
}

#[test]
fn a_commit_takes_only_what_is_staged_and_was_shown() {
    let scratch = repository();
    for path in ["a.txt", "new.txt", ".env"] {
        scratch.put(path, "changed\n");
    }
    assert_eq!(change(&scratch, "git_stage", json!({"path": "a.txt"})), "Staged a.txt.");
    let shown = plan(&scratch, "git_commit", json!({"message": "Early"})).unwrap();
    git(&scratch, "add .env");
    assert!(crate::testing::run(shown).unwrap_err().to_string().contains("changed in the meantime"));
    let text = change(&scratch, "git_commit", json!({"message": "--amend"}));
    assert!(text.ends_with("Files: a.txt\nNot committed: new.txt\nLeft out, because of secrets: .env"), "{text}");
    assert_eq!(git(&scratch, "log --format=%s"), "--amend\nStart\n");
    git(&scratch, "add new.txt");
    assert!(change(&scratch.at("src"), "git_commit", json!({"message": "x"})).contains("outside this folder"));
}

#[test]
fn a_branch_is_created_once_and_a_restore_shows_what_it_discards() {
    let scratch = repository();
    for name in ["idea", "main", "idea"] {
        assert_eq!(change(&scratch, "git_branch", json!({ "name": name })), format!("The branch is now {name}."));
    }
    scratch.put("a.txt", "one\n");
    let action = plan(&scratch, "git_restore", json!({"path": "a.txt"})).unwrap();
    assert!(
        matches!(&action.preview, Some(Preview::Diff { diff, .. }) if diff.ends_with(" one\n+two\n")),
        "{action:?}"
    );
    crate::testing::run(action).unwrap();
    assert_eq!(scratch.bytes("a.txt"), b"one\ntwo\n");
}
