//! Tests of importing safetensors. llama.cpp must give the same logits and tokens as the original model.

use std::sync::LazyLock;

use candle_core::DType;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::token::LlamaToken;
use serde_json::json;

use crate::tiny::{Tiny, byte_level, sentence_piece, splitting};
use crate::world::{Outcome, World, files_in};

static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
    let mut backend = LlamaBackend::init().unwrap();
    backend.void_logs();
    backend
});

fn llama() -> Tiny {
    Tiny::new("llama", DType::BF16)
}

fn import(tiny: &Tiny) -> (World, LlamaModel) {
    let world = World::new();
    tiny.save(&world.path("tiny"));
    world.claw("pull ./tiny --quant f16").ends(0, &["tiny is installed (F16"]);
    let params = LlamaModelParams::default().with_n_gpu_layers(0);
    let model = LlamaModel::load_from_file(&BACKEND, &world.models()[0], &params).unwrap();
    (world, model)
}

fn publish(world: &World, tiny: &Tiny) {
    tiny.save(&world.path("upload"));
    for file in files_in(&world.path("upload")) {
        world.hub.put("me/tiny", file.file_name().unwrap().to_str().unwrap(), &std::fs::read(&file).unwrap());
    }
}

#[track_caller]
fn assert_logits_agree(tiny: &Tiny) {
    let (_world, model) = import(tiny);
    let tokens: Vec<u32> = (0..24).map(|position| 5 + position * 11).collect();
    let params = LlamaContextParams::default().with_n_threads(1).with_n_threads_batch(1);
    let mut context = model.new_context(&BACKEND, params).unwrap();
    let mut batch = LlamaBatch::new(tokens.len(), 1);
    batch.add_sequence(&tokens.iter().map(|&id| LlamaToken(id as i32)).collect::<Vec<_>>(), 0, false).unwrap();
    context.decode(&mut batch).unwrap();
    let (ours, theirs) = (context.get_logits_ith(tokens.len() as i32 - 1), tiny.logits(&tokens).unwrap());
    assert_eq!(ours.len(), theirs.len());
    // The logits have a spread of about 1.
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!((ours - theirs).abs() < 0.03, "{ours} is not {theirs}");
    }
}

#[test]
fn llama_keeps_its_logits() {
    assert_logits_agree(&llama());
}

#[test]
fn smollm3_keeps_its_logits() {
    assert_logits_agree(&Tiny::new("smollm3", DType::BF16));
}

#[test]
fn qwen2_keeps_its_logits() {
    assert_logits_agree(&Tiny::new("qwen2", DType::F16));
}

#[test]
fn qwen3_keeps_its_logits() {
    assert_logits_agree(&Tiny::new("qwen3", DType::F32));
}

#[test]
fn scaled_rope_keeps_its_logits() {
    let llama3 = json!({
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 32,
    });
    for scaling in [llama3, json!({"type": "linear", "factor": 4})] {
        let mut tiny = llama();
        tiny.config["rope_scaling"] = scaling;
        assert_logits_agree(&tiny);
    }
}

#[test]
fn each_kind_of_tokenizer_splits_unseen_text_as_the_original_does() {
    let gpt2 = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let smollm = json!({"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true}, gpt2]});
    let mut whole_words = byte_level(splitting(3));
    whole_words["model"]["ignore_merges"] = json!(true);
    whole_words["model"]["vocab"]["Ġunmerged"] = json!(265);
    let mut tokenizers = [splitting(1), splitting(3), smollm, gpt2].map(byte_level).to_vec();
    tokenizers.extend([whole_words, sentence_piece()]);
    for tokenizer in tokenizers {
        let original: tokenizers::Tokenizer = tokenizer.to_string().parse().unwrap();
        let (_world, model) = import(&Tiny { tokenizer, ..llama() });
        let text = "there  the 91212 unmerged a_s three, 🙂</s>";
        let ours: Vec<_> = model.vocab().tokenize(text.as_bytes(), true, true).iter().map(|id| id.0 as u32).collect();
        assert_eq!(ours, original.encode(text, true).unwrap().get_ids());
    }
}

#[test]
fn the_name_the_template_and_the_last_token_are_carried_over() {
    let (world, model) = import(&llama());
    let value = |key| model.meta_val_str(key).unwrap();
    let keys = ["general.name", "tokenizer.chat_template", "tokenizer.ggml.eos_token_id"];
    assert_eq!(keys.map(value), ["tiny", "{{ messages }}", "1"]);
    assert_eq!(world.default_model().unwrap(), "tiny");
}

#[test]
fn a_small_model_from_the_hub_becomes_q8_0_and_leaves_no_download() {
    let world = World::new();
    publish(&world, &llama());
    world.hub.put("me/tiny", "consolidated.safetensors", b"a second copy");
    world.claw("pull hf.co/me/tiny").ends(0, &["Q8_0"]);
    world.claw("pull hf.co/me/tiny:Q4_K_M").ends(0, &["Q4_K_M"]);
    let load = |path| LlamaModel::load_from_file(&BACKEND, path, &LlamaModelParams::default()).unwrap();
    let kinds: Vec<_> =
        world.models().into_iter().map(|path| load(path).meta_val_str("general.file_type").unwrap()).collect();
    assert_eq!(kinds, ["7", "15"]);
    assert!(files_in(&world.path("home/downloads")).is_empty());
    assert!(!world.hub.downloads().iter().any(|request| request.target.contains("consolidated")));
}

#[test]
fn what_cannot_be_converted_is_refused_before_any_weights_are_downloaded() {
    let (mut unknown, mut lowercasing, mut cramped) = (llama(), llama(), llama());
    unknown.config["model_type"] = json!("mamba");
    lowercasing.tokenizer["normalizer"] = json!({"type": "Lowercase"});
    cramped.config["vocab_size"] = json!(100);
    for (tiny, flags, reason) in [
        (unknown, "", "its architecture is mamba"),
        (lowercasing, "", "would not split text"),
        (cramped, "", "only 100 tokens"),
        (llama(), " --quant IQ1_S", "Q4_K_M"),
    ] {
        let world = World::new();
        publish(&world, &tiny);
        world.claw(&format!("pull hf.co/me/tiny{flags}")).ends(1, &[reason]);
        assert!(!world.hub.downloads().iter().any(|request| request.target.ends_with(".safetensors")));
        world.assert_holds(&[]);
    }
}

#[test]
fn weights_that_disagree_with_the_settings_install_nothing() {
    let (mut short, mut long, mut narrow) = (llama(), llama(), llama());
    short.weights.remove("model.layers.2.mlp.up_proj.weight");
    long.config["num_hidden_layers"] = json!(3);
    narrow.config["intermediate_size"] = json!(64);
    let world = World::new();
    for (tiny, reason) in
        [(short, "no tensor model.layers.2.mlp.up_proj"), (long, "model.layers.3"), (narrow, "[96, 64]")]
    {
        tiny.save(&world.path("tiny"));
        world.claw("pull tiny").ends(1, &[reason]);
        world.assert_holds(&[]);
    }
}

#[test]
fn a_file_that_is_cut_short_or_missing_is_named() {
    let world = World::new();
    for file in ["model-00002-of-00002.safetensors", "config.json", "tokenizer.json"] {
        llama().save(&world.path("tiny"));
        let path = world.path("tiny").join(file);
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        world.claw("pull tiny").ends(1, &[file]);
        std::fs::remove_file(path).unwrap();
        world.claw("pull tiny").ends(1, &[file]);
    }
    world.assert_holds(&[]);
}

#[test]
fn files_saved_on_windows_give_the_same_model() {
    let (world, _) = import(&llama());
    for file in files_in(&world.path("tiny")).iter().filter(|file| file.extension().is_some_and(|kind| kind == "json"))
    {
        let text = format!("\u{feff}{}", std::fs::read_to_string(file).unwrap().replace('\n', "\r\n"));
        std::fs::write(file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    }
    world.claw("pull tiny --quant F16 --name windows").ends(0, &[]);
    let models: Vec<_> = world.models().iter().map(|file| std::fs::read(file).unwrap()).collect();
    assert!(models[0] == models[1]);
}
