//! OAuth for remote servers. rmcp does the protocol, and this module gives it claw's HTTP client, a place for the
//! tokens, and the browser's redirect.

mod callback;
mod http;
mod login;
mod store;

pub use callback::Callback;
pub(crate) use http::manager;
pub use login::Login;
pub use store::logout;
pub(crate) use store::restore;
