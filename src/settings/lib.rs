//! Checks and changes the settings. The file, the command line and the web app share the rules that are here.
//!
//! `claw_home` refuses only a file that it cannot parse. A setting that parses but cannot work, such as an agent that
//! denies a tool which does not exist, is a [`Fault`]. A fault in the file is reported and stops nothing else, while a
//! change that would add one is refused.

#[macro_use]
extern crate claw_util;

mod dependents;
mod editor;
mod error;
mod rules;
#[cfg(test)]
mod tests;
mod tool_names;
mod validation;

pub use dependents::{users_of_agent, users_of_model, users_of_provider};
pub use editor::{Editor, revision};
pub use error::{Fault, SettingsError};
pub use validation::faults;
