//! claw turns a small local model into a dependable agent.
//!
//! This crate has the command line, and re-exports the library. The other layers are the workspace's members.

#[macro_use]
extern crate claw_util;

pub use claw_chat as chat;
pub use claw_engine as engine;

mod background_model;
mod bench;
pub mod cli;
mod embeddings;
mod eval;
mod install;
mod jsclaw;
