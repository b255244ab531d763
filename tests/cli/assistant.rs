//! Tests of `claw onboard`, `memory`, `skills` and `open`.

use std::fs;

use crate::world::{Outcome, World};

#[test]
fn onboarding_never_changes_a_file_that_is_there() {
    let world = World::new();
    world.claw("onboard --name Ada").ends(0, &["Created IDENTITY.md", "MEMORY.md"]);
    world.claw("onboard --name Bo").ends(0, &["USER.md is there already", "all there"]);
    assert!(fs::read_to_string(world.path("home/USER.md")).unwrap().ends_with("name is Ada.\n"));
    world.claw("open").ends(1, &["claw serve"]);
}

#[test]
fn notes_are_added_found_and_forgotten() {
    let world = World::new();
    world.claw("memory add -- Prefers ls -la").ends(0, &[]);
    world.claw("memory add Prefers zsh --key shell").ends(0, &[]);
    world.claw("memory add --key Shell Prefers fish").ends(0, &["in place of: shell: Prefers zsh"]);
    world.claw("memory search -- ls -la").ends(0, &["Prefers ls -la"]);
    world.claw("memory search \"").ends(0, &["No note matches"]);
    world.claw("memory forget prefers").ends(1, &["2 notes", "fish"]);
    world.claw("memory forget shell").ends(0, &["forgot: Shell: Prefers fish"]);
    assert!(!world.claw("memory list --json").ends(0, &["\"text\":\"Prefers ls -la\""]).contains("fish"));
}

#[test]
fn a_skill_is_installed_from_git_and_disabled() {
    let world = World::new();
    fs::create_dir(world.path("rye")).unwrap();
    fs::write(world.path("rye/SKILL.md"), "Bakes bread.").unwrap();
    for line in ["init -q", "add .", "-c user.name=a -c user.email=a@a.example commit -qm a"] {
        assert!(
            std::process::Command::new("git")
                .args(line.split(' '))
                .current_dir(world.path("rye"))
                .status()
                .unwrap()
                .success()
        );
    }
    let install = |name: &str| {
        let mut command = world.claw(&format!("skills install file://{}", world.path(name).display()));
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    };
    install("absent").ends(1, &["cannot install from"]);
    install("rye").ends(0, &["installed rye"]);
    assert!(!world.path("home/skills/rye/.git").exists());
    world.claw("skills disable rye").ends(0, &[]);
    world.claw("skills search bread").ends(0, &["rye", "disabled", "Bakes bread."]);
    world.claw("skills remove rye").ends(0, &[]);
    world.claw("skills enable rye").ends(1, &["there is no skill rye"]);
}
