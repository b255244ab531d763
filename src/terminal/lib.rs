//! Draws text on a terminal, and reads keys from it. Nothing here knows of models or agents.
//!
//! All text becomes a [`Line`] before it is drawn, and a line escapes the control characters that it is given. So text
//! from a model or a file cannot send the terminal a command.

mod chart;
mod device;
mod diff;
mod editor;
mod external_editor;
mod fuzzy;
mod input;
mod keyboard;
mod live;
mod markdown;
mod modes;
mod picker;
mod screen;
mod status;
mod surface;
mod table;
mod text;
mod wrap;

pub use chart::ChartError;
pub use device::{Stream, copy, width};
pub use diff::highlight_diff;
pub use editor::{Command, Editor, KEYS, Typed};
pub use input::TypedAhead;
pub use nu_ansi_term::Style;
pub use picker::{Item, confirm, pick};
pub use screen::Screen;
pub use table::Table;
pub use text::{Line, style};
