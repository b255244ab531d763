//! Model Context Protocol (MCP) support: a server that offers claw's tools to other programs, and a client that adds
//! their tools to claw's registry.

#[macro_use]
extern crate claw_util;

mod client;
mod config;
mod fault;
mod oauth;
mod server;
mod session;
mod supervisor;
#[cfg(test)]
mod tests;
mod tool;
mod transport;

pub use client::{Connection, connect, connect_in};
pub use config::{Input, OAuthSettings, ServerEntry, Servers, add_servers, import, set_input_values, update_server};
pub use fault::Fault;
pub use oauth::{Callback, Login, logout};
pub use server::McpServer;

#[derive(Debug, thiserror::Error)]
pub enum McpError {
    #[error(transparent)]
    Home(#[from] claw_home::HomeError),
    #[error("cannot use {file}: {fault}")]
    Config { file: std::path::PathBuf, fault: String },
    #[error("the MCP server {name} {}", fault.predicate(name))]
    Server { name: String, fault: Fault },
    #[error("cannot log in to {name}: {}", fault.explain(name))]
    Login { name: String, fault: Fault },
    #[error("there is another server named {0}; choose another name, or remove that one first")]
    Taken(String),
    #[error("there is no server {0}; `claw mcp list` shows them")]
    Unknown(String),
    #[error("the MCP client broke off: {0}")]
    Client(String),
}

/// Removes a server from `mcp.json`, and deletes its OAuth tokens.
pub fn remove_server(home: &claw_home::Home, name: &str) -> Result<(), McpError> {
    logout(home, name)?;
    config::remove_entry(home, name)
}
