//! Tests of `claw import` with local files and with models cached by other programs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::hub::sha256;
use crate::world::{Outcome, World, gguf};

fn put(world: &World, path: &str, bytes: &[u8]) {
    fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
    fs::write(world.path(path), bytes).unwrap();
}

/// Puts a model in a fake ollama cache, and returns the path of its weights.
fn put_in_ollama(world: &World, model: &str, seed: u64) -> String {
    let layer = |kind: &str, bytes: &[u8]| {
        put(world, &format!(".ollama/models/blobs/sha256-{}", sha256(bytes)), bytes);
        json!({"mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{}", sha256(bytes))})
    };
    let manifest = json!({"layers": [layer("license", b"Terms"), layer("model", &gguf(seed))]}).to_string();
    put(world, &format!(".ollama/models/manifests/registry.ollama.ai/library/{model}"), manifest.as_bytes());
    format!(".ollama/models/blobs/sha256-{}", sha256(&gguf(seed)))
}

#[test]
fn a_file_is_linked_and_outlives_its_original() {
    let world = World::new();
    put(&world, "My Model.GGUF", &gguf(1));
    world.claw("import").arg("My Model.GGUF").ends(0, &["my-model is installed"]);
    assert_eq!(world.models()[0].metadata().unwrap().nlink(), 2);
    fs::remove_file(world.path("My Model.GGUF")).unwrap();
    world.assert_holds(&[1]);
    put(&world, "My Model.GGUF", &gguf(2));
    world.claw("import").arg("My Model.GGUF").ends(0, &[]);
    world.assert_holds(&[2]);
}

#[test]
fn a_split_model_needs_all_its_parts() {
    let world = World::new();
    put(&world, "big-00002-of-00002.gguf", &gguf(2));
    world.claw("import big-00002-of-00002.gguf").ends(1, &["big-00001-of-00002.gguf"]);
    put(&world, "big-00001-of-00002.gguf", &gguf(1));
    world.claw("import big-00002-of-00002.gguf").ends(0, &["big is installed"]);
    world.assert_holds(&[1, 2]);
}

#[test]
fn cached_models_are_listed_and_imported_by_name() {
    let world = World::new();
    put_in_ollama(&world, "a/3b", 1);
    put(&world, ".lmstudio/models/owner/repo/B-Q8_0.gguf", &gguf(2));
    put(&world, ".lmstudio/models/owner/repo/mmproj-B.gguf", &gguf(9));
    let repository = ".cache/huggingface/hub/models--owner--repo";
    put(&world, &format!("{repository}/blobs/{}", sha256(&gguf(3))), &gguf(3));
    put(&world, &format!("{repository}/snapshots/old/c.gguf"), &gguf(9));
    put(&world, &format!("{repository}/snapshots/new/README.md"), b"");
    put(&world, &format!("{repository}/refs/main"), b"new");
    let link = world.path(&format!("{repository}/snapshots/new/c.gguf"));
    std::os::unix::fs::symlink(format!("../../blobs/{}", sha256(&gguf(3))), link).unwrap();

    let listed = world.claw("import").ends(0, &["ollama:a:3b", "lmstudio:b-q8_0", "huggingface:c"]);
    assert!(!listed.contains("mmproj"));
    for name in ["a", "lmstudio:B-Q8_0", repository] {
        world.claw(&format!("import {name}")).ends(0, &["is installed"]);
    }
    world.assert_holds(&[1, 2, 3]);
    assert_eq!(fs::read(world.path("home/models/a@3b/LICENSE")).unwrap(), b"Terms");
    world.claw("rm a b-q8_0 c").ends(0, &[]);
    assert_eq!(world.claw("import").ends(0, &[]), listed);
}

#[test]
fn an_ambiguous_or_damaged_cached_model_is_not_imported() {
    let world = World::new();
    put_in_ollama(&world, "a/3b", 1);
    put(&world, &put_in_ollama(&world, "a/8b", 2), &gguf(3));
    world.claw("import a").ends(1, &["ollama:a:3b, ollama:a:8b"]);
    world.claw("import .ollama").ends(1, &["--from .ollama"]);
    world.claw("import --from .ollama a:8b").ends(1, &["SHA-256"]);
    world.claw("import other").ends(1, &["no file or cached model"]);
    world.assert_holds(&[]);
}
