//! The GGUF file format, without llama.cpp: enough to judge a model before it is loaded, and to write one.

mod header;
mod value;
mod writer;

pub use header::{GgufError, Header};
pub use value::Value;
pub use writer::{Element, Layout, Writer};
