//! The only code that knows llama.cpp.

mod backend;
pub(crate) mod convert;
pub(crate) mod machine;

pub(crate) use backend::backend;
