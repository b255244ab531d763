//! Reads `mcp.json` in claw's home. A workspace's own `mcp.json` is never read, because a folder must not be able to
//! start programs.

mod arguments;
mod dialects;
mod editing;
mod entry;
mod import;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use editing::remove_entry;
pub use editing::{add_servers, set_input_values, update_server};
pub use entry::{Input, OAuthSettings, ServerEntry};
pub use import::import;
pub(crate) use variables::resolve;

use crate::McpError;
use claw_home::{Home, read_text};

const FILE: &str = "mcp.json";

#[derive(Debug, Default)]
pub struct Servers {
    pub entries: BTreeMap<String, ServerEntry>,
}

impl Servers {
    pub fn of(home: &Home) -> Result<Self, McpError> {
        let file = home.join(FILE);
        if !file.exists() {
            return Ok(Self::default());
        }
        Self::parse(&read_text(&file)?).map_err(|fault| malformed(&file, fault))
    }

    /// Parses a server list leniently, because people paste it from a README or from another program's settings.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self { entries: dialects::entries(&dialects::document(text)?)? })
    }
}

fn malformed(file: &Path, fault: impl std::fmt::Display) -> McpError {
    McpError::Config { file: file.to_owned(), fault: format!("{fault}; mend it") }
}
