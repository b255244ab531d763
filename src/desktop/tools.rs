//! The `window_*` tools. What they return is untrusted text, and all input needs a person's approval.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::runtime::Handle;

use super::keys::Chord;
use super::system::{self, Window};
use super::view::{Element, View, quoted};
use claw_chat::ToolSpec;
use claw_tools::arguments::{self, Parameter::*};
use claw_tools::{Action, Context, Effect, Preview, Risk, Tool, ToolError, Workspace};
use claw_util::locked;

const SOURCE: &str = "the desktop";
/// How long an application gets to react before its window is read again.
const REACTION: Duration = Duration::from_millis(400);
/// An application that hangs does not answer.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_INPUT_CHARACTERS: usize = 10_000;
const FOOTER_BYTES: usize = 200;
const DESCRIBE: &str = "What does this window show? Give the text in it.";

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    List,
    Read,
    Look,
    Focus,
    Click,
    Fill,
    Type,
    Press,
}

pub struct Desktop {
    workspace: Workspace,
    max_bytes: usize,
    view: Mutex<Option<View>>,
}

pub struct WindowTool {
    pub desktop: Arc<Desktop>,
    pub verb: Verb,
}

enum Input {
    Focus,
    Click(Element),
    Fill(Element, String),
    Type(String),
    Press(Chord),
}

impl Verb {
    pub const ALL: [Self; 8] =
        [Self::List, Self::Read, Self::Look, Self::Focus, Self::Click, Self::Fill, Self::Type, Self::Press];
}

impl Tool for WindowTool {
    fn spec(&self) -> ToolSpec {
        let (name, summary, parameters): (_, _, &[_]) = match self.verb {
            Verb::List => ("window_list", "List the open windows.", &[]),
            Verb::Read => ("window_read", "Read a window, and number its elements.", &[OptionalText("title")]),
            Verb::Look => ("window_look", "Ask about a screenshot of the window that was read.", &[Text("question")]),
            Verb::Focus => ("window_focus", "Bring that window to the front.", &[]),
            Verb::Click => ("window_click", "Click a numbered element.", &[Count("element")]),
            Verb::Fill => ("window_fill", "Set the text of a numbered field.", &[Count("element"), Text("text")]),
            Verb::Type => ("window_type", "Type at the cursor, in a window without numbered fields.", &[Text("text")]),
            Verb::Press => ("window_press", "Press a key, such as Enter or ctrl+s.", &[Text("keys")]),
        };
        arguments::spec(name, summary, "", parameters)
    }

    fn effect(&self) -> Effect {
        if matches!(self.verb, Verb::List | Verb::Read | Verb::Look) { Effect::Read } else { Effect::Run }
    }

    fn plan_with<'a>(
        &'a self,
        arguments: &'a Value,
        context: Context<'a>,
    ) -> LocalBoxFuture<'a, Result<Action, ToolError>> {
        Box::pin(async move {
            let desktop = &self.desktop;
            let text = match self.verb {
                Verb::List => desktop.list(&apart(system::windows()).await?),
                Verb::Read => desktop.read(arguments::optional_text(arguments, "title")?, &context).await?,
                Verb::Look => desktop.look(arguments::text(arguments, "question")?, &context).await?,
                _ => return Ok(self.plan_input(arguments)?.coming_from(SOURCE)),
            };
            Ok(Action::new(None, async { Ok(text) }).coming_from(SOURCE))
        })
    }
}

impl WindowTool {
    fn plan_input(&self, arguments: &Value) -> Result<Action, ToolError> {
        let view = self.desktop.view()?;
        // Otherwise the model could answer its own questions, and approve repairs.
        if regex!(r"(?i)\bclaw\b").is_match(&view.window.title) {
            return Err(ToolError::Other("That may be claw's own window, which only the user operates.".to_owned()));
        }
        let element = || {
            let unknown = ToolError::Argument { name: "element", expected: "a number from the window's last reading" };
            view.element(arguments::count(arguments, "element")?).cloned().ok_or(unknown)
        };
        let text = || {
            let text =
                Some(arguments::text(arguments, "text")?).filter(|text| text.chars().count() <= MAX_INPUT_CHARACTERS);
            text.map(str::to_owned).ok_or(ToolError::Argument { name: "text", expected: "at most 10,000 characters" })
        };
        let shown = || text().map(|text| quoted(&text, MAX_INPUT_CHARACTERS));
        let (words, input) = match self.verb {
            Verb::Click => (format!("click {}", element()?.label()), Input::Click(element()?)),
            Verb::Fill if !element()?.is_editable => {
                return Err(ToolError::Argument { name: "element", expected: "the number of a text field" });
            }
            Verb::Fill => (format!("set {} to {}", element()?.label(), shown()?), Input::Fill(element()?, text()?)),
            Verb::Type => (format!("type {}", shown()?), Input::Type(text()?)),
            Verb::Press => {
                let keys = arguments::text(arguments, "keys")?;
                (format!("press {keys}"), Input::Press(Chord::parse(keys)?))
            }
            _ => ("take the focus".to_owned(), Input::Focus),
        };
        let (window, desktop) = (view.window, self.desktop.clone());
        let preview =
            Preview::call(format!("input to {}", window.application), format!("{words}, in {}", window.label()));
        let mut action = Action::new(Some(preview), async move {
            apart(send(window.clone(), input)).await?;
            tokio::time::sleep(REACTION).await;
            let still_open =
                apart(system::windows()).await.unwrap_or_default().into_iter().find(|it| it.is_same(&window));
            match still_open {
                Some(window) => Ok(format!("Done.\n{}", desktop.open(window).await?.text(desktop.max_bytes))),
                None => Ok("Done. The window has closed.".to_owned()),
            }
        });
        action.risk = Some(Risk::Application);
        Ok(action)
    }
}

impl Desktop {
    pub fn new(workspace: &Workspace, result_bytes: usize) -> Self {
        Self {
            workspace: workspace.clone(),
            max_bytes: result_bytes.saturating_sub(FOOTER_BYTES),
            view: Mutex::default(),
        }
    }

    fn view(&self) -> Result<View, ToolError> {
        locked(&self.view).clone().ok_or_else(|| ToolError::Other("Call window_read first.".to_owned()))
    }

    fn list(&self, windows: &[Window]) -> String {
        let list = windows.iter().map(Window::label).reduce(|all, label| all + "\n" + &label);
        list.map_or_else(
            || "No window is open.".to_owned(),
            |list| list[..list.floor_char_boundary(self.max_bytes)].to_owned(),
        )
    }

    /// Reads the window whose title or application has the `wanted` text. If that is not exactly one, it lists them.
    async fn read(&self, wanted: Option<&str>, context: &Context<'_>) -> Result<String, ToolError> {
        let (windows, wanted) = (apart(system::windows()).await?, wanted.unwrap_or_default().trim().to_lowercase());
        let having = |matches: &dyn Fn(&Window) -> bool| Vec::from_iter(windows.iter().filter(|it| matches(it)));
        let candidates = [
            having(&|window| !wanted.is_empty() && window.title.to_lowercase() == wanted),
            having(&|window| window.label().to_lowercase().contains(&wanted)),
            having(&|_| true),
        ];
        let Some([window]) = candidates.iter().map(Vec::as_slice).find(|found| !found.is_empty()) else {
            return Ok(format!("{}\n(Call again with one of the titles.)", self.list(&windows)));
        };
        let view = self.open((*window).clone()).await?;
        let text = view.text(self.max_bytes);
        if !view.elements.is_empty() {
            return Ok(text);
        }
        let seen = self.look(DESCRIBE, context).await.unwrap_or_else(|error| error.to_string());
        Ok(format!("{text}\nIt has no numbered elements; window_type and window_press work. A look at it:\n{seen}"))
    }

    async fn open(&self, window: Window) -> Result<View, ToolError> {
        let view = apart(async move { Ok(View { elements: window.elements().await?, window }) }).await?;
        Ok(locked(&self.view).insert(view).clone())
    }

    async fn look(&self, question: &str, context: &Context<'_>) -> Result<String, ToolError> {
        let window = self.view()?.window;
        let image = apart(async move { window.screenshot() }).await?;
        context.senses(&self.workspace).look(&image, question).await
    }
}

async fn send(window: Window, input: Input) -> anyhow::Result<()> {
    // The approval may have taken minutes, and was given for what the window showed then.
    let now = system::windows().await?.into_iter().find(|it| it.is_same(&window) && it.title == window.title);
    let window = now.context("the window has closed or changed, so read it again")?;
    if let Input::Click(element) | Input::Fill(element, _) = &input {
        let is_same = |now: &Element| now.node.is_same(&element.node) && now.label() == element.label();
        ensure!(window.elements().await?.iter().any(is_same), "that element has changed, so read the window again");
    }
    match input {
        Input::Focus => window.focus(),
        Input::Click(element) => element.node.click().await,
        Input::Fill(element, text) => element.node.fill(&text).await,
        Input::Type(text) => window.type_text(&text),
        Input::Press(chord) => window.press(&chord),
    }
}

/// Runs `work` on a thread of its own, since some of the system's calls block.
async fn apart<T: Send + 'static>(
    work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> Result<T, ToolError> {
    let thread = tokio::task::spawn_blocking(|| Handle::current().block_on(tokio::time::timeout(PATIENCE, work)));
    let outcome = async { thread.await?.context("an application does not answer")? };
    outcome.await.map_err(|error: anyhow::Error| ToolError::Other(format!("That has failed: {error:#}.")))
}
