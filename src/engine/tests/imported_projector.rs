//! Checks the projector of `smolvlm:256m`, as claw imports it.

use claw_chat::Image;

use super::embeddings::cosine;
use super::*;
use crate::testing::vision_model;

#[test]
fn its_matrices_are_quantised_and_its_tables_are_exact() {
    let header = Header::read(&vision_model().1).unwrap();
    let kind = |name: &str| header.tensors.iter().find(|tensor| tensor.name == name).unwrap().kind;
    assert_eq!(kind("v.blk.11.ffn_up.weight"), claw_gguf::Element::Q8_0 as u32);
    assert_eq!(kind("v.position_embd.weight"), claw_gguf::Element::F32 as u32);
    assert_eq!(header.count("clip.vision.projection_dim"), Some(576));
}

/// Returns all embeddings of each image, one after the other.
fn embed(settings: &Settings, images: &[Image]) -> Vec<Vec<f32>> {
    let engine = Engine::load(&vision_model().0, settings).unwrap();
    let encoder = engine.shared.projector.as_ref().unwrap().encoder().unwrap();
    images.iter().map(|image| encoder.encode(image, || true).unwrap().concat()).collect()
}

#[test]
#[ignore = "scripts/check-projector gives it the files"]
fn its_embeddings_agree_with_those_of_a_reference() {
    let files = std::env::var("CLAW_TEST_FILES").unwrap();
    let files: Vec<_> = files.lines().map(PathBuf::from).collect();
    let (reference, files) = files.split_first().unwrap();
    let images: Vec<_> = files.iter().map(|file| Image::open(file).unwrap()).collect();
    assert!(!images.is_empty());

    let ours = embed(&Settings { projector: Some(vision_model().1), ..Settings::default() }, &images);
    let plain = Settings { projector: Some(reference.clone()), no_kernels: true, ..Settings::default() };
    let width = Header::read(reference).unwrap().count("clip.vision.projection_dim").unwrap() as usize;
    let mut lowest = 1.0_f32;
    for ((ours, theirs), file) in ours.iter().zip(embed(&plain, &images)).zip(files) {
        assert_eq!(ours.len(), theirs.len());
        let by_token = ours.chunks(width).zip(theirs.chunks(width)).map(|(ours, theirs)| cosine(ours, theirs));
        let (whole, worst, tokens) = (cosine(ours, &theirs), by_token.fold(1.0, f32::min), ours.len() / width);
        println!("{}: cosine {whole:.5}; {worst:.5} for the worst of {tokens} tokens", file.display());
        assert!(whole.is_finite());
        lowest = lowest.min(whole);
    }
    assert!(lowest >= 0.99, "{lowest}");
}
