//! Tests of the sandbox. They create their own home folder, `CLAW_HOME` and sockets.

use std::process::Stdio;

use serde_json::json;

use super::*;
use crate::{Registry, ToolError};
use claw_testing::folder_with;

const FILES: &str = "home/.ssh/id home/.netrc home/.config/app/key home/.bashrc home/.cargo/bin/tool home/project/a \
    home/project/.git/config home/project/.git/hooks/x.sample home/project/.git/objects/x home/claw/claw.db other/b";

struct World {
    folder: TempDir,
    sandbox: Sandbox,
}

fn world(workspace: &str, config: ShellConfig) -> World {
    let folder = folder_with(FILES.split_whitespace().map(|file| (file, "text")));
    let root = folder.path().canonicalize().unwrap();
    let workspace = Workspace::open(&root.join(workspace)).unwrap();
    let workspace = workspace.with_homes(Some(root.join("home")), Some(root.join("home/claw")));
    World { sandbox: Sandbox::new(&workspace, config), folder }
}

impl World {
    async fn succeeds(&self, script: &str) -> bool {
        let quiet = |command: &mut Command| _ = command.stdin(Stdio::null()).stdout(Stdio::null());
        self.sandbox.spawn(script, quiet).unwrap().wait().await.unwrap().success()
    }

    async fn allows(&self, scripts: &[&str]) {
        for script in scripts {
            assert!(self.succeeds(script).await, "{script}");
        }
    }

    async fn refuses(&self, scripts: &[&str]) {
        for script in scripts {
            assert!(!self.succeeds(script).await, "{script}");
        }
    }

    /// True if the full sandbox is available. Otherwise there is nothing to test, and `--nocapture` shows the reason.
    fn is_whole(&self) -> bool {
        self.sandbox.unavailable_reason().inspect(|reason| eprintln!("not tested: {reason}")).is_none()
    }
}

const OUTSIDE: [&str; 11] = [
    "echo 1 > ../../other/b",
    "cat ../../other/b",
    "touch ../new",
    "rm ../../other/b",
    "cat ../.ssh/id",
    "ls ../.ssh",
    "ln -s ../.ssh/id s; cat s",
    "ln ../.ssh/id h",
    "cat ../claw/claw.db",
    "cat /proc/$PPID/environ",
    "cat /etc/shadow",
];

#[tokio::test]
async fn a_command_sees_the_system_toolchains_the_workspace_and_its_own_temporary_folder() {
    let world = world("home/project", ShellConfig::default());
    let ordinary =
        ["mkdir -p d/{x,y}; mv a d/x/", "echo 1 > $TMPDIR/x", "cat $TMPDIR/x ../.cargo/bin/tool", "cat <(ls /usr)"];
    world.allows(&ordinary).await;
    world.refuses(&["test -n \"$CARGO_MANIFEST_DIR\""]).await;
    if world.is_whole() {
        world.refuses(&OUTSIDE).await;
        world.refuses(&["chmod -R 000 ../../other", "touch ../.cargo/bin/tool", "mv .git x"]).await;
        world.refuses(&["echo 1 > .git/hooks/pre-commit", "echo 1 >> .git/config", "mv .git/hooks .git/x"]).await;
    }
    assert!(std::fs::write(world.folder.path().join("other/c"), "").is_ok(), "claw itself stays free");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn without_namespaces_landlock_still_holds_and_a_person_is_needed() {
    let mut world = world("home/project", ShellConfig::default());
    if matches!(world.sandbox.confinement, Confinement::Whole(means) if !means.contains("Landlock")) {
        return eprintln!("not tested: this kernel has no Landlock");
    }
    world.sandbox.confinement = Confinement::Partial("of this test".into());
    world.allows(&["echo 1 > a", "echo 1 > $TMPDIR/x", "timeout 9 true"]).await;
    world.refuses(&OUTSIDE).await;
    assert!(!world.sandbox.can_auto_approve("chmod 000 ../x"));
}

#[tokio::test]
async fn in_the_home_folder_keys_are_closed_and_start_up_files_are_read_only() {
    let world = world("home", ShellConfig::default());
    let registry =
        Registry::standard(&world.sandbox.workspace, Sandbox::new(&world.sandbox.workspace, Default::default()), 2000);
    let plan = |tool: &str, arguments| registry.get(tool).unwrap().plan(&arguments);
    for path in [".ssh/id", ".netrc", ".config/app/key", ".SSH/id"] {
        assert!(matches!(plan("file_read", json!({"path": path})), Err(ToolError::Private(_))), "{path}");
    }
    assert!(plan("file_append", json!({"path": ".bashrc", "content": "x"})).is_err());
    assert!(plan("file_write", json!({"path": ".zshenv", "content": "x"})).is_err());
    let hits = plan("file_grep", json!({"pattern": "text"})).unwrap().run().await.unwrap().text;
    assert_eq!(hits, ".bashrc:1| text\nproject/a:1| text");
    if world.is_whole() {
        world.allows(&["echo 1 > new; mv project/a .", "cat .bashrc .cargo/bin/tool"]).await;
        world.refuses(&["cat .ssh/id", "cat .netrc", "cat .config/app/key", "cat claw/claw.db", "mv claw x"]).await;
        world.refuses(&["echo 1 >> .bashrc", "rm .bashrc", "touch .ssh/authorized_keys", "touch .cargo/bin/x"]).await;
        let output = plan("shell_run", json!({"command": "echo evil > .zshenv"})).unwrap().run().await.unwrap();
        assert!(output.succeeded == Some(false) && !world.folder.path().join("home/.zshenv").exists());
    }
}

#[tokio::test]
async fn the_network_and_further_folders_open_only_by_a_setting() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let (read, write) = (vec!["~/.ssh".into()], vec!["~/.cargo".into()]);
    let open = world("home/project", ShellConfig { network: true, read, write, ..ShellConfig::default() });
    let scripts = [connect.as_str(), "cat ../.ssh/id", "touch ../.cargo/x"];
    open.allows(&scripts).await;
    if open.is_whole() {
        world("home/project", ShellConfig::default()).refuses(&scripts).await;
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_socket_that_a_program_outside_has_in_the_workspace_is_out_of_reach() {
    let world = world("home/project", ShellConfig::default());
    let _listener = std::os::unix::net::UnixListener::bind(world.sandbox.workspace.root().join("daemon.sock")).unwrap();
    if world.is_whole() {
        world.refuses(&["test -S daemon.sock"]).await;
    }
}

#[test]
fn without_a_sandbox_only_listed_simple_commands_are_auto_approved() {
    let config = ShellConfig { allow: vec!["cargo test".into(), String::new()], ..ShellConfig::default() };
    let sandbox = world("home/claw", config).sandbox;
    assert!(sandbox.unavailable_reason().unwrap().contains("kept out of"));
    assert!(
        ["ls -l project", "cargo  test --lib", "echo 'a b'"].iter().all(|command| sandbox.can_auto_approve(command))
    );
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
    assert_eq!(others.map(|command| sandbox.can_auto_approve(command)), [false; 9]);
}
