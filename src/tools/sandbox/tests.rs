//! The sandbox, with a home folder, a CLAW_HOME and sockets of the tests' own.

use std::process::Stdio;

use super::*;
use crate::home::Home;
use crate::testing::folder_with;

struct World {
    folder: TempDir,
    sandbox: Sandbox,
}

fn world(workspace: &str, config: ShellConfig) -> World {
    let files = ["home/.ssh/id", "home/.cargo/bin/tool", "home/project/a", "claw/claw.db", "other/b"];
    let folder = folder_with(files.map(|file| (file, "text")));
    let workspace =
        Workspace::open(&folder.path().join(workspace)).unwrap().beside(&Home::at(folder.path().join("claw")));
    World { sandbox: Sandbox::with_home(&workspace, config, Some(folder.path().join("home"))), folder }
}

impl World {
    async fn succeeds(&self, script: &str) -> bool {
        let quiet = |command: &mut Command| _ = command.stdout(Stdio::null()).stderr(Stdio::null());
        self.sandbox.spawn(script, quiet).unwrap().wait().await.unwrap().success()
    }
}

/// A kernel without Landlock has nothing to test, which `--nocapture` shows.
fn is_testable() -> bool {
    kernel::check().inspect_err(|lack| eprintln!("not tested: {lack}")).is_ok()
}

#[tokio::test]
async fn a_command_writes_only_in_its_folders_and_reads_no_secret() {
    let world = world("home/project", ShellConfig::default());
    let allowed =
        ["echo 1 > a; mkdir d; mv a d/", "echo 1 > $TMPDIR/x", "cat ../../other/b ../.cargo/bin/tool > /dev/null"];
    for script in allowed {
        assert!(world.succeeds(script).await, "{script}");
    }
    assert!(!world.succeeds("test -n \"$CARGO_MANIFEST_DIR\"").await, "the environment is scrubbed");
    let refused = [
        "echo 1 > ../../other/b",
        "touch ../new",
        "rm ../../other/b",
        "cat ../.ssh/id",
        "ls ../.ssh",
        "ln -s ../.ssh/id s; cat s",
        "ln ../.ssh/id h",
        "cat ../../claw/claw.db",
        "cat /proc/$PPID/environ",
    ];
    for script in refused.into_iter().filter(|_| is_testable()) {
        assert!(!world.succeeds(script).await, "{script}");
    }
    assert!(std::fs::write(world.folder.path().join("other/c"), "").is_ok(), "claw itself stays free");
}

#[tokio::test]
async fn the_network_and_further_folders_open_only_by_a_setting() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = |kind| format!("bash -c 'echo > /dev/{kind}/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let opened = ShellConfig {
        network: true,
        read: vec!["~/.ssh".into()],
        write: vec!["~/.cargo".into()],
        ..ShellConfig::default()
    };
    let (closed, open) = (world("home/project", ShellConfig::default()), world("home/project", opened));
    for script in [connect("tcp"), connect("udp"), "cat ../.ssh/id".into(), "touch ../.cargo/x".into()] {
        assert!(open.succeeds(&script).await, "{script}");
        assert!(!is_testable() || !closed.succeeds(&script).await, "{script}");
    }
}

#[test]
fn without_a_sandbox_only_listed_simple_commands_are_vouched_for() {
    let config = ShellConfig { allow: vec!["cargo test".into(), String::new()], ..ShellConfig::default() };
    assert!(world("claw", config.clone()).sandbox.lack().unwrap().contains("CLAW_HOME"));
    let sandbox = world("home", config).sandbox;
    assert!(sandbox.lack().unwrap().contains("home folder"));
    assert!(["ls -l project", "cargo  test --lib", "echo 'a b'"].iter().all(|command| sandbox.vouches_for(command)));
    let others = [
        "cat .ssh/id",
        "cargo testx",
        "cargo test; rm a",
        "echo $(rm a)",
        "echo > a",
        "ls\nrm a",
        "ls /",
        "A=1 ls",
        "",
    ];
    assert_eq!(others.map(|command| sandbox.vouches_for(command)), [false; 9]);
}
