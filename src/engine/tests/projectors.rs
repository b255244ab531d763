//! Tiny projectors with random weights. They see nothing, but each image gets embeddings of its own, in no time.

use claw_gguf::{Element, Layout, Value, Writer};

use super::*;

const WIDTH: usize = 32;
const PATCH: usize = 4;
const SIDE: usize = 64;

#[derive(Clone, Copy)]
pub enum Design {
    /// Every image takes 256 tokens, which attend to each other.
    Gemma3,
    /// An image takes a token for each square of 8 pixels, and M-RoPE positions if the model has them.
    Qwen3,
}

/// Writes a projector into `folder` for a model whose embeddings have `output` values.
pub fn write(folder: &Path, design: Design, output: usize) -> PathBuf {
    let mut shapes = vec![
        ("v.patch_embd.weight", vec![PATCH, PATCH, 3, WIDTH]),
        ("v.patch_embd.bias", vec![WIDTH]),
        ("v.position_embd.weight", vec![WIDTH, (SIDE / PATCH).pow(2)]),
        ("v.blk.0.attn_qkv.weight", vec![WIDTH, 3 * WIDTH]),
        ("v.blk.0.attn_qkv.bias", vec![3 * WIDTH]),
        ("v.blk.0.attn_out.weight", vec![WIDTH, WIDTH]),
        ("v.blk.0.ffn_up.weight", vec![WIDTH, 2 * WIDTH]),
        ("v.blk.0.ffn_down.weight", vec![2 * WIDTH, WIDTH]),
    ];
    let (kind, own_shapes) = match design {
        Design::Gemma3 => (
            "gemma3",
            vec![("mm.input_projection.weight", vec![output, WIDTH]), ("mm.soft_emb_norm.weight", vec![WIDTH])],
        ),
        Design::Qwen3 => (
            "qwen3vl_merger",
            vec![
                ("v.patch_embd.weight.1", vec![PATCH, PATCH, 3, WIDTH]),
                ("mm.0.weight", vec![4 * WIDTH, WIDTH]),
                ("mm.0.bias", vec![WIDTH]),
                ("mm.2.weight", vec![WIDTH, output]),
                ("mm.2.bias", vec![output]),
            ],
        ),
    };
    shapes.extend(own_shapes);

    let count = |count: usize| Value::Int(count as i64);
    let halves = Value::List(vec![Value::Float(0.5); 3]);
    let metadata = [
        ("general.architecture", Value::Text("clip".into())),
        ("clip.has_vision_encoder", Value::Bool(true)),
        ("clip.use_gelu", Value::Bool(true)),
        ("clip.projector_type", Value::Text(kind.into())),
        ("clip.vision.embedding_length", count(WIDTH)),
        ("clip.vision.feed_forward_length", count(2 * WIDTH)),
        ("clip.vision.block_count", count(1)),
        ("clip.vision.attention.head_count", count(1)),
        ("clip.vision.attention.layer_norm_epsilon", Value::Float(1e-6)),
        ("clip.vision.projection_dim", count(output)),
        ("clip.vision.projector.scale_factor", count(1)),
        ("clip.vision.image_size", count(SIDE)),
        ("clip.vision.patch_size", count(PATCH)),
        ("clip.vision.image_mean", halves.clone()),
        ("clip.vision.image_std", halves),
    ];
    let layout = |(name, shape): (&str, _)| Layout { name: name.to_owned(), shape, element: Element::F32 };
    let (path, tensors) = (folder.join(format!("{kind}.gguf")), Vec::from_iter(shapes.into_iter().map(layout)));
    let mut writer = Writer::create(&path, &metadata.map(|(key, value)| (key.to_owned(), value)), &tensors).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for tensor in tensors {
        let weights = (0..tensor.bytes() / 4).flat_map(|_| ((random.f32() - 0.5) / 2.0).to_le_bytes());
        writer.tensor(&weights.collect::<Vec<_>>()).unwrap();
    }
    writer.finish().unwrap();
    path
}
