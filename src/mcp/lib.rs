//! Model Context Protocol (MCP) support: a server that offers claw's tools to other programs, and a client that adds
//! their tools to claw's registry.

#[macro_use]
extern crate claw_util;

mod client;
mod config;
mod editing;
mod server;
#[cfg(test)]
mod tests;

pub use client::{Connection, connect, connect_all};
pub use config::{ServerEntry, Servers};
pub use editing::{add_servers, remove_server};
pub use server::McpServer;

#[derive(Debug, thiserror::Error)]
pub enum McpError {
    #[error(transparent)]
    Home(#[from] claw_home::HomeError),
    #[error("cannot use {file}: {fault}")]
    Config { file: std::path::PathBuf, fault: String },
    #[error("the MCP server {name} {fault}; `claw -v mcp test {name}` shows what it prints")]
    Server { name: String, fault: String },
    #[error("there is another server named {0}; choose another name, or remove that one first")]
    Taken(String),
    #[error("there is no server {0}; `claw mcp list` shows them")]
    Unknown(String),
    #[error("the MCP client broke off: {0}")]
    Client(String),
}
