//! The ways to reach a server: a program's stdin and stdout, streamable HTTP, and the older HTTP with SSE.

mod process;
mod remote;
mod sse;

pub(crate) use process::Process;
pub(crate) use remote::Remote;
pub(crate) use sse::SseTransport;
