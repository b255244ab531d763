//! What every chat service provides.

use futures_util::future::BoxFuture;

use super::fault::Fault;
use super::inbox::Inbox;
use super::markup::Markup;

/// Called when a service has accepted the credentials.
pub(super) type OnConnected<'a> = &'a (dyn Fn() + Sync);

pub(super) trait Channel: Send + Sync {
    fn markup(&self) -> &'static Markup;

    /// True if the service accepts a message at once, and reports a failed delivery only later.
    fn reports_failures_later(&self) -> bool {
        false
    }

    /// Checks the credentials, and returns the bot account's name.
    fn identify(&self) -> BoxFuture<'_, Result<String, Fault>>;

    /// Passes incoming messages to the inbox until the connection fails.
    fn listen<'a>(&'a self, inbox: &'a Inbox, on_connected: OnConnected<'a>) -> BoxFuture<'a, Fault>;

    /// Returns the file of a photo or a recording. `source` is what its message gave for it.
    fn download<'a>(&'a self, source: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Fault>>;

    fn send<'a>(&'a self, chat: &'a str, part: &'a Part) -> BoxFuture<'a, Result<(), Fault>>;

    /// Returns the ID of the private chat with `user`.
    fn chat_with<'a>(&'a self, user: &'a str) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async { Ok(user.to_owned()) })
    }
}

/// One message as the service sees it. An outgoing message may be sent as several parts.
pub(super) enum Part {
    /// Text in the service's markup, within its length limit.
    Text(String),
    /// A short plain-text prompt, and each button's label and value.
    Buttons(&'static str, Vec<(&'static str, String)>),
    File(String, Vec<u8>),
}

pub(super) fn required<'a>(service: &str, key: &str, value: &'a Option<String>) -> Result<&'a str, Fault> {
    let advice =
        || Fault::Refused(format!("it has no {key}; `claw config set channels.{service}.{key} VALUE` sets it"));
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).ok_or_else(advice)
}
