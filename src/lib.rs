//! claw turns a small local model into a dependable agent.
//!
//! The modules are listed in layers: each imports only from those above it.

pub mod chat;

mod gguf;

mod home;

pub mod dialect;

pub mod engine;

pub mod tools;
mod store;

pub mod cli;

#[cfg(test)]
mod testing;
