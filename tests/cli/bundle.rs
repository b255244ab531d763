//! Tests of `claw export`, `import` and `verify` between two simulated machines.

use std::fs;
use std::path::PathBuf;

use crate::world::{Outcome, QWEN, World, files_in, gguf};

/// A world with two models, one of them with a licence and the other with a catalog entry of its own.
fn exporter() -> World {
    let world = World::new();
    world.hub.put(QWEN, "LICENSE", b"Use it well.");
    world.hub.put("me/mine", "mine-Q8_0.gguf", &gguf(1));
    world.claw("pull qwen3:4b").ends(0, &[]);
    let entry = "[[model]]\nname = 'mine'\nlicence = 'Mine-1.0'\nsources = ['me/mine', '/private/place']";
    fs::write(world.path("home/models.toml"), entry).unwrap();
    world.claw("pull mine").ends(0, &[]);
    world
}

fn bundle() -> Vec<u8> {
    exporter().claw("export qwen3 mine -o -").assert().success().get_output().stdout.clone()
}

fn stored(world: &World) -> Vec<(PathBuf, Vec<u8>)> {
    let files = ["home/models", "home/downloads"].into_iter().flat_map(|folder| files_in(&world.path(folder)));
    files.map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

#[track_caller]
fn refused(world: &World, line: &str, words: &[&str]) {
    let before = stored(world);
    world.claw(line).ends(1, words);
    assert!(stored(world) == before);
}

fn tar(world: &World, arguments: &str) {
    assert_cmd::Command::new("tar").args(arguments.split(' ')).current_dir(world.folder.path()).ends(0, &[]);
}

#[test]
fn models_arrive_with_their_licences_and_entries() {
    let (bytes, world) = (bundle(), World::new());
    assert!(!String::from_utf8_lossy(&bytes).contains("/private/place"));
    world.claw("--offline import -").write_stdin(bytes.clone()).ends(0, &["qwen3:4b is installed", "mine is"]);
    world.assert_holds(&[1, 0]);
    assert_eq!(fs::read(world.path("home/models/qwen3@4b/LICENSE")).unwrap(), b"Use it well.");
    assert_eq!(world.default_model().unwrap(), "qwen3:4b");
    world.claw("verify").ends(0, &["mine: ok", "qwen3:4b: ok"]);

    world.claw("export mine -o on.tar").ends(0, &[]);
    tar(&world, "xf on.tar");
    assert!(fs::read_to_string(world.path("LICENCES.txt")).unwrap().contains("Mine-1.0"));
    world.claw("import -").write_stdin(bytes).ends(0, &[]);
    world.assert_holds(&[1, 0]);
}

#[test]
fn an_unpacked_bundle_brings_a_claw_that_imports_it() {
    let (exporter, world) = (exporter(), World::new());
    exporter.claw(&format!("export mine --with-binary -o {}", world.path("b.tar").display())).ends(0, &["wrote"]);
    tar(&world, "xf b.tar");
    let mut claw = assert_cmd::Command::new(world.path("bin/claw"));
    claw.args(["--home", "home", "import", "."]).current_dir(world.folder.path()).ends(0, &["mine is installed"]);
    world.assert_holds(&[1]);
}

#[test]
fn parts_are_joined_and_one_that_is_missing_or_short_is_named() {
    let (exporter, world) = (exporter(), World::new());
    let export = |size| exporter.claw(&format!("export qwen3 mine --split {size} -o {}", world.path("b").display()));
    export("20K").ends(0, &["b.011"]);
    export("60K").ends(0, &["b.001 to", "b.004"]);
    assert_eq!(files_in(world.folder.path()).len(), 4);
    for part in ["b.001", "b.003", "b.004"] {
        let bytes = fs::read(world.path(part)).unwrap();
        fs::remove_file(world.path(part)).unwrap();
        refused(&world, "import b.002", &[&format!("the part {part} is missing")]);
        fs::write(world.path(part), &bytes[..bytes.len() - 1]).unwrap();
        refused(&world, "import b", &[&format!("{part} is truncated")]);
        fs::write(world.path(part), bytes).unwrap();
    }
    world.claw("import b.001").ends(0, &[]);
    world.assert_holds(&[1, 0]);
}

#[test]
fn a_truncated_or_corrupt_bundle_does_not_change_the_store() {
    let (bytes, world) = (bundle(), World::new());
    world.claw("pull qwen3:4b").ends(0, &[]);
    for length in [600, 2048, 50_000, bytes.len() - 1024, bytes.len() - 1] {
        fs::write(world.path("b.tar"), &bytes[..length]).unwrap();
        refused(&world, "import b.tar", &["b.tar is truncated"]);
        world.claw("import -").write_stdin(&bytes[..length]).ends(1, &["truncated"]);
    }
    let find = |text: &str| bytes.windows(text.len()).rposition(|window| window == text.as_bytes()).unwrap();
    for at in [find("Apache-2.0\""), find("Use it well"), find("mine-Q8_0.gguf"), bytes.len() - 5000] {
        let mut altered = bytes.clone();
        altered[at] ^= 1;
        fs::write(world.path("b.tar"), altered).unwrap();
        refused(&world, "import b.tar", &["damaged or altered"]);
    }
    fs::write(world.path("notes.txt"), "Not a model").unwrap();
    refused(&world, "import notes.txt", &["neither a GGUF file nor a bundle"]);
}

#[test]
fn an_entry_that_points_outside_is_refused() {
    let (bytes, world) = (bundle(), World::new());
    for (path, kind) in [("../../../out", b'0'), ("/out", b'0'), ("models/mine/link", b'2')] {
        let mut header = ::tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(::tar::EntryType::new(kind));
        header.set_size(0);
        header.set_cksum();
        let (body, end) = bytes.split_at(bytes.len() - 1024);
        fs::write(world.path("b.tar"), [body, header.as_bytes(), end].concat()).unwrap();
        refused(&world, "import b.tar", &[path, "points outside"]);
    }
}

#[test]
fn a_name_conflict_or_a_locked_model_aborts_the_whole_import() {
    let world = World::new();
    fs::write(world.path("b.tar"), bundle()).unwrap();
    world.claw("pull qwen3:4b --name mine").ends(0, &[]);
    refused(&world, "import b.tar", &["claw rm mine"]);
    world.claw("rm mine").ends(0, &[]);
    let lock = fs::File::create(world.path("home/locks/mine")).unwrap();
    lock.lock().unwrap();
    refused(&world, "import b.tar", &["another claw"]);
}

#[test]
fn damage_is_found_by_verify_and_is_never_exported() {
    let world = exporter();
    fs::write(&world.models()[0], gguf(2)).unwrap();
    world.claw("verify").ends(1, &["of mine fails its SHA-256", "qwen3:4b: ok"]);
    world.claw("export mine -o b.tar").ends(1, &["fails its SHA-256"]);
    assert!(!world.path("b.tar").exists() && !world.path(".b.tar.unfinished").exists());
}

#[test]
fn a_model_that_was_installed_without_sums_is_still_exported() {
    let (exporter, world) = (exporter(), World::new());
    let manifest = exporter.path("home/models/mine/manifest.toml");
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().split("[sums]").next().unwrap()).unwrap();
    exporter.claw("verify mine").ends(0, &["without sums"]);
    let bytes = exporter.claw("export mine -o -").assert().success().get_output().stdout.clone();
    world.claw("import -").write_stdin(bytes).ends(0, &[]);
    world.claw("verify").ends(0, &["mine: ok"]);
}
