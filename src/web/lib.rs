//! The tools that reach beyond this machine: searching, reading pages, and driving a browser.

#[macro_use]
extern crate claw_util;

mod address;
pub mod browser;
mod fetch;
mod open;
mod providers;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

pub use address::{AddressPolicy, names_url};
use claw_home::WebConfig;
use claw_tools::{Group, Registry, Workspace};
pub use open::{show, show_as_app};

/// Bytes of a tool result that are reserved for its title and footer.
const FRAME_BYTES: usize = 400;

pub fn register(config: &WebConfig, workspace: &Workspace, registry: &mut Registry, result_bytes: usize) {
    registry.register_in(Group::DESKTOP, open::Open { workspace: workspace.clone() });
    if !config.off {
        let (rule, max_bytes) = (
            Arc::new(AddressPolicy::allowing(&config.allow)),
            result_bytes.saturating_sub(FRAME_BYTES).max(FRAME_BYTES),
        );
        registry
            .register_in(Group::WEB, search::WebSearch { providers: providers::configured(config).into(), max_bytes });
        registry.register_in(Group::WEB, read::WebRead::new(Arc::clone(&rule), max_bytes));
        browser::register(config.browser.clone(), rule, registry, max_bytes);
    }
}
