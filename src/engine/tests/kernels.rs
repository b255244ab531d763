//! Holds claw's kernels to ggml's: node by node on random tensors, and as a whole on a real model.

use fastrand::Rng;
use llama_cpp_sys_2 as sys;

use super::*;
use crate::kernels::{Compute, Isa};
use crate::testing::small_model;
use crate::timing::{Batches, divergence};

type Node = *mut sys::ggml_tensor;

/// A ggml context that holds its tensors' data.
struct Graph(*mut sys::ggml_context);

impl Graph {
    fn new() -> Self {
        backend();
        let params = sys::ggml_init_params { mem_size: 32 << 20, mem_buffer: std::ptr::null_mut(), no_alloc: false };
        // SAFETY: ggml allocates the memory itself.
        Self(unsafe { sys::ggml_init(params) })
    }

    /// Adds a tensor, whose values ggml converts to `kind`.
    fn tensor(
        &self,
        kind: sys::ggml_type,
        [columns, rows, planes]: [usize; 3],
        value: impl FnMut(usize) -> f32,
    ) -> Node {
        let values: Vec<_> = (0..columns * rows * planes).map(value).collect();
        let [columns, rows, planes] = [columns, rows, planes].map(|size| size as i64);
        // SAFETY: the new tensor has as many elements as `values`.
        unsafe {
            let tensor = sys::ggml_new_tensor_3d(self.0, kind, columns, rows, planes);
            sys::ggml_quantize_chunk(
                kind,
                values.as_ptr(),
                (*tensor).data,
                0,
                rows * planes,
                columns,
                std::ptr::null(),
            );
            tensor
        }
    }

    fn evaluate(&self, node: Node, compute: Compute) -> Vec<f32> {
        // SAFETY: `node` is a dense `f32` tensor of this context, and the backend is freed after its one use.
        unsafe {
            let graph = sys::ggml_new_graph(self.0);
            sys::ggml_build_forward_expand(graph, node);
            let backend = sys::ggml_backend_init_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU, std::ptr::null());
            assert_eq!(compute.during(|| sys::ggml_backend_graph_compute(backend, graph)), sys::GGML_STATUS_SUCCESS);
            sys::ggml_backend_free(backend);
            std::slice::from_raw_parts((*node).data.cast(), sys::ggml_nelements(node) as usize).to_vec()
        }
    }

    /// Returns, for each instruction set, the size of the kernels' difference from ggml relative to that of ggml's
    /// result.
    fn errors(&self, node: Node) -> Vec<f64> {
        let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|it| f64::from(it).powi(2)).sum::<f64>().sqrt();
        let error = |isa| {
            let actual = self.evaluate(node, Compute::Kernels { isa, threads: 4 });
            let expected = self.evaluate(node, Compute::Llama);
            norm(&mut actual.iter().zip(&expected).map(|(one, other)| one - other))
                / norm(&mut expected.iter().copied())
        };
        Isa::available().into_iter().map(error).collect()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: no tensor of the context is used after this.
        unsafe { sys::ggml_free(self.0) };
    }
}

fn noise(random: &mut Rng, scale: f32) -> impl FnMut(usize) -> f32 {
    move |_| (random.f32() - 0.5) * scale
}

/// Builds attention as llama.cpp does, over a cache in which the heads of a position lie side by side.
fn attention(graph: &Graph, random: &mut Rng, soft_cap: f32) -> Node {
    let kind = [sys::GGML_TYPE_F16, sys::GGML_TYPE_Q8_0][random.usize(..2)];
    let (size, kv_heads, tokens) = (32 * random.usize(1..=4), random.usize(1..=3), random.usize(1..=9));
    let (heads, past) = (kv_heads * random.usize(1..=4), random.usize(1..240));
    let queries = graph.tensor(sys::GGML_TYPE_F32, [size, heads, tokens], noise(random, 4.0));
    let [keys, values] = [(); 2].map(|()| graph.tensor(kind, [size, kv_heads, 256], noise(random, 2.0)));
    let causal = |index: usize| if index % 256 <= past + index / 256 { 0.0 } else { f32::NEG_INFINITY };
    let mask = graph.tensor(sys::GGML_TYPE_F16, [256, tokens, 1], causal);
    // SAFETY: the tensors belong to this context, and their shapes agree.
    unsafe {
        let [queries, keys, values] = [queries, keys, values].map(|it| sys::ggml_permute(graph.0, it, 0, 2, 1, 3));
        sys::ggml_flash_attn_ext(graph.0, queries, keys, values, mask, 0.2, 0.0, soft_cap)
    }
}

#[test]
fn a_matrix_product_equals_that_of_ggml() {
    for seed in 0..60 {
        let (graph, mut random) = (Graph::new(), Rng::with_seed(seed));
        let kind =
            [sys::GGML_TYPE_Q4_K, sys::GGML_TYPE_Q5_K, sys::GGML_TYPE_Q6_K, sys::GGML_TYPE_Q8_0][seed as usize % 4];
        let columns = if kind == sys::GGML_TYPE_Q8_0 { 32 * random.usize(1..20) } else { 256 * random.usize(1..4) };
        let (rows, tokens, planes) = (random.usize(20..90), random.usize(1..12), random.usize(1..3));
        let [weight_scale, input_scale] = [random.i32(-2..4), random.i32(-1..6)].map(|power| 10_f32.powi(power));
        let weights = graph.tensor(kind, [columns, rows, 1], noise(&mut random, weight_scale));
        let input = graph.tensor(sys::GGML_TYPE_F32, [columns, tokens, planes], noise(&mut random, input_scale));
        // SAFETY: the tensors belong to this context, and their rows are equally long.
        let product = unsafe { sys::ggml_mul_mat(graph.0, weights, input) };
        // For Q8_0, ggml rounds the input's scales to f16. An input that lies halfway may also round either way.
        for error in graph.errors(product) {
            assert!(error > 0.0 && error < 1e-3, "seed {seed}: {error}");
        }
    }
}

#[test]
fn attention_equals_that_of_ggml() {
    for seed in 0..30 {
        let graph = Graph::new();
        // ggml rounds the queries to the cache's type, and may sum the values as f16.
        for error in graph.errors(attention(&graph, &mut Rng::with_seed(seed), 0.0)) {
            assert!(error > 0.0 && error < 1e-2, "seed {seed}: {error}");
        }
    }
}

#[test]
fn attention_over_any_number_of_patches_without_a_mask_equals_that_of_ggml() {
    for patches in [1, 20, 64, 141] {
        let (graph, mut random) = (Graph::new(), Rng::with_seed(1));
        let kinds = [sys::GGML_TYPE_F32, sys::GGML_TYPE_F16, sys::GGML_TYPE_F16];
        let [queries, keys, values] = kinds.map(|kind| graph.tensor(kind, [64, patches, 3], noise(&mut random, 2.0)));
        // SAFETY: the tensors belong to this context, and their shapes agree.
        let node =
            unsafe { sys::ggml_flash_attn_ext(graph.0, queries, keys, values, std::ptr::null_mut(), 0.2, 0.0, 0.0) };
        // A single patch is its own result.
        for error in graph.errors(node) {
            assert!((error > 0.0 || patches == 1) && error < 1e-2, "{patches} patches: {error}");
        }
    }
}

#[test]
fn attention_with_a_soft_cap_is_left_to_ggml() {
    let graph = Graph::new();
    let errors = graph.errors(attention(&graph, &mut Rng::with_seed(1), 2.0));
    assert_eq!(errors, vec![0.0; Isa::available().len()]);
}

#[test]
fn a_real_model_predicts_the_same_with_either_kernels() {
    let text = "The heron stands in the grey canal, and the barges pass with coal and grain. The lock keeper counts \
        them, one and all, and writes their names down in the rain.";
    let [own, llama] = [false, true].map(|no_kernels| {
        Batches::new(small_model(), &Settings { no_kernels, ..settings() }).unwrap().logprobs(text, usize::MAX)
    });
    let divergence = divergence(&llama, &own);
    assert_eq!(divergence > 0.0, crate::kernels::best().is_some());
    assert!(divergence < 0.01, "{divergence}");
}

#[tokio::test]
async fn a_prompt_that_was_cached_with_other_kernels_is_not_reused() {
    let folder = tempfile::tempdir().unwrap();
    let cache_dir = Some(PromptCacheDir { folder: folder.path().to_owned(), bytes: u64::MAX });
    let mut cached = Vec::new();
    for no_kernels in [false, true, false] {
        let settings = Settings { cache_dir: cache_dir.clone(), no_draft: true, no_kernels, ..settings() };
        let engine = Engine::load(small_model(), &settings).unwrap();
        cached.push(
            hear(engine.chat(asking(&"Count the herons. ".repeat(60), 1))).await.unwrap().usage.cached_tokens > 0,
        );
    }
    assert_eq!(cached, [false, crate::kernels::best().is_none(), true]);
}
