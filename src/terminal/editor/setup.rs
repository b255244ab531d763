//! Gives reedline its keys, its prompt and its colours.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use reedline::{
    Color, ColumnarMenu, EditCommand, Emacs, FileBackedHistory, Highlighter, KeyCode, KeyModifiers, MenuBuilder,
    PromptEditMode, PromptHistorySearch, PromptHistorySearchStatus, Reedline, ReedlineEvent, ReedlineMenu, StyledText,
    ValidationResult, Validator, default_emacs_keybindings,
};

use super::completion::{Candidates, Completer};
use crate::device::Features;
use crate::text::style;

/// Opens and closes a message of several lines.
pub const FENCE: &str = "\"\"\"";
pub const OPEN_EDITOR: &str = "edit";
const SUSPEND: &str = "suspend";
const MENU: &str = "completions";

pub fn reedline(history: FileBackedHistory, candidates: Arc<Mutex<Candidates>>) -> Reedline {
    let mut keys = default_emacs_keybindings();
    let complete = ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.to_owned()), ReedlineEvent::MenuNext]);
    keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
    keys.add_binding(KeyModifiers::SHIFT, KeyCode::BackTab, ReedlineEvent::MenuPrevious);
    for (letter, command) in [('g', OPEN_EDITOR), ('z', SUSPEND)] {
        let event = ReedlineEvent::ExecuteHostCommand(command.to_owned());
        keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char(letter), event);
    }
    // Terminals send the same byte for Ctrl-_ and Ctrl-7.
    keys.add_binding(KeyModifiers::CONTROL, KeyCode::Char('7'), ReedlineEvent::Edit(vec![EditCommand::Undo]));
    let menu = ColumnarMenu::default()
        .with_name(MENU)
        .with_marker("")
        .with_columns(1)
        .with_text_style(style::PLAIN)
        .with_selected_text_style(style::PLAIN.reverse())
        .with_selected_match_text_style(style::PLAIN.reverse())
        .with_match_text_style(style::BOLD)
        .with_description_text_style(style::DIM);
    Reedline::create()
        .use_bracketed_paste(true)
        .with_ansi_colors(Features::detect().has_color)
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_history(Box::new(history))
        .with_completer(Box::new(Completer(candidates)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
        .with_quick_completions(true)
        .with_highlighter(Box::new(Message))
        .with_validator(Box::new(Message))
}

/// Returns the text between the fences, or `None` unless the message both starts and ends with one.
pub fn unfenced(message: &str) -> Option<&str> {
    Some(message.strip_prefix(FENCE)?.trim_end().strip_suffix(FENCE)?.trim_matches(['\r', '\n']))
}

struct Message;

impl Validator for Message {
    fn validate(&self, line: &str) -> ValidationResult {
        // A pasted text may start with a whole docstring and go on after it.
        let is_open = line.starts_with(FENCE) && line.matches(FENCE).count() == 1;
        if is_open { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}

impl Highlighter for Message {
    fn highlight(&self, line: &str, _cursor: usize) -> StyledText {
        StyledText { buffer: vec![(style::PLAIN, line.to_owned())] }
    }
}

pub struct Prompt(pub String);

impl reedline::Prompt for Prompt {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        self.0.as_str().into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _mode: PromptEditMode) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "... ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        let state = if matches!(search.status, PromptHistorySearchStatus::Failing) { "no match" } else { "search" };
        format!("({state}: {}) ", search.term).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Cyan
    }

    fn get_prompt_multiline_color(&self) -> Color {
        Color::Cyan
    }

    fn get_indicator_color(&self) -> Color {
        Color::Cyan
    }
}
