//! One Chromium tab, operated with mouse and keyboard events as a person would.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::devtools::DevTools;
use super::proxy::Proxy;
use crate::AddressPolicy;
use claw_tools::ToolError;

const SCRIPT: &str = include_str!("page.js");
/// Time allowed for a click to start a page load or another change.
const REACTION: Duration = Duration::from_millis(300);
const WAIT: Duration = Duration::from_secs(10);
/// The supported keys: name, virtual key code, and the text that the key types.
const KEYS: [(&str, u8, &str); 13] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Escape", 27, ""),
    ("Backspace", 8, ""),
    ("Delete", 46, ""),
    ("Space", 32, " "),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("End", 35, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];

pub struct Tab {
    devtools: DevTools,
    _proxy: Proxy,
}

impl Tab {
    pub async fn launch(program: Option<&Path>, rule: Arc<AddressPolicy>) -> Result<Self, ToolError> {
        let launch = async {
            let proxy = Proxy::start(rule).await?;
            let mut devtools = DevTools::launch(program, proxy.port)?;
            devtools.call("Browser.setDownloadBehavior", json!({"behavior": "deny"})).await?;
            let target = devtools.call("Target.createTarget", json!({"url": "about:blank"})).await?;
            let session = devtools
                .call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}))
                .await?;
            devtools.session = session["sessionId"].as_str().map(str::to_owned);
            devtools.call("Page.enable", json!({})).await?;
            std::io::Result::Ok(Self { devtools, _proxy: proxy })
        };
        launch.await.map_err(|error| ToolError::Other(format!("Tell the user that Chromium does not start: {error}.")))
    }

    pub fn is_lost(&self) -> bool {
        self.devtools.is_lost
    }

    pub async fn open(&mut self, url: &str) -> Result<(), ToolError> {
        match self.call("Page.navigate", json!({"url": url})).await?["errorText"].as_str() {
            Some(error) => Err(ToolError::Other(format!("That page does not load ({error}). Use another url."))),
            None => self.settle().await,
        }
    }

    pub async fn snapshot(&mut self) -> Result<String, ToolError> {
        Ok(self.script("snapshot", json!([])).await?.as_str().unwrap_or_default().to_owned())
    }

    /// True if a snapshot has numbered the current document's elements.
    pub async fn has_been_seen(&mut self) -> Result<bool, ToolError> {
        Ok(self.evaluate("'clawElements' in window").await? == true)
    }

    pub async fn click(&mut self, element: usize) -> Result<(), ToolError> {
        let place = self.script("aim", json!([element])).await?;
        if !place.is_null() {
            self.click_at(&place).await?;
        }
        self.settle().await
    }

    pub async fn fill(&mut self, element: usize, text: &str) -> Result<(), ToolError> {
        if self.script("fill", json!([element, text])).await? == true {
            self.call("Input.insertText", json!({"text": text})).await?;
        }
        self.settle().await
    }

    pub async fn press(&mut self, key: &str) -> Result<(), ToolError> {
        let Some(&(name, code, text)) = KEYS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(key.trim())) else {
            return Err(ToolError::Other(format!(
                "Use browser_fill for text, or one of: {}.",
                KEYS.map(|it| it.0).join(", ")
            )));
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let key = if name == "Space" { " " } else { name };
            let event = json!({"type": kind, "key": key, "code": name, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        self.settle().await
    }

    /// Waits until the page contains `text`, or waits briefly if no text is given.
    pub async fn wait(&mut self, text: Option<&str>) -> Result<(), ToolError> {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
            tokio::time::sleep(WAIT / 5).await;
            return Ok(());
        };
        match self
            .until(&format!("document.body.innerText.toLowerCase().includes({})", json!(text.to_lowercase())))
            .await?
        {
            true => Ok(()),
            false => Err(ToolError::Other(format!(
                "That text did not come within {} s. Use browser_snapshot.",
                WAIT.as_secs()
            ))),
        }
    }

    /// Clicks at `place`, a JSON object with `x` and `y`.
    pub async fn click_at(&mut self, place: &Value) -> Result<(), ToolError> {
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place["x"], "y": place["y"], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Polls a JavaScript condition, and returns whether it became true in time. Evaluation errors are retried, since
    /// they occur while a page is being replaced.
    pub async fn until(&mut self, condition: &str) -> Result<bool, ToolError> {
        let started = Instant::now();
        while started.elapsed() < WAIT {
            match self.evaluate(condition).await {
                Ok(Value::Bool(true)) => return Ok(true),
                Err(error) if self.is_lost() => return Err(error),
                _ => tokio::time::sleep(REACTION / 5).await,
            }
        }
        Ok(false)
    }

    /// Evaluates a JavaScript expression. If it throws a string, that string becomes the error message.
    pub async fn evaluate(&mut self, expression: &str) -> Result<Value, ToolError> {
        let mut outcome =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true})).await?;
        match outcome["exceptionDetails"]["exception"]
            .as_object()
            .map(|thrown| thrown.get("value").and_then(Value::as_str))
        {
            Some(thrown) => Err(ToolError::Other(format!(
                "{:.1000}",
                thrown.unwrap_or("This page cannot be used. Use another url.")
            ))),
            None => Ok(outcome["result"]["value"].take()),
        }
    }

    pub async fn call(&mut self, method: &str, parameters: Value) -> Result<Value, ToolError> {
        let outcome = self.devtools.call(method, parameters).await;
        outcome.map_err(|error| ToolError::Other(format!("The browser failed: {error}. Use browser_open.")))
    }

    async fn script(&mut self, function: &str, arguments: Value) -> Result<Value, ToolError> {
        self.evaluate(&format!("(() => {{ {SCRIPT}\nreturn {function}(...{arguments}); }})()")).await
    }

    /// Waits for the page to finish loading. A page that does not finish in time is used as it is.
    async fn settle(&mut self) -> Result<(), ToolError> {
        tokio::time::sleep(REACTION).await;
        self.until("document.readyState == 'complete'").await.map(drop)
    }
}
