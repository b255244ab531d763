//! Evaluates a batch of an image's embeddings, for which llama-cpp-2 has no call.

use std::num::NonZeroI32;
use std::ops::Range;

use llama_cpp_2::DecodeError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_sys_2 as sys;

use super::mtmd::Chunk;

/// An image chunk that the model can read.
#[derive(Clone, Copy)]
pub struct EncodedChunk<'a> {
    pub(super) chunk: Chunk<'a>,
    pub(super) embeddings: &'a [f32],
    /// False if the whole chunk must be in one batch.
    pub is_causal: bool,
}

impl EncodedChunk<'_> {
    pub fn tokens(&self) -> usize {
        self.chunk.tokens()
    }

    /// Adds the embeddings in `rows` to a slot in which the chunk starts at the position `first`.
    pub fn decode(
        &self,
        context: &mut LlamaContext,
        slot: usize,
        first: usize,
        rows: Range<usize>,
    ) -> Result<(), DecodeError> {
        assert!(rows.len() <= context.n_ubatch() as usize);
        let (context, width) = (pointer_of(context), self.embeddings.len() / self.tokens());
        // SAFETY: this thread has the context to itself, the batch has room for the rows, and each has `width` values.
        let status = unsafe {
            let batch = sys::llama_batch_ext_init(context);
            for row in rows {
                let data = self.embeddings[row * width..][..width].as_ptr();
                let embedding = sys::llama_embd { data, n_rows: 1, n_embd: width };
                let index = sys::llama_batch_ext_add_embd(batch, slot as i32, embedding);
                sys::llama_batch_ext_set_pos(batch, index, self.chunk.position(first, row).as_ptr());
            }
            sys::llama_set_causal_attn(context, self.is_causal);
            let status = sys::llama_process(context, sys::LLAMA_PROCESS_TYPE_DECODE, batch);
            sys::llama_set_causal_attn(context, true);
            sys::llama_batch_ext_free(batch);
            status
        };
        NonZeroI32::new(status).map_or(Ok(()), |status| Err(status.into()))
    }
}

/// Returns llama.cpp's own pointer. The version of llama-cpp-2 that Cargo.toml pins gives it out only by `Debug`.
fn pointer_of(context: &mut LlamaContext) -> *mut sys::llama_context {
    let text = format!("{context:?}");
    let digits = text.strip_prefix("LlamaContext { context: 0x").and_then(|rest| rest.strip_suffix(" }"));
    let address = digits.and_then(|digits| usize::from_str_radix(digits, 16).ok());
    std::ptr::with_exposed_provenance_mut(address.expect("the tests of images check this"))
}
