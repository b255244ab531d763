//! llama.cpp's process-wide state.

use std::sync::LazyLock;

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::{LogOptions, send_logs_to_tracing};

/// Starts llama.cpp on first use, with its logs sent to `tracing`.
pub fn backend() -> &'static LlamaBackend {
    static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
        send_logs_to_tracing(LogOptions::default());
        LlamaBackend::init().expect("only this function starts llama.cpp")
    });
    &BACKEND
}
