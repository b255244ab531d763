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

use std::sync::Arc;

pub use address::{AddressPolicy, names_url};
pub use open::show;

use claw_home::WebConfig;
use claw_tools::{Group, Registry, ToolError, Workspace};

/// Bytes of a tool result that are reserved for its title and footer.
const FRAME_BYTES: usize = 400;

pub fn register(config: &WebConfig, workspace: &Workspace, registry: &mut Registry, result_bytes: usize) {
    registry.register_in(Group::DESKTOP, open::Open { workspace: workspace.clone() });
    if !config.off {
        let (rule, room) = (
            Arc::new(AddressPolicy::allowing(&config.allow)),
            result_bytes.saturating_sub(FRAME_BYTES).max(FRAME_BYTES),
        );
        registry.register_in(Group::WEB, search::WebSearch { providers: providers::configured(config).into(), room });
        registry.register_in(Group::WEB, read::WebRead::new(Arc::clone(&rule), room));
        browser::register(config.browser.clone(), rule, registry, room);
    }
}

/// Splits a text into pages of at most `room` bytes, at line breaks where possible.
fn pages(mut text: &str, room: usize) -> Vec<&str> {
    let page = || {
        let most = text.floor_char_boundary(room);
        let line = text[..most].rfind('\n').filter(|&end| most < text.len() && end > most / 2);
        let page;
        (page, text) = text.split_at(line.map_or(most, |end| end + 1));
        (!page.is_empty()).then(|| page.trim_end())
    };
    std::iter::from_fn(page).collect()
}

/// Returns one page of a text, counted from 1, with a footer if the text has several pages.
fn page(text: &str, number: Option<u64>, room: usize) -> Result<String, ToolError> {
    let (pages, number) = (pages(text, room), number.unwrap_or(1) as usize);
    match (pages.get(number - 1), pages.len()) {
        (_, 0) => Ok("(no text)".to_owned()),
        (Some(only), 1) => Ok((*only).to_owned()),
        (Some(page), all) => Ok(format!("{page}\n(page {number} of {all})")),
        (None, all) => Err(ToolError::Other(format!("The last page is {all}. Use a lower page."))),
    }
}

/// Collapses a text onto one line, and truncates it to `characters`.
fn flat(text: &str, characters: usize) -> String {
    format!("{:.characters$}", text.split_whitespace().take(characters).collect::<Vec<_>>().join(" "))
}
