//! Shows the events of a turn to a person. A terminal gets them drawn, and a file or a pipe gets them as plain lines.

use std::path::PathBuf;

use anyhow::Context;

use super::sources::{self, QueryResult};
use super::steps::{call_summary, folded, result_summary};
use claw_agent::Event;
use claw_terminal::{Line, Screen, Stream, highlight_diff, style, width};
use claw_tools::Source;

const LOG_COLUMNS: usize = 110;
/// The most lines that are shown of a diff that needs no approval.
const DIFF_LINES: usize = 400;
const TABLE_ROWS: usize = 20;

#[derive(Default)]
pub struct View {
    pub screen: Screen,
    /// True if only the answer is shown.
    pub is_quiet: bool,
    /// True if the answer is data, and not Markdown.
    pub is_verbatim: bool,
    /// The folder that the paths of sources start at.
    pub folder: PathBuf,
    /// The tool call that is running, in few words. It is in the status line until it has a result.
    call: Option<String>,
    /// The sources whose footnotes are the next piece of the answer.
    sources: Option<Vec<Source>>,
    /// This turn's answer so far.
    answer: String,
    last_query: Option<QueryResult>,
}

impl View {
    pub fn show(&mut self, event: Event) {
        match event {
            Event::Usage(usage) => tracing::info!("{usage:?}"),
            Event::Sources { sources } => self.sources = Some(sources),
            Event::Answer { text } => match self.sources.take() {
                Some(sources) => self.footnotes(&text, &sources),
                None => self.answer(&text),
            },
            _ if self.is_quiet => {}
            Event::PrefillProgress { done, total } => self.prefill(done, total),
            Event::Reasoning { text } => {
                self.streaming("thinking");
                self.screen.push_markdown(Stream::Err, &text);
            }
            Event::Drafting { name } => self.screen.status(&format!("preparing {name}")),
            Event::Note { text } if self.call.is_some() && !text.starts_with("warning:") => self.screen.status(&text),
            Event::Note { text } => self.screen.say(&text, style::DIM),
            Event::Call { name, arguments } if Stream::Err.is_rich() => {
                let call = call_summary(&name, &arguments);
                self.screen.end_text();
                self.screen.status(&call);
                self.call = Some(call);
            }
            Event::Call { name, arguments } => self.log(&format!("> {}", call_summary(&name, &arguments))),
            Event::Result { ok, content, .. } => match self.call.take() {
                Some(call) => {
                    self.screen.print(Stream::Err, &[folded(&call, ok, &content, width())]);
                    self.screen.status("working");
                }
                None => self.log(&format!("  {}", result_summary(&content))),
            },
            // These come again, as the preview of an approval.
            Event::Diff { .. } | Event::Command { .. } | Event::Outside { .. } => {}
        }
    }

    /// Shows a change or a command. One that the user is asked about is always shown whole.
    pub fn preview(&mut self, preview: Event, is_asked: bool) {
        let text = match preview {
            _ if self.is_quiet && !is_asked => return,
            Event::Diff { diff, .. } => return self.diff(&diff, if is_asked { usize::MAX } else { DIFF_LINES }),
            Event::Command { command } => format!("$ {command}"),
            Event::Outside { name, arguments } => format!("{name} {arguments}"),
            _ => return,
        };
        // A short command that needs no approval gets no line but its step's.
        let folds =
            self.call.is_some() && !text.contains('\n') && Line::new(&text, style::PLAIN).width() + 2 <= width() / 2;
        if is_asked || !folds {
            let lines: Vec<_> = text.split('\n').map(|line| Line::new(line, style::PLAIN)).collect();
            self.screen.print(Stream::Err, &lines);
        }
        if self.call.is_some() {
            self.screen.status(&text);
            self.call = Some(text);
        }
    }

    fn diff(&mut self, diff: &str, most: usize) {
        let shown: String = diff.split_inclusive('\n').take(most).collect();
        let mut lines = highlight_diff(&shown);
        if let more @ 1.. = diff.lines().count().saturating_sub(most) {
            lines.push(Line::new(&format!("(and {more} more lines)"), style::BOLD));
        }
        self.screen.print(Stream::Err, &lines);
    }

    /// Forgets the turn that has ended, and shows the step that it cut short, if any.
    pub fn end_turn(&mut self) {
        self.answer.clear();
        if let Some(call) = self.call.take() {
            self.screen.print(Stream::Err, &[folded(&call, false, "not finished", width())]);
        }
    }

    /// Draws a column of the last query's result.
    pub fn chart(&mut self, column: Option<&str>) -> anyhow::Result<()> {
        let query = self.last_query.as_ref().context("there is no result to draw yet; first ask about a table")?;
        let (table, note) = query.table(usize::MAX);
        let lines: Vec<_> = table.chart(column, width())?.into_iter().chain(note).collect();
        self.screen.print(Stream::Out, &lines);
        Ok(())
    }

    fn prefill(&mut self, done: usize, total: usize) {
        let activity = match done {
            _ if done >= total => return self.screen.status("writing"),
            1.. if !Stream::Err.is_rich() => &format!("reading the prompt: {done} of {total} tokens"),
            _ => "reading the prompt",
        };
        self.screen.progress(activity, done, total);
    }

    /// Says what is being streamed. In a log, the text itself says so.
    fn streaming(&mut self, activity: &str) {
        if Screen::is_rich() && !self.is_quiet {
            self.screen.status(activity);
        }
    }

    fn answer(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.streaming("writing");
        if self.is_verbatim {
            self.screen.push_plain(Stream::Out, text);
        } else {
            self.answer += text;
            self.screen.push_markdown(Stream::Out, text);
        }
    }

    fn footnotes(&mut self, text: &str, sources: &[Source]) {
        let query = QueryResult::last_of(sources);
        if Screen::is_rich() && !self.is_quiet {
            let mut lines = vec![Line::default()];
            if let Some(query) = query.as_ref().filter(|query| query.is_table() && !self.answer.contains("\n|")) {
                let (table, note) = query.table(TABLE_ROWS);
                lines.extend(table.lines(width()).into_iter().chain(note).chain([Line::default()]));
            }
            let footnote = |line: &str| sources::footnote(line, sources, &self.folder).wrapped(width());
            lines.extend(text.trim().lines().flat_map(footnote));
            self.screen.print(Stream::Out, &lines);
        } else if !self.is_quiet {
            self.screen.push_plain(Stream::Out, text);
        }
        self.last_query = query.or(self.last_query.take());
    }

    fn log(&mut self, text: &str) {
        self.screen.print(Stream::Err, &[Line::new(text.trim_end(), style::PLAIN).clipped(LOG_COLUMNS)]);
    }
}
