//! Tests of model names, sources and the default model.

use crate::hub::Fault;
use crate::world::{Outcome, QWEN, World, gguf};

#[test]
fn the_first_pull_becomes_the_default_and_a_second_needs_no_hub() {
    let world = World::new();
    world.hub.put(QWEN, "Qwen3-4B-Q8_0.gguf", &gguf(1));
    world.hub.put(QWEN, "mmproj-Q4_K_M.gguf", &gguf(2));
    world.claw("pull qwen3:4b").ends(0, &["qwen3:4b is installed (Q4_K_M", "default"]);
    world.assert_holds(&[0]);
    assert_eq!(world.default_model().unwrap(), "qwen3:4b");
    world.hub.state().requests.clear();
    world.claw("pull QWEN3:4B").ends(0, &["already installed"]);
    assert!(world.hub.state().requests.is_empty());
}

#[test]
fn pull_tries_the_next_source_if_one_refuses_or_lacks_the_file() {
    let world = World::new();
    world.hub.put("unsloth/Qwen3-4B-GGUF", "qwen3-4b.q4_k_m.gguf", &gguf(1));
    world.hub.put("unsloth/Qwen3-4B-GGUF", "qwen3-4b.q6_k.gguf", &gguf(2));
    world.hub.state().faults.push_back(Fault::Status(403));
    world.claw("pull qwen3:4b").ends(0, &["hf.co/unsloth/Qwen3-4B-GGUF"]);
    world.claw("pull qwen3:4b --quant q6_k --name six").ends(0, &["Q6_K"]);
    world.assert_holds(&[1, 2]);
}

#[test]
fn a_refused_pull_does_not_install_a_different_model() {
    let world = World::new();
    world.claw("pull qwen3:8b").ends(1, &["404 for hf.co/Qwen/Qwen3-8B-GGUF", "404 for hf.co/unsloth/Qwen3-8B-GGUF"]);
    world.claw("pull qwen3:4b --quant Q2_K").ends(1, &["no Q2_K", "offers Q4_K_M"]);
    world.assert_holds(&[]);
    assert_eq!(world.default_model(), None);
}

#[test]
fn another_quantisation_replaces_the_file_only_once_it_has_arrived() {
    let world = World::new();
    world.hub.put(QWEN, "Qwen3-4B-Q8_0.gguf", &gguf(1));
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.hub.state().faults.push_back(Fault::FlipByte);
    world.claw("pull qwen3:4b --quant Q8_0").ends(1, &[]);
    world.assert_holds(&[0]);
    world.claw("pull qwen3:4b --quant Q8_0").ends(0, &[]);
    world.claw("pull qwen3:4b").ends(0, &["already installed (Q8_0"]);
    world.assert_holds(&[1]);
}

#[test]
fn a_split_model_is_pulled_whole_from_its_repository() {
    let world = World::new();
    for part in 1..=3 {
        world.hub.put("me/big", &format!("Q5_0/big-Q5_0-0000{part}-of-00003.gguf"), &gguf(part));
    }
    world.hub.put("me/big", "../Q5_0.gguf", &gguf(9));
    world.claw("pull hf.co/me/big:q5_0").ends(0, &["300.0 kB"]);
    world.claw("pull https://huggingface.co/me/big").ends(0, &["already installed"]);
    world.assert_holds(&[1, 2, 3]);
    assert_eq!(world.default_model(), None, "it has no chat template");
}

#[test]
fn a_companion_file_is_never_taken_for_the_model() {
    let world = World::new();
    world.hub.put("me/m", "model-UD-Q4_K_XL.gguf", &gguf(1));
    for companion in [
        "mtp-m-Q4_0.gguf",
        "eagle3-m-Q8_0.gguf",
        "dflash-m-BF16.gguf",
        "dspark-m-Q8_0.gguf",
        "MTP/m-Q8_0.gguf",
        "m-Q8_0-MTP.gguf",
        "m-LoRA-F16.gguf",
        "m-mmproj-F16.gguf",
        "imatrix_mine.gguf",
    ] {
        world.hub.put("me/m", companion, &gguf(2));
    }
    world.claw("pull hf.co/me/m:Q8_0").ends(1, &["has no Q8_0 file; with --quant it offers Q4_K_XL\n"]);
    world.claw("pull hf.co/me/m").ends(0, &["Q4_K_XL"]);
    world.assert_holds(&[1]);
}

#[test]
fn a_companion_with_a_models_name_is_refused_by_its_header() {
    let world = World::new();
    for (key, value, kind) in [
        ("general.type", "adapter", "an adapter"),
        ("general.type", "imatrix", "an importance matrix"),
        ("general.architecture", "clip", "a projector"),
        ("general.architecture", "dflash", "a draft head"),
    ] {
        let (path, metadata) = (world.path("m.gguf"), [(key.to_owned(), claw_gguf::Value::Text(value.into()))]);
        claw_gguf::Writer::create(&path, &metadata, &[]).unwrap().finish().unwrap();
        world.hub.put("me/m", "m-Q8_0.gguf", &std::fs::read(path).unwrap());
        world.claw("pull hf.co/me/m").ends(1, &["m-Q8_0.gguf", kind]);
        world.assert_holds(&[]);
    }
}

#[test]
fn a_file_that_is_no_gguf_is_not_installed() {
    let world = World::new();
    world.hub.put("me/page", "page.gguf", b"<html>Sign in</html>");
    world.claw("pull hf.co/me/page").ends(1, &["page.gguf", "not a GGUF"]);
    world.assert_holds(&[]);
}

#[test]
fn a_model_that_lost_its_file_is_pulled_again() {
    let world = World::new();
    world.claw("pull qwen3:4b").ends(0, &[]);
    std::fs::remove_file(&world.models()[0]).unwrap();
    world.claw("list").ends(0, &["damaged"]);
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.assert_holds(&[0]);
}

#[test]
fn two_pulls_of_one_model_download_it_once() {
    let world = World::new();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| world.claw("pull qwen3:4b --limit-rate 200K").ends(0, &["installed"]));
        }
    });
    assert_eq!(world.hub.downloads().len(), 1);
    world.assert_holds(&[0]);
}

#[test]
fn the_users_catalog_may_name_a_folder() {
    let world = World::new();
    std::fs::create_dir_all(world.path("home/kept")).unwrap();
    std::fs::write(world.path("home/kept/mine.gguf"), gguf(1)).unwrap();
    std::fs::write(world.path("home/models.toml"), "[[model]]\nname = 'mine:1b'\nsources = ['./gone', './kept']")
        .unwrap();
    world.claw("pull mine").ends(0, &["mine:1b is installed"]);
    world.assert_holds(&[1]);
    assert!(world.path("home/kept/mine.gguf").exists());
}

#[test]
fn an_invalid_argument_gets_an_error_with_advice() {
    let world = World::new();
    world.claw("pull qwen3:4b").ends(0, &[]);
    for (line, advice) in [
        ("pull qwne3:4b", "did you mean qwen3:4b?"),
        ("pull smollm2", "smollm2:1.7b, smollm2:360m"),
        ("pull Qwen/Qwen3-4B", "hf.co/OWNER/REPO"),
        ("pull hf.co/../x", "hf.co/OWNER/REPO"),
        ("pull hf.co/a/b:Q4_0 --quant Q8_0", "only one"),
        ("pull qwen3:4b --name ../up", "cannot be a model's name"),
        ("pull hf.co/a/b --name qwen3:4b", "already the name"),
        ("use smollm3:3b", "`claw pull smollm3:3b`"),
        ("use home/config.toml", "not a GGUF"),
        ("rm smollm3:3b", "not installed"),
        ("rm ..", "not installed"),
    ] {
        world.claw(line).ends(1, &[advice]);
    }
    world.claw("pull qwen3:4b --limit-rate 0").ends(2, &["500K"]);
    world.assert_holds(&[0]);
}

#[test]
fn the_default_follows_use_and_moves_on_when_it_is_removed() {
    let world = World::new();
    world.claw("list").ends(0, &["claw pull"]);
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.claw("pull qwen3:4b --name Second").ends(0, &[]);
    assert_eq!(world.default_model().unwrap(), "qwen3:4b");
    world.claw("use second").ends(0, &["Second"]);
    world.claw("list").ends(0, &["qwen3:4b  Q4_K_M  100.0 kB  installed", "Second    Q4_K_M  100.0 kB  default"]);
    assert_eq!(world.claw("list --all").ends(0, &["smollm3:3b"]).matches("qwen3:4b ").count(), 1);
    world.claw("rm second").ends(0, &["the default model is now qwen3:4b"]);
    world.claw("rm qwen3").ends(0, &["no default model"]);
    assert_eq!(world.default_model(), None);
    world.assert_holds(&[]);
}

#[test]
fn a_file_in_place_can_be_the_default_and_is_never_deleted() {
    let world = World::new();
    std::fs::write(world.path("mine.gguf"), gguf(1)).unwrap();
    world.claw("use mine.gguf").ends(0, &[]);
    world.claw("rm mine.gguf").ends(1, &["not installed"]);
    assert_eq!(std::fs::read(world.default_model().unwrap()).unwrap(), gguf(1));
}
