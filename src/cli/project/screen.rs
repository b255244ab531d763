//! Draws the full-screen terminal view of a project.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, LineGauge, List, ListState, Padding, Paragraph};

use claw_project::{LogLevel, Status, TaskStatus};
use claw_tools::escape_control_chars;

/// Minimum width, in columns, to show the plan beside the log. On a narrower screen, the plan is above the log.
const SIDE_BY_SIDE: u16 = 90;
const KEYS: &str = "p prompt  Space pause  Esc cancel task  ? help  q quit";
const HELP: [&str; 7] = [
    "p         Queue a prompt as the next task",
    "Space     Pause, or go on",
    "Esc       Cancel this task, and mark it blocked",
    "y, n      Answer a question",
    "↑ ↓ wheel Scroll the log; also PgUp, PgDn, Home, End",
    "q         Quit; `claw project` goes on later",
    "You may edit PROJECT_PLAN.md meanwhile.",
];

#[derive(Default)]
pub struct Screen {
    pub mode: Mode,
    /// Scroll position: the number of log rows below the visible pane.
    back: usize,
    /// Number of lines that had been logged at the last draw.
    logged: usize,
    was_asking: bool,
}

#[derive(Default)]
pub enum Mode {
    #[default]
    Watching,
    Typing(String),
    /// Asking the user to confirm that this task should be cancelled.
    Confirming((String, usize)),
    Help,
}

impl Screen {
    /// Scrolls the log up by `rows`, or down if `rows` is negative.
    pub fn scroll(&mut self, rows: isize) {
        self.back = self.back.saturating_add_signed(rows);
    }

    pub fn draw(&mut self, frame: &mut Frame, status: &Status) {
        let [head, body, now, foot] = Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(frame.area());
        let [plan, log] = match body.width >= SIDE_BY_SIDE {
            true => Layout::horizontal([Percentage(38), Fill(1)]).areas(body),
            false => Layout::vertical([Percentage(40), Fill(1)]).areas(body),
        };
        let (done, all) = (status.plan.count(TaskStatus::Done), status.plan.tasks.len());
        let goal = console::truncate_str(&line_of(&status.plan.goal), usize::from(head.width) / 2, "…").into_owned();
        let gauge = LineGauge::default()
            .label(format!("{goal}  {done} of {all}").bold())
            .ratio(done as f64 / all.max(1) as f64);
        frame.render_widget(
            gauge.filled_symbol("━").filled_style(Style::new().green()).unfilled_style(Style::new().dim()),
            head,
        );
        draw_plan(frame, plan, status);
        self.draw_log(frame, log, status);
        draw_activity(frame, now, status);

        let footer = match (&self.mode, &status.question) {
            (Mode::Typing(text), _) => {
                let typed = Line::from(format!("Next task: {text}"));
                let hidden = (typed.width() + 1).saturating_sub(foot.width.into());
                frame.set_cursor_position((foot.x + (typed.width() - hidden.min(typed.width())) as u16, foot.y));
                Paragraph::new(typed).scroll((0, hidden.min(u16::MAX.into()) as u16))
            }
            (Mode::Confirming(_), _) => Paragraph::new("Cancel this task? y/n").bold().reversed(),
            (_, Some(question)) => Paragraph::new(format!("y/n: {question}")).bold().reversed(),
            _ => Paragraph::new(KEYS).dim(),
        };
        frame.render_widget(footer, foot);
        if matches!(self.mode, Mode::Help) {
            let area = frame.area().centered(Length(56), Length(HELP.len() as u16 + 2));
            frame.render_widget(Clear, area);
            frame.render_widget(Paragraph::new(HELP.join("\n")).block(pane("Keys")), area);
        }
    }

    /// Draws the log pane. If the user has scrolled back, it stays on the same lines as new ones arrive.
    fn draw_log(&mut self, frame: &mut Frame, area: Rect, status: &Status) {
        let inner = pane("").inner(area);
        let rows = |line| wrapped(line, inner.width.into());
        let new = status.logged - std::mem::replace(&mut self.logged, status.logged);
        // Jump to the end for a new question, so that the user sees what it is about.
        let was_asking = std::mem::replace(&mut self.was_asking, status.question.is_some());
        if self.was_asking && (!was_asking || new > 0) {
            self.back = 0;
        } else if self.back > 0 {
            self.back = self.back.saturating_add(status.log.iter().rev().take(new).map(|line| rows(line).len()).sum());
        }
        let height = usize::from(inner.height);
        let latest = status.log.iter().rev().flat_map(|line| rows(line).into_iter().rev());
        let mut shown: Vec<_> = latest.take(self.back.saturating_add(height)).collect();
        self.back = self.back.min(shown.len().saturating_sub(height));
        shown.drain(..self.back);
        shown.reverse();
        let title = if self.back > 0 { format!("Log, {} more below", self.back) } else { "Log".to_owned() };
        frame.render_widget(Paragraph::new(shown).block(pane(&title)), area);
    }
}

fn draw_plan(frame: &mut Frame, area: Rect, status: &Status) {
    let (mut rows, mut phase, mut current) = (Vec::new(), "", None);
    for task in &status.plan.tasks {
        if std::mem::replace(&mut phase, &task.phase) != task.phase {
            rows.push(Line::from(line_of(phase)).bold());
        }
        let is_current =
            status.task.as_ref().is_some_and(|(title, twins)| (title, *twins) == (&task.key.title, task.key.twins));
        let (mark, style) = match task.status {
            TaskStatus::Done => ("✓", Style::new().green()),
            TaskStatus::Blocked => ("✗", Style::new().red()),
            TaskStatus::Open if is_current => ("▶", Style::new().yellow().bold()),
            TaskStatus::Open => ("·", Style::new()),
        };
        if is_current || current.is_none() && task.status == TaskStatus::Open {
            current = Some(rows.len());
        }
        rows.push(Line::styled(
            format!("{}{mark} {}", "  ".repeat(task.depth.min(8)), line_of(&task.key.title)),
            style,
        ));
    }
    rows.extend(status.prompts.iter().map(|prompt| Line::from(format!("+ {}", line_of(prompt))).italic()));
    let mut state = ListState::default().with_selected(current.or(rows.len().checked_sub(1)));
    frame.render_stateful_widget(List::new(rows).scroll_padding(2).block(pane("Plan")), area, &mut state);
}

fn draw_activity(frame: &mut Frame, area: Rect, status: &Status) {
    let speed = status.tokens_a_second.map(|speed| format!("{speed:.1} tokens/s"));
    let facts = [Some(line_of(&status.activity)), speed, status.is_perpetual.then(|| "perpetual".into())];
    let facts = format!("  {}", facts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    let [task, rest] = Layout::horizontal([Fill(1), Length(Span::raw(&facts).width() as u16)]).areas(area);
    let title = status.task.as_ref().map(|(title, _)| line_of(title)).unwrap_or_default();
    frame.render_widget(
        Line::from(vec![if status.is_paused { "Paused  ".yellow().bold() } else { "".into() }, title.into()]),
        task,
    );
    frame.render_widget(facts.dim(), rest);
}

fn pane(title: &str) -> Block<'static> {
    Block::bordered().title(format!(" {title} ")).border_style(Style::new().dim()).padding(Padding::horizontal(1))
}

fn line_of(text: &str) -> String {
    escape_control_chars(&format!("{text:.400}").replace(['\n', '\t'], " "))
}

/// Wraps a log line to `width` columns. It never truncates, because the line may be part of an approval request.
fn wrapped(claw_project::Line { tone, text }: &claw_project::Line, width: usize) -> Vec<Line<'static>> {
    let style = match tone {
        LogLevel::Heading => Style::new().bold(),
        LogLevel::Detail if text.starts_with('+') => Style::new().green(),
        LogLevel::Detail if text.starts_with('-') => Style::new().red(),
        LogLevel::Detail => Style::new().dim(),
        LogLevel::Good => Style::new().green().bold(),
        LogLevel::Bad => Style::new().red(),
        LogLevel::Plain => Style::new(),
    };
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for character in text.chars() {
        let columns = Span::raw(&*character.encode_utf8(&mut [0; 4])).width();
        if used + columns > width && used > 0 {
            rows.push(Line::styled(std::mem::take(&mut row), style));
            used = 0;
        }
        row.push(character);
        used += columns;
    }
    rows.push(Line::styled(row, style));
    rows
}
