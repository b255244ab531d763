//! Tests of a model that has a projector, and of models of other kinds than chat.

use std::fs;

use claw_gguf::{Element, Layout, Value, Writer};

use crate::hub::Fault;
use crate::world::{Outcome, World, gguf};

const GEMMA: &str = "lmstudio-community/gemma-3-4b-it-GGUF";
const WEIGHTS: &str = "gemma-3-4b-it-Q4_K_M.gguf";
const PROJECTOR: &str = "mmproj-model-f16.gguf";
const INSTALLED: &str = "home/models/gemma3@4b";

/// Returns a GGUF file with one tensor of 40 kB.
fn file_with<const N: usize>(metadata: [(&str, Value); N]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let tensor = Layout { name: "a".into(), shape: vec![10_000], element: Element::F32 };
    let mut writer = Writer::create(file.path(), &metadata.map(|(key, it)| (key.to_owned(), it)), &[tensor]).unwrap();
    writer.tensor(&[1; 40_000]).unwrap();
    writer.finish().unwrap();
    fs::read(file.path()).unwrap()
}

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

fn model() -> Vec<u8> {
    let template = ("tokenizer.chat_template", text("{{ messages }}"));
    file_with([("general.architecture", text("llama")), ("llama.embedding_length", Value::Int(64)), template])
}

fn projector(width: i64) -> Vec<u8> {
    file_with([
        ("general.architecture", text("clip")),
        ("clip.projector_type", text("gemma3")),
        ("clip.has_vision_encoder", Value::Bool(true)),
        ("clip.vision.projection_dim", Value::Int(width)),
    ])
}

fn bert(pooling: i64) -> Vec<u8> {
    file_with([("general.architecture", text("bert")), ("bert.pooling_type", Value::Int(pooling))])
}

/// A world whose hub holds `gemma3:4b` and its projector.
fn world() -> World {
    let world = World::new();
    world.hub.put(GEMMA, WEIGHTS, &model());
    world.hub.put(GEMMA, PROJECTOR, &projector(64));
    world.hub.put(GEMMA, "mmproj-model-f32.gguf", &gguf(1));
    world
}

/// Returns the names of the files that were downloaded since the last call.
fn downloaded(world: &World) -> Vec<String> {
    let names = world.hub.downloads().into_iter().map(|it| it.target.rsplit('/').next().unwrap().to_owned()).collect();
    world.hub.state().requests.clear();
    names
}

/// Rewrites a manifest as format 1 had it.
fn make_old(world: &World, folder: &str, chat: bool) {
    let path = world.path(folder).join("manifest.toml");
    let mut manifest: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
    manifest.retain(|key, _| !["kind", "text_only"].contains(&key));
    manifest.extend([("version".to_owned(), 1.into()), ("chat".to_owned(), chat.into())]);
    fs::write(path, manifest.to_string()).unwrap();
}

#[test]
fn both_files_are_one_model_from_pull_to_rm() {
    let world = world();
    world.claw("show gemma3:4b").ends(0, &["chat+vision"]);
    world.claw("pull gemma3:4b").ends(0, &["80.4 kB with its projector"]);
    assert_eq!(downloaded(&world), [WEIGHTS, PROJECTOR]);
    world.claw("pull gemma3:4b").ends(0, &["already installed"]);
    assert!(world.hub.state().requests.is_empty());
    world.claw("list").ends(0, &["80.4 kB  default  chat+vision"]);
    world.claw("show gemma3").ends(0, &["mmproj.gguf", "80.4 kB"]);

    let bundle = world.claw("export gemma3 -o -").assert().success().get_output().stdout.clone();
    let other = World::new();
    other.claw("import -").write_stdin(bundle).ends(0, &["80.4 kB with its projector"]);
    other.claw("verify").ends(0, &["gemma3:4b: ok"]);
    fs::write(other.path(INSTALLED).join("mmproj.gguf"), projector(65)).unwrap();
    other.claw("verify").ends(1, &["mmproj.gguf of gemma3:4b fails"]);
    other.claw("rm gemma3").ends(0, &[]);
    other.assert_holds(&[]);
}

#[test]
fn an_installed_model_gets_its_projector_without_its_weights() {
    for name in ["gemma3:4b".to_owned(), format!("hf.co/{GEMMA}")] {
        let world = world();
        world.claw(&format!("pull {name} --no-mmproj --name g")).ends(0, &["(Q4_K_M, 40.2 kB)"]);
        assert_eq!(downloaded(&world), [WEIGHTS]);
        make_old(&world, "home/models/g", true);
        let pull = format!("pull {name} --name g");
        world.claw(&format!("--offline {pull}")).ends(0, &["cannot look for its projector", "already installed"]);
        world.hub.state().faults.push_back(Fault::FlipByte);
        world.claw(&pull).ends(1, &["damaged"]);
        world.claw("verify").ends(0, &["g: ok"]);
        world.claw(&pull).ends(0, &["adding the projector", "80.4 kB with its projector"]);
        assert_eq!(downloaded(&world), [PROJECTOR, PROJECTOR]);
        world.claw("verify").ends(0, &["g: ok"]);
    }
}

#[test]
fn a_lost_projector_is_fetched_alone() {
    let world = world();
    world.claw("pull gemma3:4b").ends(0, &[]);
    fs::remove_file(world.path(INSTALLED).join("mmproj.gguf")).unwrap();
    world.claw("list").ends(0, &["damaged"]);
    world.claw("pull gemma3:4b").ends(0, &["80.4 kB with its projector"]);
    assert_eq!(downloaded(&world), [WEIGHTS, PROJECTOR, PROJECTOR]);
}

#[test]
fn the_weights_outlive_a_failed_download_of_the_projector() {
    let world = world();
    // The first fault does nothing to a download that asks for no range.
    world.hub.state().faults.extend([Fault::IgnoreRange, Fault::FlipByte]);
    world.claw("pull gemma3:4b").ends(1, &[PROJECTOR, "damaged"]);
    world.claw("pull gemma3:4b").ends(0, &["with its projector"]);
    assert_eq!(downloaded(&world), [WEIGHTS, PROJECTOR, PROJECTOR]);
}

#[test]
fn the_memory_check_counts_the_projector() {
    let world = world();
    world.hub.state().claimed_size = Some(1_000_000_000_000_000);
    world.claw("pull gemma3:4b").ends(1, &["needs about 2.0 PB"]);
    world.claw("pull gemma3:4b --force").ends(1, &["needs 2.0 PB of disk space"]);
    world.claw("pull gemma3:4b --no-mmproj").ends(1, &["needs about 1.0 PB"]);
}

#[test]
fn a_model_whose_source_has_no_fitting_projector_is_installed_without_one() {
    let world = World::new();
    world.hub.put(GEMMA, WEIGHTS, &model());
    world.claw("pull gemma3:4b").ends(0, &["found no projector for gemma3:4b", "(Q4_K_M, 40.2 kB)"]);
    world.hub.put(GEMMA, PROJECTOR, &projector(32));
    world.claw(&format!("pull hf.co/{GEMMA}")).ends(0, &["width 32, and this one has 64", "(Q4_K_M, 40.2 kB)"]);
    world.hub.state().requests.clear();
    world.claw(&format!("pull hf.co/{GEMMA}")).ends(0, &["already installed"]);
    assert!(world.hub.state().requests.is_empty());
}

#[test]
fn an_import_takes_the_projector_that_is_named_or_clearly_the_models() {
    let world = World::new();
    fs::create_dir(world.path("in")).unwrap();
    fs::write(world.path("in/a-Q8_0.gguf"), model()).unwrap();
    fs::write(world.path("in/mmproj-F16.gguf"), projector(64)).unwrap();
    world.claw("import in/a-Q8_0.gguf").ends(0, &["taking mmproj-F16.gguf", "with its projector"]);
    world.claw("import in").ends(0, &["with its projector"]);
    world.claw("import in/a-Q8_0.gguf --no-mmproj").ends(0, &["(40.2 kB)"]);

    fs::write(world.path("in/b.gguf"), model()).unwrap();
    world.claw("import in/b.gguf").ends(0, &["may be another model's", "(40.2 kB)"]);
    world.claw("import in/b.gguf --mmproj in/mmproj-F16.gguf").ends(0, &["with its projector"]);

    fs::write(world.path("narrow.gguf"), projector(32)).unwrap();
    fs::write(world.path("cut.gguf"), &projector(64)[..1000]).unwrap();
    for (file, fault) in
        [("narrow.gguf", "width 32"), ("cut.gguf", "cut short"), ("in/b.gguf", "no projector"), ("gone", "cannot read")]
    {
        world.claw(&format!("import in/b.gguf --mmproj {file}")).ends(1, &[file, fault]);
    }
    world.claw("import in --mmproj narrow.gguf").ends(1, &["goes with a GGUF file"]);
    world.claw("verify").ends(0, &["b: ok"]);
}

#[test]
fn only_a_chat_model_can_be_the_default_and_an_old_manifest_gets_its_kind() {
    let world = World::new();
    let whisper = file_with([("general.architecture", text("whisper"))]);
    for (kind, bytes, work) in [
        ("embedding", bert(1), "makes embeddings"),
        ("reranker", bert(4), "reranks documents"),
        ("speech", whisper, "transcribes speech"),
    ] {
        fs::write(world.path(&format!("{kind}.gguf")), bytes).unwrap();
        world.claw(&format!("import {kind}.gguf")).ends(0, &[]);
        make_old(&world, &format!("home/models/{kind}"), false);
        world.claw("list").ends(0, &[&format!("installed  {kind} ")]);
        world.claw(&format!("use {kind}")).ends(1, &[&format!("{kind} only {work}"), "does not chat"]);
        world.claw(&format!("run --model {kind} Hello")).ends(1, &[&format!("only {work}"), "does not chat"]);
    }
    assert_eq!(world.default_model(), None);
}

#[test]
fn a_bundle_of_format_1_is_imported() {
    use sha2::{Digest, Sha256};
    let (world, weights) = (World::new(), bert(1));
    let (sum, bytes) = (claw_util::hex(&Sha256::digest(&weights)), weights.len());
    let contents = format!(
        "version = 1\n[[model]]\nversion = 1\nname = 'old'\norigin = 'old'\nsource = 'hf.co/me/old'\nchat = false\n\
         files = ['m.gguf']\nbytes = {bytes}\n[model.entry]\nname = 'old'\n\
         [[file]]\npath = 'models/old/m.gguf'\nbytes = {bytes}\nsha256 = '{sum}'\n"
    );
    let sums = format!("{}  bundle.toml\n{sum}  models/old/m.gguf\n", claw_util::hex(&Sha256::digest(&contents)));
    fs::create_dir_all(world.path("old/models/old")).unwrap();
    for (file, bytes) in [("bundle.toml", contents.into()), ("SHA256SUMS", sums.into()), ("models/old/m.gguf", weights)]
    {
        fs::write::<_, Vec<u8>>(world.path("old").join(file), bytes).unwrap();
    }
    world.claw("import old").ends(0, &["old is installed"]);
    world.claw("list").ends(0, &["installed  embedding"]);
    world.claw("verify").ends(0, &["old: ok"]);
}
