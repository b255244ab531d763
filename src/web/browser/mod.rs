//! The `browser_` tools. Each returns a snapshot of the page, whose element numbers the next call refers to.

mod devtools;
mod proxy;
mod tab;

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Url;
use serde_json::Value;
use tokio::sync::Mutex;

use super::text::{page, pages};
use super::{AddressPolicy, address};
use claw_chat::ToolSpec;
use claw_home::network;
use claw_tools::arguments::Parameter::{Count, OptionalCount, OptionalText, Text};
use claw_tools::arguments::{count, optional_count, optional_text, spec, text};
use claw_tools::{Action, Effect, Group, Outgoing, Registry, Tool, ToolError};
pub(crate) use devtools::find_program;
pub use tab::Tab;

/// Size limit for one page of a snapshot. It is lower than for other tool results, since every step returns a snapshot.
const MAX_SNAPSHOT_BYTES: usize = 2000;

struct Browser {
    program: Option<PathBuf>,
    rule: Arc<AddressPolicy>,
    max_bytes: usize,
    tab: Mutex<Option<Tab>>,
    /// The snapshot that the model saw last.
    seen: Mutex<String>,
}

#[derive(Clone, Copy)]
enum Verb {
    Open,
    Snapshot,
    Click,
    Fill,
    PressKey,
    Wait,
    Close,
}

enum BrowserCommand {
    Open(Url),
    Snapshot(Option<u64>),
    Click(usize),
    Fill(usize, String),
    PressKey(String),
    Wait(Option<String>),
    Close,
}

struct BrowserTool(Arc<Browser>, Verb);

/// Registers the browser tools. Chromium starts when the first page is opened, and ends on `browser_close` or when the
/// last of the tools is dropped.
pub fn register(program: Option<PathBuf>, rule: Arc<AddressPolicy>, registry: &mut Registry, max_bytes: usize) {
    let browser = Arc::new(Browser {
        program,
        rule,
        max_bytes: max_bytes.min(MAX_SNAPSHOT_BYTES),
        tab: Mutex::default(),
        seen: Mutex::default(),
    });
    for verb in [Verb::Open, Verb::Snapshot, Verb::Click, Verb::Fill, Verb::PressKey, Verb::Wait, Verb::Close] {
        registry.register_in(Group::BROWSER, BrowserTool(Arc::clone(&browser), verb));
    }
}

impl Tool for BrowserTool {
    fn spec(&self) -> ToolSpec {
        match self.1 {
            Verb::Open => spec(
                "browser_open",
                "Open a page, and see its numbered elements.",
                r#"url="https://example.org""#,
                &[Text("url")],
            ),
            Verb::Snapshot => {
                spec("browser_snapshot", "See the page again, or more of it.", "page=2", &[OptionalCount("page")])
            }
            Verb::Click => spec("browser_click", "Click a button, link or checkbox.", "element=4", &[Count("element")]),
            Verb::Fill => spec(
                "browser_fill",
                "Type in a field, or choose an option.",
                r#"element=2, text="Lyon""#,
                &[Count("element"), Text("text")],
            ),
            Verb::PressKey => spec("browser_press_key", "Press a key.", r#"key="Enter""#, &[Text("key")]),
            Verb::Wait => {
                spec("browser_wait", "Wait until the page has a text.", r#"text="Ready""#, &[OptionalText("text")])
            }
            Verb::Close => spec("browser_close", "Close the browser.", "", &[]),
        }
    }

    fn effect(&self) -> Effect {
        if matches!(self.1, Verb::Click | Verb::PressKey) { Effect::Send } else { Effect::Fetch }
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let command = match self.1 {
            Verb::Open => BrowserCommand::Open(address::parse(text(arguments, "url")?)?),
            Verb::Snapshot => BrowserCommand::Snapshot(optional_count(arguments, "page")?),
            Verb::Click => BrowserCommand::Click(count(arguments, "element")?),
            Verb::Fill => BrowserCommand::Fill(count(arguments, "element")?, text(arguments, "text")?.to_owned()),
            Verb::PressKey => BrowserCommand::PressKey(text(arguments, "key")?.to_owned()),
            Verb::Wait => BrowserCommand::Wait(optional_text(arguments, "text")?.map(str::to_owned)),
            Verb::Close => BrowserCommand::Close,
        };
        let outgoing = match &command {
            BrowserCommand::Open(url) => Some(Outgoing::Url(url.clone())),
            BrowserCommand::Fill(_, text) => Some(Outgoing::Text(text.clone())),
            _ => None,
        };
        Ok(Action::new(None, Arc::clone(&self.0).carry_out(command)).sending(outgoing))
    }
}

impl Browser {
    async fn carry_out(self: Arc<Self>, command: BrowserCommand) -> Result<String, ToolError> {
        let mut open = self.tab.lock().await;
        open.take_if(|tab| tab.is_lost());
        if let BrowserCommand::Open(url) = &command {
            network::check(url).map_err(|error| ToolError::Other(format!("{error}. Tell the user.")))?;
            // The proxy would refuse a private address too, but could not say why.
            self.rule.resolve(url).await?;
            if open.is_none() {
                *open = Some(Tab::launch(self.program.as_deref(), Arc::clone(&self.rule)).await?);
            }
        }
        let tab = open.as_mut().ok_or_else(|| ToolError::Other("No page is open. Use browser_open.".into()))?;
        let element = if let BrowserCommand::Click(element) | BrowserCommand::Fill(element, _) = command {
            Some(element)
        } else {
            None
        };
        // The last snapshot is cleared here, so that a second click on a blank form goes through.
        let seen = std::mem::take(&mut *self.seen.lock().await);
        if matches!(command, BrowserCommand::Click(button) if sends_blank_form(&seen, button)) {
            let advice = "Fill them with browser_fill first, or click again to send the form as it is.";
            return Err(ToolError::Other(format!("Not clicked, because all of the form's fields are empty. {advice}")));
        }
        match command {
            BrowserCommand::Open(url) => tab.open(url.as_str()).await?,
            BrowserCommand::Snapshot(number) => return page(&tab.snapshot().await?, number, self.max_bytes),
            BrowserCommand::Click(element) => tab.click(element).await?,
            BrowserCommand::Fill(element, text) => tab.fill(element, &text).await?,
            BrowserCommand::PressKey(key) => tab.press(&key).await?,
            BrowserCommand::Wait(text) => tab.wait(text.as_deref()).await?,
            BrowserCommand::Close => {
                *open = None;
                return Ok("The browser is closed.".to_owned());
            }
        }
        // The part of the snapshot with the element is returned, since it shows the effect, unless a new document has
        // loaded.
        let (is_known, snapshot) = (tab.has_been_seen().await?, tab.snapshot().await?);
        snapshot.clone_into(&mut *self.seen.lock().await);
        let mark = element.filter(|_| is_known).map(|element| format!("[{element}] "));
        let place = mark.and_then(|mark| pages(&snapshot, self.max_bytes).iter().position(|page| page.contains(&mark)));
        page(&snapshot, place.map(|index| index as u64 + 1), self.max_bytes)
    }
}

/// True if the element is a button, and the fields that lead up to it in the snapshot are all empty.
fn sends_blank_form(snapshot: &str, element: usize) -> bool {
    let before = snapshot.split_once(&format!("[{element}] button ")).unwrap_or_default().0;
    let controls = before.lines().rev().take_while(|line| !regex!(r"(?i)^\[\d+\] (?:button|link) ").is_match(line));
    let mut fields = controls.filter(|line| regex!(r"(?i)^\[\d+\] field ").is_match(line)).peekable();
    fields.peek().is_some() && fields.all(|field| field.contains("\" (empty)"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_button_after_empty_fields_sends_a_blank_form() {
        let form = |state: &str| format!("[1] field \"Name\" {state}\n[2] button \"Book\"\n[3] button \"Help\"");
        assert!(super::sends_blank_form(&form("(empty)"), 2));
        assert!(!super::sends_blank_form(&form("(empty)"), 3));
        assert!(!super::sends_blank_form(&form("= \"Ada\""), 2));
    }
}
