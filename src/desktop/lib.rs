//! The `window_*` tools, which read and operate the desktop's applications through their accessibility trees.

#[macro_use]
extern crate claw_util;

mod keys;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "native.rs")]
mod system;
mod tools;
mod view;

use std::sync::Arc;

use claw_tools::{Group, Registry, Workspace};
use tools::{Desktop, Verb, WindowTool};

pub fn register(workspace: &Workspace, registry: &mut Registry, result_bytes: usize) {
    let desktop = Arc::new(Desktop::new(workspace, result_bytes));
    for verb in Verb::ALL {
        registry.register_in(Group::WINDOWS, WindowTool { desktop: desktop.clone(), verb });
    }
}
