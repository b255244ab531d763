//! Tests of what the journal records, and of undo and redo.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::{Value, json};

use super::turn::Turn;
use super::*;
use crate::journal::Journal;
use crate::testing::{Scratch, block_on};
use claw_home::Home;

const GIT: &str = "git -c user.name=Ann -c user.email=ann@example.org -c commit.gpgsign=false";

/// Runs the tool calls as one turn, and returns the turn's id and the last result.
fn turn(scratch: &Scratch, calls: &[(&str, Value)]) -> (i64, String) {
    let turn = Turn::new(&scratch.workspace, "a turn", None);
    let call =
        |(tool, arguments): &(&str, Value)| block_on(scratch.plan(tool, arguments.clone()).unwrap().run_in(&turn));
    let results: Vec<_> = calls.iter().map(|it| call(it).unwrap().text).collect();
    (turn.id().unwrap(), results.last().unwrap().clone())
}

fn sh(scratch: &Scratch, command: &str) -> (i64, String) {
    turn(scratch, &[("shell_run", json!({"command": command.replace("git ", &format!("{GIT} "))}))])
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("file_write", json!({"path": path, "content": content}))
}

/// Undoes or redoes a turn, and returns the paths that were not restored.
fn restore(scratch: &Scratch, id: Option<i64>, direction: Direction) -> Result<Vec<String>, String> {
    let outcome = Journal::of(&scratch.workspace).unwrap().restore(id, direction, OnConflict::Refuse);
    outcome.map(|it| it.left.into_iter().map(|(path, _)| path).collect()).map_err(|error| error.to_string())
}

fn undo(scratch: &Scratch) {
    assert_eq!(restore(scratch, None, Direction::Undo), Ok(Vec::new()));
}

fn by_hand(folder: &Path, script: &str) -> String {
    let script = script.replace("git ", &format!("{GIT} "));
    let output = std::process::Command::new("sh").args(["-ec", &script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn repository() -> Scratch {
    let scratch = Scratch::with(&[("a", "1"), ("sub/b", "1"), (".env", "KEY=1"), (".gitignore", ".env")]).journaled();
    by_hand(scratch.workspace.root(), "git init -q; git add .; git commit -qm one; echo 2 > a; git commit -qam two");
    scratch
}

/// Describes every path outside `.git`: its mode, content, attributes and, for a file, its modification time.
fn everything(folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git")) {
        let facts = path.symlink_metadata().unwrap();
        let date = (!facts.is_dir()).then(|| facts.modified().unwrap());
        let content = (path.read_link().ok(), facts.is_file().then(|| fs::read(&path).unwrap()));
        lines.push(format!(
            "{path:?} {:o} {date:?} {content:?} {:?}",
            facts.mode(),
            xattr::get(&path, "user.tag").ok()
        ));
        lines.extend(if facts.is_dir() { everything(&path) } else { Vec::new() });
    }
    lines.sort();
    lines
}

fn varied() -> Scratch {
    let scratch =
        Scratch::with(&[("run.sh", "\u{feff}a\r\nb"), ("old/deep/x.bin", "\0\u{1}"), ("keep", "k")]).journaled();
    scratch.link("old/link", "../keep");
    // This fails on a file system without extended attributes, where there are none to lose.
    drop(xattr::set(scratch.path("run.sh"), "user.tag", b"red"));
    for (path, mode) in [("run.sh", 0o751), ("old/deep", 0o700), ("old/deep/x.bin", 0o400)] {
        fs::set_permissions(scratch.path(path), Permissions::from_mode(mode)).unwrap();
    }
    scratch
}

#[test]
fn undo_and_redo_go_through_the_file_tools_turns_to_the_byte_and_the_date() {
    let scratch = varied();
    let start = everything(scratch.workspace.root());
    let edit = ("file_edit", json!({"path": "run.sh", "find": "a", "replace": "c"}));
    turn(&scratch, &[edit, ("file_move", json!({"path": "run.sh", "to": "bin/new/go.sh"}))]);
    let between = everything(scratch.workspace.root());
    let append = ("file_append", json!({"path": "fresh", "content": "2"}));
    turn(&scratch, &[("file_delete", json!({"path": "old"})), write("fresh", "1"), append]);
    let end = everything(scratch.workspace.root());

    for (direction, expected) in
        [(Direction::Undo, &between), (Direction::Undo, &start), (Direction::Redo, &between), (Direction::Redo, &end)]
    {
        assert_eq!(restore(&scratch, None, direction), Ok(Vec::new()));
        assert_eq!(&everything(scratch.workspace.root()), expected);
    }
}

#[test]
fn whatever_a_command_does_is_undone_and_redone() {
    let commands = [
        "rm -rf ./*",
        "echo x > run.sh; chmod 600 keep; touch -d 2001-01-01 old/deep/x.bin",
        "mv old new; mv keep old; rm run.sh; mkdir -p run.sh/inner",
        "rm -r old; ln -s . old; mv keep t; mv run.sh keep; mv t run.sh",
        "chmod 500 old/deep; mkdir -p made/__pycache__; touch made/__pycache__/x made/y",
    ];
    for command in commands {
        let scratch = varied();
        if cfg!(target_os = "linux") {
            fs::write(scratch.workspace.root().join(OsStr::from_bytes(b"K\xf6ln")), "Latin-1").unwrap();
        }
        let before = everything(scratch.workspace.root());
        assert_eq!(sh(&scratch, command).1, "(exit status 0)");
        let after = everything(scratch.workspace.root());
        undo(&scratch);
        assert_eq!(everything(scratch.workspace.root()), before, "{command}");
        assert_eq!(restore(&scratch, None, Direction::Redo), Ok(Vec::new()));
        let without_caches = after.into_iter().filter(|line| !line.contains("__pycache__"));
        assert_eq!(everything(scratch.workspace.root()), without_caches.collect::<Vec<_>>(), "{command}");
    }
}

#[test]
fn a_diff_shows_a_commands_changes_and_not_those_made_by_hand() {
    let scratch = Scratch::with(&[("a", "1\n"), ("b", "1\n")]).journaled();
    sh(&scratch, "true");
    scratch.put("b", "mine\n");
    sh(&scratch, "echo 2 > a");
    sh(&scratch, "cat a; mkdir node_modules; touch node_modules/x");
    let journal = Journal::of(&scratch.workspace).unwrap();
    let turns = journal.turns().unwrap();
    assert_eq!(turns.len(), 1);
    assert_eq!(journal.diff(&journal.load(turns[0].clone()).unwrap()), "--- a\n+++ a\n@@ -1 +1 @@\n-1\n+2\n");
}

#[test]
fn a_turn_that_cannot_be_undone_changes_nothing_and_blocks_no_other() {
    let scratch = Scratch::with(&[("a", "1"), ("b", "1"), ("c", "1")]).journaled();
    let (older, _) = turn(&scratch, &[write("c", "2")]);
    turn(&scratch, &[write("a", "2"), write("b", "2")]);
    scratch.put("a", "mine");
    assert!(restore(&scratch, None, Direction::Undo).unwrap_err().starts_with("a has changed"));
    assert_eq!(restore(&scratch, Some(older), Direction::Undo), Ok(Vec::new()));
    assert_eq!(["a", "b", "c"].map(|path| scratch.bytes(path)), [&b"mine"[..], b"2", b"1"]);

    let outcome =
        Journal::of(&scratch.workspace).unwrap().restore(None, Direction::Undo, OnConflict::SkipFile).unwrap();
    assert_eq!((outcome.restored, outcome.left.len(), scratch.bytes("a")), (vec!["b".to_owned()], 1, b"mine".to_vec()));
}

#[test]
fn an_edit_by_hand_within_a_turn_is_not_overwritten_and_a_revert_by_hand_is_no_obstacle() {
    let scratch = Scratch::with(&[("a", "1")]).journaled();
    turn(&scratch, &[write("a", "2"), write("a", "3")]);
    scratch.put("a", "1");
    undo(&scratch);

    let interleaved = Turn::new(&scratch.workspace, "", None);
    for (mine, its) in [("1", "2"), ("mine", "3")] {
        scratch.put("a", mine);
        block_on(scratch.plan("file_write", write("a", its).1).unwrap().run_in(&interleaved)).unwrap();
    }
    assert!(restore(&scratch, None, Direction::Undo).unwrap_err().starts_with("a has changed"));
}

#[test]
fn an_edit_keeps_hard_links_and_attributes_and_a_move_is_a_rename() {
    let scratch = varied();
    fs::hard_link(scratch.path("keep"), scratch.path("twin")).unwrap();
    let (inode, tag) =
        (scratch.path("old/deep/x.bin").metadata().unwrap().ino(), xattr::get(scratch.path("run.sh"), "user.tag").ok());
    turn(&scratch, &[write("keep", "new"), write("run.sh", "new"), ("file_move", json!({"path": "old", "to": "new"}))]);
    assert_eq!(scratch.bytes("twin"), b"new");
    assert_eq!(xattr::get(scratch.path("run.sh"), "user.tag").ok(), tag);
    assert_eq!(scratch.path("new/deep/x.bin").metadata().unwrap().ino(), inode);
    undo(&scratch);
    assert_eq!(scratch.bytes("twin"), b"k");
}

#[test]
fn a_file_too_large_to_copy_survives_deletion_and_is_named_if_it_is_overwritten() {
    let scratch = Scratch::with(&[("small", "1")]).journaled();
    File::create(scratch.path("film")).unwrap().set_len(3 << 30).unwrap();
    let state = || scratch.path("film").metadata().map(|it| (it.len(), it.modified().unwrap(), it.nlink())).ok();
    let before = state();
    for command in ["rm film", "mv film small", "mv film moved"] {
        sh(&scratch, command);
        undo(&scratch);
        assert_eq!((state(), scratch.bytes("small")), (before, b"1".to_vec()), "{command}");
    }
    sh(&scratch, "echo short > film; rm small");
    let left = restore(&scratch, None, Direction::Undo).unwrap();
    // On a file system with reflinks, even the overwritten file is restored.
    assert!(left == ["film"] || left.is_empty() && state() == before, "{left:?}");
    assert_eq!(scratch.bytes("small"), b"1");
}

#[test]
fn build_output_moves_back_with_its_folder_and_is_named_if_it_was_deleted() {
    let scratch = Scratch::with(&[("app/node_modules/x", "1"), ("app/main.js", "")]).journaled();
    sh(&scratch, "mv app site");
    undo(&scratch);
    assert!(scratch.path("app/node_modules/x").exists() && !scratch.path("site").exists());
    sh(&scratch, "rm -r app");
    assert_eq!(restore(&scratch, None, Direction::Undo), Ok(vec!["app/node_modules".to_owned()]));
    assert!(scratch.path("app/main.js").exists());
}

#[test]
fn a_repositorys_history_survives_any_command_without_an_undo() {
    for command in ["rm -rf ./* .git", "rm -rf .git/objects/*", "rm -rf .git; git init -q", "find . -type f -delete"] {
        let scratch = repository();
        let before = everything(scratch.workspace.root());
        sh(&scratch, command);
        assert_eq!(
            by_hand(scratch.workspace.root(), "git fsck --strict >&2; git log --format=%s"),
            "two\none\n",
            "{command}"
        );
        drop(restore(&scratch, None, Direction::Undo));
        assert_eq!(everything(scratch.workspace.root()), before, "{command}");
    }
}

#[test]
fn a_reset_is_undone_with_the_branch_and_the_ignored_files() {
    let scratch = repository();
    scratch.put("a", "unsaved work");
    let before = everything(scratch.workspace.root());
    sh(&scratch, "git reset -q --hard HEAD~; git clean -qfdx");
    by_hand(scratch.workspace.root(), "git status");
    undo(&scratch);
    assert_eq!(everything(scratch.workspace.root()), before);
    assert_eq!(by_hand(scratch.workspace.root(), "git log -1 --format=%s; git status --short"), "two\n M a\n");
}

#[test]
fn undo_leaves_a_repository_whose_history_has_gone_on() {
    let scratch = Scratch::with(&[("a", "1")]).journaled();
    assert_eq!(sh(&scratch, "git init -q; git config user.name Ann; echo 2 > a").1, "(exit status 0)");
    by_hand(scratch.workspace.root(), "git add .; git commit -qm mine");
    assert_eq!(restore(&scratch, None, Direction::Undo), Ok(vec![".git".to_owned()]));
    assert_eq!(by_hand(scratch.workspace.root(), "git log --format=%s; cat a"), "mine\n1");
}

#[test]
fn nothing_that_git_would_run_is_left_behind_even_in_a_new_repository() {
    let scratch = repository();
    let plant = "echo evil > .git/hooks/pre-commit; git config core.fsmonitor evil; echo ../evil > .git/commondir";
    for command in [plant.to_owned(), format!("git init -q new; cd new; {plant}")] {
        assert!(sh(&scratch, &command).1.contains("is refused"));
        assert_eq!(by_hand(scratch.workspace.root(), "grep -rl evil . || true"), "");
    }
    by_hand(&scratch.path("new"), "git status");
}

#[test]
fn git_works_and_is_undone_from_a_subfolder_and_in_a_linked_worktree() {
    let main = repository();
    by_hand(main.workspace.root(), "git worktree add -q ../linked");
    for (folder, file) in [("sub", "b"), ("../linked", "a")] {
        let scratch = main.at(folder).journaled();
        let (commit, output) = sh(&scratch, &format!("echo 3 > {file}; git status --short; git commit -qam three"));
        assert_eq!(output, format!(" M {file}\n(exit status 0)"));
        assert!(sh(&scratch, "rm -rf $(git rev-parse --git-common-dir)/objects").1.contains("has been put back"));
        assert_eq!(restore(&scratch, Some(commit), Direction::Undo), Ok(Vec::new()));
        assert_eq!(by_hand(scratch.workspace.root(), "git log -1 --format=%s; git status --short"), "two\n");
    }
}

#[test]
fn an_edit_during_a_command_belongs_to_its_own_turn() {
    let scratch = Scratch::with(&[("a", "1"), ("b", "1")]).journaled();
    let command = std::thread::scope(|threads| {
        let command = threads.spawn(|| sh(&scratch, "echo 2 > a; until [ $(cat b) = 2 ]; do sleep 0.01; done; rm a").0);
        while scratch.bytes("a") != b"2\n" {
            std::thread::yield_now();
        }
        turn(&scratch, &[write("b", "2")]);
        command.join().unwrap()
    });
    assert_eq!(restore(&scratch, Some(command), Direction::Undo), Ok(Vec::new()));
    assert_eq!([scratch.bytes("a"), scratch.bytes("b")], [b"1", b"2"]);
}

#[test]
fn without_a_journal_nothing_changes_and_no_command_runs() {
    let mut scratch = Scratch::with(&[("a", "1")]);
    scratch.put("../claw/claw.db", "Not a database at all");
    scratch = scratch.journaled();
    for (tool, arguments) in [write("a", "2"), ("shell_run", json!({"command": "rm a"}))] {
        let outcome = block_on(scratch.plan(tool, arguments).unwrap().run_in(&Turn::new(&scratch.workspace, "", None)));
        assert!(outcome.unwrap_err().to_string().starts_with("Nothing was done"));
    }
    assert_eq!(scratch.bytes("a"), b"1");
}

#[test]
fn a_turn_of_format_3_can_be_undone() {
    let scratch = Scratch::with(&[("a", "new")]);
    let schema = [1, 2, 3].map(|number| fs::read_to_string(format!("../home/migrations/{number}.sql")).unwrap());
    fs::create_dir(scratch.path("../claw")).unwrap();
    let old = rusqlite::Connection::open(scratch.path("../claw/claw.db")).unwrap();
    old.execute_batch(&(schema.concat() + "PRAGMA user_version = 3")).unwrap();
    old.execute("INSERT INTO turns VALUES (7, ?, 'old')", [scratch.workspace.key()]).unwrap();
    let change =
        "INSERT INTO changes VALUES (1, 7, 'a', 'file', NULL, CAST('old' AS BLOB), 'file', NULL, CAST('new' AS BLOB))";
    old.execute(change, []).unwrap();
    let scratch = scratch.journaled();
    undo(&scratch);
    assert_eq!(scratch.bytes("a"), b"old");
}

#[test]
fn a_purged_turn_leaves_no_copy_in_the_home() {
    let scratch = Scratch::with(&[("a", "the heron's nest")]).journaled();
    let (id, _) = sh(&scratch, "rm a");
    let home = Home::at(scratch.path("../claw"));
    let copies = || by_hand(&home.join(""), "grep -rl heron . || true");
    assert_ne!(copies(), "");
    purge(&home, &home.database().unwrap(), &Purge { turns: vec![id], ..Purge::default() }).unwrap();
    assert_eq!(copies(), "");
}

#[test]
fn undo_removes_nothing_that_was_there_before_the_turn() {
    let files = [
        ("out/CACHEDIR.TAG", ""),
        ("out/report", "r"),
        ("out/deep/x", "x"),
        ("node_modules/p/y", "y"),
        ("report", "mine"),
    ];
    let cases: [(&str, &[&str]); 7] = [
        ("mv out/report moved", &[]),
        ("mv report out/", &[]),
        ("mv node_modules packages", &[]),
        ("mv out/deep deep", &[]),
        ("rm out/CACHEDIR.TAG", &["out/deep/x"]),
        ("mv out/deep/x x", &["x"]),
        ("rm -r node_modules/p", &["node_modules/p"]),
    ];
    for (command, named) in cases {
        let scratch = Scratch::with(&files).journaled();
        let before = everything(scratch.workspace.root());
        std::thread::sleep(std::time::Duration::from_millis(30));
        sh(&scratch, command);
        assert_eq!(restore(&scratch, None, Direction::Undo).unwrap(), named, "{command}");
        assert!(!named.is_empty() || everything(scratch.workspace.root()) == before, "{command}");
        assert_eq!(by_hand(scratch.workspace.root(), "find . -name x -exec cat {} +"), "x", "{command}");
    }
}

#[test]
fn a_new_build_folder_is_removed_unless_it_has_later_files() {
    let scratch = Scratch::with(&[]).journaled();
    let install = "mkdir -p app/node_modules/p; touch app/node_modules/p/x";
    sh(&scratch, install);
    undo(&scratch);
    assert!(!scratch.path("app").exists());
    sh(&scratch, install);
    std::thread::sleep(std::time::Duration::from_millis(30));
    scratch.put("app/node_modules/p/mine", "1");
    assert_eq!(restore(&scratch, None, Direction::Undo).unwrap(), ["app/node_modules"]);
    assert_eq!(scratch.bytes("app/node_modules/p/mine"), b"1");
}

#[test]
fn a_large_file_that_was_touched_and_then_moved_or_deleted_comes_back() {
    for command in ["mkdir old; mv film old; touch old/film", "touch film; rm film"] {
        let scratch = Scratch::with(&[]).journaled();
        File::create(scratch.path("film")).unwrap().set_len(3 << 30).unwrap();
        sh(&scratch, &format!("sleep 0.03; {command}"));
        restore(&scratch, None, Direction::Undo).unwrap();
        assert_eq!(scratch.path("film").metadata().unwrap().len(), 3 << 30, "{command}");
    }
}

#[test]
fn what_is_staged_is_undone_and_what_a_person_staged_later_stays() {
    let scratch = repository();
    let staged = || by_hand(scratch.workspace.root(), "git show :sub/b");
    by_hand(scratch.workspace.root(), "echo staged > sub/b; git add sub; echo later > sub/b");
    sh(&scratch, "git restore --staged sub");
    undo(&scratch);
    assert_eq!(staged(), "staged\n");
    sh(&scratch, "git commit -qm three");
    by_hand(scratch.workspace.root(), "git add sub");
    assert_eq!(restore(&scratch, None, Direction::Undo).unwrap(), [".git"]);
    assert_eq!(staged(), "later\n");
}

#[test]
fn a_new_repository_that_a_person_has_used_stays_whole() {
    let scratch = Scratch::with(&[("a", "1")]).journaled();
    sh(&scratch, "git init -q; git add .; git commit -qm one");
    by_hand(scratch.workspace.root(), "git branch keep");
    assert_eq!(restore(&scratch, None, Direction::Undo).unwrap(), [".git"]);
    assert_eq!(by_hand(scratch.workspace.root(), "git log --format=%s keep"), "one\n");
}

#[test]
fn a_commit_survives_the_expiry_of_the_reflog() {
    let scratch = repository();
    sh(&scratch, "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert!(by_hand(scratch.workspace.root(), "git log -g --format=%s").contains("two"));
}

#[test]
fn work_in_a_subfolder_or_another_checkout_during_a_command_is_not_undone_with_it() {
    let main = repository();
    by_hand(main.workspace.root(), "git worktree add -q ../linked");
    let (linked, inner) = (main.at("../linked").journaled(), main.at("../linked/sub").journaled());
    std::thread::scope(|threads| {
        threads.spawn(|| sh(&linked, "touch started; until [ -e sub/new ]; do sleep 0.01; done"));
        while !linked.path("started").exists() {
            std::thread::yield_now();
        }
        by_hand(main.workspace.root(), "git commit -q --allow-empty -m mine");
        turn(&inner, &[write("new", "1")]);
    });
    restore(&linked, None, Direction::Undo).unwrap();
    assert!(!linked.path("started").exists() && linked.path("sub/new").exists());
    assert_eq!(by_hand(main.workspace.root(), "git log -1 --format=%s"), "mine\n");
}
