//! llama.cpp's multimodal library, mtmd.
//!
//! llama-cpp-2's wrapper encodes and decodes a whole prompt in one call, and keeps the embeddings to itself. The engine
//! has to keep them, and to decode them a batch at a time, so it calls the C functions.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Mutex;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_sys_2 as sys;

use crate::backend::loading;
use claw_util::locked;

type IsWanted = Box<dyn Fn() -> bool>;

thread_local! {
    /// Tells whether anyone still waits for what this thread encodes.
    static IS_WANTED: RefCell<IsWanted> = RefCell::new(Box::new(|| true));
}

/// A loaded projector.
pub struct Mtmd {
    context: NonNull<sys::mtmd_context>,
    /// Number of values in an embedding.
    width: usize,
    encoding: Mutex<()>,
}

// SAFETY: mtmd's tokenizer may run on any thread at any time, and `encoding` keeps the encoder to one.
unsafe impl Send for Mtmd {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mtmd {}

#[derive(Clone, Copy)]
pub struct Options {
    pub threads: usize,
    /// The index of a GPU in llama.cpp's device list.
    pub gpu: Option<usize>,
    /// Limit on the tokens of an image, for a projector that takes images of any size.
    pub max_tokens: Option<usize>,
}

/// What an image becomes in a prompt: one chunk of embeddings for each tile, and the text tokens around them.
pub struct Chunks(NonNull<sys::mtmd_input_chunks>);

// SAFETY: this is plain data that belongs to no thread.
unsafe impl Send for Chunks {}

#[derive(Clone, Copy)]
pub struct Chunk<'a>(&'a sys::mtmd_input_chunk);

impl Mtmd {
    /// # Safety
    ///
    /// `model` must outlive the result.
    pub unsafe fn load(path: &Path, model: &LlamaModel, options: Options) -> Result<Self, String> {
        let name = path.to_str().and_then(|name| CString::new(name).ok()).ok_or("its path is not UTF-8")?;
        // SAFETY: `LlamaModel` is a transparent wrapper of its pointer, and the index is from the same device list.
        unsafe {
            let model = std::ptr::from_ref(model).cast::<*const sys::llama_model>().read();
            let params = sys::mtmd_context_params {
                use_gpu: options.gpu.is_some(),
                device: options.gpu.map_or(null_mut(), |index| sys::ggml_backend_dev_get(index)),
                n_threads: options.threads as i32,
                image_max_tokens: options.max_tokens.map_or(-1, |tokens| tokens as i32),
                // The buffers then grow to the size of the images that really come.
                warmup: false,
                print_timings: false,
                cb_eval: Some(after_each_layer),
                ..sys::mtmd_context_params_default()
            };
            let load = || NonNull::new(sys::mtmd_init_from_file(name.as_ptr(), model, params)).ok_or("it is damaged");
            let width = sys::llama_model_n_embd_inp(model) as usize;
            Ok(Self { context: loading(path, load)?, width, encoding: Mutex::default() })
        }
    }

    /// False if the embeddings of a chunk attend to each other in both directions, and so must be in one batch.
    pub fn is_causal(&self) -> bool {
        // SAFETY: the context is valid, and no chunk stands for an image.
        unsafe { !sys::mtmd_decode_use_non_causal(self.context.as_ptr(), null()) }
    }

    /// Scales and cuts an image. Without `pixels` that takes no time, and the chunks cannot be encoded.
    ///
    /// # Panics
    ///
    /// Panics unless there are three bytes for each pixel.
    pub fn chunks(&self, (width, height): (u32, u32), pixels: Option<&[u8]>) -> Option<Chunks> {
        assert!(pixels.is_none_or(|pixels| pixels.len() == width as usize * height as usize * 3));
        // SAFETY: the size of the pixels was checked, and mtmd keeps no pointer to the bitmap or the part.
        unsafe {
            let chunks = Chunks(NonNull::new(sys::mtmd_input_chunks_init())?);
            let bitmap = sys::mtmd_bitmap_init(width, height, pixels.map_or(null(), <[u8]>::as_ptr));
            let part = sys::mtmd_input_part { text: null(), bitmap };
            let parts = [&raw const part];
            let status =
                sys::mtmd_tokenize_from_parts(self.context.as_ptr(), chunks.0.as_ptr(), parts.as_ptr(), 1, false);
            sys::mtmd_bitmap_free(bitmap);
            (status == 0).then_some(chunks)
        }
    }

    /// Returns the embeddings of each image chunk. Returns `None` on failure, or soon after `is_wanted` turns false.
    pub fn encode(&self, chunks: &Chunks, is_wanted: impl Fn() -> bool + 'static) -> Option<Vec<Vec<f32>>> {
        let _alone = locked(&self.encoding);
        IS_WANTED.set(Box::new(is_wanted));
        // SAFETY: this thread has the encoder to itself. After a success, the output has a row for each token.
        let encode = |chunk: Chunk| unsafe {
            let status = sys::mtmd_encode_chunk(self.context.as_ptr(), chunk.0);
            let output = sys::mtmd_get_output_embd(self.context.as_ptr());
            let is_complete = status == 0 && is_still_wanted();
            is_complete.then(|| std::slice::from_raw_parts(output, chunk.tokens() * self.width).to_vec())
        };
        chunks.images().map(encode).collect()
    }
}

impl Drop for Mtmd {
    fn drop(&mut self) {
        // SAFETY: this value owns the context.
        unsafe { sys::mtmd_free(self.context.as_ptr()) }
    }
}

/// ggml first asks of each node whether to pause after it, and at a pause whether to go on.
unsafe extern "C" fn after_each_layer(node: *mut sys::ggml_tensor, is_asking: bool, _: *mut c_void) -> bool {
    // SAFETY: ggml passes a valid node.
    if is_asking { unsafe { (*node).op == sys::GGML_OP_FLASH_ATTN_EXT } } else { is_still_wanted() }
}

fn is_still_wanted() -> bool {
    IS_WANTED.with_borrow(|is_wanted| is_wanted())
}

impl Chunks {
    pub fn iter(&self) -> impl Iterator<Item = Chunk<'_>> {
        // SAFETY: the list is valid, and owns a chunk at each of these indices.
        unsafe {
            let indices = 0..sys::mtmd_input_chunks_size(self.0.as_ptr());
            indices.map(|index| Chunk(&*sys::mtmd_input_chunks_get(self.0.as_ptr(), index)))
        }
    }

    pub fn images(&self) -> impl Iterator<Item = Chunk<'_>> {
        self.iter().filter(|chunk| chunk.text().is_none())
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        // SAFETY: this value owns the list.
        unsafe { sys::mtmd_input_chunks_free(self.0.as_ptr()) }
    }
}

impl<'a> Chunk<'a> {
    /// Returns the tokens of a text chunk, or `None` for an image chunk.
    pub fn text(self) -> Option<&'a [LlamaToken]> {
        let mut count = 0;
        // SAFETY: the chunk is valid and owns the tokens, and `LlamaToken` is a transparent wrapper.
        unsafe {
            let tokens = sys::mtmd_input_chunk_get_tokens_text(self.0, &raw mut count);
            (!tokens.is_null()).then(|| std::slice::from_raw_parts(tokens.cast(), count))
        }
    }

    pub fn tokens(self) -> usize {
        // SAFETY: the chunk is valid.
        unsafe { sys::mtmd_input_chunk_get_n_tokens(self.0) }
    }

    pub fn positions(self) -> usize {
        // SAFETY: the chunk is valid.
        unsafe { sys::mtmd_input_chunk_get_n_pos(self.0) as usize }
    }

    /// Returns the position of an embedding in M-RoPE's four dimensions, for an image chunk that starts at `first`.
    /// Other models read only the first dimension.
    pub fn position(self, first: usize, index: usize) -> [i32; 4] {
        assert!(self.text().is_none());
        // SAFETY: this is a valid image chunk.
        let at = unsafe {
            sys::mtmd_image_tokens_get_decoder_pos(sys::mtmd_input_chunk_get_tokens_image(self.0), first as i32, index)
        };
        [at.t, at.y, at.x, at.z].map(|position| position as i32)
    }
}
