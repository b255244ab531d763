//! The accessibility trees of applications, through AT-SPI on D-Bus.

use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::{Connection, OwnedObjectPath, OwnedVariant, Type};

use crate::view::{Element, MAX_ELEMENTS};

const ACCESSIBLE: &str = "org.a11y.atspi.Accessible";
const ACTION: &str = "org.a11y.atspi.Action";
const EDITABLE_TEXT: &str = "org.a11y.atspi.EditableText";
const SELECTION: &str = "org.a11y.atspi.Selection";
const TEXT: &str = "org.a11y.atspi.Text";
/// Bits of the first word of a state set.
const CHECKED: u32 = 1 << 4;
const EDITABLE: u32 = 1 << 7;
const SELECTABLE: u32 = 1 << 22;
const SENSITIVE: u32 = 1 << 24;
const SHOWING: u32 = 1 << 25;
const MAX_TEXT_CHARACTERS: i32 = 2000;
/// One application that hangs must not hide the others.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// An object in an application's tree.
#[derive(Clone)]
pub struct Node {
    bus: Connection,
    owner: String,
    path: OwnedObjectPath,
}

/// A top-level window.
pub struct Frame {
    pub application: String,
    pub title: String,
    pub process: Option<u32>,
    pub root: Node,
}

pub async fn windows() -> anyhow::Result<Vec<Frame>> {
    let launcher = Node::at(Connection::session().await?, "org.a11y.Bus", "/org/a11y/bus")?;
    let address: String = launcher.call("org.a11y.Bus", "GetAddress", &()).await?;
    let bus = zbus::connection::Builder::address(address.as_str()).build().await?;
    let registry = Node::at(bus, "org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")?;
    let mut frames = Vec::new();
    for application in registry.children().await? {
        frames.extend(application.frames().await.unwrap_or_default());
    }
    Ok(frames)
}

impl Node {
    pub fn is_same(&self, other: &Self) -> bool {
        self.owner == other.owner && self.path == other.path
    }

    /// Returns what is showing below this node, in reading order.
    pub async fn elements(&self) -> anyhow::Result<Vec<Element>> {
        let (mut elements, mut pending) = (Vec::new(), self.children().await?);
        pending.reverse();
        for _ in 0..MAX_ELEMENTS {
            let Some(node) = pending.pop() else { break };
            // An element may be gone by the time that it is asked.
            let Ok(Some(element)) = node.element().await else { continue };
            // A button's label would only repeat its name.
            if !element.role.ends_with("button") || element.name.is_empty() {
                pending.extend(node.children().await.unwrap_or_default().into_iter().rev());
            }
            elements.push(element);
        }
        Ok(elements)
    }

    pub async fn click(&self) -> anyhow::Result<()> {
        let is_done: bool = if self.has_action().await {
            self.call(ACTION, "DoAction", &(0,)).await?
        } else {
            let index: i32 = self.call(ACCESSIBLE, "GetIndexInParent", &()).await?;
            let (owner, path) = self.property(ACCESSIBLE, "Parent").await?;
            Self { bus: self.bus.clone(), owner, path }.call(SELECTION, "SelectChild", &(index,)).await?
        };
        ensure!(is_done, "the application has refused the click");
        Ok(())
    }

    pub async fn fill(&self, text: &str) -> anyhow::Result<()> {
        let is_done: bool = self.call(EDITABLE_TEXT, "SetTextContents", &(text,)).await?;
        ensure!(is_done, "the application has refused the text");
        Ok(())
    }

    fn at(bus: Connection, owner: &str, path: &str) -> anyhow::Result<Self> {
        Ok(Self { bus, owner: owner.to_owned(), path: path.try_into()? })
    }

    async fn frames(&self) -> anyhow::Result<Vec<Frame>> {
        let application: String = self.property(ACCESSIBLE, "Name").await?;
        let daemon = Self::at(self.bus.clone(), "org.freedesktop.DBus", "/org/freedesktop/DBus")?;
        let process = daemon.call("org.freedesktop.DBus", "GetConnectionUnixProcessID", &(&self.owner,)).await.ok();
        let mut frames = Vec::new();
        for root in self.children().await? {
            if root.states().await? & SHOWING != 0 {
                let title = root.property(ACCESSIBLE, "Name").await?;
                frames.push(Frame { application: application.clone(), title, process, root });
            }
        }
        Ok(frames)
    }

    /// Returns `None` for an element that is not showing.
    async fn element(&self) -> anyhow::Result<Option<Element>> {
        let states = self.states().await?;
        if states & SHOWING == 0 {
            return Ok(None);
        }
        let role: String = self.call(ACCESSIBLE, "GetRoleName", &()).await?;
        let is_sensitive = states & SENSITIVE != 0;
        Ok(Some(Element {
            name: self.property(ACCESSIBLE, "Name").await?,
            value: if role == "password text" { String::new() } else { self.text().await.unwrap_or_default() },
            is_checked: states & CHECKED != 0,
            is_editable: is_sensitive && states & EDITABLE != 0,
            is_clickable: is_sensitive && role != "label" && (states & SELECTABLE != 0 || self.has_action().await),
            role,
            node: self.clone(),
        }))
    }

    async fn has_action(&self) -> bool {
        self.offers(ACTION).await && self.property::<i32>(ACTION, "NActions").await.is_ok_and(|count| count > 0)
    }

    async fn text(&self) -> anyhow::Result<String> {
        ensure!(self.offers(TEXT).await, "it has no text");
        let count: i32 = self.property(TEXT, "CharacterCount").await?;
        self.call(TEXT, "GetText", &(0, count.min(MAX_TEXT_CHARACTERS))).await
    }

    async fn offers(&self, interface: &str) -> bool {
        self.call::<Vec<String>>(ACCESSIBLE, "GetInterfaces", &())
            .await
            .is_ok_and(|all| all.iter().any(|it| it == interface))
    }

    async fn states(&self) -> anyhow::Result<u32> {
        Ok(self.call::<Vec<u32>>(ACCESSIBLE, "GetState", &()).await?.first().copied().unwrap_or_default())
    }

    async fn children(&self) -> anyhow::Result<Vec<Self>> {
        let children: Vec<(String, OwnedObjectPath)> = self.call(ACCESSIBLE, "GetChildren", &()).await?;
        Ok(children
            .into_iter()
            .take(MAX_ELEMENTS)
            .map(|(owner, path)| Self { bus: self.bus.clone(), owner, path })
            .collect())
    }

    async fn property<T>(&self, interface: &str, name: &str) -> anyhow::Result<T>
    where
        T: TryFrom<OwnedVariant, Error: Into<anyhow::Error>>,
    {
        let value: OwnedVariant = self.call("org.freedesktop.DBus.Properties", "Get", &(interface, name)).await?;
        value.try_into().map_err(Into::into)
    }

    async fn call<T: DeserializeOwned + Type>(
        &self,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + Type),
    ) -> anyhow::Result<T> {
        let call = self.bus.call_method(Some(self.owner.as_str()), &self.path, Some(interface), method, arguments);
        Ok(tokio::time::timeout(ANSWER_TIME, call).await??.body().deserialize()?)
    }
}
