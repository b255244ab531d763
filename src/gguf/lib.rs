//! Reads and writes the GGUF file format without llama.cpp: enough to inspect a model before it is loaded, and to write
//! one.

mod header;
mod split;
mod value;
mod writer;

pub use header::{GgufError, Header, Tensor};
pub use split::parts;
pub use value::Value;
pub use writer::{Element, Layout, Writer};
