//! Tests of `claw doctor`, `devices`, `service`, `update`, `completions` and `man`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use assert_cmd::Command;
use serde_json::Value;

use crate::hub::sha256;
use crate::world::{Outcome, World, files_in};

fn script(world: &World, path: &str, text: &str) {
    fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
    fs::write(world.path(path), format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(world.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_doctor_leaves_a_new_home_alone_and_has_a_fix_for_each_fault() {
    let world = World::new();
    world.claw("doctor").ends(0, &["none is installed", "claw pull"]);
    assert!(!world.path("home").exists());

    world.claw("pull qwen3:4b").ends(0, &[]);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.claw(&format!("config set serve.port {}", taken.local_addr().unwrap().port())).ends(0, &[]);
    world.claw("config set device Abacus").ends(0, &[]);
    fs::write(&world.models()[0], "GGUF").unwrap();
    fs::write(world.path("home/claw.db"), "Not a database at all").unwrap();
    fs::write(world.path("home/models.toml"), "modle = 1").unwrap();
    let report: Value = serde_json::from_str(&world.claw("doctor --json").ends(1, &[])).unwrap();
    for (check, fix) in [
        ("gpu", "unset device"),
        ("config", "fix that line"),
        ("models", "claw pull qwen3:4b"),
        ("port", "serve.port"),
        ("database", "move it aside"),
    ] {
        let finding = report["findings"].as_array().unwrap().iter().find(|it| it["check"] == check).unwrap();
        assert!(finding["fix"].as_str().is_some_and(|it| it.contains(fix)), "{finding}");
    }
}

#[test]
fn devices_are_listed_and_an_unknown_one_is_refused() {
    let world = crate::run::world();
    world.claw("devices").ends(0, &["CPU", "MEMORY"]);
    world.claw("run --device Abacus Hello").ends(1, &["no device \"Abacus\"", "CPU"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_service_is_installed_only_if_its_manager_takes_it() {
    let world = World::new();
    let service = |line: &str| {
        let mut command = world.claw(&format!("service {line}"));
        command.env("PATH", world.path("bin"));
        command
    };
    let unit = world.path(".config/systemd/user/claw.service");
    service("install").ends(1, &["cannot run systemctl", "--print"]);
    assert!(!unit.exists());

    script(&world, "bin/systemctl", "echo \"$*\" >> orders");
    service("install -- --prot 1").ends(2, &["--port"]);
    service("install -- --port 1234").ends(0, &[]);
    assert!(fs::read_to_string(&unit).unwrap().contains("home\" \"serve\" \"--port\" \"1234\"\n"));
    service("status").ends(1, &["installed, and no server runs"]);
    service("uninstall").ends(0, &["removed"]);
    service("status").ends(1, &["not installed"]);
    let orders = fs::read_to_string(world.path("orders")).unwrap();
    assert!(["enable", "restart", "stop", "disable"].iter().all(|it| orders.contains(&format!("--user {it} claw"))));
}

#[test]
fn an_update_is_checked_first_and_can_be_rolled_back() {
    let world = World::new();
    fs::create_dir(world.path("bin")).unwrap();
    // Copy with `cp`. If this process wrote the copy, another test's child could inherit the open file, and running it
    // would fail.
    Command::new("cp").arg(env!("CARGO_BIN_EXE_claw")).arg(world.path("bin")).ends(0, &[]);
    let claw = |line: &str| {
        let mut command = Command::new(world.path("bin/claw"));
        command.env_clear().env("HOME", world.folder.path()).current_dir(world.folder.path()).args(line.split(' '));
        command
    };
    let release = |text: &str| {
        script(&world, "claw-9/claw", text);
        script(&world, "claw-9/claw-lib/kernel", "");
        Command::new("tar").args(["czf", "r.tar.gz", "claw-9"]).current_dir(world.folder.path()).ends(0, &[]);
        let bytes = fs::read(world.path("r.tar.gz")).unwrap();
        fs::write(world.path("r.tar.gz.sha256"), format!("{}  r.tar.gz\n", sha256(&bytes))).unwrap();
        for file in ["r.tar.gz", "r.tar.gz.sha256"] {
            world.hub.put("a/b", file, &fs::read(world.path(file)).unwrap());
        }
    };
    release("echo Wrong CPU >&2; exit 1");
    claw("update --from r.tar.gz").ends(1, &["does not start here", "Wrong CPU"]);
    release("echo claw 9.0.0");
    claw("update --from r.tar.gz --sha256 00").ends(1, &["fails its SHA-256"]);
    claw("update --from r.tar.gz --check").ends(0, &["claw 9.0.0"]);
    claw("update --offline --from http://claw.invalid/r.tar.gz").ends(1, &["forbids"]);
    claw("update --rollback").ends(1, &["no earlier claw"]);
    assert_eq!(files_in(&world.path("bin")).len(), 1);

    claw(&format!("update --from {}/a/b/resolve/main/r.tar.gz", world.hub.url)).ends(0, &["9.0.0 has replaced"]);
    claw("--version").ends(0, &["claw 9.0.0"]);
    assert!(world.path("bin/claw-lib/kernel").exists());
    // The fake release is a script that cannot roll back, so the test swaps the two binaries itself.
    for (from, to) in [("claw", "was"), (".claw-previous/claw", "claw"), ("was", ".claw-previous/claw")] {
        fs::rename(world.path("bin").join(from), world.path("bin").join(to)).unwrap();
    }
    claw("update --rollback").ends(0, &["claw 9.0.0 is back"]);
    assert!(world.path("bin/.claw-previous/claw-lib/kernel").exists() && !world.path("bin/claw-lib").exists());
}

#[test]
fn completions_and_man_pages_include_the_subcommands() {
    let world = World::new();
    let bash = world.claw("completions bash").ends(0, &[]);
    let ask = "COMP_WORDS=(claw doc); COMP_CWORD=1; _claw claw doc claw; echo ${COMPREPLY[@]}";
    assert_eq!(Command::new("bash").write_stdin(format!("{bash}\n{ask}")).ends(0, &[]), "doctor\n");
    world.claw("man").ends(0, &[".TH claw 1", "doctor"]);
    world.claw("man pages").ends(0, &[]);
    assert!(fs::read_to_string(world.path("pages/claw-export.1")).unwrap().contains("FAT32"));
}
